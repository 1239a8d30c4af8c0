"""The GPU kernel: on a real GPU if there is one, and otherwise under the CUDA simulator, in a process of its own."""

import importlib.util
import os
import re
import subprocess
from importlib.metadata import files
from types import SimpleNamespace

import numpy as np
import pytest

import fastsim
from fastsim.model.arrays import Job, kernel_points, new_output
from fastsim.model.extension import NO_EXTENSION
from fastsim.model.schema import RUN_COLUMNS
from tests.fakes.commands import command, run_python
from tests.kernel.classrooms import OPTIONS, agree, points_of, random_roster, random_table, runs_of

if importlib.util.find_spec("numba_cuda") is None and not os.environ.get("CI"):
    pytest.skip('needs the "cuda" extra', allow_module_level=True)

from numba import cuda

on_a_device = pytest.mark.skipif(
    not cuda.is_available(), reason="runs under the simulator, in test_under_the_simulator"
)
without_a_device = pytest.mark.skipif(cuda.is_available(), reason="there is a GPU")
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # the simulator hashes with NumPy scalars
SMALL = {"students": 5, "days": 12, "threshold": 0.3, "quarrel.probability": 0.2, "initial.ai_dependence": (0.2, 0.5)}


@on_a_device
@pytest.mark.parametrize("workspace", [2**30, 3_000], ids=["in one launch", "in turns"])
def test_device_and_reference_agree(workspace, monkeypatch):
    from fastsim.kernel import gpu

    monkeypatch.setattr(gpu, "_workspace_bytes", lambda: workspace)
    points = [
        SMALL,
        SMALL | {"morning.happiness": -0.1, "confide.discord_bonus": -0.2, "initial.closeness": (1.0, 1.0)},
        SMALL | OPTIONS,
    ]
    runs = runs_of(*((seed, seed % 2, seed % 3, seed % 5 - 2) for seed in range(12)))
    agree(runs, points, random_table(3, 5), roster=random_roster(1, 5), kernel=gpu.run_on_gpu)


@on_a_device
@pytest.mark.parametrize(("backend", "table"), [("surrogate", "days"), ("mock", "runs"), ("surrogate", "summary")])
def test_device_gives_the_rows_of_the_cpu(backend, table):
    design = {
        "seeds": [1, 2],
        "conditions": ["none", "inciting"],
        "model": SMALL | {"days": 5},
        "backend": backend,
        "record": [table],
    }
    on_gpu, on_cpu = (getattr(fastsim.sweep(design, device=device), table) for device in ("cuda", "cpu"))
    assert on_gpu.equals(on_cpu)


@on_a_device
@pytest.mark.parametrize("conditions", [["inciting", "none"], ["inciting"]])
def test_device_sums_have_the_digits_of_the_cpu_and_copy_no_rows(conditions, monkeypatch):
    """Some classes empty, which gives means over nobody."""
    grid = {"evaluator_scale": [0.5, 1.0], "morning.happiness": [0.0, -0.3]}
    design = {"seeds": [1, 2, 3], "realizations": 2, "conditions": conditions, "grid": grid, "record": ["summary"]}
    design |= {"model": SMALL | {"days": 3, "students": 3, "access.share": 0.5}}
    on_cpu = fastsim.sweep(design).summary
    monkeypatch.setattr("fastsim.execution.workers.Batch", None)
    assert fastsim.sweep(design, device="cuda").summary.equals(on_cpu)


@on_a_device
def test_device_sums_leave_out_invalid_runs():
    from fastsim.execution import gpu_sums
    from fastsim.results.summary import figures_on_cpu

    rng, runs, columns = np.random.default_rng(1), np.arange(36).reshape(3, 2, 2, 3), np.arange(5)
    finals = rng.random((len(RUN_COLUMNS), 36))
    finals[gpu_sums.FAILED], finals[2:5] = rng.random(36) < 0.5, rng.integers(9, size=(3, 36))
    expected = figures_on_cpu(finals, runs, columns, 1)
    figures = np.empty_like(expected)
    gpu_sums._kernel[1, 16](finals, runs, columns, 1, figures)
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(figures, expected)


