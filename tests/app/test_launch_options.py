from pathlib import Path

import pytest

import fastsim
from fastsim import InputError
from fastsim.app.settings import Launch, Settings
from fastsim.app.shown import check, open_folder
from tests.fakes.commands import ROOT, command


@pytest.fixture
def launch(tmp_path, monkeypatch):
    root = tmp_path / "start"
    for folder in (tmp_path / "start-other", root / "deep" / "mine"):
        fastsim.run(days=2, out=folder)
    monkeypatch.chdir(root)
    return Launch(root)


def test_folders_under_the_start_folder_are_found_and_open_however_they_are_typed(launch):
    assert launch.result_folders() == ["deep/mine"]
    for typed in ("deep/mine", ' "deep/mine/" ', "deep/../deep/mine", str(launch.root / "deep" / "mine")):
        assert open_folder(typed, launch).origin == "Opened from the folder deep/mine"


def test_a_name_with_a_japanese_space_opens(launch):
    Path("deep/mine").rename(name := "3年\u3000B組")
    assert open_folder(name, launch).origin == f"Opened from the folder {name}"


def test_nothing_outside_the_start_folder_is_read(launch):
    outside = launch.root.with_name("start-other")
    Path("link").symlink_to(outside)
    Path("hollow/runs").mkdir(parents=True)
    Path("hollow/runs/part.parquet").symlink_to(next((outside / "runs").iterdir()))
    assert "link" not in launch.result_folders()
    for typed in ("../start-other", str(outside), "link", "link/manifest.json", "hollow", "~"):
        for read in (
            lambda path: open_folder(path, launch),
            lambda path: Settings(launch, backend="table", backend_detail=path).one(),
            lambda path: Settings(launch, backend="recorded", backend_detail=path).one(),
            lambda path: Settings(launch, backend="mock", prompts="file", prompts_file=path).one(),
        ):
            with pytest.raises(InputError, match="leads outside the folder"):
                read(typed)


@pytest.mark.parametrize("typed", ["", "a\0b", "x" * 5000, "missing", "loop"])
def test_a_name_that_leads_nowhere_is_a_message(launch, typed):
    Path("loop").symlink_to("loop")
    with pytest.raises(InputError):
        open_folder(typed, launch)


def test_the_page_cannot_name_a_function_or_a_server(launch):
    with pytest.raises(InputError, match="no backend"):
        Settings(launch, backend="python", backend_detail="json:dumps@1").one()
    for detail in ("python:json:dumps@1", '{spec="openai:m", base_url="http://127.0.0.1:9"}'):
        models = check(Settings(launch, backend="openai", backend_detail=detail).one()).connections.values()
        assert {(model.provider, model.base_url) for model in models} == {("openai", None)}


def test_it_starts_with_a_rule_whose_variable_the_page_is_to_declare(launch, monkeypatch):
    served = []
    monkeypatch.setattr("fastsim.web.server.serve", lambda *_, **keys: served.append(keys))
    assert command("app", "--rule", f"{ROOT}/examples/rules/loneliness.py:solitude").status == 0 and served


def test_bad_options_are_refused_before_serving(launch):
    ran = command("app", "--backend", "opnai:m", "--port", "0", "--no-browser")
    assert ran.status == 2
    assert 'Did you mean "openai"' in ran.err
