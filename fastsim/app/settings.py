"""What the command line and the controls hold, and the sweep that they mean."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fastsim.analysis.robustness import SETTINGS
from fastsim.answers.delta_tables import read_delta_table, surrogate
from fastsim.answers.prompts import SHIPPED, PromptPack, read_prompts, read_wordings
from fastsim.app.uploads import Upload
from fastsim.design.mixes import BASELINE
from fastsim.design.parameter_values import Declared
from fastsim.design.sweep_export import DETAIL, changed_parameters, written_prompts
from fastsim.errors import InputError, printable, quoted
from fastsim.files.paths import user_path
from fastsim.files.rows import parse_number
from fastsim.files.toml import parse_value
from fastsim.model.extension import Rule
from fastsim.model.parameters import DECLARED, declared_with
from fastsim.options import CallLimits, ModelOptions, only
from fastsim.results import manifest

GIVEN = "given"
"""As a backend or a prompt pack: the one that was named on the command line."""
OWN_FILE = "file"
RECORDING, BOTH = "recording", "both"
"""The shipped recording as a backend, and with the surrogate as its second opinion over many classrooms."""
BACKENDS = {
    RECORDING: "Recording (real words, no key)",
    "surrogate": "Surrogate (the study's deltas)",
    BOTH: "Recording and surrogate",
    "table": "My table of deltas",
    "mock": "Mock (made-up text)",
    "recorded": "My recorded answers",
    "gemini": "Gemini",
    "openai": "OpenAI-compatible",
    "anthropic": "Anthropic",
}
"""All that a page may choose. None of them runs code, and none takes an address or a key's name from the page."""
BACKEND_DETAILS = {"table": "CSV file", "recorded": "Result folder or JSONL file"} | dict.fromkeys(
    ("gemini", "openai", "anthropic"), "Model"
)
MESSAGES = {"": "The prompt pack's three", "varied": "A varied bank (model-written)", OWN_FILE: "My message bank"}
STUDENTS = {"": "The message bank", "same": "The counselor's model"}
"""Who may write a student's messages after the first."""
TIE_OPTIONS = {
    "ties_columns": "Columns",
    "ties_where": "Wave or layer",
    "ties_missing": "Codes for missing",
    "ties_direction": "Direction",
    "ties_weight": "Column of weights",
    "ties_unlisted": "Unlisted ties",
}
PRESETS = {"Basic": SETTINGS["basic"], "Long-term": SETTINGS["long-term"], "Low threshold": SETTINGS["low-threshold"]}
MAX_CLASSROOMS = 100_000
MIX_EXAMPLE = 'withdrawn = { from_day = { 1 = "inciting", 26 = "none" } }'
VARIABLE_EXAMPLE = "loneliness = { initial = [0.1, 0.3] }"
_FROM_FILES = ("table", "recorded")
_SEARCH_DEPTH = 3
_MOST_SEARCHED = 5_000

Typed = str | bool | tuple[str, ...]
Kind = Literal["one", "many"]


