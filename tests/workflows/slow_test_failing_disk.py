"""A disk that fails once, fills up, or cannot be written at all."""

import errno
import json
import shutil
import subprocess
from pathlib import Path

import pytest

import samebits

# Only the child's value differs between runs, so losing any part of its trace would hide that.
PROGRAM = """
    import os, torch
    if os.fork() == 0:
        torch.tensor(list(os.urandom(8))).tolist()
        os._exit(0)
    os.wait()
    print("trained", torch.ones(2).sum().item())
"""
OVERWRITES = """
    with open("checkpoint", "w") as file:
        file.write("the run's")
"""
FOR_GOOD = 10**9


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("library") / "failing_disk.so"
    source = Path(__file__).with_name("failing_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", built, source, "-ldl"], check=True)
    return built


@pytest.fixture
def failing(project, library, tmp_path):
    """Runs samebits with some writes failing. Gives the process, and how many writes it tried."""
    # A check leaves caches alone, and would put back a counter that lay elsewhere.
    counter, disk = tmp_path / "__pycache__" / "counter", tmp_path / "disk"
    counter.parent.mkdir()
    (disk / "tmp").mkdir(parents=True)
    project.env |= {"SAMEBITS_HOME": str(disk / "home"), "TMPDIR": str(disk / "tmp")}

    def run(words, first, last, error=errno.ENOSPC, under=disk):
        counter.write_bytes(b"")
        numbers = {"FROM": first, "TO": last, "ERRNO": error, "UNDER": under, "COUNTER": counter}
        env = {f"FAIL_{name}": str(value) for name, value in numbers.items()}
        done = project.run("samebits", *words, env=env | {"LD_PRELOAD": str(library)})
        assert "\nTraceback" not in f"\n{done.stderr}"  # the program's own is quoted
        assert "an error inside samebits" not in done.stdout + done.stderr
        assert not project.survivors()
        return done, counter.stat().st_size

    run.disk = disk
    return run


@pytest.mark.parametrize("lasting", [0, FOR_GOOD], ids=["once", "for good"])
def test_training_survives_the_nth_write_failing_under_record(project, failing, lasting, stride):
    project.write(PROGRAM)
    trace = failing.disk / "trace"
    words = "record", "-o", trace, "train.py"
    _, writes = failing(words, 0, 0)
    earlier, trained = trace.rename(trace.with_name("earlier")), 0
    for nth in range(1, writes + 1, stride(2)):
        shutil.rmtree(trace, ignore_errors=True)
        done, _ = failing(words, nth, nth + lasting)
        if done.stdout == "trained 2.0\n":
            trained += 1
            assert done.returncode == 0
        else:  # it refused to begin
            assert (done.returncode, done.stdout) == (2, ""), nth
            assert not list(trace.glob("*.process"))
        assert samebits.diff(earlier, trace).verdict != "identical", nth
        if samebits.diff(trace, trace).verdict == "identical":
            assert samebits.diff(trace, trace).compared.processes == 2, nth
    assert trained


@pytest.mark.parametrize("lasting", [0, FOR_GOOD], ids=["once", "for good"])
def test_a_check_with_the_nth_write_failing_loses_nothing(project, failing, lasting, stride):
    project.write(PROGRAM + OVERWRITES)
    checkpoint = project.write("original", "checkpoint")
    words = "check", "--quick", "--json", "-", "train.py"
    done, writes = failing(words, 0, 0)
    assert done.returncode == 1
    refusals = 0
    for nth in range(1, writes + 1, stride(11)):
        done, _ = failing(words, nth, nth + lasting)
        report = json.loads(done.stdout)
        assert (done.returncode, report["verdict"]) in [(1, "diverged"), (2, "inconclusive")], nth
        if report["verdict"] == "inconclusive":
            refusals += 1
            assert report["reason"], nth
        if "could not put back" in (report["reason"] or ""):  # no room for the other version
            assert "recovered checkpoint" in project.run("samebits", "run", "true").stderr
        assert checkpoint.read_text() == "original", nth
    assert refusals, "no write failed"


def test_a_read_only_home_is_named_with_the_remedy(project, failing):
    project.write(PROGRAM)
    done, _ = failing(("check", "train.py"), 1, FOR_GOOD, errno.EROFS)
    assert (done.returncode, "set SAMEBITS_HOME" in done.stderr) == (2, True)


def test_a_read_only_project_can_be_checked(project, failing):
    project.write(PROGRAM)
    done, _ = failing(("check", "--quick", "train.py"), 1, FOR_GOOD, errno.EROFS, project.folder)
    assert done.returncode == 1
    words = "record", "-o", "trace", "train.py"
    done, _ = failing(words, 1, FOR_GOOD, errno.EROFS, project.folder)
    assert (done.returncode, "cannot record into trace: Read-only" in done.stderr) == (2, True)
