"""A killed run hands its files on to the one that resumes, and the user's come back after both."""

import threading
import time

import pytest
from workspace.protected import Protected

from samebits.workspace import settling


def hand_on(protected, script):
    with protected.start("sh", "-c", script, hands_on=True) as (process, _):
        assert process.wait() == 0


@pytest.mark.parametrize("saving", ["echo new > last", "echo new > part; mv part last"])
def test_the_next_run_finds_the_checkpoint_and_then_the_original_is_back(protected, saving):
    (last := protected.folder / "last").write_text("the user's")
    hand_on(protected, saving)
    assert protected.run("sh", "-c", "cat last; echo newer > last")[0] == "new\n"
    assert last.read_text() == "the user's"
    assert [path.name for path in protected.folder.iterdir()] == ["last"]


def test_the_original_is_back_if_no_run_follows(protected):
    (last := protected.folder / "last").write_text("the user's")
    hand_on(protected, "rm last")
    assert not last.exists()
    protected.workspace.finish()
    assert last.read_text() == "the user's"


@pytest.mark.parametrize("is_resuming", [False, True])
def test_the_original_is_back_after_an_interrupt_of_either_run(protected, is_resuming):
    (last := protected.folder / "last").write_text("the user's")

    def interrupt():
        with protected.start("sh", "-c", "echo b > last", hands_on=not is_resuming) as (process, _):
            process.wait()
            raise KeyboardInterrupt

    if is_resuming:
        hand_on(protected, "echo a > last")
    with pytest.raises(KeyboardInterrupt):
        interrupt()
    assert last.read_text() == "the user's"


def test_what_the_runs_created_is_moved_away_unless_someone_else_touched_it(
    project, home, monkeypatch
):
    monkeypatch.chdir(project.folder)
    protected = Protected(project.folder, clears_away=True)
    script = "mkdir -p out/step logs; echo a > out/step/last; echo a > logs/a; echo a > edited"
    protected.run("sh", "-c", script)
    protected.run("sh", "-c", script, hidden=protected.workspace.leftovers())
    project.write("mine", "logs/mine"), project.write("mine", "edited")
    protected.workspace.finish()
    left = {str(path.relative_to(project.folder)) for path in project.folder.rglob("*")}
    assert left == {"logs", "logs/mine", "edited"}
    moved = protected.workspace.check / "created"
    assert (moved / "out/step/last").read_text() == "a\n"
    assert str(moved) in protected.notes()


def test_a_folder_that_a_resumed_run_makes_anew_is_still_hidden_from_the_next(protected):
    saving, workspace = "mkdir out; echo a > out/last", protected.workspace
    protected.run("sh", "-c", saving)
    with protected.start("true", hidden=workspace.leftovers(), hands_on=True) as (process, _):
        process.wait()
    workspace.leftovers()
    protected.run("sh", "-c", saving)
    assert protected.run("ls", hidden=workspace.leftovers())[0] == ""


def test_a_kill_waits_for_a_file_that_is_open(tmp_path, monkeypatch):
    monkeypatch.setattr(settling, "_QUIET", 0.0)
    file = (tmp_path / "last").open("wb")

    def finish():
        time.sleep(0.6)
        file.write(b"whole")
        file.close()

    (writer := threading.Thread(target=finish)).start()
    settling.wait_for_writers({file.name})
    assert (tmp_path / "last").read_bytes() == b"whole"
    writer.join()


def test_a_checkpoint_in_the_temporary_folder_is_moved_away_too(project, home, tmp_path_factory):
    last = tmp_path_factory.mktemp("scratch") / "last"
    protected = Protected(project.folder, clears_away=True)
    protected.run("touch", str(last))
    protected.workspace.finish()
    assert not last.exists()
