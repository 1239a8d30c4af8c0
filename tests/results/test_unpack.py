import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim.design.rosters import unlabelled
from fastsim.design.sweep_file import read_design
from fastsim.results.result import design_of
from tests.fakes.commands import command

pytestmark = pytest.mark.usefixtures("no_compile")
RELEASED = Path(__file__).parents[1] / "released"
STEPS = (0.01, 0.02)


def step(day):
    return STEPS[day % 2]


@fastsim.rule(on="quarrel", parameters={"hurt": 0.1})
def sting(student, other, p):
    other.lonely += p.hurt + step(student.day)


@fastsim.policy(state={"visits": 0})
def once(student, message_type, p):
    student.visits += 1
    return "kind" if student.visits == 1 else None


def rules_in(folder):
    """As the sweep file's first line names them."""
    return [
        f"{folder}/{spec.strip()}" for spec in (folder / "sweep.toml").read_text().split("\n")[0].split("--rule")[1:]
    ]


def test_the_files_give_the_same_rows_without_those_that_they_came_from(tmp_path):
    (own := tmp_path / "own").mkdir()
    header = "style,message_type,n,stress,stress_sd,happiness,self_reliance,sociability,ai_dependence,lonely"
    (own / "a.csv").write_text(f"{header}\nkind,fatigue,9,-0.1,0.05,0,0,0,0.1,-0.2\n")
    (own / "b.csv").write_text(f"{header}\nkind,fatigue,,0.1,,0,0,0,0.1,0.2\n")
    (own / "class.csv").write_text("student,stress,lonely,phone\nA,0.9,0.5,1\nB,0.8,,2\nC,,0.1,3\n")
    design = {"seeds": {"count": 3}, "backend": f"table:{own}/a.csv", "arms": {"b": {"backend": f"table:{own}/b.csv"}}}
    design |= {"roster": own / "class.csv", "roster_keep": ["phone"], "model": {"days": 5, "quarrel.probability": 0.3}}
    design |= {"variables": {"lonely": {"initial": [0.1, 0.3], "sentence": "Change in loneliness."}}}
    first = fastsim.sweep(design, rules=[sting, once], out=tmp_path / "out")
    shutil.rmtree(own)
    back = tmp_path / "back"
    assert command("unpack", tmp_path / "out", "--out", back).status == 0
    again = fastsim.sweep(back / "sweep.toml", rules=rules_in(back))
    assert_frame_equal(again.runs, first.runs, check_exact=True)
    assert (
        len(fastsim.split(again, by="phone"))
        and fastsim.replay(fastsim.load(first.folder, rules=rules_in(back))).matches
    )


def test_no_file_is_replaced_and_then_none_is_written(tmp_path):
    (tmp_path / "ties.csv").write_text("mine")
    with pytest.raises(fastsim.InputError, match=r"ties\.csv.*already exists"):
        fastsim.unpack(RELEASED / "2/together/sweep", tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("ties.csv", "mine")]


@pytest.mark.parametrize("manifest", sorted(RELEASED.rglob("manifest.json")), ids=lambda p: "/".join(p.parts[-4:-1]))
def test_a_released_folder_gives_files_that_can_be_run_or_says_what_it_lacks(manifest, tmp_path):
    folder = shutil.copytree(manifest.parent, tmp_path / "copy")
    try:
        warnings = fastsim.unpack(folder, back := tmp_path / "back").warnings
    except fastsim.InputError as error:
        warnings = [str(error)]
    if not (back / "sweep.toml").exists():
        assert "audit" in manifest.parts and "No sweep file can repeat" in warnings[0]
        return
    models = {"backend": "mock"} if any("with your python: function" in text for text in warnings) else {}
    stored = fastsim.load(folder, partial=True, rules=rules_in(back))  # which refuses a rule that has changed
    design, again = design_of(stored), read_design(back / "sweep.toml", rules=rules_in(back), **models)
    assert (again.runs, again.grid, again.traits) == (design.runs, design.grid, design.traits)
    assert unlabelled(again.roster) == unlabelled(design.roster)
    assert any("Version 1" in text for text in warnings) == (bool(rules_in(back)) or any(back.glob("*roster.csv")))
