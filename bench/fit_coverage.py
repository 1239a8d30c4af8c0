"""How often the 95% region of `fastsim.fit` holds planted values, and how long a default fit takes.

Each trial plants three parameters at random, makes targets from a sweep of other classrooms, and fits them.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import fastsim
from bench.analysis import measured
from bench.tables import markdown

VARY = {"trouble.probability": (0.05, 0.3), "quarrel.probability": (0.0, 0.08), "bottle.self_reliance": (0.0, 0.06)}
OUTCOMES = ("stress", "happiness", "self_reliance", "discord_pairs", "absent")
SURVEYED = 100


def planted(number, conditions, days):
    """The true values, and the targets with their standard errors."""
    generator = np.random.default_rng(number)
    truth = {name: low + (high - low) * generator.uniform(0.2, 0.8) for name, (low, high) in VARY.items()}
    seeds = {"first": 1 + number * SURVEYED, "count": SURVEYED}
    runs = fastsim.sweep({"seeds": seeds, "conditions": conditions, "model": truth | {"days": days}}).runs
    return truth, {
        f"{condition}.{name}": (own[name].mean(), own[name].std() / SURVEYED**0.5)
        for (condition,), own in runs.partition_by("condition", as_dict=True).items()
        for name in OUTCOMES
    }


def trial(number, conditions=("none",), days=50, classrooms=400):
    truth, targets = planted(number, conditions, days)
    design = {"seeds": [1], "model": {"days": days}}
    found = fastsim.fit(design, vary=VARY, targets=targets, classrooms=classrooms, seed=number)
    ends = found.parameters.select("parameter", "low", "high").rows()
    return {
        "the region holds the truth": found.contains(truth),
        "all three lie between low and high": all(low <= truth[name] <= high for name, low, high in ends),
        "the targets are called reached": found.reached,
        "a warning is given": bool(found.warnings),
        "largest error, as a share of its range": max(abs(found.best[n] - truth[n]) / np.ptp(VARY[n]) for n in VARY),
        "runs": found.runs,
    }


def table():
    """The part "fit" of `python -m bench`: the whole command on all cores, beside a sweep of as many runs."""
    _, targets = planted(0, ["none"], 50)
    flags = [f"--vary={name}={low}:{high}" for name, (low, high) in VARY.items()]
    flags += [f"--target={key}={value!r}+-{se!r}" for key, (value, se) in targets.items()]
    runs = fastsim.fit({"seeds": [1]}, vary=VARY, targets=targets).runs  # this also compiles the kernel
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        grid = f"grid.threshold = {[0.4 + n / 200 for n in range(32)]}"
        (folder / "design.toml").write_text(
            f'seeds = {{ count = {runs // 32} }}\nconditions = ["none"]\n{grid}', "utf-8"
        )
        (folder / "survey.toml").write_text("seeds = [1]", "utf-8")
        rows = [
            [
                f"`fastsim fit` of three parameters to five targets, {runs:,} runs",
                *measured(folder, "fit", "survey.toml", *flags, "--out", "fit"),
            ]
        ]
        rows.append(["`fastsim sweep` of as many runs", *measured(folder, "sweep", "design.toml", "--out", "sweep")])
    return markdown(["whole command, all cores", "seconds", "peak memory, MB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--first", type=int, default=1, help="the first trial's number")
    parser.add_argument("--conditions", nargs="+", default=["none", "affirming"])
    parser.add_argument("--days", type=int, default=25)
    parser.add_argument("--classrooms", type=int, default=400)
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.trials)
    trials = [trial(number, options.conditions, options.days, options.classrooms) for number in numbers]
    for name in trials[0]:
        values = np.array([each[name] for each in trials])
        spread = f"median {np.median(values):,.6g}, most {values.max():,.6g}"
        print(f"{name}: {f'{values.sum()} of {len(values)}' if values.dtype == bool else spread}")


if __name__ == "__main__":
    main()
