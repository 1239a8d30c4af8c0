"""Several sources of scores in one design: the arms that further evaluators add, and which arms ask the same."""

from collections.abc import Iterator, Mapping, Sequence

from fastsim.answers.sources import AnswerSource, Identity, ModelSource
from fastsim.design.design import DEFAULT_ARM, Arm, Design
from fastsim.errors import InputError, location, printable

MAX_EVALUATORS = 10


def scored_by(arms: Mapping[str, Arm], evaluators: Sequence[Identity], source: str) -> dict[str, Arm]:
    """These arms under the first evaluator, each followed by an arm for each other one.

    The first keeps the arms' names, so that naming a further evaluator extends a folder.
    """
    if not 1 <= len(evaluators) <= MAX_EVALUATORS:
        raise InputError(f"{location(source)}: name 1 to {MAX_EVALUATORS} evaluators, not {len(evaluators):,}.")
    if twice := [model["spec"] for model in evaluators if evaluators.count(model) > 1]:
        raise InputError(f"{location(source)}: the evaluator {printable(twice[0])} is named twice. Keep one.")
    names = _numbered([model["spec"] for model in evaluators])

    def renamed(arm: str, at: int) -> str:
        return f"{arm}, " * (arm != DEFAULT_ARM) + names[at] if at else arm

    scored = {}
    for name, arm in arms.items():
        for at, evaluator in enumerate(evaluators):
            if not isinstance(arm.source, ModelSource):
                scored[name] = arm
            elif at and renamed(name, at) in arms:
                raise InputError(f'{location(source)}: the arm "{renamed(name, at)}" has an evaluator\'s name.')
            else:
                changes = {
                    "source": arm.source.model_copy(update={"evaluator": evaluator}),
                    "wording": arm.wording and (renamed(arm.wording[0], at), *arm.wording[1:]),
                    "rescores": name if at else None,
                }
                scored[renamed(name, at)] = arm.model_copy(update=changes)
    return scored


def _numbered(names: Sequence[str]) -> list[str]:
    """One model can be named again with other settings."""
    return [f"{name} ({n + 1})" if (n := names[:at].count(name)) else name for at, name in enumerate(names)]


def scorer_of(source: AnswerSource) -> str:
    return str(source.evaluator["spec"]) if isinstance(source, ModelSource) else source.kind


def _questions(source: ModelSource, styles: Sequence[str]) -> tuple[object, ...]:
    words = source.prompts.model_copy(update={"styles": {style: source.styles[style] for style in styles}})
    return words, source.labels, source.turns, source.memory


def _is_second_opinion(design: Design, name: str, other: str) -> bool:
    """Whether two arms have one class and ask the same, of different scorers. A table of deltas fits any question."""
    first, second = (design.arms[each] for each in (name, other))
    settings = [
        (design.parameters | arm.parameters, design.roster_of(each), arm.wording and arm.wording[1:])
        for each, arm in ((name, first), (other, second))
    ]
    if isinstance(first.source, ModelSource) and isinstance(second.source, ModelSource):
        asked = [_questions(source, design.style_names) for source in (first.source, second.source)]
        differs = first.source.evaluator != second.source.evaluator and asked[0] == asked[1]
    else:
        differs = first.source != second.source
    return differs and settings[0] == settings[1]


def scorer_groups(design: Design) -> Iterator[dict[str, str]]:
    """The arms in groups that differ in who scores. A group maps each of its arms to a name for that scorer."""
    groups: list[list[str]] = []
    for name, arm in design.arms.items():
        fitting = (
            group
            for group in groups
            if arm.rescores in (None, *group) and all(_is_second_opinion(design, name, other) for other in group)
        )
        if group := next(fitting, None):
            group.append(name)
        else:
            groups.append([name])
    for group in groups:
        yield dict(zip(group, _numbered([scorer_of(design.arms[name].source) for name in group]), strict=True))


def replaced_scorers(old: Design, new: Design, group: Mapping[str, str]) -> dict[str, str]:
    """The arms of `old` whose replies a group of its rescoring scores otherwise, each with a name for its scorer."""
    sources = (new.arms[arm].source for arm in group)
    again = [(each.evaluator, each.prompts) for each in sources if isinstance(each, ModelSource)]
    names = {}
    for name, arm in old.arms.items():
        source, is_shared = arm.source, (arm.rescores or name) in group
        if is_shared and isinstance(source, ModelSource) and (source.evaluator, source.prompts) not in again:
            names[name] = scorer_of(source) + " (before)" * (scorer_of(source) in group.values())
    return dict(zip(names, _numbered(list(names.values())), strict=True))
