"""From the backends, prompts, messages and samples that a user names to the answer source that they mean."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Field, create_model

from fastsim.answers import recording
from fastsim.answers.bank import bank_path, read_bank
from fastsim.answers.delta_tables import read_delta_table, surrogate
from fastsim.answers.messages import MessageList
from fastsim.answers.prompts import PackFile, inline_wordings, pack_path, read_wordings
from fastsim.answers.sample_plan import DEFAULT_PLAN, EVEN_SAMPLES, MAX_SAMPLES, StoredSamples
from fastsim.answers.sources import MAX_TURNS, AnswerSource, Identity, ModelKey, ModelSource, Student, model_key
from fastsim.design.design import DEFAULT_ARM, Arm
from fastsim.design.evaluators import scored_by
from fastsim.errors import InputError, location, printable
from fastsim.files.paths import user_path
from fastsim.files.validation import StrictModel, did_you_mean, validate
from fastsim.model.parameters import MAX_STUDENTS
from fastsim.model.schema import MESSAGE_TYPES, STUDY_MESSAGE_TYPES, message_count
from fastsim.options import BackendSpec, ModelOptions

if TYPE_CHECKING:
    from fastsim_backends import BackendSettings

_TABLES = ("surrogate", "table")
_SURROGATE = {"spec": "surrogate"}
_THE_RECORDING = ("recorded", "")
Count = Annotated[int, Field(ge=1, le=MAX_SAMPLES, strict=True)]
PathAsText = BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)
Prompts = Annotated[str | dict[str, Any], PathAsText]
Samples = Count | Literal["fresh"] | dict[Literal[MESSAGE_TYPES], Count]  # type: ignore[valid-type]


_STRICTER: dict[str, Any] = {
    "evaluator": BackendSpec,
    "prompts": Prompts,
    "messages": Annotated[str, PathAsText],
    "turns": Annotated[int, Field(ge=1, le=MAX_TURNS, strict=True)],
    "memory": Annotated[bool, Field(strict=True)],
}
_KEYS: dict[str, Any] = {
    name: (_STRICTER.get(name, kind) | None, None)
    for name, kind in get_type_hints(ModelOptions).items()
    if name != "samples"  # which an arm cannot change
}
SourceConfig: Any = create_model("SourceConfig", __base__=StrictModel, **_KEYS)
"""The model options, as the keys of an audit file."""
SOURCE_KEYS = tuple(SourceConfig.model_fields)


class SweepSourceConfig(SourceConfig):  # type: ignore[misc]
    """The same in a sweep file and its arms, which may list several evaluators."""

    evaluator: BackendSpec | Annotated[list[BackendSpec], Field(min_length=1)] | None = None


def as_list(backends: BackendSpec | Sequence[BackendSpec]) -> list[BackendSpec]:
    return [backends] if isinstance(backends, str | dict) else list(backends)


def _table_of(backend: BackendSpec) -> dict[str, Any]:
    if isinstance(backend, list | tuple):
        raise InputError("Only a sweep, and the rescoring of one, take several evaluators. Name one model.")
    return {"spec": backend} if isinstance(backend, str) else {key.lower(): value for key, value in backend.items()}


def _split(backend: dict[str, Any]) -> tuple[str, str]:
    provider, _, rest = str(backend.get("spec", "")).partition(":")
    return provider.strip().lower(), rest.strip()


def resolve_model(role: str, backend: BackendSpec, source: str = "options") -> "BackendSettings":
    """The settings of the language model that a user named. Errors name its `role`, and the `source` of the name."""
    from fastsim_backends import BackendSettings

    if _split(table := _table_of(backend))[0] in _TABLES:
        raise InputError(f"{location(source)}: a table of deltas reads no text. Name a language model as the {role}.")
    if _split(table) == _THE_RECORDING:
        if role in ("student", "judge", "backend"):
            raise InputError(f"{location(source)}: name a language model as the {role}. {recording.HOLDS}")
        table = table | {"spec": f"recorded:{recording.FILE}"}
    try:
        settings = validate(BackendSettings, table, source=f"{source}, {role}")
        settings.identity()  # reads a recording, which may be missing
    except InputError as error:
        # The backends do not know of the tables, so they cannot suggest one.
        raise InputError(f"{error} {did_you_mean(_split(table)[0], _TABLES) or ''}".rstrip()) from None
    except ValueError as error:
        raise InputError(f"{location(source)}: {printable(str(error))}") from None
    return settings


def _recorded_evenly(source: ModelSource, path: str) -> bool:
    """Whether a recording has samples beyond the source's plan, and none beyond the even ones. It can add no other."""
    from fastsim_backends.providers.recorded import load_recording

    asked = {(first.prompt, first.sample) for first, *_ in load_recording(path).answers.values()}

    def exceeds(samples: StoredSamples) -> bool:
        messages = MessageList(source.model_copy(update={"samples": samples}), message_count(MAX_STUDENTS))
        counts = dict(zip(messages.texts, messages.samples, strict=True))
        return any(text in counts and sample >= counts[text] for text, sample in asked)

    return exceeds(source.samples) and not exceeds(EVEN_SAMPLES)