@without_a_device
def test_under_the_simulator():
    done = run_python("-m", "pytest", "-q", "-k", "test_device", __file__, NUMBA_ENABLE_CUDASIM="1")
    assert re.search(r"\b8 passed", done.stdout), done.stdout


def compiled_for_hopper(function, arguments, monkeypatch):
    from numba.cuda import dispatcher
    from numba.cuda.typing.typeof import typeof

    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    return cuda.compile_ptx(function, tuple(map(typeof, arguments)), cc=(9, 0))[0]


@pytest.mark.slow
def test_it_compiles_for_hopper_into_few_registers_with_no_product_fused_into_a_sum(monkeypatch, tmp_path):
    from fastsim.kernel import gpu

    job = Job(runs_of((0, 0, 0, 0)), points_of({}), random_table(0, 20), random_roster(0, 20))
    inputs = job.runs, kernel_points(job.points), *job.table, *job.roster
    arrays = *new_output(job), *(np.zeros(*shape) for shape in gpu.workspace_shapes(20, 2))
    ptx = compiled_for_hopper(gpu.kernel_for(NO_EXTENSION).py_func, (0, *inputs, *arrays), monkeypatch)
    check_unfused(ptx)
    (tmp_path / "kernel.ptx").write_text(ptx)
    ptxas = next(file.locate() for file in files("nvidia-cuda-nvcc-cu12") if file.stem == "ptxas")
    options = ["-v", "-arch=sm_90", f"--maxrregcount={gpu.MOST_REGISTERS}", "kernel.ptx"]
    done = subprocess.run([ptxas, *options], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert int(re.search(r"(\d+) bytes spill stores", done.stderr)[1]) < 476  # the first release, under the same cap


@pytest.mark.slow
def test_users_rules_and_own_values_compile_for_hopper(monkeypatch):
    from fastsim.kernel import gpu
    from tests.kernel.every_rule import job_with

    runs, points, table, roster, extension, *_ = job = job_with()
    workspace = (np.zeros(*shape) for shape in gpu.workspace_shapes(7, 2, extension))
    output = new_output(job)
    arguments = 0, runs, kernel_points(points), *table, *roster, *output, *workspace
    ptx = compiled_for_hopper(gpu.kernel_for(extension).py_func, arguments, monkeypatch)
    check_unfused(ptx)


def test_the_sums_compile_for_hopper(monkeypatch):
    from fastsim.execution.gpu_sums import sum_threads
    from fastsim.kernel.gpu import register_rules

    register_rules()
    arguments = np.zeros((2, 2)), np.zeros((2,) * 4, np.int64), np.zeros(2, np.int64), 0, np.zeros((2,) * 4)
    check_unfused(compiled_for_hopper(sum_threads, arguments, monkeypatch))


def check_unfused(ptx):
    assert "mul.rn.f64" in ptx
    assert "fma.rn.f64" not in ptx
    # The assembler may still fuse a product that names no rounding mode.
    loose = set(re.findall(r"mul\.f64\s+(%fd\d+)", ptx))
    summed = {
        name for sum_ in re.findall(r"(?:add|sub)\.f64\s+%fd\d+,(.*);", ptx) for name in re.findall(r"%fd\d+", sum_)
    }
    assert summed
    assert not loose & summed


@without_a_device
def test_without_a_gpu_it_says_so_and_makes_no_folder(tmp_path):
    ran = command("sweep", "examples/study.toml", "--out", tmp_path / "out", "--device", "cuda")
    assert (ran.status, "no NVIDIA GPU" in ran.err) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("keys", [{"stream": "paper"}, {"record": ["events"]}])
def test_what_the_gpu_cannot_do_is_refused(keys):
    with pytest.raises(fastsim.InputError, match="--device cpu"):
        fastsim.sweep({"seeds": [1], **keys}, device="cuda")
