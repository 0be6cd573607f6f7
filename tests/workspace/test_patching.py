"""Writing a patch costs the user nothing."""

import os
import stat

import pytest

from samebits.errors import SamebitsError
from samebits.workspace.patching import write_all


@pytest.fixture
def files(tmp_path, home, monkeypatch):
    (folder := tmp_path / "project" / "lib").mkdir(parents=True)
    monkeypatch.chdir(folder.parent)
    paths = [folder.parent / "train.py", folder / "train.py"]
    for path in paths:
        path.write_text(f"old {path.parent.name}")
    return paths


def write(files):
    old = {str(path): f"old {path.parent.name}".encode() for path in files}
    return write_all(old, dict.fromkeys(old, b"new"))


def contents(files):
    return {
        path.name + path.parent.name: path.read_text()
        for path in files[0].parent.rglob("*")
        if path.is_file()
    }


def test_the_files_keep_their_modes_and_the_originals_are_kept(files):
    files[0].chmod(0o750)
    second = int(files[0].stat().st_mtime)
    kept = write(files)
    assert list(contents(files).values()) == ["new", "new"]
    assert stat.S_IMODE(files[0].stat().st_mode) == 0o750
    assert int(files[0].stat().st_mtime) > second, (
        "or cached bytecode could pass for the new file's"
    )
    assert (kept / "train.py").read_text() == "old project"
    assert (kept / "lib" / "train.py").read_text() == "old lib"


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda path: path.write_text("edited"), "changed since"),
        (lambda path: path.unlink(), "changed since"),
        (lambda path: path.chmod(0o444), "read-only"),
    ],
)
def test_one_unfit_file_leaves_all_alone(files, spoil, why):
    spoil(files[1])
    before = contents(files)
    with pytest.raises(SamebitsError, match=why):
        write(files)
    assert contents(files) == before


@pytest.mark.parametrize(
    ("call", "failing"), [("fsync", n) for n in range(4)] + [("replace", 0), ("replace", 1)]
)
def test_a_failure_at_any_write_leaves_every_file_as_it_was(files, monkeypatch, call, failing):
    real, calls, before = getattr(os, call), iter(range(99)), contents(files)

    def fail_once(*args):
        if next(calls) == failing:
            raise OSError(28, "No space left on device")
        return real(*args)

    monkeypatch.setattr(os, call, fail_once)
    with pytest.raises(SamebitsError, match="No space left"):
        write(files)
    assert contents(files) == before
