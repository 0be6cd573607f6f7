"""Files that a run leaves behind, or has open when it is cut short."""

import sqlite3
from contextlib import closing

from helpers import causes


def test_a_database_cut_in_mid_use_keeps_its_rows(project):
    with closing(sqlite3.connect(project.folder / "runs.db")) as database:
        database.executescript(
            "pragma journal_mode=wal; create table t(x); insert into t values(1)"
        )
    project.write("""
        import sqlite3, torch
        database = sqlite3.connect("runs.db")
        database.executescript("delete from t")
        while True:
            torch.ones(1).item()
    """)
    assert project.check("--seconds", "0.2")["verdict"] == "identical"
    with closing(sqlite3.connect(project.folder / "runs.db")) as database:
        assert database.execute("select x from t").fetchall() == [(1,)]


def test_before_resets_what_a_run_leaves(project):
    project.write("""
        import os, torch
        print(torch.tensor(os.path.exists("marker")).item())  # looks
        open("marker", "w").close()
    """)
    assert project.check("--before", "rm -f marker")["verdict"] == "identical"
    (project.folder / "marker").unlink()
    report = project.check()
    assert (causes(report), report["fix"]) == ([("persistent-state", project.line("looks"))], None)
    assert "marker" in report["findings"][0]["summary"]
    assert (project.folder / "marker").exists()


def test_a_program_that_refuses_its_own_folder_is_told_of_before(project):
    project.write("import os; os.mkdir('baseline'); print(1)")
    last = project.check()["reason"].splitlines()[-1]
    assert last == "help: the first run left baseline; if that is why, have --before remove it"
    assert project.check("--before", "rm -rf baseline")["verdict"] == "identical"


def test_a_held_run_does_not_meet_the_folder_that_a_pinned_one_named_alike(project):
    project.write("""
        import os, random, time
        os.makedirs(f"runs/{os.urandom(8).hex()}")
        now = time.time_ns()  # fault
        print(random.Random(now).random())
    """)
    report = project.check()
    assert causes(report) == [("clock", project.line("fault"))]
    assert not [note for note in report["notes"] if "could not be tested" in note]
