"""How often the 95% intervals hold the truth after a sweep has stopped on its own margins, as `--precision` does.

The truth is the surrogate's, as in `interval_coverage`. A trial takes one style, new classrooms and new answers, and
goes through the product's own rounds. Its answers are filed directly, and each round keeps those of the last.
"""

import argparse
import functools
from types import SimpleNamespace

import polars as pl

from bench.interval_coverage import TRUE_CLASSROOMS, answers_of, mock_design, report, simulated, truth
from fastsim.analysis import precision as growing
from fastsim.answers.bank import stable_number
from fastsim.answers.delta_tables import ROWS, surrogate
from fastsim.answers.requests import Exchange
from fastsim.answers.scores import Scores
from fastsim.design.integer_ranges import IntegerRanges

SEEDS_APART = 100_000


def trial(number, precision):
    style = list(surrogate().styles)[number % len(surrogate().styles)]
    results = []

    @functools.cache
    def exchange(message, kind, sample):
        record, row = SimpleNamespace(sample=sample, failure=None), stable_number(number, message, sample) % ROWS
        return Exchange(0, message, record, record, Scores(answers_of(style, kind, False)[row]))

    def run(design):
        answer_index = design.new_answer_index()
        requests = answer_index.requests[0]
        for message, sample in requests.every_sample():
            answer_index.add(exchange(message, requests.type_of(message), sample))
        results.append(simulated(design, answer_index))
        return results[-1]

    seeds = IntegerRanges(((1 + TRUE_CLASSROOMS + number * SEEDS_APART, growing.FIRST_CLASSROOMS),))
    *_, last = growing.rounds(mock_design(style, None).changed(seeds=seeds), precision, run, may_buy=True)
    factor = last.design.model_sources[0].samples.factors.get(style, 1.0)
    found = pl.DataFrame(last.margins).join(results[-1].summary, on=["condition", "outcome"])
    found = found.join(truth(False), on=["condition", "outcome"])
    students = pl.when(outcome="absent").then(last.design.parameters["students"]).otherwise(1)
    error = (pl.col("difference") - pl.col("truth")).abs() / students
    return found.select(
        *("condition", "outcome"),
        trial=pl.lit(number),
        both=error <= pl.col("whole"),
        classrooms_alone=error <= pl.col("of_classrooms"),
        decides=pl.col("outcome") == last.widest.outcome,
        rounds=pl.lit(len(results)),
        factor=pl.lit(factor),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", type=float, default=0.02)
    parser.add_argument("--trials", type=int, default=120)
    parser.add_argument("--first", type=int, default=1000)
    options = parser.parse_args()
    held = pl.concat(
        trial(number, options.precision) for number in range(options.first, options.first + options.trials)
    )
    report("every finding", held)
    report("the widest finding, which decides the stop", held.filter("decides"))
    print(held.group_by("condition", maintain_order=True).agg(pl.mean("both", "rounds", "factor")))


if __name__ == "__main__":
    main()
