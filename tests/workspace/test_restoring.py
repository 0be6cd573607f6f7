"""Whoever in a run changes a file, it is put back. What does not change is not copied."""

import os
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from workspace.operations import make_database, snapshot
from workspace.protected import Protected, python

from samebits.workspace import content

BOTH_WAYS = pytest.mark.parametrize("is_preloaded", [True, False], ids=["library", "hooks"])


@BOTH_WAYS
def test_a_copy_with_the_same_size_and_time(project, home, is_preloaded):
    for name, text in ("best", "precious"), ("new", "replaced"):
        os.utime(project.write(text, name), (1e9, 1e9))
    Protected(project.folder, is_preloaded).python("import shutil; shutil.copy2('new', 'best')")
    assert (project.folder / "best").read_text() == "precious"


@pytest.mark.parametrize(
    "script",
    [
        "mv last previous; echo new > last",
        "cp last previous; rm last",
        "env -i /bin/sh -c 'echo new > last; /bin/rm previous'",
        "LD_PRELOAD=libm.so.6 sh -c 'echo new > last'; unset LD_PRELOAD; rm previous",
        "tar cf all.tar last previous; gzip last; echo new > previous; tar xf all.tar",
    ],
)
def test_a_shell_script_in_a_whole_check(project, script):
    project.write("a week's run", "last")
    project.write("the run before", "previous")
    before = snapshot(project.folder)
    notes = project.check(command=["sh", "-ec", script])["notes"]
    assert before.items() <= snapshot(project.folder).items()
    assert "the runs changed, and samebits put back: last, previous" in notes


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize(
    ("is_preloaded", "connection"),
    [
        (True, "sqlite3.connect('file:my%20runs.db', uri=True)"),
        (False, "sqlite3.connect('file:my%20runs.db', uri=True)"),
        (True, "sqlite3.connect(':memory:').execute('attach \"my runs.db\" as old').connection"),
    ],
)
def test_a_database_that_is_left_open(project, home, is_preloaded, connection, mode):
    make_database(project.folder / "my runs.db", mode)
    before = snapshot(project.folder)
    Protected(project.folder, is_preloaded).python(f"""
        import os, sqlite3
        database = {connection}
        database.executescript("delete from t; begin; insert into t values (2)")
        os._exit(0)
    """)
    assert snapshot(project.folder) == before


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_database_that_the_runs_processes_share(project, protected, mode):
    make_database("runs.db", mode)
    before = snapshot(project.folder)
    protected.python("""
        import os, sqlite3, subprocess, sys
        held = sqlite3.connect("runs.db")
        child = "import sqlite3; sqlite3.connect('runs.db').executescript('vacuum')"
        for _ in range(3):
            held.executescript("delete from t")
            subprocess.run([sys.executable, "-c", child], check=True)
        os._exit(0)
    """)
    assert snapshot(project.folder) == before
    assert "something else" not in protected.notes()


def test_what_is_only_read_moved_or_removed_is_not_copied(project, protected):
    for name in "opened", "moved", "removed", "replaced", "folder/inside":
        os.truncate(project.write("the user's", name), content.LARGE + 1)
    make_database(project.folder / "runs.db")
    before = snapshot(project.folder)
    program = python("""
        import os, sqlite3
        open("opened", "r+b").read()
        sqlite3.connect("runs.db").execute("select * from t").fetchall()
        os.rename("moved", "elsewhere")
        os.remove("removed")
        open("new", "w").close()
        os.replace("new", "replaced")
        os.rename("folder", "renamed")
    """)
    with protected.start(*program) as (process, _):
        assert (process.wait(), protected.kept_bytes()) == (0, 0)
    assert snapshot(project.folder) == before


def test_the_holes_of_a_sparse_file_are_not_copied(project, protected):
    os.truncate(store := project.write("the user's", "data.mdb"), 1 << 40)  # as LMDB makes it
    with protected.start(*python("open('data.mdb', 'r+').write('new')")) as (process, _):
        assert process.wait() == 0
        assert 0 < protected.kept_bytes() < 1 << 24
    with store.open() as file:
        assert (file.read(10), store.stat().st_size) == ("the user's", 1 << 40)
    assert store.stat().st_blocks * 512 < 1 << 24
    store.unlink()


@BOTH_WAYS
def test_pipes_sockets_and_devices_are_not_read(project, home, is_preloaded, monkeypatch):
    monkeypatch.chdir(project.folder)
    os.mkfifo("pipe")
    os.symlink("/dev/zero", "endless")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    pipe = os.open("pipe", os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, b"waiting, ")
    Protected(project.folder, is_preloaded).python("""
        import os
        for name in "pipe", "endless", "/dev/null":
            open(name, "w").write("written")
        os.rename("pipe", "renamed")
        os.remove("socket")
    """)
    assert os.read(pipe, 100) == b"waiting, written"
    os.close(pipe)
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)
    assert sorted(os.listdir()) == ["endless", "pipe"]


