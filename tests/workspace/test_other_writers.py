"""What the user or another job saves during a check is neither undone nor lost."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import pytest
from workspace.operations import make_database
from workspace.protected import Protected, python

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


def test_another_job_writes_into_the_middle_of_a_file_that_it_holds_open(project, protected):
    table = project.write("." * 8, "table")
    with table.open("r+b") as theirs:
        writes = "file = open('table', 'r+'); file.write('ours'); file.flush()"
        during_a_run(protected, writes, lambda: os.pwrite(theirs.fileno(), b"jobs", 4))
    assert table.read_text() == "." * 8
    assert (protected.workspace.check / "displaced/1/table").read_text() == "oursjobs"


def test_a_write_that_nobody_can_tell_from_the_runs_is_kept_from_each_run(project, home):
    results, protected = project.write("", "results"), Protected(project.folder, is_preloaded=False)
    for run in range(2):
        holds = "file = open('results', 'a')"
        during_a_run(protected, holds, lambda run=run: append(results, f"theirs {run}"))
    displaced = protected.workspace.check / "displaced"
    kept = [path.read_text() for path in sorted(displaced.glob("*/results"))]
    assert kept == ["theirs 0", "theirs 1"]
    assert f"results while a run did; that version is kept under {displaced}" in protected.notes()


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
    assert theirs and theirs == [str(n) for n in range(len(theirs))]


def rows_in(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("select x from t").fetchall()


DELETES = "import os, sqlite3; db = sqlite3.connect('runs.db'); db.executescript('delete from t')"


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("then", ["", "db.executescript('insert into t values (2)')"])
def test_a_look_at_a_database_is_no_save(project, protected, mode, then):
    make_database("runs.db", mode)
    during_a_run(protected, DELETES, lambda: rows_in("runs.db"), f"{then}\nos._exit(0)")
    assert (os.listdir(), rows_in("runs.db")) == (["runs.db"], [(1,)])


def test_a_database_is_put_back_under_an_idle_connection(protected):
    make_database("runs.db")
    with closing(sqlite3.connect("runs.db")) as idle:
        protected.python(f"{DELETES}; db.executescript('insert into t values (2)')")
        assert idle.execute("select x from t").fetchall() == [(1,)]
    assert os.listdir() == ["runs.db"]


def test_a_viewer_that_keeps_the_runs_log_costs_no_row(project, protected):
    make_database("runs.db", "wal")
    with closing(sqlite3.connect("runs.db")) as viewer:
        during_a_run(
            protected, DELETES, lambda: viewer.execute("select x from t").fetchall(), "os._exit(0)"
        )
    assert rows_in("runs.db.samebits-original") == [(1,)]
    assert "something else uses the database runs.db" in protected.notes()


def test_a_new_mode_is_no_save(project, protected):
    notes = project.write("original", "notes")
    during_a_run(protected, "open('notes', 'w').write('ours')", lambda: notes.chmod(0o660))
    assert (os.listdir(), notes.read_text()) == (["notes"], "original")


@pytest.mark.parametrize("again", ["open('notes', 'w').write('ours')", "os.remove('notes')"])
def test_a_save_while_the_run_holds_the_file_outlives_the_runs_next_change(
    project, protected, again
):
    notes = project.write("original", "notes")
    holds = "import os; held = open('notes', 'w')"
    during_a_run(protected, holds, lambda: notes.write_text("a save"), again)
    assert notes.read_text() == "a save"
    assert (project.folder / "notes.samebits-original").read_text() == "original"


def test_another_jobs_lines_in_a_file_that_a_run_created(project, protected):
    with ExitStack() as files:

        def save():
            files.enter_context(open("log", "a", buffering=1)).write("theirs\n")

        during_a_run(protected, "held = open('log', 'a')", save)
        protected.python("open('log', 'w').close()")
    assert b"theirs\n" in [path.read_bytes() for path in project.folder.iterdir()]


def test_the_user_renames_a_file_that_the_run_is_yet_to_write(project, protected):
    table = project.write("original", "table")
    holds = "held = open('table', 'r+')"
    during_a_run(protected, holds, lambda: table.rename("renamed"), "held.write('ours')")
    assert (os.listdir(), (project.folder / "renamed").read_text()) == (["renamed"], "original")


def test_a_log_that_the_run_rotates_under_another_job(project, protected):
    with project.write("header\n", "log").open("a", buffering=1) as theirs:
        rotates = "import os; os.rename('log', 'log.1')"
        during_a_run(protected, rotates, lambda: theirs.write("theirs\n"))
    assert (project.folder / "log").read_text() == "header\n"
    assert (project.folder / "log.1").read_text() == "header\ntheirs\n"
    assert "a run renamed log to log.1, which stays" in protected.notes()


@pytest.mark.parametrize("statement", ["select x from t", "delete from t"])
@pytest.mark.parametrize("is_lasting", [True, False], ids=["connected all along", "once"])
@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_another_job_commits_to_a_database_that_the_run_uses(
    protected, statement, is_lasting, mode
):
    make_database("runs.db", mode)

    def commit(row):
        with closing(sqlite3.connect("runs.db")) as once:
            (lasting if is_lasting else once).executescript(f"insert into t values ({row})")

    with closing(sqlite3.connect("runs.db")) as lasting:
        commit(2)
        program = DELETES.replace("delete from t", statement)
        during_a_run(protected, program, lambda: commit(3), "os._exit(0)")
        commit(4)
    if statement == "select x from t":
        assert (os.listdir(), rows_in("runs.db")) == (["runs.db"], [(1,), (2,), (3,), (4,)])
    else:
        assert rows_in("runs.db") == [(3,), (4,)]
        assert rows_in("runs.db.samebits-original") == [(1,), (2,)]


def test_a_renamed_folder_that_the_user_deletes_is_not_called_put_back(project, protected):
    project.write("original", "last/model")
    during_a_run(protected, "import os; os.rename('last', 'old')", lambda: shutil.rmtree("old"))
    assert protected.notes().startswith("warning: last could not be put back")
    assert "samebits put back" not in protected.notes()
