"""How many calls the default plan of samples needs for a given error of the findings, against even samples.

A trial fills every sample with a new draw of the surrogate's, and simulates the same classrooms. A finding's error is
its variance over the trials, which falls in proportion as calls are added. So calls × variance compares plans.
The calls are those of a whole sweep, whose models give the surrogate's answers.
"""

import argparse
import json
import tempfile

import numpy as np

import fastsim
from bench.interval_coverage import answers_of
from bench.tables import markdown
from fastsim.answers.bank import stable_number
from fastsim.answers.delta_tables import ROWS
from fastsim.answers.prompts import read_prompts
from fastsim.answers.sample_plan import EVEN_SAMPLES
from fastsim.design.sweep_file import read_design
from fastsim.execution.resimulate import MAIN_OUTCOMES, measure_runs
from fastsim.model.arrays import ANSWER
from fastsim.model.schema import DELTA_FIELDS, RUN_COLUMNS, SCORED, message_count, message_type

OUTCOMES = [name for name in MAIN_OUTCOMES if name in (*SCORED, "absent")]
PACK = read_prompts("english")
STYLES = {prompt: style for style, prompt in PACK.styles.items()}
TYPES = {PACK.message(message): message_type(message) for message in range(message_count(20))}


async def model(request):
    """The counselor replies with a draw of the surrogate's, and the evaluator repeats it."""
    if request.schema:
        return request.prompt[request.prompt.index("{") :]
    answers = answers_of(STYLES[request.system], TYPES[request.prompt], False)
    deltas = answers[stable_number(request.prompt, request.sample) % ROWS].tolist()
    return json.dumps(dict(zip(DELTA_FIELDS, deltas, strict=True)))


def calls(design, classrooms=10_000):
    with tempfile.TemporaryDirectory() as cache:
        options = {"backend": "python:bench.calls_for_error:model@1", "cache_dir": cache}
        return fastsim.sweep(design | {"seeds": {"count": classrooms}}, **options).invocation["calls"]


def variances(design, trials, classrooms):
    """[style, outcome]. The baseline has no answers, and so adds nothing to a difference's variance."""
    design = read_design(design | {"seeds": [1], "backend": "mock"})
    index = design.new_answer_index()
    table, styles = index.table(), index.requests.values()
    counts = table.cells["count"] = table.cells["samples"]
    table.cells["first"] = (counts.cumsum() - counts.ravel()).reshape(counts.shape)
    table = table._replace(answers=np.zeros(counts.sum(), ANSWER))
    pools = np.array([answers_of(style.style, kind, False) for style in styles for kind in style.messages.types])
    cases = np.array([(0, 0, design.conditions.index(style.style)) for style in styles])
    rows, found = [RUN_COLUMNS.index(name) for name in OUTCOMES], []
    for trial in range(trials):
        drawn = np.random.default_rng(trial).integers(ROWS, size=counts.sum())
        answers = table._replace(deltas=pools[np.arange(counts.size).repeat(counts.ravel()), drawn])
        runs = measure_runs(design, answers, np.arange(classrooms), cases, lambda batch: batch.finals()[rows])
        found.append(runs[..., : len(rows)].mean(axis=0))
    return np.var(found, axis=0, ddof=1)


def table(trials=200, classrooms=1_500, parameters=None):
    """Findings are averaged geometrically, as they have different units. One that never varies is left out."""
    even, planned = ({"model": parameters or {}} | samples for samples in ({"samples": EVEN_SAMPLES}, {}))
    before, after = (variances(design, trials, classrooms) for design in (even, planned))
    ratios, counts = (after / before)[before > 1e-8], [calls(even), calls(planned)]
    typical = np.exp(np.log(ratios).mean())
    spread = f"{typical**0.5:.2f} ({ratios.min() ** 0.5:.2f} to {ratios.max() ** 0.5:.2f})"
    rows = [
        ["even: 100, 5 and 5", f"{counts[0]:,}", "1", "1"],
        ["**the default**", f"{counts[1]:,}", spread, f"**{counts[1] / counts[0] * typical:.2f}**"],
    ]
    return markdown(["samples", "calls", f"error of {len(ratios)} findings", "calls for the same error"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--parameters", type=json.loads, help='such as {"threshold": 0.3}')
    print(table(**vars(parser.parse_args())))
