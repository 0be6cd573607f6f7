"""Seeded sequences of operations from Python, a shell and C cost the user no byte."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from workspace import operations
from workspace.operations import populate, sequence, snapshot, text
from workspace.protected import Protected

from samebits.workspace import content
from samebits.workspace.paths import is_within

ALL = "python", "shell", "c"
SEEDS = 200  # without --exhaustive, a sample of them

# Dies at the Nth line of the package that it executes, in whichever thread.
DYING = """
import itertools, os, sys, threading
from pathlib import Path
from workspace.protected import Protected
from samebits.workspace import recovery

def trace(frame, event, _):
    if not frame.f_code.co_filename.endswith(tuple(sys.argv[2].split())):
        return None
    if event == "line" and next(lines) == int(sys.argv[1]):
        os.kill(os.getpid(), 9)
    return trace

lines = itertools.count()
protected = sys.argv[3:] and Protected(Path.cwd())
threading.settrace(trace)
sys.settrace(trace)
protected.run(*sys.argv[3:]) if protected else recovery.recover(print)
"""


@pytest.fixture
def cases(tmp_path, operate, monkeypatch):
    """Gives a generator and a full folder for each seed. A failure's folder names the seed."""
    monkeypatch.setenv("OPERATE", str(operate))

    def each(seeds):
        for seed in seeds:
            (folder := tmp_path / f"seed-{seed}").mkdir()
            populate(folder)
            yield random.Random(seed), folder

    return each


def program(steps):
    return sys.executable, operations.__file__, json.dumps(steps)


def without_times(folder):
    return {name: facts[:2] for name, facts in snapshot(folder).items()}


def story(folder, steps):
    return "\n".join([str(folder), *(" | ".join(step[:4]) for step in steps)])


def assert_restored(folder, before, steps):
    after = snapshot(folder)
    assert {name: after.get(name) for name in before} == before, story(folder, steps)
    assert not [name for name in after if ".samebits" in name], story(folder, steps)


@pytest.mark.parametrize(
    ("where", "is_preloaded", "large"),
    [("home", True, 1000), ("home", True, 0), ("far_home", True, 0), ("home", False, 1000)],
    ids=["small files", "large files", "another disk", "python's hooks"],
)
def test_the_program_does_as_without_us_and_all_is_put_back(
    cases, stride, request, monkeypatch, where, is_preloaded, large
):
    request.getfixturevalue(where)
    monkeypatch.setattr(content, "LARGE", large)
    for generator, folder in cases(range(0, SEEDS, stride(60))):
        if where == "far_home":  # a limit, which test_limits.py shows
            (folder / "also-b").unlink()
        shutil.copytree(folder, twin := folder.with_name(f"{folder.name}-plain"), symlinks=True)
        if where == "home":
            (twin / "also-b").unlink()
            (twin / "also-b").hardlink_to(twin / "b")
        languages = ALL if is_preloaded else ["python"]
        before, protected = snapshot(folder), Protected(folder, is_preloaded)
        steps = sequence(generator, languages)
        plain = subprocess.run(program(steps), cwd=twin, capture_output=True, text=True, check=True)
        with protected.start(*program(steps)) as (process, run):
            assert (process.communicate()[0], run.failure) == (plain.stdout, None)
            assert without_times(folder) == without_times(twin), story(folder, steps)
        assert_restored(folder, before, steps)

        steps += (more := sequence(generator, languages))  # among what the first run created
        protected.run(*program(more))
        if where == "far_home" and "other hard links" in protected.notes():
            continue  # the same limit, for a link that the first run made
        assert_restored(folder, before, steps)
        if where == "home":
            assert (folder / "b").samefile(folder / "also-b"), story(folder, steps)
            assert "warning" not in protected.notes(), story(folder, steps)
        for name in snapshot(folder).keys() - before.keys():
            listed = (is_within(str(folder / name), p) for p in protected.workspace.leftovers())
            assert any(listed), story(folder / name, steps)


