"""What the user or another job saves during a check is neither undone nor lost."""

import os
import subprocess

from protected import python

WAIT = "print(flush=True); input()"


def during_a_run(protected, before, save, after=""):
    """Save something between two parts of a program."""
    with protected.start(*python(f"{before}\n{WAIT}\n{after}")) as (process, _):
        process.stdout.readline()
        save()
        process.communicate("\n")
        assert process.returncode == 0


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_file_that_the_run_never_touches_is_left_alone(project, protected):
    notes = project.write("old", "notes")
    during_a_run(protected, "open('notes').read()", lambda: notes.write_text("new"))
    assert (notes.read_text(), protected.notes()) == ("new", "")


def test_a_save_before_the_runs_change_is_what_comes_back(project, protected):
    notes = project.write("old", "notes")
    during_a_run(protected, "", lambda: notes.write_text("new"), "open('notes', 'w').close()")
    assert notes.read_text() == "new"


def test_no_kept_original_is_overwritten(project, protected):
    notes = project.write("first", "notes")
    for text in "second", "third":
        during_a_run(protected, "open('notes', 'w').close()", lambda t=text: notes.write_text(t))
    assert {path.name: path.read_text() for path in project.folder.iterdir()} == {
        "notes": "third",
        "notes.samebits-original": "first",
        "notes.samebits-original-1": "second",
    }
    assert "the one from before is notes.samebits-original\n" in protected.notes()
    assert "the one from before is notes.samebits-original-1" in protected.notes()


def test_another_job_appends_to_a_file_that_the_run_holds_open(project, protected):
    results = project.write("header\n", "results")
    for run in range(3):
        during_a_run(
            protected,
            "file = open('results', 'a')",
            lambda run=run: append(results, f"theirs {run}\n"),
            "print('ours', file=file)",
        )
    assert results.read_text() == "header\n" + "".join(f"theirs {n}\nours\n" for n in range(3))
    assert (project.folder / "results.samebits-original").read_text() == "header\n"
    assert "something else added to results during the check" in protected.notes()


def test_another_job_holds_the_file_open_all_along(project, protected):
    log = project.write("header\n", "log")
    with log.open("a", buffering=1) as theirs:
        during_a_run(
            protected,
            "file = open('log', 'a')",
            lambda: theirs.write("theirs\n"),
            "print('ours', file=file)",
        )
        theirs.write("later\n")
    assert log.read_text() == "header\ntheirs\nours\nlater\n"


def test_a_write_that_nobody_can_tell_from_the_runs_is_kept_from_each_run(project, protected):
    table = project.write("." * 8, "table")
    with table.open("r+b") as theirs:
        for run in range(2):
            during_a_run(
                protected,
                "file = open('table', 'r+'); file.write('ours'); file.flush()",
                lambda run=run: os.pwrite(theirs.fileno(), b"job%d" % run, 4),
            )
    displaced = protected.workspace.check / "displaced"
    assert [path.read_text() for path in sorted(displaced.glob("*/table"))] == [
        "oursjob0",
        "oursjob1",
    ]
    assert f"written to table while a run did; that version is kept under {displaced}" in (
        protected.notes()
    )


def test_a_file_saved_into_a_folder_that_the_run_created_is_not_taken_for_the_runs(
    project, protected
):
    theirs = project.folder / "out" / "theirs"
    during_a_run(protected, "import os; os.mkdir('out')", lambda: theirs.write_text("a save"))
    protected.python("import shutil; shutil.rmtree('out')")
    assert theirs.read_text() == "a save"


def test_a_busy_job_loses_no_line_and_does_not_hold_up_the_run(project, protected):
    busy = python("for n in range(10**9): open('log', 'a').write(f'{n} ')")
    with subprocess.Popen(busy, cwd=project.folder) as job:
        try:
            project.wait_for("log")
            protected.python("for _ in range(200): open('log', 'a').write('ours ')")
        finally:
            job.kill()
    theirs = (project.folder / "log").read_text().replace("ours ", "").split()
    assert theirs == [str(n) for n in range(len(theirs))]
