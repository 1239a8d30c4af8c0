import gc
import os

import pytest
from filelock import FileLock

from fastsim.execution import batch

# Tests' jobs are small, and would go to the reference. It is the kernel that they are to check.
batch.LOADING_COST = batch.COMPILING_COST = 0
# As the command line does, here and in the processes that tests start.
gc.set_threshold(100_000)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no process is left with one when the others have ended."""
    items.sort(
        key=lambda item: item.path.name not in ("test_bounds.py", "test_docs.py", "test_hooks.py", "test_pages.py")
    )


@pytest.fixture(scope="session", autouse=True)
def compile_each_form_once(tmp_path_factory):
    """Test processes that need the same form of the kernel take turns, so that all but the first load it from disk."""
    from fastsim.kernel import cpu

    locks, load_or_compile = tmp_path_factory.getbasetemp().parent, cpu._kernel_for

    def in_turn(form, arguments):
        if cpu._compiled(form).signatures or "PYTEST_XDIST_WORKER" not in os.environ:
            return load_or_compile(form, arguments)
        with FileLock(locks / f"{cpu._compiled(form).__qualname__}.lock"):
            return load_or_compile(form, arguments)

    cpu._kernel_for = in_turn


@pytest.fixture
def no_compile(monkeypatch):
    """For a test of something other than the kernel, whose rules, traits or class would need a form of their own."""
    monkeypatch.setattr(batch, "_simulator", lambda *_: batch.run_in_python)


@pytest.fixture
def small_rounds(monkeypatch):
    """A default plan of few samples, and a precision that starts from few classrooms and simulates few again."""
    from fastsim.answers.sample_plan import SamplePlan

    plan = SamplePlan(counts={"dependence": (6,), "relationship": (2, 1), "fatigue": (1,)})
    monkeypatch.setattr("fastsim.design.source_config.DEFAULT_PLAN", plan)
    monkeypatch.setattr("fastsim.answers.bank.SAMPLES_OF_A_TYPE", 2)
    monkeypatch.setattr("fastsim.analysis.precision.FIRST_CLASSROOMS", 5)
    for name, count in (("MOST_GROUPS", 5), ("REDRAWS", 3), ("FEWEST_CLASSROOMS", 2), ("ENOUGH_CLASSROOMS", 8)):
        monkeypatch.setattr(f"fastsim.analysis.intervals.{name}", count)


@pytest.fixture(autouse=True)
def own_cache_and_no_keys(monkeypatch, tmp_path_factory):
    """No test sees the user's cache, keys or servers, and none waits between retries."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL", "_ALLOW_HOSTS")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FASTSIM_CACHE_DIR", str(tmp_path_factory.mktemp("cache") / "answers"))
    monkeypatch.setenv("FASTSIM_RETRY_SCALE", "0")
