"""Where the numbers came from, and what they cannot say."""

import polars as pl

from fastsim.answers.sample_plan import shown_counts
from fastsim.answers.sources import CAVEAT, ModelSource
from fastsim.design.mixes import described
from fastsim.findings.blocks import Blocks, Bullets, Facts, Table
from fastsim.findings.formatting import setting, spans
from fastsim.model.parameters import DECLARED
from fastsim.reports.data import ReportData
from fastsim.reports.sections.methods import classroom
from fastsim.results.findings import FRIENDLESS, SPILLOVER, links_classmates


def provenance(data: ReportData) -> Blocks:
    design, result, manifest = data.design, data.result, data.manifest
    given = {name: field.default for name, field in design.declared.items() if field.default is not None}
    defaults = {name: setting(default) for name, default in given.items()}
    values = {name: setting(value) for name, value in data.parameters.items()}
    changed = [f"{name} = {value}" for name, value in values.items() if name in DECLARED and value != defaults[name]]
    facts = [
        ("Model", "Tamai and Dan, “How a Chatbot's Response Style Shapes a Classroom”, arXiv:2609.05018"),
        *(("Consultations", source) for source in result.sources),
        ("Parameters", f"The study's, except {', '.join(changed)}" if changed else "The study's"),
        ("Seeds", spans(design.seeds)),
        ("Realizations", f"{len(design.realizations):,}, numbered {spans(design.realizations)}"),
        ("Rules", f"Version {design.rules_version}, on the {design.stream} random stream"),
        ("Recorded tables", ", ".join(design.record)),
    ]
    facts += [(f"Mix {name}", described(design.mix_at(name, data.parameters))) for name in design.mixes]
    facts += [
        (f"Rule {r.name}", f"{r.when.capitalize()}, with the hash {r.sha256[:12]}:\n{r.source}") for r in design.rules
    ]
    facts += [(f"Trait {name}", setting(t.model_dump(exclude_defaults=True))) for name, t in design.traits.items()]
    if own := design.extension.own_parameters:
        facts.append(("Differing between students", ", ".join(own)))
    facts.append(("Classroom", " ".join(classroom(design, data.arm))))
    if isinstance(answer_source := design.arms[data.arm].source, ModelSource):
        stored = result.exchanges.filter(arm=data.arm)
        served = pl.concat([stored["counselor_model"], stored["evaluator_model"]]).drop_nulls().unique().sort()
        counts = "Asked anew for each consultation"
        if answer_source.samples != "fresh":
            counts = ", ".join(f"{kind} {n}" for kind, n in shown_counts(answer_source.samples).items())
        facts += [
            ("Models that answered", ", ".join(served) or "Not named"),
            ("Answers per message", counts),
            ("Prompts' hash", f"{manifest.prompt_hashes[data.arm]} ({answer_source.labels} labels)"),
        ]
        if bank := answer_source.bank:
            sizes = ", ".join(f"{kind} {n:,}" for kind, n in bank.counts().items())
            facts.append(("Bank of messages", f"{sizes}, with the hash {bank.digest()}"))
    facts.append(("Simulated with", ", ".join(f"{name} {number}" for name, number in manifest.versions.items())))
    table = pl.DataFrame(
        {"parameter": list(values), "value": list(values.values()), "default": [defaults.get(name) for name in values]}
    )
    shown = table.filter((pl.col("value") != "0") | (pl.col("default") != "0"))
    caption = "Every parameter, but for those that are 0 here and by default"
    yield Facts(facts)
    saved = [(name, _saved(value), _saved(given.get(name))) for name, value in data.parameters.items()]
    yield Table("parameters", table, caption, shown, folded=True, saved=saved)


def _saved(value: object) -> object:
    """A number stays one, with all its digits."""
    return setting(value) if isinstance(value, bool | list | tuple) else value


def _messages(data: ReportData) -> tuple[str, str]:
    source = data.design.arms[data.arm].source
    models = source if isinstance(source, ModelSource) else None
    sent = "Students send one of three kinds of message"
    if models and models.bank:
        sent = "The findings are about messages like the bank's, which students draw whatever their own circumstances"
    played = " A language model plays the student, and may react as no teenager would." * bool(
        models and models.student
    )
    memory = "knows only how often a student has come" if models and models.memory else "remembers no earlier visit"
    return "The messages", f"{sent}, and the counselor {memory}.{played}"


def limits(data: ReportData) -> Blocks:
    items = [
        ("Not people", f"{CAVEAT} Nothing here predicts what will happen to a real student."),
        (
            "Assumed rules",
            "The rules and their constants are assumptions, and were not fitted to a real class. "
            "The intervals cover sampling error within those assumptions, and not the chance that they are wrong.",
        ),
        (
            "The evaluator",
            "A counselor acts on a student only through five numbers, scored from one consultation. "
            "Another evaluator, scale or wording can change a difference's size, and its sign.",
        ),
        _messages(data),
    ]
    if not links_classmates(data.design):
        items += [("Spillover", SPILLOVER), ("Friendship", FRIENDLESS)]
    if any(arm.source.kind == "surrogate" for arm in data.design.arms.values()):
        text = (
            "It draws deltas from the means and SDs that the study measured for one model. "
            "Some of those rest on very few consultations, and none says how your chatbot would fare."
        )
        items.append(("The surrogate", text))
    yield Bullets(items)
