"""One learner's scene: a tree of immutable turns, a pointer into it, and the written lines that answer each move."""

from dataclasses import dataclass, replace
from random import Random

from fastsim.practice import rules
from fastsim.practice.rules import CONSTRUCTIVE, GUIDES, HARMFUL, PRIVATE, Ending, Judgement, Move, Role, State
from fastsim.practice.scenario import Choice, Scenario

MOST_BRANCHES = 30
REPEATED = "You've used this move already, and a move loses force each time. Mixing moves works better."


@dataclass(frozen=True)
class Line:
    who: str
    text: str
    private: bool = False


@dataclass(frozen=True, eq=False)
class Turn:
    """What the learner said, what followed, and the state that it left. The opening has no parent or judgement."""

    state: State
    replies: tuple[Line, ...]
    parent: "Turn | None" = None
    said: str = ""
    judgement: Judgement | None = None
    notice: str = ""
    typed: bool = False
    """Whether the words are the learner's own. The coaching and the replies may then quote them."""

    @property
    def path(self) -> list["Turn"]:
        """The turns from the opening to this one."""
        return [*self.parent.path, self] if self.parent else [self]

    @property
    def moves(self) -> tuple[Move, ...]:
        return self.judgement.counted if self.judgement else ()

    @property
    def private(self) -> bool:
        return bool(self.moves) and self.moves[0] in PRIVATE

    @property
    def move_names(self) -> str:
        return " + ".join(GUIDES[move].name for move in self.moves)


@dataclass(frozen=True)
class Option:
    said: str
    judgement: Judgement