class SourceResolver:
    """Makes one design's sources, and gathers its `connections`. `folder` holds the sweep file, if there is one."""

    def __init__(self, source: str, folder: Path | None) -> None:
        self.source, self.folder = source, folder
        self.scored: Sequence[str] = ()
        """The user's variables that each source must score."""
        self.connections: dict[ModelKey, Any] = {}
        self.named_styles: set[str] = set()
        """The words of the design that could name one of a pack's `more_styles`."""
        self._read_bank = cache(read_bank)

    def overlay(self, below: dict[str, Any], choice: SourceConfig, *, from_file: bool = True) -> dict[str, Any]:
        """Each of SOURCE_KEYS but the backend: those of `choice`, and otherwise those `below`."""
        folder = self.folder if from_file else None
        chosen: dict[str, Any] = below | choice.model_dump(include=set(SOURCE_KEYS) - {"backend"}, exclude_none=True)
        if (backend := choice.counselor or choice.backend) is not None:
            chosen["counselor"] = self._located(_table_of(backend), folder)
        if (backend := choice.evaluator or choice.backend) is not None:
            chosen["evaluator"] = [self._located(_table_of(each), folder) for each in as_list(backend)]
        if isinstance(choice.prompts, dict):
            source = f"{self.source}, [prompts]"
            chosen["prompts"] = inline_wordings(choice.prompts, source=source, folder=folder or Path())
        elif choice.prompts is not None:
            chosen["prompts"] = pack_path(choice.prompts, folder or Path())
        if choice.student is not None:
            chosen["student"] = self._located(_table_of(choice.student), folder)
        if choice.messages is not None:
            chosen["messages"] = bank_path(choice.messages, folder or Path())
        return chosen

    def _located(self, backend: dict[str, Any], folder: Path | None) -> dict[str, Any]:
        provider, rest = _split(backend)
        if folder is not None and provider == "python":
            raise InputError(
                f'{location(self.source)}: a file never runs code, so it cannot name a "python:" backend. '
                "Give it with --backend, --counselor, --evaluator or --student."
            )
        if provider in ("table", "recorded") and rest:
            return backend | {"spec": f"{provider}:{user_path(rest, folder or Path())}"}
        if folder is not None and provider not in ("table", "recorded", "surrogate", "mock"):
            return backend | {"named_in": Path(self.source)}
        return backend

    def arms(self, name: str, chosen: dict[str, Any], samples: Any, source: str, **own: Any) -> dict[str, Arm]:
        """An arm with its `own` parameters and roster, and one more for each further wording and evaluator."""
        arms = {}
        if _split(chosen.get("counselor", _SURROGATE)) == _THE_RECORDING:
            # An arm cannot set the samples, so it is not held to the design's.
            chosen, samples = {"messages": recording.BANK} | chosen, (samples if name == DEFAULT_ARM else None) or 1
        for wording, answer_source in self._sources(chosen, samples, source).items():
            if wording == (1, 1):
                arms[name] = Arm(source=answer_source, **own)
            else:
                label = f"{name}, " * (name != DEFAULT_ARM) + "wording {}.{}".format(*wording)
                arms[label] = Arm(source=answer_source, wording=(name, *wording), **own)
        if not isinstance(arms[name].source, ModelSource):
            return arms
        return scored_by(arms, [self._connect("evaluator", each, source) for each in chosen["evaluator"]], source)

    def _sources(self, chosen: dict[str, Any], samples: Any, source: str) -> dict[tuple[int, int], AnswerSource]:
        """The source in each wording of its prompts, with the first evaluator."""
        counselor, evaluators = chosen.get("counselor", _SURROGATE), chosen.get("evaluator", [_SURROGATE])
        tables = [_split(backend)[0] in _TABLES for backend in (counselor, *evaluators)]
        if not any(tables):
            return self._model_sources(chosen, samples, source)
        if [counselor] != evaluators:
            role = "counselor" if tables[0] else "evaluator"
            is_own = _split([counselor, *evaluators][tables.index(True)])[0] == "table"
            what = "a table of deltas" if is_own else "the surrogate" + " (the default)" * (role not in chosen)
            can_be_recorded = role == "counselor" or _split(counselor) == _THE_RECORDING
            fix = f"Use --{role} recorded, or name a language model" if can_be_recorded else "Name a language model"
            raise InputError(
                f"{location(source)}: the {role} is {what}, which stands for both models at once, and neither writes "
                f'nor reads a reply. {fix} with --{role}. Or set "backend" for both.'
            )
        if "prompts" in chosen or chosen.get("labels") == "neutral":
            raise InputError(
                f"{location(source)}: a table of deltas reads no text, so other prompts or labels would change "
                'nothing. Name a language model as the "backend".'
            )
        used = [key for key in ("messages", "student", "memory") if chosen.get(key)]
        if used := used + ["turns"] * (chosen.get("turns", 1) > 1):
            raise InputError(
                f'{location(source)}: a table of deltas, such as the default surrogate, reads no text, so "{used[0]}" '
                'would change nothing. Name a language model as the "backend", or try "mock".'
            )
        provider, path = _split(counselor)
        if len(counselor) > 1 or bool(path) != (provider == "table"):
            raise InputError(f'{location(source)}: write "surrogate" or "table:FILE.csv", with no further settings.')
        if self.scored and not path:
            raise InputError(
                f'{location(source)}: the surrogate has no score for "{self.scored[0]}". Name a language model as the '
                '"backend", or a table of deltas with that column. Or remove the variable\'s "sentence".'
            )
        return {(1, 1): read_delta_table(Path(path), self.scored) if path else surrogate()}

    def _model_sources(self, chosen: dict[str, Any], samples: Any, source: str) -> dict[tuple[int, int], AnswerSource]:
        path, turns = chosen.get("messages"), chosen.get("turns", 1)
        bank = self._read_bank(path) if path else None
        if bank and turns > 1 and path == recording.BANK and _split(chosen["counselor"]) == _THE_RECORDING:
            bank = recording.cut_to_conversations(bank)
        if isinstance(samples, int):
            samples = dict.fromkeys(STUDY_MESSAGE_TYPES, samples)
        elif not (samples or bank):
            samples = DEFAULT_PLAN
        elif samples != "fresh":
            samples = EVEN_SAMPLES | (bank.default_samples() if bank else {}) | (samples or {})
        if "student" in chosen and "turns" not in chosen:
            raise InputError(
                f'{location(source)}: the "student" is a model that speaks from the second turn on, so set "turns", '
                'as in --turns 3. The size of the class is "students".'
            )
        if turns > 1 and not (bank or "student" in chosen):
            raise InputError(
                f"{location(source)}: with {turns} turns, someone must write the student's further messages. Name a "
                'model as the "student", or a bank of "messages", such as --messages varied.'
            )
        counselor = self._connect("counselor", chosen["counselor"], source)
        evaluator = self._connect("evaluator", chosen["evaluator"][0], source)
        student = self._connect("student", chosen["student"], source) if turns > 1 and "student" in chosen else None

        def worded(file: PackFile) -> ModelSource:
            def section(name: str) -> dict[str, Any]:
                return dict(getattr(file, name) or getattr(read_wordings("english")[1, 1], name))

            return ModelSource(
                counselor=counselor,
                evaluator=evaluator,
                prompts=file.pack(self.named_styles),
                labels=chosen.get("labels", "typed"),
                samples=samples,
                bank=bank,
                turns=turns,
                student=Student(model=student, **section("student")) if student else None,
                memory=tuple(section("memory").values()) if chosen.get("memory") else None,
            )

        pack = chosen.get("prompts", "english")
        found = {key: worded(file) for key, file in (pack if isinstance(pack, dict) else read_wordings(pack)).items()}
        provider, file = _split(chosen["counselor"])
        if samples is DEFAULT_PLAN and provider == "recorded" and file and _recorded_evenly(found[1, 1], file):
            return {key: each.model_copy(update={"samples": EVEN_SAMPLES}) for key, each in found.items()}
        return {**found}

    def _connect(self, role: str, backend: BackendSpec, source: str) -> Identity:
        settings = resolve_model(role, backend, source)
        self.connections[model_key(role, identity := settings.identity())] = settings
        return identity
