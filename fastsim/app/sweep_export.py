"""Sweep files that repeat a result."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import tomli_w

from fastsim.answers.delta_tables import surrogate
from fastsim.answers.prompts import PromptPack, read_prompts
from fastsim.answers.sources import AnswerSource, ModelSource
from fastsim.design.design import DEFAULT_ARM, Design, TableName
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import Mix, Share, WrittenMix, read_mixes
from fastsim.design.sweep_file import FORMAT
from fastsim.errors import InputError
from fastsim.model.extension import Rule
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import VISITS
from fastsim_cache.addresses import public_address

SWEEP_FILE = "sweep.toml"
DETAIL: tuple[TableName, ...] = ("days", "students", "events", "consultations")
_ROLES = ("backend", "counselor", "evaluator", "student")
_NO_FILE = (
    "No sweep file can repeat these results: they rest on something that only their folder holds, such as a table of "
    "deltas or a product's replies. fastsim replay repeats them from that folder."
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
        "mixes": {key: form for name, mix in design.mixes.items() for key, form in _written_mix(name, mix).items()},
        "grid": {} if design.parameter_sampling else design.grid,
        "sample": design.parameter_sampling and design.parameter_sampling.model_dump(),
        "arms": {
            name: arm.parameters | ({} if arm.source == source else _source_keys(arm.source, source))
            for name, arm in design.arms.items()
            if name != DEFAULT_ARM
        },
    }
    # A design that has more than is written here gets no file, since that would repeat something else.
    written = {*sweep, "parameters", "parameter_sampling", "roster", "rules"}
    if not (design.rules or any(map(design.roster_of, design.arms))):
        written.add("rules_version")  # versions differ only in these two
    if design.model_dump(exclude_defaults=True, exclude=written):
        raise InputError(_NO_FILE)
    sources = [arm.source for arm in design.arms.values() if isinstance(arm.source, ModelSource)]
    samples = {"samples": sources[0].samples} if sources else {}
    # An arm that is a table of deltas refuses any prompts from above, even the default ones.
    models = {key: value for key, value in _source_keys(source).items() if (key, value) != ("prompts", "english")}
    return {key: value for key, value in sweep.items() if value} | models | samples


def _written_mix(name: str, mix: Mix) -> dict[str, Any]:
    """A mix's lines under [mixes]. A phase that goes by message type has to be a mix of its own."""
    lines, days = {}, {}
    for day, shares in groupby(mix, key=lambda share: share.first_day):
        by_type = {kind: _choice(list(own)) for kind, own in groupby(shares, key=lambda share: share.message_type)}
        first, *others = by_type.values()
        if all(other == first for other in others):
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
        (again,) = read_mixes({"these shares": WrittenMix(weights=weights)}, list(weights), SWEEP_FILE).values()
        if {(share.style, share.share) for share in again} == {(share.style, share.share) for share in shares}:
            return weights
    raise InputError(_NO_FILE)


def _numbers(spans: IntegerRanges) -> Any:
    if len(spans.root) == 1:
        return dict(zip(("first", "count"), spans.root[0], strict=True))
    return spans.at(range(len(spans))).tolist()


def _source_keys(source: AnswerSource, above: AnswerSource | None = None) -> dict[str, Any]:
    """`above` is the source whose keys an arm would otherwise inherit. A bank's file is named where it is written."""
    plain = {"turns": 1, "memory": False, "messages": "pack"}
    undone = plain if isinstance(above, ModelSource) and (above.bank or above.memory or above.turns > 1) else {}
    if source == surrogate():
        return {"backend": "surrogate"} | undone
    if not isinstance(source, ModelSource) or source.kept or source.counselor is None:
        raise InputError(_NO_FILE)
    if "recorded" in (source.counselor["spec"], source.evaluator["spec"]):
        raise InputError(_NO_FILE)
    models = {"counselor": _settings_of(source.counselor), "evaluator": _settings_of(source.evaluator)}
    keys: dict[str, Any] = undone | models | {"prompts": _prompts_of(source), "labels": source.labels}
    if source.student:
        keys["student"] = _settings_of(source.student.model)
    elif source.turns > 1 and isinstance(above, ModelSource) and above.student:
        raise InputError(_NO_FILE)  # an arm cannot do without the student model above it
    return keys | ({"turns": source.turns} if source.turns > 1 else {}) | ({"memory": True} if source.memory else {})


def _settings_of(model: Mapping[str, Any]) -> dict[str, Any]:
    """The default temperature is left unwritten, so that a model may reject it."""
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


def sweep_text(sweep: Mapping[str, Any], rules: Sequence[Rule] = ()) -> str:
    """The file. It names no function, since a file never runs code, and holds no password."""
    flags = "".join(f" --rule MODULE:{rule.name}" for rule in rules)
    notes = [f"Repeat with: fastsim sweep {SWEEP_FILE} --out repeated{flags}"]
    if rules:
        notes.append("This file lacks the rules' code. Put the module that has each in place of MODULE.")
    keys = {"format": FORMAT, **_shareable(sweep, notes)}
    if "arms" in keys:
        keys["arms"] = {name: _shareable(arm, notes) for name, arm in sweep["arms"].items()}
    return "".join(f"# {note}\n" for note in dict.fromkeys(notes)) + tomli_w.dumps(keys)


def _shareable(keys: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    shareable = dict(keys)
    for role in _ROLES:
        backend = keys.get(role, "")
        table = {key.lower(): value for key, value in backend.items()} if isinstance(backend, Mapping) else {}
        provider = str(table.get("spec", backend)).partition(":")[0].strip().lower()
        if provider == "python":
            del shareable[role]
            notes.append(f"Add --{role} with your python: function, which a file cannot name.")
        elif provider in ("table", "recorded"):
            notes.append("Keep this file in the folder where fastsim app was started: it names a file from there.")
        elif url := table.get("base_url") or ("://" in (spec := str(table.get("spec", backend))) and spec):
            shareable[role] = table | {
                "base_url" if table.get("base_url") else "spec": (url := public_address(url.strip()))
            }
            if "/hidden-" in url:
                notes.append("An address's path may hold a token. To call the model, write it in place of /hidden-...")
    return shareable
