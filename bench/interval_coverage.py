"""How often the 95% intervals of `fastsim.intervals` hold the truth, on the classroom model.

The truth is the surrogate, over many classrooms. Each trial takes new classrooms, and only a few of the surrogate's
answers: as stored samples of each message, or as a table of deltas measured with the study's n.
"""

import argparse
from types import SimpleNamespace

import numpy as np
import polars as pl

import fastsim
from fastsim.counsel.deltas import Cell, DeltaTable, surrogate
from fastsim.counsel.desks import Exchange
from fastsim.counsel.scores import Scores
from fastsim.experiment.blocks import Chunk
from fastsim.experiment.design import Arm
from fastsim.experiment.stores import Memory
from fastsim.experiment.sweep_file import read_design
from fastsim.experiment.workers import Job, work
from fastsim.model.layout import MESSAGE_TYPES, message_type

TRUE_CLASSROOMS = 30_000
ANSWERS = {(style, kind): surrogate().draw(style, kind) for style in surrogate().styles for kind in MESSAGE_TYPES}


def stored_samples(seeds, generator, samples=None):
    """By default, the default number of each message. They are filed directly, since asking for them takes longer."""
    design = read_design({"seeds": seeds, "backend": "mock"}, samples=samples)
    book = design.new_book()
    for index, desk in book.desks.items():
        for message, sample in desk.every_sample():
            answers, record = ANSWERS[desk.style, message_type(message)], SimpleNamespace(sample=sample, failure=None)
            book.add(Exchange(index, message, record, record, Scores(answers[generator.integers(len(answers))])))
    return design, book


def two_samples(seeds, generator):
    return stored_samples(seeds, generator, 2)


def measured_table(seeds, generator):
    def measured(answers):
        sds = answers.std(axis=0, ddof=1).tolist() if len(answers) > 1 else [None] * answers.shape[1]
        return Cell(n=len(answers), means=answers.mean(axis=0).tolist(), sds=sds)

    styles = {
        style: {kind: measured(generator.choice(ANSWERS[style, kind], cell.n)) for kind, cell in cells.items()}
        for style, cells in surrogate().styles.items()
    }
    arm = Arm(parameters={}, voice=DeltaTable(kind="table", styles=styles))
    design = read_design({"seeds": seeds}).changed(arms={"default": arm})
    return design, design.new_book()


def trial(answers, number, classrooms):
    seeds = {"first": 1 + TRUE_CLASSROOMS + number * classrooms, "count": classrooms}
    design, book = answers(seeds, np.random.default_rng(number))
    store = Memory(design)
    store.write(*work(Job(design, store.slabs, book.table()), Chunk(0, 0, store.slabs[0].blocks)))
    return fastsim.intervals(fastsim.Result(store, book=book)).with_columns(trial=number)


def report(name, trials):
    truth = pl.col("truth")
    held = trials.with_columns(
        both=truth.is_between("low", "high"), classrooms_alone=truth.is_between("classroom_low", "classroom_high")
    )
    by_trial, by_finding = (held.group_by(keys).agg(pl.mean("both")) for keys in ("trial", ["condition", "outcome"]))
    error = by_trial["both"].std() / len(by_trial) ** 0.5  # the findings of one trial are not independent
    condition, outcome, least = by_finding.sort("both", "condition", "outcome").row(0)
    print(
        f"{name}, {len(by_trial)} trials of {len(by_finding)} findings: {held['both'].mean():.1%} (SE {error:.1%}); "
        f"over classrooms alone {held['classrooms_alone'].mean():.1%}; lowest {least:.0%}, {outcome} under {condition}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=120, help="with stored samples; a table gets half as many")
    parser.add_argument("--classrooms", type=int, default=200, help="with stored samples; a table gets half as many")
    options = parser.parse_args()
    summary = fastsim.sweep({"seeds": {"count": TRUE_CLASSROOMS}, "record": ["summary"]}).summary
    truth = summary.select("condition", "outcome", truth="difference")
    for answers, share in ((stored_samples, 1), (two_samples, 1), (measured_table, 2)):
        trials = pl.concat(trial(answers, k, options.classrooms // share) for k in range(options.trials // share))
        report(answers.__name__, trials.join(truth, on=["condition", "outcome"]))


if __name__ == "__main__":
    main()