@dataclass(frozen=True)
class Launch:
    """What the command line gave the page: its folder, and the options that a page may not set for itself."""

    root: Path
    """The working folder. The page reads nothing outside it."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Model options and call limits."""
    rules: tuple[Rule, ...] = ()
    """The only code of the user's that the page runs."""
    rule_specs: Mapping[str, str] = field(default_factory=dict)
    """By a rule's name, its MODULE:FUNCTION as a shell takes it."""

    @cached_property
    def declared(self) -> Declared:
        return declared_with(self.rules)

    @property
    def models(self) -> dict[str, Any]:
        """The backends that were named, under their keys in a sweep file."""
        return {role: self.options[role] for role in ("backend", "counselor", "evaluator") if role in self.options}

    @property
    def limits(self) -> dict[str, Any]:
        return only(CallLimits, self.options)

    def inside(self, typed: str) -> Path:
        """The file or folder that was typed into the page, from the root. Links are followed, in a folder too."""
        typed, root = typed.strip().strip('"'), self.root.resolve()
        if not typed or printable(typed) != typed:
            raise InputError("Type the name of a file or a folder, such as results.")
        outside = InputError(
            f"{quoted(typed)} leads outside the folder in which fastsim app was started. "
            "Copy it there, or start fastsim app in a folder above it."
        )
        # Checked as text first, since on Windows even resolving a network path contacts its server.
        path = Path(os.path.normpath(root / typed))
        try:
            if typed.startswith("~") or not path.is_relative_to(root):
                raise outside
            # A result folder's readers open files up to two levels down.
            links = (entry for pattern in ("*", "*/*") for entry in path.glob(pattern) if entry.is_symlink())
            if not all(entry.resolve().is_relative_to(root) for entry in chain([path], links)):
                raise outside
        except (OSError, RuntimeError):
            raise InputError(f"{quoted(typed)} cannot be read. Check its name, and any links in it.") from None
        relative = path.resolve().relative_to(root)
        return path if str(relative).startswith("~") else relative

    def result_folders(self, under: Path = Path()) -> list[str]:
        """The result folders near the top of the root, or of a folder under it."""
        found = []
        for folder, inner, files in islice(os.walk(self.root / under), _MOST_SEARCHED):
            relative = Path(folder).relative_to(self.root)
            if manifest.NAME in files and {"runs", "summary"} & set(inner):
                found.append(relative.as_posix())
                inner.clear()
            deeper = len(relative.parts) - len(under.parts) < _SEARCH_DEPTH
            inner[:] = sorted(name for name in inner if deeper and not name.startswith("."))
        return found


def as_typed(value: Any) -> Typed:
    """A parameter's value as its control holds it."""
    if isinstance(value, tuple):
        return tuple(map(str, value))
    return value if isinstance(value, bool) else "" if value is None else str(value)


def read_number(text: str, name: str, *, whole: bool = True) -> int | float:
    """Whether it is whole and within bounds is left to the design's own checks."""
    if not text.strip():
        raise InputError(f'"{name}" is empty. Type a number.')
    is_count = type(DECLARED[name].default) is int if name in DECLARED else whole
    try:
        # As a count, 1.000 may be a thousand.
        number = parse_number(text, None if is_count else ".")
    except ValueError as cause:
        advice = "which is not a plain whole number. Type digits alone" if is_count else cause
        raise InputError(f'"{name}" is {quoted(text)}, {advice}.') from None
    return int(number) if is_count and number == int(number) else float(number)


def _value(name: str, typed: Typed) -> Any:
    if isinstance(typed, tuple):
        return tuple(read_number(part, name) for part in typed)
    if isinstance(typed, bool) or (name in DECLARED and isinstance(DECLARED[name].default, str)):
        return typed
    return read_number(typed, name, whole=False)


def _read_lines(text: str, what: str, example: str) -> dict[str, Any]:
    """A section of a sweep file, with a name and its value on each line."""
    section = {}
    for line in filter(str.strip, text.splitlines()):
        name, equals, value = (part.strip() for part in line.partition("="))
        if not equals or name in section:
            raise InputError(f"{what}s: give each a line and a name of its own, as in {example}")
        section[name] = parse_value(value, source=f"{what} {quoted(name)}")
    return section