def save_as_the_user(generator, folder, saved, expected):
    path = folder / generator.choice(operations.NAMES)
    if path.is_dir() or not path.parent.is_dir() or (path.is_symlink() and not path.exists()):
        return
    how = generator.choice(["append", "write", "rename"])
    if how != "append" and path.exists():
        expected -= set(re.findall(rb"<[^<>]*>", path.read_bytes()))  # the user's own doing
    if how == "rename":
        operations.put(folder / "edited", "w", saved)
        os.replace(folder / "edited", path)
    else:
        operations.put(path, how[0], saved)
    expected.add(saved.rstrip(".").encode())
    return how, path


def contents(folder):
    return [facts[1] for facts in snapshot(folder).values() if isinstance(facts[1], bytes)]


def test_what_the_user_saves_meanwhile_stays(cases, stride, home):
    saves = 0
    for generator, folder in cases(range(0, SEEDS, stride(30))):
        expected = set(re.findall(rb"<[^<>]*>", b"".join(contents(folder))))
        protected, history = Protected(folder), []
        for run in range(2):
            # A write through a descriptor from before the save could destroy it in any run.
            steps = [step for step in sequence(generator, ALL) if step[1] != "hold"]
            for _ in range(3):
                steps.insert(generator.randrange(len(steps) + 1), ("pause", ""))
            history += steps
            with protected.start(*program(steps)) as (process, _):
                for number, line in enumerate(process.stdout):
                    if line == "paused\n":
                        saved = save_as_the_user(
                            generator, folder, text(f"{run} {number}"), expected
                        )
                        saves += saved is not None
                        history.append(("user", str(saved)))
                        print(file=process.stdin, flush=True)
        found = b"".join(contents(folder))
        assert not [label for label in expected if label not in found], story(folder, history)
        for name in snapshot(folder):
            assert ".samebits" not in name or name.partition(".samebits")[0] in protected.notes()
    assert saves


def dying(folder, generator, files, most, *command):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    words = sys.executable, "-c", DYING, str(generator.randrange(most)), files, *command
    # The pipe closes only when the program has gone too.
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return done.returncode != 0


@pytest.mark.parametrize(
    ("files", "most"),
    [("guard.py originals.py authors.py content.py", 2500), ("restore.py content.py", 500)],
)
def test_a_check_dies_at_any_line_and_so_does_its_recovery(
    cases, stride, home, project, files, most
):
    deaths = 0
    for generator, folder in cases(seeds := range(0, SEEDS // 2, stride(42))):
        before, steps = snapshot(folder), sequence(generator, ALL)
        deaths += dying(folder, generator, files, most, *program(steps))
        for backup in home.glob("checks/*/originals/*"):
            (backup / "ended").touch()  # as a whole check's watching process does
        dying(folder, generator, "restore.py content.py", 300)
        done = project.run("samebits", "run", "true")
        assert "an earlier check" not in done.stderr, story(folder, steps)
        assert_restored(folder, before, steps)
    assert deaths > len(seeds) / 4


def test_a_whole_check_is_killed_at_a_random_moment(cases, stride, home, project):
    project.env["OPERATE"] = os.environ["OPERATE"]
    for generator, project.folder in cases(range(0, SEEDS // 4, stride(30))):
        before, steps = snapshot(project.folder), sequence(generator, ALL, 60)
        # It waits at its end, so that no kill comes too late.
        script = 'touch ../$0 && "$@"; exec sleep 600', f"{project.folder.name}-begun"
        check = project.start("samebits", "check", "sh", "-c", *script, *program(steps))
        project.wait_for(f"../{script[1]}")
        time.sleep(generator.uniform(0, 0.2))
        check.kill()
        check.communicate()
        assert check.returncode == -signal.SIGKILL
        assert "an earlier check" not in project.run("samebits", "run", "true").stderr
        assert_restored(project.folder, before, steps)
