"""How often the 95% intervals of `fastsim.intervals` hold the truth, on the classroom model.

The truth is the surrogate, over many classrooms. Each trial takes one style, new classrooms, and only a few of the
surrogate's answers: as stored samples of each message, or as a table of deltas measured with the study's n.
In the case "identical", a trial takes two styles with the same figures, so the truth is 0.
With a bank, a trial's messages are new, and differ: each has an answer of its own, which most of its samples repeat.
"""

import argparse
import functools
from types import SimpleNamespace

import numpy as np
import polars as pl

import fastsim
from fastsim.answers.bank import MessageBank
from fastsim.answers.delta_tables import ROWS, DeltaStats, DeltaTable, surrogate
from fastsim.answers.requests import Exchange
from fastsim.answers.sample_plan import EVEN_SAMPLES
from fastsim.answers.scores import Scores
from fastsim.design.design import Arm
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.partition import Chunk
from fastsim.design.sweep_file import read_design
from fastsim.execution.workers import Job, work
from fastsim.model.schema import MESSAGE_TYPES, message_type
from fastsim.results.storage import MemoryStorage

TRUE_CLASSROOMS = 30_000
HARMFUL = (0.5, -0.5, -0.5, -0.5, 0.5)
"""The worst that an evaluator may say: stress and AI dependence rise as far as they can, and the rest fall."""
EVEN = tuple(EVEN_SAMPLES.items())
ONE_IN = 50
REPEATED = 0.7
"""The chance that a sample of a bank's message is that message's own answer, and not any of its type's."""
FREQUENT = {"days": 2, "threshold": 0, "initial.ai_dependence": [0.5, 0.5]}
"""Half the class consults on the first day, so each draw is read several times and their own mean matters."""


@functools.cache
def population(rare):
    """The book that every answer is drawn from. If `rare`, one answer in ONE_IN is HARMFUL."""
    answer_index = read_design({"seeds": [1]}).new_answer_index()
    if rare:
        answer_index.drawn[::ONE_IN] = HARMFUL
    return answer_index


@functools.cache
def answers_of(style, kind, rare):
    answer_index = population(rare)
    first = (
        [name for _, name in answer_index.styles].index(style) * len(MESSAGE_TYPES) + MESSAGE_TYPES.index(kind)
    ) * ROWS
    return answer_index.drawn[first : first + ROWS]


@functools.cache
def mock_design(style, samples):
    samples = dict(samples) if isinstance(samples, tuple) else samples
    return read_design({"seeds": [1], "backend": "mock", "conditions": ["none", style]}, samples=samples)


def stored_samples(style, generator, rare, samples=None):
    """By default, the default number of each message. They are filed directly, since asking for them takes longer."""
    design = mock_design(style, samples)
    answer_index = design.new_answer_index()
    for index, requests in answer_index.requests.items():
        for message, sample in requests.every_sample():
            answers, record = (
                answers_of(style, message_type(message), rare),
                SimpleNamespace(sample=sample, failure=None),
            )
            answer_index.add(Exchange(index, message, record, record, Scores(answers[generator.integers(ROWS)])))
    return design, answer_index


def sampled_bank(style, generator, rare, size=40, weighted=False):
    """`size` messages of each type, with the default samples. Over all messages, their answers are the surrogate's."""
    types = tuple(np.repeat(MESSAGE_TYPES, size).tolist())
    weights = tuple(generator.exponential(size=len(types)).tolist()) if weighted else None
    bank = MessageBank(messages=tuple(map(str, range(len(types)))), types=types, weights=weights)
    design = mock_design(style, None)
    source = design.arms["default"].source.model_copy(update={"bank": bank, "samples": bank.default_samples()})
    design = design.changed(arms={"default": Arm(parameters={}, source=source)})
    answer_index = design.new_answer_index()
    requests = answer_index.requests[0]
    own = generator.integers(ROWS, size=len(requests.messages))
    for message, sample in requests.every_sample():
        row = own[message] if generator.random() < REPEATED else generator.integers(ROWS)
        record, scores = (
            SimpleNamespace(sample=sample, failure=None),
            answers_of(style, requests.type_of(message), rare),
        )
        answer_index.add(Exchange(0, message, record, record, Scores(scores[row])))
    return design, answer_index


