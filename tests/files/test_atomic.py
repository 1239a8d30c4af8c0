import errno
import os

import pytest

from fastsim.errors import InputError
from fastsim.files.paths import writing


def fail_with(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.fixture(params=["hard links", "no hard links"])
def path(request, tmp_path, monkeypatch):
    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", fail_with(errno.EPERM))
    return tmp_path / "out"


def test_a_file_appears_only_when_it_is_whole(path):
    scratch = path.parent / "tmp"
    with writing(path, temporary_folder=scratch, overwrite=False) as file:
        file.write(b"new")
        assert list(path.parent.iterdir()) == [scratch]
    assert path.read_bytes() == b"new"
    assert not list(scratch.iterdir())


def test_a_file_made_meanwhile_is_kept(path):
    with pytest.raises(InputError, match="already exists"), writing(path, overwrite=False):
        path.write_bytes(b"theirs")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"theirs"]


def test_an_interruption_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "out", overwrite=True):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_full_disk_passes_through_and_keeps_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "out").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail_with(errno.ENOSPC))
    with pytest.raises(OSError, match="space"), writing(tmp_path / "out", overwrite=True) as file:
        file.write(b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("absent/out", "folder does not exist")])
def test_a_place_that_cannot_hold_a_file_is_named(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause), writing(tmp_path / name, overwrite=True):
        pass
