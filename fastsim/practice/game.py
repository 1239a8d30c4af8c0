"""One learner's scene: a tree of immutable turns, a pointer into it, and the written replies to each message."""

from dataclasses import dataclass, replace
from random import Random

from fastsim.practice import rules
from fastsim.practice.rules import CONSTRUCTIVE, GUIDES, HARMFUL, PRIVATE, Ending, Judgement, Move, Role, State
from fastsim.practice.scenario import Choice, Scenario, by_speaker, general

MOST_BRANCHES = 30
REPEATED = "You've used this move already, and a move loses force each time. Mixing moves works better."
_COACHING = ("constructive", "aggressive", "reason", "better")
_KIND_WORDS = (Move.COMFORT, *PRIVATE)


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
        opening = by_speaker(Random(f"opening {seed}").choice(scenario.openings))
        lines = tuple(Line(who, scenario.fill(text)) for who, text in opening)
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
        own = {name: value for name, value in choice if name in _COACHING and value not in (None, "")}
        return Option(self.scenario.fill(choice.say), replace(Judgement.of(move), **own))

    def _choices(self, move: Move) -> list[Choice]:
        """The scenario's own lines for a move, shuffled, and then the general ones."""
        deal = Random(f"choice {self.seed} {move}")
        lists = (
            wording.choices_for(move, calm=self.current.state.backed_down) for wording in (self.scenario, general())
        )
        return [choice for choices in lists for choice in deal.sample(choices, len(choices))]

    def _was_said(self, choice: Choice) -> bool:
        return any(turn.said == self.scenario.fill(choice.say) for turn in self.current.path)

    def _choice(self, move: Move, *, exemplary: bool = False) -> Choice:
        return min(self._choices(move), key=lambda choice: (exemplary and bool(choice.better), self._was_said(choice)))

    def draft(self, said: str, judgement: Judgement, *, private_messages: bool = False) -> Turn:
        """The turn that would follow, with written replies. Nothing changes until it is committed.

        With `private_messages`, an unprompted one may take the second reply's place.
        """
        before, move = self.current.state, judgement.counted[0]
        after = rules.advance(before, judgement, self.role, rules.luck(self.seed, before.turn))
        lines = self._replies(said, move, after)
        if private_messages and (who := self._private_writer(move, after)):
            public = next(line for line in lines if line.who != who)
            lines = [public, Line(who, self._listed(who, "private"), private=True)]
        return Turn(after, tuple(lines), self.current, said, self._coached(judgement))

    def _private_writer(self, move: Move, after: State) -> str | None:
        """Who has cause to write in private, once each: the bully to warn off a helper, or the victim to find one."""
        if move in (Move.COMFORT, Move.GET_ADULT):
            who = "bully"
        elif move is Move.STAY_SILENT and after.levels.joy < rules.HOPEFUL and Move.JOIN_IN not in after.used:
            who = "victim"
        else:
            return None
        earlier = (line for turn in self.current.path if not turn.private for line in turn.replies)
        return None if after.backed_down or any(line.private and line.who == who for line in earlier) else who

    def _replies(self, said: str, move: Move, after: State) -> list[Line]:
        """Those written for these very words, made up to two from the lists while the bullying goes on."""
        before = self.current.state
        choice = next((choice for choice in self._choices(move) if self.scenario.fill(choice.say) == said), None)
        repeated = choice is not None and self._was_said(choice)
        cues = _cues(before, move, after, repeated=repeated)
        own = self._own_replies(choice, move, cues) if choice and not repeated else {}
        speakers = list(own if own and before.backed_down else own | cues)
        if after.backed_down and not before.backed_down:
            own["bully"] = choice.backs_down if choice and not repeated else ""
            speakers = [next(who for who in speakers if who != "bully"), "bully"]
        texts = {who: self.scenario.fill(own.get(who, "")) or self._listed(who, cues[who]) for who in speakers[:2]}
        if move in _KIND_WORDS and "victim" in texts and self._has_amends_to_make():
            texts["victim"] = f"{self._listed('victim', 'wary')} {texts['victim']}"
        return [Line(who, text, private=who == "victim" and move in PRIVATE) for who, text in texts.items()]

    def _has_amends_to_make(self) -> bool:
        """Whether the learner has joined in, and said nothing kind to the victim since."""
        moves = [move for turn in self.current.path for move in turn.moves if move in (Move.JOIN_IN, *_KIND_WORDS)]
        return moves[-1:] == [Move.JOIN_IN]

    def _own_replies(self, choice: Choice, move: Move, cues: dict[str, str]) -> dict[str, str]:
        """A general line's replies give way to the scenario's lists, unless those answer choices of its own."""
        scenario, replies = self.scenario, dict(by_speaker(choice.replies))
        if choice not in scenario.choices_for(move, calm=self.current.state.backed_down):
            for who, cue in cues.items():
                if cue in getattr(scenario.lines, who) and cue not in scenario.choices:
                    replies[who] = ""
        return replies

    def _listed(self, who: str, cue: str) -> str:
        """A line of that list which has not been heard yet, if one is left."""
        heard = "\n".join(line.text for turn in self.current.path for line in turn.replies)
        written = [self.scenario.fill(line) for line in self.scenario.lines_for(who, cue)]
        return min(Random(f"{self.seed} {who} {cue}").sample(written, len(written)), key=heard.count)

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
        if repeated:
            reason = f"{judgement.reason} {REPEATED}".lstrip()
        else:
            reason = judgement.reason or (state.backed_down and GUIDES[move].reason_after) or GUIDES[move].reason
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


def _cues(before: State, move: Move, after: State, *, repeated: bool) -> dict[str, str]:
    """The two speakers of this turn in order, each with the name of the list that has lines for it."""
    mood = "turns" if after.crowd_lost else "wavers" if after.levels.crowd <= rules.CROWD_UNSURE else "cheers"
    if move is Move.CONFRONT or move is Move.STAY_SILENT:
        first = {}
    else:
        first = {"reinforcer" if move is Move.DISTRACT else "victim": move.value}
    if after.backed_down and not before.backed_down:
        return (first or {"reinforcer": mood}) | {"bully": "backs_down"}
    if after.backed_down:
        victim = {"victim": "relieved" if after.levels.joy >= rules.HOPEFUL else "shaken"}
        if move is Move.CONFRONT:
            return {"bully": "calm"} | victim
        return first | victim if move is Move.DISTRACT else (first or victim) | {"reinforcer": "calm"}
    bully = "repeat" if repeated and move in CONSTRUCTIVE else move.value
    match move:
        case Move.CONFRONT:
            return {"bully": bully, "reinforcer": mood}
        case Move.DISTRACT:
            return first | {"bully": bully}
        case Move.GET_ADULT | Move.JOIN_IN | Move.ATTACK:
            return {"bully": bully} | first
        case Move.STAY_SILENT:
            sinks = after.turn % 2 and after.levels.joy < rules.SAD
            return {"bully": "taunt"} | ({"victim": "sinks"} if sinks else {"reinforcer": mood})
        case _:
            return first | {"bully": "taunt"}