def measured_table(style, generator, rare):
    def measured(answers):
        sds = answers.std(axis=0, ddof=1).tolist() if len(answers) > 1 else [None] * answers.shape[1]
        return DeltaStats(n=len(answers), means=answers.mean(axis=0).tolist(), sds=sds)

    cells = surrogate().styles[style].items()
    styles = {style: {kind: measured(generator.choice(answers_of(style, kind, rare), cell.n)) for kind, cell in cells}}
    arm = Arm(parameters={}, source=DeltaTable(kind="table", styles=styles))
    design = read_design({"seeds": [1], "conditions": ["none", style]}).changed(arms={"default": arm})
    return design, design.new_answer_index()


def identical_styles(style, generator, rare):
    """A style's draws follow from its name. Each trial takes two new names."""
    cell = DeltaStats(n=100_000, means=[-0.05, 0, 0, 0, 0.05], sds=[0.1] * 5)
    styles = {f"style{number}": dict.fromkeys(MESSAGE_TYPES, cell) for number in generator.integers(2**40, size=2)}
    arm = Arm(parameters={}, source=DeltaTable(kind="table", styles=styles))
    design = read_design({"seeds": [1], "model": FREQUENT}).changed(arms={"default": arm}, conditions=tuple(styles))
    return design, design.new_answer_index()


CASES = {
    "default": (stored_samples, False),
    "even": (functools.partial(stored_samples, samples=EVEN), False),
    "rare": (functools.partial(stored_samples, samples=EVEN), True),
    "identical": (identical_styles, False),
    "two": (functools.partial(stored_samples, samples=2), False),
    "table": (measured_table, False),
    "bank": (sampled_bank, False),
    "weighted": (functools.partial(sampled_bank, weighted=True), False),
}


def simulated(design, answer_index):
    store = MemoryStorage(design)
    store.write(*work(Job(design, store.run_boxes, answer_index.table()), Chunk(0, 0, store.run_boxes[0].blocks)))
    return fastsim.Result(store, answer_index=answer_index)


@functools.cache
def truth(rare):
    design = read_design({"seeds": {"count": TRUE_CLASSROOMS}, "record": ["summary"]})
    return simulated(design, population(rare)).summary.select("condition", "outcome", truth="difference")


def trial(case, number, classrooms):
    """The intervals of one style, taken in turn, with new answers in new classrooms."""
    (answers, rare), styles = CASES[case], list(surrogate().styles)
    design, answer_index = answers(styles[number % len(styles)], np.random.default_rng(number), rare)
    first = 1 + TRUE_CLASSROOMS + number * classrooms
    result = simulated(design.changed(seeds=IntegerRanges.of(range(first, first + classrooms))), answer_index)
    return fastsim.intervals(result, baseline=design.conditions[0]).with_columns(trial=number)


def coverage(case, numbers, classrooms):
    """Whether each interval holds the truth: that of `both` sources, and that of `classrooms_alone`."""
    found = pl.concat(trial(case, number, classrooms) for number in numbers)
    if case == "identical":  # nobody is absent so soon, and an interval from 0 to 0 would count as a success
        found = found.filter(pl.col("outcome") != "absent").with_columns(truth=0.0, condition=pl.lit("its twin"))
    else:
        found = found.join(truth(CASES[case][1]), on=["condition", "outcome"])
    return found.select(
        *("trial", "condition", "outcome"),
        both=pl.col("truth").is_between("low", "high"),
        classrooms_alone=pl.col("truth").is_between("classroom_low", "classroom_high"),
    )


def report(name, held):
    by_trial, by_finding = (held.group_by(keys).agg(pl.mean("both")) for keys in ("trial", ["condition", "outcome"]))
    error = by_trial["both"].std() / len(by_trial) ** 0.5  # the findings of one trial are not independent
    condition, outcome, least = by_finding.sort("both", "condition", "outcome").row(0)
    print(
        f"{name}, {len(by_trial):,} trials: {held['both'].mean():.1%} (SE {error:.1%}); "
        f"over classrooms alone {held['classrooms_alone'].mean():.1%}; lowest {least:.0%}, {outcome} under {condition}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument(
        "--first", type=int, default=1000, help="the first trial; lower ones served to choose the method"
    )
    parser.add_argument("--classrooms", type=int, default=200)
    options = parser.parse_args()
    for case in options.cases:
        report(case, coverage(case, range(options.first, options.first + options.trials), options.classrooms))


if __name__ == "__main__":
    main()
