"""The files that repeat a result: its sweep file, and the classes, messages and tables of deltas that it names."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from fastsim.answers.bank import FOLLOW_UP
from fastsim.answers.delta_tables import DeltaTable, surrogate
from fastsim.answers.prompts import PromptPack, read_prompts
from fastsim.answers.recording import is_recording
from fastsim.answers.sample_plan import DEFAULT_PLAN
from fastsim.answers.sources import AnswerSource, ModelSource, plan_of
from fastsim.design.design import DEFAULT_ARM, Design, TableName
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import PREFIX, Share, WrittenMix, phases_of, read_weights, with_values
from fastsim.design.rosters import ClassList
from fastsim.design.sweep_file import FORMAT
from fastsim.errors import InputError
from fastsim.files.csv_tables import write_sheet
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import RULES_VERSION, SCORED, VISITS
from fastsim_cache.addresses import public_address

SWEEP_FILE = "sweep.toml"
DETAIL: tuple[TableName, ...] = ("days", "students", "events", "consultations")
_ROLES = ("backend", "counselor", "evaluator", "student")
_NO_FILE = (
    "No sweep file can repeat these results: they rest on something that only their folder holds, such as "
    "replies that were rescored, or a product's. fastsim replay repeats them from that folder."
)


def changed_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not at their defaults."""
    plain = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    return {name: value for name, value in plain.items() if name not in DECLARED or value != DECLARED[name].default}


def written_prompts(pack: PromptPack) -> str | dict[str, Any]:
    """A pack in its shortest form that needs no other file."""
    for name in ("english", "japanese"):
        base = read_prompts(name)
        same_styles = list(pack.styles)[: len(base.styles)] == list(base.styles)
        if same_styles and pack.model_copy(update={"styles": base.styles}) == base:
            edited = {style: prompt for style, prompt in pack.styles.items() if prompt != base.styles.get(style)}
            return {"base": name, "styles": edited} if edited else name
    return pack.model_dump()


def write_sweep(
    design: Design, folder: Path, specs: Mapping[str, str], sweep: Mapping[str, Any] | None = None
) -> list[str]:
    """The sweep file, and the files that it names, as the design holds them, however they came.

    `sweep` is what the design was read from, and `specs` are the rules' MODULE:FUNCTION by name, as far as those are
    known. If no sweep file can stand for the design, the other files are written before the error. Returns the file's
    warnings.
    """
    source, scored = design.arms[DEFAULT_ARM].source, design.extension.scored
    files = {DEFAULT_ARM: _write_inputs(design.roster, source, scored, folder, "")}
    for number, name in enumerate(sweep.get("arms", {}) if sweep else list(design.arms)[1:], start=1):
        arm = design.arms[name]
        own = None if arm.source == source else arm.source
        files[name] = _write_inputs(arm.roster, own, scored, folder, f"arm-{number}-")
    keys = _naming(sweep or sweep_of(design), files[DEFAULT_ARM])
    if "arms" in keys:
        keys["arms"] = {name: _naming(arm, files[name]) for name, arm in keys["arms"].items()}
    flags = "".join(f" --rule {specs.get(rule.name) or f'MODULE:{rule.name}'}" for rule in design.rules)
    notes = list(_shortfalls(design))
    if not all(specs.get(rule.name) for rule in design.rules):
        notes.append("This file lacks the rules' code. Put the module that has each in place of MODULE.")
    (folder / SWEEP_FILE).write_bytes(sweep_text(keys, flags, notes).encode("utf-8"))
    return list(dict.fromkeys(notes))


