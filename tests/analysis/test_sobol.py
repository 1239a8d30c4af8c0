import sys

import numpy as np
import pytest
from SALib.sample import sobol

from fastsim.analysis.sensitivity import sobol_indices
from fastsim.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["x", "y", "z"]


def ishigami(samples):
    problem = {"num_vars": 3, "names": NAMES, "bounds": [[-np.pi, np.pi]] * 3}
    x, y, z = sobol.sample(problem, samples, calc_second_order=False, seed=1).T
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


def test_the_indices_of_the_ishigami_function_come_out():
    x, y, xz = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    found = sobol_indices(ishigami(2048), NAMES)
    for index, parts in {"first": [x, y, 0], "total": [x + xz, y, xz]}.items():
        exact = np.array(parts) / (x + y + xz)
        low, high = found[f"{index}_low"].to_numpy(), found[f"{index}_high"].to_numpy()
        assert found[index].to_list() == pytest.approx(exact, abs=0.02)
        assert ((low < exact) & (exact < high) & (high - low < 0.2)).all()


def test_the_intervals_repeat():
    assert sobol_indices(ishigami(64), NAMES).equals(sobol_indices(ishigami(64), NAMES))


def test_a_missing_output_leaves_out_its_base_sample():
    outputs = ishigami(64)
    outputs[2] = np.nan
    found = sobol_indices(outputs, NAMES)
    assert found["base_samples"][0] == 63
    assert found.equals(sobol_indices(outputs[5:], NAMES))


@pytest.mark.parametrize("outputs", [np.ones(40), np.arange(5), np.full(40, np.nan)])
def test_outputs_that_tell_nothing_give_nulls(outputs):
    assert sobol_indices(outputs, NAMES).row(0)[2:] == (None,) * 6


def test_without_salib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "SALib.analyze", None)
    with pytest.raises(InputError, match=r"\[sensitivity\]"):
        sobol_indices(np.arange(10), NAMES)