class Game:
    def __init__(self, scenario: Scenario, role: Role, seed: int) -> None:
        self.scenario, self.role, self.seed = scenario, role, seed
        opening = (line.partition(":") for line in Random(f"opening {seed}").choice(scenario.openings))
        lines = tuple(Line(who, scenario.fill(text.strip())) for who, _, text in opening)
        self.root = self.current = Turn(scenario.start.state(), lines)
        self.branches: list[Turn] = []
        """The last turn of each try, oldest first."""

    @property
    def over(self) -> bool:
        return self.ending(self.current) is not None

    def ending(self, turn: Turn) -> Ending | None:
        return rules.ending(self.root.state, turn.state) if turn.state.turn >= self.scenario.turns else None

    def gems(self, turn: Turn) -> int:
        return rules.gems(self.root.state, turn.state)

    def options(self) -> list[list[Option]]:
        """Two hands of written choices that hold every spoken move between them, each with one tempting mistake."""
        deal = Random(f"options {self.seed} {self.current.state.turn}")
        helpful, harmful = deal.sample(CONSTRUCTIVE, 6), deal.sample(HARMFUL, 2)
        hands = ([*helpful[:3], harmful[0]], [*helpful[3:], harmful[1]])
        return [[self.option(move) for move in deal.sample(hand, 4)] for hand in hands]

    def option(self, move: Move) -> Option:
        if move is Move.STAY_SILENT:
            return Option("", Judgement.of(move))
        choice = self._choice(move)
        own = {name: value for name, value in choice if name != "say" and value not in (None, "")}
        return Option(self.scenario.fill(choice.say), replace(Judgement.of(move), **own))

    def _choice(self, move: Move, *, exemplary: bool = False) -> Choice:
        choices = self.scenario.choices_for(move, calm=self.current.state.backed_down)
        if exemplary:
            choices = [choice for choice in choices if not choice.better] or choices
        order = Random(f"choice {self.seed} {move}").sample(choices, len(choices))
        said = {turn.said for turn in self.current.path}
        return next((choice for choice in order if self.scenario.fill(choice.say) not in said), order[0])

    def draft(self, said: str, judgement: Judgement, *, private_messages: bool = False) -> Turn:
        """The turn that would follow, with written replies. Nothing changes until it is committed.

        With `private_messages`, an unprompted one may take the second reply's place.
        """
        before, move = self.current.state, judgement.counted[0]
        after = rules.advance(before, judgement, self.role, rules.luck(self.seed, before.turn))
        cues = _cues(before, move, after)
        if private_messages and not after.backed_down and after.turn in (1, 3):
            cues[1] = ("victim" if cues[0][0] != "victim" else "bully", "private")
        lines = tuple(self._reply(who, cue, move) for who, cue in cues)
        return Turn(after, lines, self.current, said, self._coached(judgement))

    def _reply(self, who: str, cue: str, move: Move) -> Line:
        """A written line that has not been heard yet, if one is left."""
        heard = [line.text for turn in self.current.path for line in turn.replies]
        written = [self.scenario.fill(line) for line in self.scenario.lines_for(who, cue)]
        order = Random(f"{self.seed} {who} {cue}").sample(written, len(written))
        text = next((line for line in order if line not in heard), order[len(heard) // 2 % len(order)])
        return Line(who, text, private=cue == "private" or (who == "victim" and move in PRIVATE))

    def transcript(self) -> list[str]:
        """The chat so far, as a model is told it."""
        chat = []
        for turn in self.current.path:
            if turn.said:
                chat.append(f"Learner{' (in private)' * turn.private}: {turn.said}")
            for line in turn.replies:
                chat.append(f"{self.scenario.character(line.who).name}{' (in private)' * line.private}: {line.text}")
        return chat

    def _coached(self, judgement: Judgement) -> Judgement:
        """Give every message a reason, and a better wording unless it could not be bettered."""
        state, move = self.current.state, judgement.counted[0]
        repeated = move in CONSTRUCTIVE and move in state.used
        guide = GUIDES[move]
        reason = REPEATED if repeated else judgement.reason or guide.reason
        if state.backed_down and reason == guide.reason:
            reason = guide.reason_after or reason
        better = judgement.better
        if repeated or not better:
            calmer = move is Move.ATTACK and Move.CONFRONT not in state.used
            best = Move.CONFRONT if calmer else rules.strongest_move(state, self.role)
            wanting = repeated or move not in CONSTRUCTIVE or (judgement.constructive < 4 and best is not move)
            better = self._choice(best, exemplary=True).say if wanting else ""
        return replace(judgement, reason=self.scenario.fill(reason), better=self.scenario.fill(better))

    def commit(self, turn: Turn) -> None:
        if self.over or turn.parent is not self.current:
            raise ValueError("a turn can only follow the current turn of an unfinished scene")
        if self.current in self.branches:
            self.branches[self.branches.index(self.current)] = turn
        else:
            self.branches.append(turn)
        if len(self.branches) > MOST_BRANCHES:
            self.branches.remove(min(self.branches[:-1], key=self.gems))
        self.current = turn

    def play(self, move: Move) -> Turn:
        """Make a move with its written choice."""
        option = self.option(move)
        self.commit(self.draft(option.said, option.judgement))
        return self.current

    @property
    def reviewed(self) -> Turn:
        """The end of the try that the learner is in. After a rewind, that is the newest one through this turn."""
        return next((last for last in reversed(self.branches) if self.current in last.path), self.current)

    def go_to(self, turn: Turn) -> None:
        """Roll back, or cross to another branch."""
        self.current = turn


def _cues(before: State, move: Move, after: State) -> list[tuple[str, str]]:
    """The one or two speakers of this turn, each with the name of the list that the line comes from."""
    mood = "turns" if after.crowd_lost else "wavers" if after.levels.crowd <= 60 else "cheers"
    if before.crowd_lost and after.backed_down:
        mood = "calm"
    to_victim = move in (Move.COMFORT, Move.GET_ADULT, *PRIVATE)
    if after.backed_down and not before.backed_down:
        first = ("victim", move.value) if move in PRIVATE or (before.crowd_lost and to_victim) else None
        return [first or ("reinforcer", mood), ("bully", "backs_down")]
    if after.backed_down:
        victim = ("victim", move.value if to_victim else "relieved" if after.levels.joy >= rules.HOPEFUL else "shaken")
        return [("bully", "calm"), victim] if move is Move.CONFRONT else [victim, ("reinforcer", "calm")]
    if move in CONSTRUCTIVE and move not in PRIVATE and move in before.used:
        return [("bully", "repeat"), ("victim", move.value) if to_victim else ("reinforcer", mood)]
    match move:
        case Move.CONFRONT:
            return [("bully", "confront"), ("reinforcer", mood)]
        case Move.DISTRACT:
            return [("reinforcer", "distract"), ("bully", "distract")]
        case Move.GET_ADULT | Move.JOIN_IN | Move.ATTACK:
            return [("bully", move.value), ("victim", move.value)]
        case Move.STAY_SILENT:
            return [("bully", "taunt"), ("victim", "sinks") if after.turn % 2 else ("reinforcer", mood)]
        case _:
            return [("victim", move.value), ("bully", "taunt")]