def _saved_at(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None


class Request(NamedTuple):
    """What the controls asked for."""

    kind: Kind
    sweep: Mapping[str, Any]
    rules: tuple[Rule, ...]
    files: Mapping[Path, int | None]
    """Those that were typed, with when each was saved."""

    def edited_files(self) -> list[str]:
        return [file.as_posix() for file, saved in self.files.items() if _saved_at(file) != saved]

    def is_meant_by(self, settings: "Settings") -> bool:
        try:
            now = settings.request(self.kind)
        except InputError:
            return False
        return (now.sweep, now.rules) == (self.sweep, self.rules)


@dataclass(frozen=True)
class Settings:
    """A copy of the controls at one moment. Numbers are still the text that was typed."""

    launch: Launch
    parameters: Mapping[str, Typed] = field(default_factory=dict)
    seed: str = "42"
    first_seed: str = "1"
    classrooms: str = "500"
    stream: str = "counter"
    left_out: frozenset[str] = frozenset()
    mixes: str = ""
    """The lines of a sweep file's `[mixes]`."""
    variables: str = ""
    """And those of its `[variables]`."""
    backend: str = "surrogate"
    backend_detail: str = ""
    prompts: str = "english"
    prompts_file: str = ""
    edits: Mapping[str, str] = field(default_factory=dict)
    """The prompts that were edited, by style."""
    other_edits: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Those of the packs that are not in use, by pack."""
    rules_off: frozenset[str] = frozenset()
    roster: str | Upload = ""
    roster_keep: str = ""
    ties: str | Upload = ""
    ties_columns: str = ""
    ties_where: str = ""
    ties_missing: str = ""
    ties_direction: str = ""
    ties_weight: str = ""
    ties_unlisted: str = ""
    messages: str = ""
    messages_file: str | Upload = ""
    turns: str = "1"
    student: str = ""
    memory: bool = False
    prices: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """By model, for a million tokens in and out."""

    @classmethod
    def first(cls, launch: Launch) -> "Settings":
        backend = GIVEN if launch.models else RECORDING
        prompts = GIVEN if "prompts" in launch.options else "english"
        return cls(launch, backend=backend, prompts=prompts, student=GIVEN if "student" in launch.options else "")

    def with_pack(self, pack: str) -> "Settings":
        """Each pack keeps its own edits."""
        kept = {**self.other_edits, self.prompts: self.edits}
        return replace(self, prompts=pack, edits=kept.pop(pack, {}), other_edits=kept)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for rule in self.launch.rules if rule.name not in self.rules_off)

    @property
    def has_class(self) -> bool:
        """Then its files say how many students there are."""
        return bool(f"{self.roster}{self.ties}".strip())

    def typed(self, name: str) -> Typed:
        return self.parameters.get(name, as_typed(self.launch.declared[name].default))

    def models(self) -> dict[str, Any]:
        if self.backend == GIVEN:
            return self.launch.models
        if self.backend not in BACKENDS:
            raise InputError(f"The page has no backend {quoted(self.backend)}. Name it with --backend at the start.")
        if self.uses_recording:
            return {"backend": "recorded"}
        if self.backend not in BACKEND_DETAILS:
            return {"backend": self.backend}
        if not (detail := self.backend_detail.strip()):
            raise InputError(f'Fill in "{BACKEND_DETAILS[self.backend]}", under the backend.')
        if self.backend in _FROM_FILES:
            detail = self.launch.inside(detail).as_posix()
        return {"backend": f"{self.backend}:{detail}"}

    @property
    def uses_recording(self) -> bool:
        return self.backend in (RECORDING, BOTH)

    @property
    def reads_text(self) -> bool:
        """Whether prompts can be chosen: a table of deltas reads none, and the recording has its own."""
        spec = self._counselor() if self.backend == GIVEN else self.backend
        return spec.partition(":")[0].strip().lower() not in ("surrogate", "table", RECORDING, BOTH)

    def _counselor(self) -> str:
        models = self.models()
        backend = models.get("counselor", models.get("backend", "surrogate"))
        return str(backend.get("spec", "") if isinstance(backend, Mapping) else backend)

    def unedited_prompts(self) -> PromptPack:
        if self.prompts == GIVEN and "prompts" in self.launch.options:
            return read_prompts(self.launch.options["prompts"])
        if self.prompts in SHIPPED:
            return read_prompts(self.prompts)
        return read_prompts(self.launch.root / self.launch.inside(self.prompts_file))

    def styles(self) -> list[str]:
        if self.reads_text:
            return list(self.unedited_prompts().styles)
        if self.backend == RECORDING:
            pack = read_wordings("english")[1, 1]
            return [*pack.styles, *pack.more_styles]
        path = self._counselor().partition(":")[2].strip()
        return list((read_delta_table(user_path(path, self.launch.root)) if path else surrogate()).styles)

    def request(self, kind: Kind) -> Request:
        sweep = self.one() if kind == "one" else self.many()
        typed = [sweep.get("roster"), sweep.get("ties"), self.messages == OWN_FILE and sweep.get("messages")]
        typed += [self.backend in _FROM_FILES and self.backend_detail]
        typed += [self.reads_text and self.prompts == OWN_FILE and self.prompts_file]
        files = [self.launch.inside(each) for each in typed if isinstance(each, str)]
        return Request(kind, sweep, self.rules, {file: _saved_at(file) for file in files})

    def one(self) -> dict[str, Any]:
        """The sweep of one classroom with everything recorded. Its rows are those of `fastsim run`."""
        sweep = {"seeds": [read_number(self.seed, "seed")], "record": list(DETAIL)} | self._shared()
        if isinstance(evaluators := sweep.get("evaluator"), list):
            sweep["evaluator"] = evaluators[0]  # the others are for the verdicts over many classrooms
        return sweep

    def many(self) -> dict[str, Any]:
        count = read_number(self.classrooms, "classrooms")
        if type(count) is not int or not 2 <= count <= MAX_CLASSROOMS:
            raise InputError(
                f'"classrooms" must be a whole number from 2 to {MAX_CLASSROOMS:,}. '
                "For more, download the sweep file and use fastsim sweep."
            )
        sweep = {"seeds": {"first": read_number(self.first_seed, "first seed"), "count": count}} | self._shared()
        if BASELINE not in sweep["conditions"] or len(sweep["conditions"]) < 2:
            raise InputError(f'A paired difference needs the condition "{BASELINE}" and one style. Tick them.')
        if self.backend == BOTH:
            sweep["arms"] = {"surrogate": {"backend": "surrogate", "turns": 1}}
        return sweep

    def _shared(self) -> dict[str, Any]:
        conditions = [name for name in (BASELINE, *self.styles()) if name not in self.left_out]
        mixes = _read_lines(self.mixes, "Mixed condition", MIX_EXAMPLE)
        conditions += [rule.name for rule in self.rules if rule.is_policy]
        if not conditions and not mixes:
            raise InputError("No condition is ticked. Tick at least one.")
        sweep = {"conditions": [*conditions, *mixes], "stream": self.stream, **self.models()}
        if mixes:
            sweep["mixes"] = mixes
        if variables := _read_lines(self.variables, "Variable", VARIABLE_EXAMPLE):
            sweep["variables"] = variables
        if self.reads_text:
            chosen_on_page = (*self.launch.models, "prompts", "student")
            sweep |= {k: v for k, v in only(ModelOptions, self.launch.options).items() if k not in chosen_on_page}
            pack = self.unedited_prompts()
            styles = {style: self.edits.get(style, prompt) for style, prompt in pack.styles.items()}
            sweep["prompts"] = written_prompts(pack.model_copy(update={"styles": styles}))
            sweep |= self._conversations()
        elif self.uses_recording and (turns := read_number(self.turns, "turns")) != 1:
            sweep["turns"] = turns
        declared = declared_with(self.rules)
        typed = {name: self.typed(name) for name in declared if self.typed(name) != as_typed(declared[name].default)}
        if self.has_class:
            typed.pop("students", None)
        model = changed_parameters({name: _value(name, text) for name, text in typed.items()})
        return sweep | self._class_files() | {"model": model}

    def _file(self, given: str | Upload) -> str | Upload:
        return given if isinstance(given, Upload) else self.launch.inside(given).as_posix()

    def _class_files(self) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        if str(self.roster).strip():
            keys["roster"] = self._file(self.roster)
            if kept := [name.strip() for name in self.roster_keep.split(",") if name.strip()]:
                keys["roster_keep"] = kept
        if str(self.ties).strip():
            keys["ties"] = self._file(self.ties)
            keys |= {key: value for key in TIE_OPTIONS if (value := getattr(self, key).strip())}
        return keys

    def _conversations(self) -> dict[str, Any]:
        keys: dict[str, Any] = {"memory": True} if self.memory else {}
        if self.messages:
            own = self.messages != "varied"
            keys["messages"] = self._file(self.messages_file) if own else self.messages
        if (turns := read_number(self.turns, "turns")) == 1:
            return keys
        if self.student:
            models = self.models()
            keys["student"] = (
                self.launch.options.get("student")
                if self.student == GIVEN
                else models.get("counselor", models.get("backend"))
            )
        elif not self.messages:
            raise InputError('Someone must write the further messages. Choose a bank under "Messages", or a model.')
        return keys | {"turns": turns}
