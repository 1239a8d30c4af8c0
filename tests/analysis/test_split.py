import polars as pl

from fastsim.analysis.split import split_blocks


def test_a_tiny_margin_is_rounded_up_and_each_row_points_to_its_method():
    rows = [
        ("shy", 0.1, 0.1 - 1e-5, 0.1 + 1e-5, "answers", "classrooms and stored answers"),
        ("bold", 0.2, None, None, "none", "no interval: one classroom"),
    ]
    found = pl.DataFrame(rows, ["group", "difference", "low", "high", "coverage", "method"], orient="row")
    # A user's outcome may have the name of a column of figures.
    keys = {"arm": "default", "condition": "kind", "outcome": "shift", "invalid_runs": 0, "contrast": None}
    table, *notes = split_blocks(found.with_columns(**{k: pl.lit(v) for k, v in keys.items()}), "nature", "none")
    assert table.rows() == [["kind", "shy", "+0.10000 ±0.00001", "[1] "], ["kind", "bold", "+0.200", "[2] "]]
    assert [note.text for note in notes] == [
        "[1] Intervals: classrooms and stored answers.",
        "[2] No interval: one classroom.",
    ]
