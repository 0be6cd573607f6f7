"""Programs that are killed, hang or misbehave, and checks that are killed or meet."""

import json
import random
import re
import signal
import time

import psutil
import pytest

# Its runs agree, so only the kill keeps it from passing. The chosen run waits at its end, with its
# worker, so that no kill comes too late.
WAITS_TO_BE_KILLED = """
    import os, pathlib, sys, time
    marks, chosen = pathlib.Path(sys.argv[1]), int(sys.argv[2])
    run = len(list(marks.glob("program-*"))) + 1

    def announce(role):
        (marks / f"{role}-{run}-{os.getpid()}").touch()

    pathlib.Path("checkpoint").write_text("the run's")
    announce("program")
    import torch
    options = {"persistent_workers": True, "worker_init_fn": lambda _: announce("worker")}
    loader = torch.utils.data.DataLoader(torch.ones(40, 2), num_workers=1, **options)
    for x in loader:
        x.sum().item()
        time.sleep(0.02)
    if run == chosen:
        time.sleep(600)
"""
CLEAN = "import torch; print(torch.ones(2))"
IMPATIENT = """
from samebits import cli
from samebits.run import supervise
supervise._STALL = 2
cli.main()
"""


@pytest.fixture
def wait_until_empty(project):
    def wait():
        deadline = time.monotonic() + 60
        while survivors := project.survivors():
            assert time.monotonic() < deadline, f"left behind: {survivors}"
            time.sleep(0.05)

    return wait


def announced(folder, name):
    """Wait until a process of `WAITS_TO_BE_KILLED` has given this name, and return it."""
    deadline = time.monotonic() + 120
    while not (marks := list(folder.glob(f"{name}-*"))):
        assert time.monotonic() < deadline, f"{name} never began"
        time.sleep(0.01)
    return psutil.Process(int(marks[0].name.rpartition("-")[2]))


@pytest.mark.parametrize("victim", ["program", "worker", "samebits"])
def test_a_kill_at_a_random_moment(project, tmp_path, victim, stride, wait_until_empty):
    project.write(WAITS_TO_BE_KILLED)
    checkpoint = project.write("original", "checkpoint")
    for seed in range(0, 20, stride(7)):
        (marks := tmp_path / "__pycache__" / str(seed)).mkdir(
            parents=True
        )  # a check leaves caches alone
        run = 1 + seed % 2
        command = "train.py", marks, str(run)
        check = project.start("samebits", "check", "--quick", "--json", "-", *command)
        process = announced(marks, f"{'worker' if victim == 'worker' else 'program'}-{run}")
        time.sleep(random.Random(seed).uniform(0, 1.5 if victim == "worker" else 4))
        (check if victim == "samebits" else process).kill()
        output, errors = check.communicate(timeout=300)
        wait_until_empty()
        if victim == "samebits":
            assert check.returncode == -signal.SIGKILL, seed
            assert "recovered checkpoint" in project.run("samebits", "run", "true").stderr, seed
        else:
            report = json.loads(output)
            assert (check.returncode, report["verdict"]) == (2, "inconclusive"), seed
            assert re.search("killed by signal|exited unexpectedly", report["reason"]), seed
            assert "an error inside samebits" not in output + errors
        assert checkpoint.read_text() == "original"


def test_a_killed_check_leaves_no_sleeping_process(project, wait_until_empty):
    check = project.start("samebits", "check", "sh", "-c", "sleep 600 & touch begun; sleep 600")
    project.wait_for("begun")
    assert len(project.survivors()) >= 3  # the check, the shell and what it started
    check.kill()
    check.communicate()
    wait_until_empty()


@pytest.mark.parametrize(
    ("option", "program", "reason"),
    [
        ("--full", "import threading; threading.Event().wait()", "seems to hang"),
        ("--steps=3", "import time\nwhile True: time.sleep(0.5)", "seems to hang"),
        ("--seconds=60", "while True: pass", "did no tensor work"),
    ],
)
def test_a_program_that_hangs_is_given_up(project, option, program, reason):
    project.write(f"print('stuck here')\n{program}")
    done = project.run("python", "-c", IMPATIENT, "check", option, "train.py")
    assert (done.returncode, reason in done.stdout, "| stuck here" in done.stdout) == (
        2,
        True,
        True,
    )
    assert not project.survivors()


def test_a_program_that_reads_stdin(project):
    project.write("import torch; print(torch.tensor(int(input())).item())")
    check = project.run("samebits", "check", "train.py", input="7\n")
    assert (check.returncode, "EOFError" in check.stdout) == (2, True)
    assert project.run("samebits", "record", "-o", "a", "train.py", input="7\n").stdout == "7\n"


def test_gigabytes_of_invalid_text_are_not_kept(project, tmp_path):
    project.write("""
        import os, sys
        for _ in range(2048):
            os.write(1, b"\\xff\\xfe\\n\\x80" * 2**18)
        sys.exit("the last words")
    """)
    assert project.check()["reason"].endswith("the last words")
    (log,) = tmp_path.glob("home/checks/*/*.log")
    assert log.stat().st_size < 20e6


def test_a_trimmed_log_has_no_gap_in_its_end(project, tmp_path):
    project.write("""
        import os
        for number in range(200_000):
            os.write(1, b"%999d\\n" % number)
        os._exit(1)
    """)
    project.check()
    (log,) = tmp_path.glob("home/checks/*/*.log")
    notice, _partial, *lines = log.read_text().splitlines()
    assert "dropped the earlier output" in notice
    assert len(lines) > 1000
    assert list(map(int, lines)) == list(range(200_000 - len(lines), 200_000))


def test_two_checks_in_one_folder_take_turns(project):
    project.write(f"{CLEAN}; assert open('log').read() == ''; open('log', 'a').write('a run')")
    log = project.write("", "log")
    checks = [project.start("samebits", "check", "train.py") for _ in range(2)]
    errors = "".join(check.communicate(timeout=300)[1] for check in checks)
    assert ([check.returncode for check in checks], log.read_text()) == ([0, 0], "")
    assert errors.count("waiting for another check") == 1


def test_old_checks_go_but_what_they_displaced_stays(project, tmp_path):
    project.write("original", "log")
    project.write("""
        import os  # The child opens the file unseen, so nobody can tell who else did.
        opens = os.POSIX_SPAWN_OPEN, 1, "log", os.O_WRONLY | os.O_TRUNC, 0
        os.waitpid(os.posix_spawnp("printf", ["printf", "x"], os.environ, file_actions=[opens]), 0)
    """)
    project.check()
    (displaced,) = tmp_path.glob("home/checks/*/displaced/*/log")
    for _ in range(7):
        project.check(command=["true"])
    assert len(list(tmp_path.glob("home/checks/*/*.log"))) == 6
    assert not list(tmp_path.glob("home/checks/*/traces"))
    assert displaced.read_text() == "x"
