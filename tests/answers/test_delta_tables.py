import numpy as np
import pytest

import fastsim
from fastsim.answers import delta_tables
from fastsim.answers.delta_tables import read_delta_table, surrogate

CLEAN = """style,message_type,n,stress,happiness,self_reliance,sociability,ai_dependence,stress_sd
kind,fatigue,3,-0.25,0.125,0,0,0.1,0.05
kind,relationship,1,0.7,-0.5,0,0,0.3,
"""
SAVED = {
    "BOM and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "German": CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
    "a title row": ("My deltas,,,,,,,,\n" + CLEAN).encode(),
    "blank rows": CLEAN.replace("\n", "\n,,,,,,,,\n\n").encode(),
    "upper case": CLEAN.upper().encode(),
    "a typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "deltas.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_delta_table(tmp_path / "deltas.csv")

    return read


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    assert read(SAVED[way]) == read(CLEAN)
    assert read(SAVED[way]).styles["kind"]["fatigue"].means == (-0.25, 0.125, 0, 0, 0.1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.25", "lots", "line 2.*stress.*lots"),
        ("-0.25", "NaN", "line 2.*stress"),
        ("-0.25", "-25", "line 2.*must be from -1 to 1"),
        ("-0.25", "-0.6", "line 2.*draws are cut"),
        ("0.05", "5", "line 2.*stress_sd.*from 0 to 1"),
        ("0.05", "-0.05", "line 2.*stress_sd"),
        ("relationship", "fatigue", "line 3.*second row"),
        ("relationship", "relatonship", 'Did you mean "relationship"'),
        ("kind,fatigue", "none,fatigue", "line 2.*no style can have that name"),
        ("happiness,", "", "happiness"),
    ],
)
def test_a_broken_table_names_the_place(read, old, new, message):
    with pytest.raises(fastsim.InputError, match=f"deltas.csv.*{message}"):
        read(CLEAN.replace(old, new))


def test_draws_are_rounded_clipped_normals():
    drawn = surrogate().draw("affirming", "dependence")
    assert drawn.shape == (delta_tables.ROWS, 5)
    assert drawn.mean(axis=0) == pytest.approx([-0.19, -0.02, -0.24, -0.22, 0.42], abs=0.01)
    assert drawn.std(axis=0) == pytest.approx([0.08, 0.1, 0.02, 0.03, 0.03], rel=0.1)
    assert abs(np.corrcoef(drawn.T) - np.eye(5)).max() < 0.1
    assert (drawn == drawn.round(2)).all()
    assert surrogate().draw("inciting", "dependence").max() == 0.5


def test_a_mean_without_sd_stands_and_a_missing_cell_borrows_in_proportion_to_n(read):
    table = read(CLEAN)
    assert np.unique(table.draw("kind", "relationship"), axis=0).tolist() == [[0.7, -0.5, 0, 0, 0.3]]
    assert np.mean(table.draw("kind", "dependence")[:, 1] == 0.125) == pytest.approx(0.75, abs=0.04)


def test_the_surrogates_file_as_a_table_in_any_order_gives_the_surrogates_rows(tmp_path):
    header, *rows = delta_tables.Path(delta_tables.__file__).with_name("surrogate.csv").read_text().splitlines()
    (tmp_path / "own.csv").write_text("\n".join([header, *reversed(rows)]))
    assert (
        fastsim.run(backend=f"table:{tmp_path}/own.csv")
        .runs.sort("condition")
        .equals(fastsim.run().runs.sort("condition"))
    )
