"""From the backends, prompts, messages and samples that a user names to the answer source that they mean."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Field, create_model

from fastsim.answers.bank import MessageBank, bank_path, read_bank
from fastsim.answers.delta_tables import read_delta_table, surrogate
from fastsim.answers.prompts import PackFile, inline_wordings, pack_path, read_wordings
from fastsim.answers.sources import (
    DEFAULT_SAMPLES,
    MAX_TURNS,
    AnswerSource,
    Identity,
    ModelKey,
    ModelSource,
    Student,
    model_key,
)
from fastsim.design.checks import MAX_SAMPLES
from fastsim.errors import InputError, location, printable
from fastsim.files.paths import user_path
from fastsim.files.validation import StrictModel, validate
from fastsim.model.schema import MESSAGE_TYPES, STUDY_MESSAGE_TYPES
from fastsim.options import BackendSpec, ModelOptions

if TYPE_CHECKING:
    from fastsim_backends import BackendSettings

ROLES = ("counselor", "evaluator")
Count = Annotated[int, Field(ge=1, le=MAX_SAMPLES, strict=True)]
PathAsText = BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)
Prompts = Annotated[str | dict[str, Any], PathAsText]
Samples = Count | Literal["fresh"] | dict[Literal[MESSAGE_TYPES], Count]  # type: ignore[valid-type]


_STRICTER: dict[str, Any] = {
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
"""The model options, as the keys of a sweep file, of its arms and of an audit file."""
SOURCE_KEYS = tuple(SourceConfig.model_fields)


def _table_of(backend: BackendSpec) -> dict[str, Any]:
    return {"spec": backend} if isinstance(backend, str) else {key.lower(): value for key, value in backend.items()}


def _split(backend: dict[str, Any]) -> tuple[str, str]:
    provider, _, rest = str(backend.get("spec", "")).partition(":")
    return provider.strip().lower(), rest.strip()


def resolve_model(role: str, backend: BackendSpec, source: str = "options") -> "BackendSettings":
    """The settings of the language model that a user named. Errors name its `role`, and the `source` of the name."""
    from fastsim_backends import BackendSettings

    if _split(table := _table_of(backend))[0] in ("surrogate", "table"):
        raise InputError(f"{location(source)}: a table of deltas reads no text. Name a language model as the {role}.")
    try:
        settings = validate(BackendSettings, table, source=f"{source}, {role}")
        settings.identity()  # reads a recording, which may be missing
    except InputError as error:
        raise InputError(str(error).replace("Write one of ", "Write one of surrogate, table:FILE.csv, ")) from None
    except ValueError as error:
        raise InputError(f"{location(source)}: {printable(str(error))}") from None
    return settings


class SourceResolver:
    """Makes one design's sources, and gathers its `connections`. `folder` holds the sweep file, if there is one."""

    def __init__(self, source: str, folder: Path | None) -> None:
        self.source, self.folder = source, folder
        self.connections: dict[ModelKey, Any] = {}
        self._banks: dict[Path, MessageBank] = {}

    def overlay(self, below: dict[str, Any], choice: SourceConfig, *, from_file: bool = True) -> dict[str, Any]:
        """Each of SOURCE_KEYS but the backend: those of `choice`, and otherwise those `below`."""
        folder = self.folder if from_file else None
        chosen: dict[str, Any] = below | choice.model_dump(include=set(SOURCE_KEYS) - {"backend"}, exclude_none=True)
        for role in ROLES:
            if (backend := getattr(choice, role) or choice.backend) is not None:
                chosen[role] = self._located(_table_of(backend), folder)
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

    def sources(self, chosen: dict[str, Any], samples: Any, source: str) -> dict[tuple[int, int], AnswerSource]:
        """The source in each wording of its prompts."""
        counselor, evaluator = (chosen.get(role, {"spec": "surrogate"}) for role in ROLES)
        tables = [_split(backend)[0] in ("surrogate", "table") for backend in (counselor, evaluator)]
        if not any(tables):
            return self._model_sources(chosen, samples, source)
        if counselor != evaluator:
            raise InputError(
                f"{location(source)}: the {ROLES[tables.index(True)]} is a table of deltas, which stands for both "
                'models at once. Name a model for the counselor and one for the evaluator, or set "backend" for both.'
            )
        if "prompts" in chosen or chosen.get("labels") == "neutral":
            raise InputError(
                f"{location(source)}: a table of deltas reads no text, so other prompts or labels would change "
                'nothing. Name a language model as the "backend".'
            )
        if used := [key for key in ("messages", "student", "memory") if chosen.get(key)] + ["turns"] * (
            chosen.get("turns", 1) > 1
        ):
            raise InputError(
                f'{location(source)}: a table of deltas, such as the default surrogate, reads no text, so "{used[0]}" '
                'would change nothing. Name a language model as the "backend", or try "mock".'
            )
        provider, path = _split(counselor)
        if len(counselor) > 1 or bool(path) != (provider == "table"):
            raise InputError(f'{location(source)}: write "surrogate" or "table:FILE.csv", with no further settings.')
        return {(1, 1): read_delta_table(Path(path)) if path else surrogate()}

    def _model_sources(self, chosen: dict[str, Any], samples: Any, source: str) -> dict[tuple[int, int], AnswerSource]:
        if (path := chosen.get("messages")) and path not in self._banks:
            self._banks[path] = read_bank(path)
        bank, turns = self._banks[path] if path else None, chosen.get("turns", 1)
        if isinstance(samples, int):
            samples = dict.fromkeys(STUDY_MESSAGE_TYPES, samples)
        elif samples != "fresh":
            defaults = {kind: DEFAULT_SAMPLES[kind] for kind in STUDY_MESSAGE_TYPES}
            samples = defaults | (bank.default_samples() if bank else {}) | (samples or {})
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
        models: dict[str, Any] = {role: self._connect(role, chosen[role], source) for role in ROLES}
        student = self._connect("student", chosen["student"], source) if turns > 1 and "student" in chosen else None

        def worded(file: PackFile) -> ModelSource:
            def section(name: str) -> dict[str, Any]:
                return dict(getattr(file, name) or getattr(read_wordings("english")[1, 1], name))

            return ModelSource(
                **models,
                prompts=file.pack(),
                labels=chosen.get("labels", "typed"),
                samples=samples,
                bank=bank,
                turns=turns,
                student=Student(model=student, **section("student")) if student else None,
                memory=tuple(section("memory").values()) if chosen.get("memory") else None,
            )

        pack = chosen.get("prompts", "english")
        return {key: worded(file) for key, file in (pack if isinstance(pack, dict) else read_wordings(pack)).items()}

    def _connect(self, role: str, backend: BackendSpec, source: str) -> Identity:
        settings = resolve_model(role, backend, source)
        self.connections[model_key(role, identity := settings.identity())] = settings
        return identity