def _naming(keys: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
    """A table of deltas stands for every model."""
    return {key: value for key, value in keys.items() if key not in _ROLES or "backend" not in files} | dict(files)


def _write_inputs(
    roster: ClassList | None, source: AnswerSource | None, scored: Sequence[str], folder: Path, prefix: str
) -> dict[str, Any]:
    """Returns the keys that name the files."""
    sheets = roster.sheets() if roster else {}
    if isinstance(source, ModelSource) and (bank := source.bank) and not is_recording(source.counselor):
        weights, blanks = bank.weights or [None] * len(bank.messages), [None] * (1 + len(bank.columns))
        openings = zip(bank.messages, bank.types, weights, *bank.columns.values(), strict=True)
        lines = [*openings, *((words, FOLLOW_UP, *blanks) for words in bank.follow_ups)]
        sheets["messages"] = ("message", "message_type", "weight", *bank.columns), lines
    if isinstance(source, DeltaTable) and source != surrogate():
        deltas = (*SCORED, *scored)
        cells = [
            (style, kind, cell.n, *cell.means, *cell.sds)
            for style, kinds in source.styles.items()
            for kind, cell in kinds.items()
        ]
        sheets["deltas"] = ("style", "message_type", "n", *deltas, *(f"{name}_sd" for name in deltas)), cells
    keys = {key: f"{prefix}{key}.csv" for key in sheets}
    for key, sheet in sheets.items():
        write_sheet(folder / keys[key], *sheet)
    if "deltas" in keys:
        keys["backend"] = f"table:{keys.pop('deltas')}"
    return keys | {"roster_keep": list(roster.labels)} if roster and roster.labels else keys


def _shortfalls(design: Design) -> Iterator[str]:
    """Why the sweep file, run today, would give other rows than the design did."""
    if design.rules_version != RULES_VERSION and (design.rules or any(map(design.roster_of, design.arms))):
        yield (
            f"Version {design.rules_version} of the model's rules made these results, and a new sweep follows version "
            f"{RULES_VERSION}, which seats a class from files and rounds a rule's numbers in other ways. So its rows "
            "may differ. fastsim replay repeats the stored ones."
        )
    if any(plan and plan != DEFAULT_PLAN for plan in map(plan_of, design.model_sources)):
        yield (
            "These results have other numbers of samples than a sweep file can ask for, as after --precision. So a new "
            "sweep's rows will differ. fastsim replay repeats the stored ones."
        )


def sweep_of(design: Design) -> dict[str, Any]:
    """The sweep of a design that was read from a folder."""
    source = design.arms[DEFAULT_ARM].source
    sweep = {
        "seeds": _numbers(design.seeds),
        "realizations": design.realizations.at(range(len(design.realizations))).tolist(),
        "conditions": list(design.conditions),
        "stream": design.stream,
        "record": [table for table in design.record if table != "runs"],
        "model": changed_parameters(design.parameters),
        "traits": {name: trait.model_dump(exclude_defaults=True) for name, trait in design.traits.items()},
        "variables": {name: own.model_dump(exclude_none=True) for name, own in design.variables.items()},
        "mixes": {key: form for name in design.mixes for key, form in _written_mix(name, design).items()},
        "grid": {} if design.parameter_sampling else design.grid,
        "sample": design.parameter_sampling and design.parameter_sampling.model_dump(),
        "arms": {
            name: arm.parameters | ({} if arm.source == source else _source_keys(arm.source, source))
            for name, arm in design.arms.items()
            if name != DEFAULT_ARM
        },
    }
    # A design that has more than is written here gets no file, since that would repeat something else.
    written = {*sweep, "parameters", "parameter_sampling", "roster", "rules", "rules_version"}
    if design.model_dump(exclude_defaults=True, exclude=written):
        raise InputError(_NO_FILE)
    sources = [arm.source for arm in design.arms.values() if isinstance(arm.source, ModelSource)]
    samples = {"samples": sources[0].samples} if sources and not any(map(plan_of, sources)) else {}
    # An arm that is a table of deltas refuses any prompts from above, even the default ones.
    models = {key: value for key, value in _source_keys(source).items() if (key, value) != ("prompts", "english")}
    return {key: value for key, value in sweep.items() if value} | models | samples


def _written_mix(name: str, design: Design) -> dict[str, Any]:
    """A mix's lines under [mixes]. A phase that goes by message type has to be a mix of its own."""
    mix, lines, days = design.mixes[name], {}, {}
    weighs_by_type = any(key.startswith(f"{PREFIX}{name}.{mix[0].message_type}.") for key in design.parameters)
    for day, types in phases_of(mix).items():
        by_type = {kind: _choice(shares) for kind, shares in types.items()}
        first, *others = by_type.values()
        if all(other == first for other in others) and not weighs_by_type:
            days[str(day)] = first
        elif mix[-1].first_day == 1:
            return {name: {"by_type": by_type}}
        else:
            days[str(day)] = phase = f"{name[:40]} from day {day}"
            lines[phase] = {"by_type": by_type}
    is_blend = len(days) == 1 and isinstance(days["1"], dict)
    return lines | {name: {"weights": days["1"]} if is_blend else {"from_day": days}}


def _choice(shares: Sequence[Share]) -> str | dict[str, float]:
    """A style, or weights that give these very shares. Dividing the shares by their own sum may change a last bit."""
    if len(shares) == 1:
        return shares[0].style
    for scale in range(1, 10_000):
        weights = {share.style: share.share * scale for share in shares}
        ((name, read),) = read_weights({"these shares": WrittenMix(weights=weights)}, list(weights), SWEEP_FILE).items()
        again = with_values(name, read, {}, keep_unused=True)  # a weight of 0 may be varied
        if {(share.style, share.share) for share in again} == {(share.style, share.share) for share in shares}:
            return weights
    raise InputError(_NO_FILE)


def _numbers(spans: IntegerRanges) -> Any:
    if len(spans.root) == 1:
        return dict(zip(("first", "count"), spans.root[0], strict=True))
    return spans.at(range(len(spans))).tolist()


def _source_keys(source: AnswerSource, above: AnswerSource | None = None) -> dict[str, Any]:
    """`above` is the source whose keys an arm would otherwise inherit. `write_sweep` names the files."""
    plain = {"turns": 1, "memory": False, "messages": "pack"}
    undone = plain if isinstance(above, ModelSource) and (above.bank or above.memory or above.turns > 1) else {}
    if isinstance(source, DeltaTable):
        return {"backend": "surrogate"} | undone
    if source.kept or source.counselor is None:
        raise InputError(_NO_FILE)
    models = {"counselor": _settings_of(source.counselor), "evaluator": _settings_of(source.evaluator)}
    keys: dict[str, Any] = undone | models | {"prompts": _prompts_of(source), "labels": source.labels}
    if is_recording(source.counselor):
        keys["messages"] = "varied"
    if source.student:
        keys["student"] = _settings_of(source.student.model)
    elif source.turns > 1 and isinstance(above, ModelSource) and above.student:
        raise InputError(_NO_FILE)  # an arm cannot do without the student model above it
    return keys | ({"turns": source.turns} if source.turns > 1 else {}) | ({"memory": True} if source.memory else {})


def _settings_of(model: Mapping[str, Any]) -> str | dict[str, Any]:
    """The default temperature is left unwritten, so that a model may reject it."""
    if is_recording(model):
        return "recorded"
    if model["spec"] == "recorded":
        raise InputError(_NO_FILE)
    settings = {"temperature": "default", **model}
    if settings["temperature"] == 0 and settings.get("reasoning", "none") == "none":
        del settings["temperature"]
    return settings


def _prompts_of(source: ModelSource) -> str | dict[str, Any]:
    """With what the student's model and the counselor's memory are told, if those are in use."""
    sections: dict[str, Any] = {"memory": dict(zip(VISITS, source.memory, strict=True))} if source.memory else {}
    if source.student:
        sections["student"] = source.student.model_dump(mode="json", exclude={"model"})
    pack = written_prompts(source.prompts)
    return ({"base": pack} if isinstance(pack, str) else pack) | sections if sections else pack


def sweep_text(sweep: Mapping[str, Any], flags: str = "", notes: list[str] | None = None) -> str:
    """The file. It names no function, since a file never runs code, and holds no password.

    It opens with its command and the `notes`, to which it adds what a reader must supply.
    """
    notes = [] if notes is None else notes
    text = tomli_w.dumps({"format": FORMAT, **_shareable(sweep, notes)})
    comments = dict.fromkeys([f"Repeat with: fastsim sweep {SWEEP_FILE} --out repeated{flags}", *notes])
    return "".join(f"# {comment}\n" for comment in comments) + text


def _shareable(keys: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    shareable = dict(keys)
    for role in (role for role in _ROLES if role in keys):
        named = keys[role] if isinstance(keys[role], list) else [keys[role]]
        backends = [_shareable_backend(backend, role, notes) for backend in named]
        shareable[role] = backends if len(backends) > 1 else backends[0]
        if None in backends:
            del shareable[role]
    if "arms" in keys:
        shareable["arms"] = {name: _shareable(arm, notes) for name, arm in keys["arms"].items()}
    return shareable


def _shareable_backend(backend: Any, role: str, notes: list[str]) -> Any:
    """None if a file cannot name it."""
    table = {key.lower(): value for key, value in backend.items()} if isinstance(backend, Mapping) else {}
    spec = str(table.get("spec", backend))
    provider, _, detail = (part.strip() for part in spec.lower().partition(":"))
    if provider == "python":
        notes.append(f"Add --{role} with your python: function, which a file cannot name.")
        return None
    if provider == "recorded" and detail:
        notes.append("This file names a file of recorded answers, which must be where it says.")
    elif url := table.get("base_url") or ("://" in spec and spec):
        if "/hidden-" in (url := public_address(url.strip())):
            notes.append("An address's path may hold a token. To call the model, write it in place of /hidden-...")
        return table | {"base_url" if table.get("base_url") else "spec": url}
    return backend
