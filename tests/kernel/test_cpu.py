import itertools
import random
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fastsim
from fastsim.kernel import cpu, jit
from fastsim.kernel.cpu import run_on_cpu
from fastsim.model.arrays import FRESH, NO_ROSTER, Job
from fastsim.model.parameters import Parameters
from fastsim.model.reference import Classroom
from fastsim.model.schema import RUN_COLUMNS, STUDENT_COLUMNS, VARIABLES
from tests.fakes.commands import ROOT
from tests.kernel.classrooms import (
    DETAIL,
    OPTIONS,
    agree,
    changes,
    counselor_of,
    points_of,
    random_roster,
    random_table,
    runs_of,
)

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
seeds = st.one_of(st.integers(0, 1000), st.sampled_from([2**32 - 1, 2**32, 2**63 - 2]))
WAYS = {
    "lanes": ("counter", 8, DETAIL),
    "some lanes": ("counter", 5, DETAIL),
    "alone": ("counter", 1, DETAIL),
    "logged": ("counter", 2, DETAIL | {"events"}),
    "paper": ("paper", 2, DETAIL),
    "paper logged": ("paper", 1, DETAIL | {"events"}),
}


def compare(way, seed, students, days, points):
    stream, count, record = WAYS[way]
    points = [point | {"students": students, "days": days} for point in points]
    runs = runs_of(*((seed, lane // 4, lane % len(points), (seed + lane) % 5 - 2) for lane in range(count)))
    roster = random_roster(seed, students) if seed % 3 == 0 else NO_ROSTER
    return agree(runs, points, random_table(seed, students), stream=stream, record=record, roster=roster)


def check_invariants(output):
    row = dict(zip(RUN_COLUMNS, output.runs, strict=True))
    assert (
        row["triggers"] == row["ai_consultations"] + row["confidings"] + row["reconciliations"] + row["bottled"]
    ).all()
    assert ((output.students >= 0) & (output.students <= 1)).all()
    absent = output.students[STUDENT_COLUMNS.index("attending")] == 0
    away = absent[:, :-1] & absent[:, 1:]
    assert (np.diff(output.students, axis=2)[:, away] == 0).all(), "an absent student changed"


@pytest.mark.parametrize("way", WAYS)
@settings(seeded, max_examples=40)
@given(
    seed=seeds, students=st.integers(1, 12), days=st.integers(1, 30), points=st.lists(changes, min_size=1, max_size=3)
)
def test_kernel_and_reference_agree_on_random_classrooms(way, seed, students, days, points):
    check_invariants(compare(way, seed, students, days, points))


@pytest.mark.parametrize(  # test_bounds.py has large classes on the paper stream
    ("way", "students"),
    [*itertools.product(["lanes", "alone"], [1, 2, 3, 63, 64, 65, 130]), *(("paper", size) for size in (1, 2, 3, 63))],
)
@settings(seeded, max_examples=3)
@given(seed=seeds, point=changes)
def test_they_agree_at_every_class_size(way, students, seed, point):
    check_invariants(compare(way, seed, students, 25 if students < 10 else 4, [{"threshold": 0.2} | point]))


CORNERS = {
    "defaults": {},
    "all ties at 0": {"initial.closeness": (0.0, 0.0), "chat.closeness": 0.0, "confide.closeness": 0.0},
    "all ties at 1": {"initial.closeness": (1.0, 1.0), "quarrel.probability": 0.3},
    "ties that come and go": {
        "initial.closeness": (0.5, 0.5),
        "chat.closeness": 0.25,
        "quarrel.closeness": -0.25,
        "quarrel.probability": 0.3,
    },
    "chats that part and quarrels that bind": {
        "chat.closeness": -0.1,
        "quarrel.closeness": 0.5,
        "awkward.closeness": -0.2,
        "quarrel.probability": 0.3,
    },
    "shunned foes": {
        "confide.discord_bonus": -0.3,
        "quarrel.closeness": 0.3,
        "quarrel.probability": 0.3,
        "threshold": 0.1,
    },
    "a class that empties": {"morning.happiness": -0.06},
    "a class that empties and fills": {"morning.happiness": -0.1, "absence.return_probability": 0.1},
    "every option": OPTIONS,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("corner", CORNERS)
def test_they_agree_in_the_corners(way, corner):
    output = compare(way, 7, 9, 50, [CORNERS[corner]])
    check_invariants(output)
    if corner == "a class that empties":
        assert (output.runs[RUN_COLUMNS.index("absent")] == 9).all()
        assert np.isnan(output.runs[RUN_COLUMNS.index("attending_stress")]).all()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", [5, 6])
def test_they_agree_where_only_some_lanes_have_options(way, seed):
    check_invariants(compare(way, seed, 9, 40, [OPTIONS, {}, {"access.share": 0.0}]))


def test_a_run_does_not_depend_on_its_neighbours_or_its_predecessors():
    runs = runs_of(*((seed, lane % 2, lane % 3, lane % 4 - 1) for seed in (3, 4) for lane in range(19)))
    points, table = points_of({}, {"threshold": 0.3}, {"peer_effects": False}), random_table(0, 20)
    order = np.random.default_rng(0).permutation(len(runs))
    np.testing.assert_array_equal(
        run_on_cpu(Job(runs, points, table))[0].runs[:, order], run_on_cpu(Job(runs[order], points, table))[0].runs
    )


def test_without_ai_self_reliance_never_falls_and_dependence_never_rises():
    students = fastsim.sweep({"seeds": {"count": 30}, "conditions": ["none"], "record": ["students"]}).students
    steps = students.select(pl.col("self_reliance", "ai_dependence").diff().over("seed", "student"))
    assert steps["self_reliance"].min() == 0 < steps["self_reliance"].max()
    assert steps["ai_dependence"].min() < 0 == steps["ai_dependence"].max()


def test_discord_is_symmetric():
    result = fastsim.run(students=5, conditions=["none"], record=["events"], parameters={"quarrel.probability": 0.3})
    pairs, from_the_other_side = {}, 0
    for event, i, j in result.events.select("event", "student", "partner").iter_rows():
        pair = frozenset((i, j))
        if event in ("chat", "confide", "awkward", "reconcile"):
            assert (pair in pairs) == (event in ("awkward", "reconcile"))
            from_the_other_side += pairs.get(pair) == j
        if event == "quarrel":
            pairs.setdefault(pair, i)
        elif event == "reconcile":
            del pairs[pair]
    assert from_the_other_side > 0
    assert len(pairs) == result.runs["discord_pairs"][0]


def test_the_streams_agree_in_distribution():
    from scipy.stats import ks_2samp

    counter, paper = (
        fastsim.sweep({"seeds": {"count": 3000}, "conditions": ["none", "inciting"], "stream": stream}).runs
        for stream in ("counter", "paper")
    )
    for condition in ("none", "inciting"):
        for name in (
            *VARIABLES,
            "absent",
            "closeness",
            "chats",
            "quarrels",
            "troubles",
            "confidings",
            "ai_consultations",
        ):
            assert ks_2samp(*(runs.filter(condition=condition)[name] for runs in (counter, paper))).pvalue > 0.001, name


def test_neighbouring_seeds_are_independent():
    runs = fastsim.sweep({"seeds": {"count": 10_000}, "conditions": ["none"], "model": {"days": 5}}).runs
    for name in (*VARIABLES, "chats"):
        values = runs[name].to_numpy()
        assert all(abs(np.corrcoef(values[:-lag], values[lag:])[0, 1]) < 0.04 for lag in (1, 2, 256))


def test_realizations_redraw_the_answers_and_keep_the_dice():
    runs = fastsim.sweep({"seeds": [1], "realizations": 5, "conditions": ["none", "affirming"]}).runs
    assert [runs.filter(condition=name)["stress"].n_unique() for name in ("none", "affirming")] == [1, 5]


@pytest.mark.parametrize("lanes", [1, 8])
def test_runs_report_what_the_table_lacks_until_it_is_filled(lanes):
    full, points = random_table(1, 20), points_of({"threshold": 0.3})
    runs = runs_of(*((5, lane, 0, lane % 3) for lane in range(lanes)))
    needed = set()
    for seed, realization, _, style in runs.tolist():
        counselor = counselor_of(full, style)
        counselor.ask = lambda *asked, ask=counselor.ask, style=style: needed.add((style, *asked)) or ask(*asked)
        Classroom(Parameters(threshold=0.3), seed, realization=realization, counselor=counselor).run()
    known, most_at_once = set(), 0
    while True:
        rows = np.array([full.cells[style, message]["first"] + sample for style, message, sample in sorted(known)], int)
        cells = full.cells.copy()
        cells["first"] = np.searchsorted(rows, full.cells["first"])
        cells["count"] = np.searchsorted(rows, full.cells["first"] + 3) - cells["first"]
        output, _ = run_on_cpu(
            Job(runs, points, full._replace(cells=cells, answers=full.answers[rows], deltas=full.deltas[rows]))
        )
        misses = {
            tuple(miss)
            for own, count in zip(output.misses.tolist(), output.missed, strict=True)
            for miss in own[:count]
        }
        if not misses:
            break
        assert not misses & known
        known, most_at_once = known | misses, max(most_at_once, output.missed.max())
    assert known == needed, "a run asks for what it will use, and nothing else"
    assert most_at_once > 1, "a run finishes the evening before it stops"
    np.testing.assert_array_equal(output.runs, run_on_cpu(Job(runs, points, full))[0].runs)


def test_fresh_samples_differ_for_each_consultation():
    table = random_table(0, 20)
    table.cells["samples"], table.cells["count"] = FRESH, 0
    points = points_of({"threshold": 0.0, "initial.ai_dependence": (1.0, 1.0)})
    output, _ = run_on_cpu(Job(runs_of(*((1, realization, 0, 0) for realization in range(3))), points, table))
    assert output.missed.tolist() == [20] * 3
    assert len(np.unique(output.misses[:, :, 2])) == 60


def test_changing_a_parameter_does_not_recompile():
    fastsim.run()
    fastsim.run(students=7, days=3, parameters={"peer_effects": False, "bottle.sociability": 0.1, "threshold": 1})
    assert len(cpu._compiled(cpu.Form(8)).signatures) == 1


def widths_for(seeds, runs_per_seed):
    runs = runs_of(*((seed, k, 0, 0) for seed in range(seeds) for k in range(runs_per_seed)))
    return [form.width for form in cpu._launches(Job(runs, points_of({}), random_table(1, 20)))]


def test_a_design_gets_the_narrowest_vectors_that_hold_a_seed():
    found = [widths_for(200, runs) for runs in (1, 2, 3, 4, 5, 7, 9, 11)]
    assert found == [[1], [2], [4], [4], [8], [8], [8, 1], [8]]


def test_a_small_job_takes_wider_vectors_that_are_compiled(monkeypatch):
    monkeypatch.setattr(cpu, "_is_compiled", lambda form: form.width == 8)
    assert widths_for(5, 2) == [8]


@pytest.mark.parametrize("width", [2, 4])
def test_narrow_lanes_give_the_rows_of_wide_ones(width, monkeypatch):
    runs = runs_of(*((seed, k, 0, 0) for seed in range(30) for k in range(7)))
    job = Job(runs, points_of({}, {"threshold": 0.4}), random_table(1, 20), record=frozenset({"days", "students"}))
    job.runs["point"] = np.arange(len(runs)) % 2
    wide, _ = run_on_cpu(job)
    monkeypatch.setattr(cpu, "WIDTHS", (width,))
    assert [form.width for form in cpu._launches(job)] == [width]
    for table, expected in zip(run_on_cpu(job)[0][:3], wide[:3], strict=True):
        np.testing.assert_array_equal(table, expected)


def test_each_form_of_the_kernel_has_its_own_files_on_disk():
    forms = itertools.product((1, *cpu.WIDTHS), *[[False, True]] * 3)
    assert len({cpu._compiled(cpu.Form(*form)).py_func.__qualname__ for form in forms}) == 32


def test_editing_any_rule_file_gives_the_kernel_a_new_name_on_disk(tmp_path, monkeypatch):
    package = shutil.copytree(ROOT / "fastsim", tmp_path / "fastsim", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cpu, "__file__", str(package / "kernel/cpu.py"))
    files = {function.__code__.co_filename for function in jit.RULES} - {"<hooks>", "<rule>"}  # those have a digest
    rule_files = {Path(file).relative_to(ROOT) for file in files}
    assert Path("fastsim/kernel/rules/school_day.py") in rule_files
    names = [cpu._compiled.__wrapped__(cpu.Form(8)).py_func.__qualname__]
    for path in (*rule_files, "fastsim/model/schema.py", "fastsim/model/draw_ids.py"):
        with (tmp_path / path).open("a") as file:
            file.write("# edited\n")
        names.append(cpu._compiled.__wrapped__(cpu.Form(8)).py_func.__qualname__)
    assert len(set(names)) == len(names)


def test_global_generators_are_left_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    fastsim.run(stream="paper")
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


@pytest.mark.parametrize(
    ("run", "students", "roster", "cause"),
    [
        ((1, 0, 0, 0), 9, NO_ROSTER, "smaller class"),
        ((1, 0, 0, 3), 4, NO_ROSTER, "style is not in"),
        ((1, 0, 1, 0), 4, NO_ROSTER, "point is not among"),
        ((1, 0, 0, 0), 4, random_roster(1, 3), "roster is of another"),
    ],
)
def test_arrays_of_the_wrong_shape_never_reach_the_kernel(run, students, roster, cause):
    with pytest.raises(ValueError, match=cause):
        run_on_cpu(Job(runs_of(run), points_of({"students": students}), random_table(1, 4), roster=roster))
