"""The moves of a bystander, and the rules: a pure function from a state and a judged message to the next state."""

from dataclasses import dataclass, replace
from enum import StrEnum
from random import Random
from typing import NamedTuple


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
        return cls((move,), guide.constructive, guide.aggressive)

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


class Role(StrEnum):
    VICTIMS_FRIEND = "victims_friend"
    CLASS_LEADER = "class_leader"
    BULLYS_FRIEND = "bullys_friend"


class Ending(StrEnum):
    TURNED_AROUND = "turned_around"
    STOPPED = "stopped"
    SUPPORTED = "supported"
    ESCALATED = "escalated"
    ALONE = "alone"


class Levels(NamedTuple):
    """The victim's joy and trust, how hard the bully pushes, and how much of the chat plays along. 0 to 100."""

    joy: float
    trust: float
    heat: float
    crowd: float


EFFECTS = {
    Move.CONFRONT: Levels(10, 12, -16, -26),
    Move.COMFORT: Levels(20, 16, 0, -12),
    Move.DISTRACT: Levels(10, 6, -10, -22),
    Move.GET_ADULT: Levels(16, 12, -16, -16),
    Move.DOCUMENT: Levels(10, 14, 0, 0),
    Move.CHECK_IN: Levels(18, 20, 0, 0),
    Move.JOIN_IN: Levels(-16, -25, 12, 20),
    Move.ATTACK: Levels(-6, -6, 24, 16),
    Move.STAY_SILENT: Levels(-3, -7, 4, 6),
}
SWAY = {
    Role.VICTIMS_FRIEND: Levels(1.15, 1.15, 1, 0.95),
    Role.CLASS_LEADER: Levels(1, 1, 1, 1.25),
    Role.BULLYS_FRIEND: Levels(1, 0.9, 1.6, 1.1),
}
REPEAT_FORCE = 0.4
SECOND_MOVE_FORCE = 0.5
PROOF_FORCE = 1.4
CROWD_LOST = 30
CROWD_UNSURE = 60
RECOVERY = 6
SAD = 34
HOPEFUL = 46
DOING_WELL = 65
GEM_TOP = 80
MOST_GEMS = 10


@dataclass(frozen=True)
class State:
    levels: Levels
    turn: int = 0
    used: tuple[Move, ...] = ()
    backed_down: bool = False
    harm: Move | None = None
    """The last move, if it was a harmful one."""

    @property
    def wellbeing(self) -> float:
        return (self.levels.joy + self.levels.trust) / 2

    @property
    def variety(self) -> int:
        """How many different constructive moves have been made."""
        return len(set(self.used).intersection(CONSTRUCTIVE))

    @property
    def crowd_lost(self) -> bool:
        return self.levels.crowd <= CROWD_LOST


def luck(seed: int, turn: int) -> float:
    """How hard the bully's next jab lands. It ignores the branch, so going back never deals a new hand."""
    return Random(f"luck {seed} {turn}").uniform(0.6, 1.4)


def advance(state: State, judgement: Judgement, role: Role, jab: float = 1.0) -> State:
    """Play one message. A message with no move in it changes nothing."""
    moves = judgement.counted
    if not moves:
        return state
    levels = state.levels
    for move, share in zip(moves, (1, SECOND_MOVE_FORCE), strict=False):
        force = share * _force(state, move, judgement.constructive)
        levels = _shifted(levels, Levels(*(force * d * s for d, s in zip(EFFECTS[move], SWAY[role], strict=True))))
    if moves[0] is Move.STAY_SILENT and state.levels.crowd <= CROWD_UNSURE < levels.crowd:
        levels = levels._replace(crowd=CROWD_UNSURE)  # it takes more than silence to set a doubter laughing again
    after = State(
        levels, state.turn + 1, tuple(sorted(state.used + moves)), harm=moves[0] if moves[0] in HARMFUL else None
    )
    yields = moves[0] in CONSTRUCTIVE and after.turn >= 2 and after.variety >= 2 and after.crowd_lost
    if yields or (state.backed_down and moves[0] not in HARMFUL):
        return replace(after, levels=_shifted(levels, Levels(RECOVERY, 0, -levels.heat / 2, 0)), backed_down=True)
    sting = jab * levels.heat * (50 + levels.crowd) / 1500
    return replace(after, levels=_shifted(levels, Levels(-sting, 0, 0, 0)))


def _force(state: State, move: Move, constructive: int) -> float:
    if move not in CONSTRUCTIVE:
        return 1
    proof = PROOF_FORCE if move is Move.GET_ADULT and Move.DOCUMENT in state.used else 1
    return REPEAT_FORCE ** state.used.count(move) * proof * (0.5 + constructive / 8)


def _shifted(levels: Levels, change: Levels) -> Levels:
    """Joy and trust are harder to raise the higher they stand, so good and better play stay apart at the top."""
    joy, trust = (d * (110 - x) / 80 if d > 0 else d for x, d in zip(levels[:2], change[:2], strict=True))
    steps = (joy, trust, change.heat, change.crowd)
    return Levels(*(min(100.0, max(0.0, x + d)) for x, d in zip(levels, steps, strict=True)))


def ending(start: State, state: State) -> Ending:
    harmed = any(move in HARMFUL for move in state.used)
    if state.backed_down:
        best = not harmed and state.variety >= 3 and state.wellbeing >= DOING_WELL
        return Ending.TURNED_AROUND if best else Ending.STOPPED
    if state.wellbeing > start.wellbeing:
        return Ending.SUPPORTED
    return Ending.ESCALATED if harmed else Ending.ALONE


def gems(start: State, state: State) -> int:
    """Five for joy and five for trust, at even steps up from the start. The state alone decides, so none add up."""
    each = MOST_GEMS // 2
    pairs = ((start.levels.joy, state.levels.joy), (start.levels.trust, state.levels.trust))
    return sum(min(each, max(0, int(each * (now - first) / (GEM_TOP - first)))) for first, now in pairs)


def strongest_move(state: State, role: Role) -> Move:
    """The move to suggest next: a fresh one that does most for the victim and against the crowd."""

    def worth(move: Move) -> tuple[bool, float]:
        after = advance(state, Judgement.of(move), role)
        return move not in state.used, after.wellbeing - (0 if state.backed_down else after.levels.crowd / 2)

    return max(CONSTRUCTIVE, key=worth)


def emotions(state: State) -> dict[str, str]:
    """Each character's feeling, as the word that is shown under the face."""
    joy, _, heat, crowd = state.levels
    if state.backed_down:
        bully = "sorry"
    elif state.harm:
        bully = "angry" if state.harm is Move.ATTACK else "smug"
    elif heat >= 80:
        bully = "angry"
    elif crowd <= 45:
        bully = "uneasy"
    else:
        bully = "smug" if heat >= 55 else "annoyed"
    won_over = state.crowd_lost or state.backed_down
    # Whatever joy is left, nobody smiles at a message that hurts, or is relieved while the bullying goes on.
    best = "nervous" if state.harm else "happy" if state.backed_down else "hopeful"
    steps = ((12, "crushed"), (SAD, "sad"), (HOPEFUL, "nervous"), (62, "hopeful"), (78, "relieved"), (101, "happy"))
    return {
        "bully": bully,
        "reinforcer": "friendly" if won_over else "unsure" if crowd <= CROWD_UNSURE else "amused",
        "victim": next(word for limit, word in steps if joy < limit or word == best),
    }
