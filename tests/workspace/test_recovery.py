"""After an interrupt or a kill the files come back, and all that was moved is named."""

import json
import signal

import pytest


def next_command(project):
    """What the next samebits command tells."""
    return project.run("samebits", "run", "python", "-c", "").stderr


def begin(project, script):
    check = project.start("samebits", "check", "sh", "-c", f"{script}; touch begun; sleep 600")
    project.wait_for("begun")
    return check


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_check_puts_back_and_tells(project, number):
    checkpoint = project.write("original", "checkpoint")
    check = begin(project, "echo new > checkpoint")
    checkpoint.write_text("a colleague's")
    check.send_signal(number)
    assert "the one from before is checkpoint.samebits-original" in "".join(check.communicate())
    assert (project.folder / "checkpoint.samebits-original").read_text() == "original"
    assert next_command(project) == ""


def test_recovery_keeps_a_later_save_and_names_all_that_it_moves(project):
    saved, moved = project.write("original", "saved"), project.write("original", "moved")
    check = begin(project, "echo new > saved; mv moved elsewhere")
    check.kill()
    check.communicate()
    saved.write_text("saved after the kill")
    told = next_command(project)
    assert (saved.read_text(), moved.read_text()) == ("saved after the kill", "original")
    assert (project.folder / "saved.samebits-original").read_text() == "original"
    assert "the one from before is saved.samebits-original" in told
    assert "recovered moved from a check that was killed" in told
    assert next_command(project) == ""


@pytest.mark.parametrize("is_taken", [False, True], ids=["removed", "overwritten"])
def test_what_a_killed_check_of_the_first_release_held_comes_back(project, tmp_path, is_taken):
    project.check(command=["true"])
    (check,) = tmp_path.glob("home/checks/*")
    (entry := check / "vaults" / "run-1" / "0123").mkdir(parents=True)
    checkpoint = project.folder / "checkpoint"
    about = [str(checkpoint), "file", 0o644, [1, 1], [1, 8, 1], ""]
    (entry / "about.json").write_text(json.dumps(about))
    (entry / "original").write_text("original")
    (entry / "foreign").write_text("a colleague's")
    if is_taken:
        checkpoint.write_text("the run's, or not")
    told = next_command(project)
    found = {path.read_text(): path.name for path in project.folder.iterdir()}
    assert found.keys() == {"original", "a colleague's", *["the run's, or not"] * is_taken}
    assert all(name in told for name in found.values())
