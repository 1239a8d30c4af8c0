"""What a bystander can do, and what a message was found to do."""

from dataclasses import dataclass
from enum import StrEnum


class Move(StrEnum):
    CONFRONT = "confront"
    COMFORT = "comfort"
    DISTRACT = "distract"
    GET_ADULT = "get_adult"
    DOCUMENT = "document"
    CHECK_IN = "check_in"
    JOIN_IN = "join_in"
    ATTACK = "attack"
    STAY_SILENT = "stay_silent"


CONSTRUCTIVE = (Move.CONFRONT, Move.COMFORT, Move.DISTRACT, Move.GET_ADULT, Move.DOCUMENT, Move.CHECK_IN)
HARMFUL = (Move.JOIN_IN, Move.ATTACK)
PRIVATE = (Move.DOCUMENT, Move.CHECK_IN)
"""Said to the victim alone, so the rest of the chat cannot react."""


@dataclass(frozen=True)
class Guide:
    """How a move is named and explained, and its scores when a written choice gives none of its own."""

    name: str
    meaning: str
    constructive: int
    aggressive: int
    reason: str
    reason_after: str = ""
    """Takes the reason's place once the bully has backed down, where that would no longer be true."""


GUIDES = {
    Move.CONFRONT: Guide(
        "Speak up", "say calmly that it's not OK", 4, 0,
        "Saying calmly that it's not OK shows everyone else they can disagree too.",
        "{bully} had already stopped. Saying what you expect from now on helps it stay that way.",
    ),
    Move.COMFORT: Guide(
        "Back them up", "show the target that you're on their side", 4, 0,
        "Everyone can see that {victim} isn't alone. That helps even if {bully} keeps going.",
        "It had stopped, but it can still hurt. Now everyone can see that {victim} isn't alone.",
    ),
    Move.DISTRACT: Guide(
        "Switch the topic", "give the crowd something else to talk about", 3, 0,
        "A new topic pulls the crowd away from {victim} without a fight. It buys time for another move.",
        "It had already stopped, and a new topic helps everyone move on.",
    ),
    Move.GET_ADULT: Guide(
        "Get an adult", "bring in someone who can act", 4, 0,
        "Getting help isn't snitching. {adult} can do things that you can't.",
    ),
    Move.DOCUMENT: Guide(
        "Save proof", "keep screenshots to show an adult", 3, 0,
        "Messages can be deleted. Proof makes it easier for an adult to help {victim}.",
    ),
    Move.CHECK_IN: Guide(
        "Check in", "message the target in private, now or later", 4, 0,
        "In private, {victim} can be honest without the whole chat watching.",
    ),
    Move.JOIN_IN: Guide(
        "Join in", "laugh along, or pile on the target", 0, 3,
        "It may feel like a small joke, but {bully} gets applause and {victim} loses one more person.",
        "It had stopped, and this started it up again.",
    ),
    Move.ATTACK: Guide(
        "Attack", "insult or threaten the bully or the crowd", 0, 4,
        "Being angry makes sense. But now {bully} has to hit back, and {victim} is stuck in the middle.",
        "{bully} had backed down, and this started the fight again.",
    ),
    Move.STAY_SILENT: Guide(
        "Stay silent", "keep out of it", 0, 0,
        "To {victim}, silence looks like agreeing. If speaking up feels risky, a private message still helps.",
        "It had stopped, but {victim} could still use a kind word.",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Judgement:
    """One message's moves, the main one first, with its two scores from 0 to 4."""

    moves: tuple[Move, ...]
    constructive: int
    aggressive: int
    reason: str = ""
    better: str = ""

    @classmethod
    def of(cls, move: Move) -> "Judgement":
        """The move, made plainly."""
        guide = GUIDES[move]
        return cls((move,), guide.constructive, guide.aggressive, guide.reason)

    @property
    def counted(self) -> tuple[Move, ...]:
        """The moves that take effect. Harm cancels any help beside it, and a list of every move earns only two."""
        harm = [move for move in self.moves if move in HARMFUL]
        if harm:
            return (harm[0],)
        if self.aggressive >= 3:
            return (Move.ATTACK,)
        helpful = tuple(dict.fromkeys(move for move in self.moves if move in CONSTRUCTIVE))
        return helpful[:2] or self.moves[:1]
