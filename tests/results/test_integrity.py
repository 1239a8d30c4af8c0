"""A result gives the rows of its own design, or an error."""

import copy
import json
import shutil

import pytest

import fastsim
from fastsim import InputError

DESIGN = {"seeds": {"count": 700}, "model": {"students": 4, "days": 3}}
OTHER = DESIGN | {"model": DESIGN["model"] | {"threshold": 0.3}}


def edit(folder, names, change):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    change(manifest)
    for name in names:
        (folder / name).write_text(json.dumps(manifest))


def test_shards_of_different_designs_do_not_merge(tmp_path):
    fastsim.sweep(DESIGN, out=tmp_path / "a", shard="1/2")
    fastsim.sweep(OTHER, out=tmp_path / "b", shard="2/2")
    shutil.copytree(tmp_path / "b/runs", tmp_path / "a/runs", dirs_exist_ok=True)
    for use in (lambda: fastsim.load(tmp_path / "a"), lambda: fastsim.sweep(DESIGN, out=tmp_path / "a")):
        with pytest.raises(InputError, match="this part is not of the design"):
            use()


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["manifest.json"], "was edited.*threshold"), (["manifest.json", "manifest.json.bak"], "not of the design")],
)
def test_an_edited_manifest_is_refused_and_its_spare_is_kept(tmp_path, names, cause):
    fastsim.sweep(DESIGN, out=tmp_path)
    edit(tmp_path, names, lambda manifest: manifest["design"]["model"].update(threshold=0.3))
    spare = (tmp_path / "manifest.json.bak").read_bytes()
    for use in (lambda: fastsim.load(tmp_path), lambda: fastsim.sweep(OTHER, out=tmp_path)):
        with pytest.raises(InputError, match=cause):
            use()
    assert (tmp_path / "manifest.json.bak").read_bytes() == spare


def paths_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in list(children)[: None if len(path) < 2 else 3]:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


@pytest.mark.parametrize("backend", ["surrogate", "mock"])
def test_no_edit_of_a_manifest_gives_a_traceback_or_other_rows(tmp_path, backend):
    design = DESIGN | {"seeds": [1, 2], "backend": backend, "grid": {"threshold": [0.2, 0.3]}}
    runs = fastsim.sweep(design | {"conditions": ["none", "blaming"]}, out=tmp_path).runs
    (tmp_path / "manifest.json.bak").unlink()
    whole, refusals = json.loads((tmp_path / "manifest.json").read_bytes()), 0
    for *parents, last in paths_in(whole):
        for wrong in (None, -1, "x", [], {}):
            holder = manifest = copy.deepcopy(whole)
            for key in parents:
                holder = holder[key]
            holder[last] = wrong
            (tmp_path / "manifest.json").write_text(json.dumps(manifest))
            try:
                assert fastsim.load(tmp_path).runs.equals(runs), (parents, last, wrong)
            except InputError:
                refusals += 1
    assert refusals > 200


@pytest.mark.parametrize("table", ["runs", "summary"])
def test_a_result_whose_folder_was_replaced_gives_no_rows(tmp_path, table):
    result = fastsim.sweep(DESIGN, out=tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    fastsim.sweep(OTHER, out=tmp_path / "out")
    with pytest.raises(InputError, match="removed or replaced"):
        getattr(result, table)


def test_a_result_keeps_its_folder_when_the_working_directory_changes(tmp_path, monkeypatch):
    results = []
    for name, design in (("a", DESIGN), ("b", OTHER)):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        results.append(fastsim.sweep(design, out="out"))
    assert results[0].runs.equals(fastsim.sweep(DESIGN).runs)
    assert results[0].folder == tmp_path / "a/out"


def test_a_result_outlives_the_extension_of_its_folder(tmp_path):
    result = fastsim.sweep(DESIGN, out=tmp_path)
    fastsim.sweep(DESIGN | {"seeds": {"count": 800}}, out=tmp_path)
    assert result.runs.equals(fastsim.sweep(DESIGN).runs)
