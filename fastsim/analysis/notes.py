"""Results that follow from the rules themselves, in words that go with every display of them."""

from fastsim.design.design import Design

SPILLOVER = (
    "Spillover is about 0 by the rules themselves: no rule passes a student's stress, happiness or dependence on to a "
    "classmate. Users touch the others only by how often they chat, quarrel and make up, and by their absence. "
    "It is no evidence that a real chatbot leaves non-users untouched."
)
FRIENDLESS = (
    "A student with no friends can come out happiest. No rule rewards a tie: closeness only picks partners, and a chat "
    "does as much good with a stranger as with a friend. Do not read the results as the effect of friendship, or to "
    "find a child at risk."
)
SEATED_BY_ID = (
    "In these results equal closeness goes to the lowest id, so low ids are picked more often. A new folder on the "
    "counter stream leaves that to each seed's luck."
)


def notes_on(design: Design) -> list[str]:
    """Those that apply: where some students have no access to the AI, and where the user gave the ties."""
    has_ties = any(roster and roster.ties for roster in map(design.roster_of, design.arms))
    notes = [SEATED_BY_ID] * (has_ties and not design.seats_at_random)
    if any({"closest", "class_mean"} & set(rule.reads) for rule in design.rules):
        return notes  # a rule of the user's own links classmates
    return [SPILLOVER] * ("users" not in design.unused_columns) + [FRIENDLESS] * has_ties + notes