@BOTH_WAYS
def test_a_run_lists_what_it_read_wrote_and_created(project, home, is_preloaded):
    for name in "data", "log", "untouched":
        project.write("the user's", name)
    protected = Protected(project.folder, is_preloaded)
    program = """
        import os
        open("data").read()
        open("log", "a").write("more")
        os.makedirs("out", exist_ok=True)
        open("out/unfinished", "w").close()
        os.replace("out/unfinished", "out/model")
        open("scratch", "w").close()
        os.remove("scratch")
    """

    def use():
        prefix = f"{project.folder}/"
        return [
            {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}
            for paths in protected.python(program)[1]
        ]

    assert use() == [{"data"}, {"log", "out/model"}, {"out", "out/model"}]
    assert use() == [{"data"}, {"log", "out/model"}, set()]


def test_a_long_list_of_files_goes_into_a_file(project, protected):
    protected.run("touch", *(names := [f"new-{number:02}" for number in range(30)]))
    listing = protected.workspace.check / "created.txt"
    assert protected.notes().endswith(f"new-19 and more, all listed in {listing}")
    assert listing.read_text().split() == [str(project.folder / name) for name in names]


@BOTH_WAYS
def test_names_with_any_bytes(project, home, is_preloaded):
    names = ["two\nlines", "{braces}", "größe 1", os.fsdecode(b"latin-\xe9"), "-rf", "x" * 255]
    for name in names:
        project.write("the user's", name)
    before, protected = snapshot(project.folder), Protected(project.folder, is_preloaded)
    protected.python("import os; [open(name, 'w').close() for name in os.listdir()]")
    assert snapshot(project.folder) == before
    assert "{braces}" in protected.notes()


def test_a_check_inside_a_check(project):
    checkpoint = project.write("original", "checkpoint")
    inner = "samebits check sh -c 'echo inner > checkpoint'; cp checkpoint seen"
    project.check(command=["sh", "-c", f"echo outer > checkpoint; {inner}"])
    assert (project.folder / "seen").read_text() == "outer\n"
    assert checkpoint.read_text() == "original"


def test_a_user_who_is_not_root_gets_back_what_the_run_locked(project):
    project.write("the user's", "results/table")
    project.write("the user's", "read-only").chmod(0o444)
    before = snapshot(project.folder)
    script = "echo new > results/table; chmod 0 results/table results; rm -f read-only"
    # Root keeps its name, but loses its right to pass over permissions.
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.getuid() == 0)
    assert subprocess.run([*as_user, "test", "-w", project.folder / "read-only"]).returncode == 1
    done = project.run(*as_user, "samebits", "check", "sh", "-ec", script)
    assert "put back: read-only, results/table" in done.stdout
    assert snapshot(project.folder) == before


def test_a_script_that_empties_its_temporary_folder(project, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    checkpoint = project.write("original", "checkpoint")
    script = 'rm -rf "$TMPDIR"; rm checkpoint; touch done'
    project.check(command=["sh", "-ec", script], env={"TMPDIR": str(temporary)})
    assert (checkpoint.read_text(), (project.folder / "done").exists()) == ("original", True)


def test_nothing_is_moved_into_the_folder_above_the_project(project, tmp_path, protected):
    project.write("the user's", "last")
    before = snapshot(project.folder), tmp_path.stat().st_mtime_ns
    protected.run("sh", "-c", 'touch .; rmdir "$PWD"; mv last previous')
    assert (snapshot(project.folder), tmp_path.stat().st_mtime_ns) == before


def test_a_hidden_folder_goes_with_its_caches_and_comes_back(project, protected):
    protected.run("sh", "-c", "mkdir -p made/__pycache__; echo 1 > made/__pycache__/code")
    before = snapshot(project.folder)
    protected.run("test", "!", "-e", "made", hidden=protected.workspace.leftovers())
    assert snapshot(project.folder) == before


def test_a_program_built_with_the_address_sanitizer(project, protected):
    checkpoint = project.write("original", "checkpoint")
    source = Path(__file__).with_name("operate.c")
    project.run("cc", "-w", "-fsanitize=address", "-o", "sanitized", source, check=True)
    no_tracing = {"ASAN_OPTIONS": "detect_leaks=0"}  # containers forbid it
    protected.run("./sanitized", "write", "checkpoint", "-", "new", env=no_tracing)
    assert checkpoint.read_text() == "original"


@pytest.mark.parametrize("away", ["mv last previous", "rm -r last"])
def test_a_new_checkpoint_is_not_mixed_into_the_one_that_it_replaced(project, protected, away):
    project.write("the user's", "last/model.bin")
    before = snapshot(project.folder)
    protected.run("sh", "-c", f"{away}; mkdir -p last/more; touch last/model.bin last/more/new")
    assert snapshot(project.folder) == before
    assert "created" not in protected.notes()


@pytest.mark.parametrize("clears", ["rm -rf scratch/*", "mv scratch old"])
def test_a_run_that_would_take_away_the_originals_is_ended(project, clears):
    checkpoint = project.write("original", "checkpoint")
    displaced = project.write("only copy", "scratch/home/checks/earlier/displaced/1/log")
    command = ["sh", "-c", f"echo new > checkpoint; {clears}"]
    report = project.check(command=command, env={"SAMEBITS_HOME": "scratch/home"})
    assert "the folder in which samebits keeps your originals" in report["reason"]
    assert (checkpoint.read_text(), displaced.read_text()) == ("original", "only copy")
