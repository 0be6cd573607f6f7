"""Programs that are killed, hang or misbehave, and checks that are killed or meet."""

import json
import random
import time

import psutil
import pytest

# Its runs differ at their very end, so a run that is lost earlier must not pass.
DIFFERS_LAST = """
    import os, pathlib, time, torch
    pathlib.Path("checkpoint").write_text("the run's")
    for x in torch.utils.data.DataLoader(torch.ones(40, 2), num_workers=1):
        x.sum().item()
        time.sleep(0.02)
    torch.tensor(os.getpid()).item()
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


def in_project(project, check):
    """The program first, and then its worker."""
    own = [process for process in project.survivors() if process.pid != check.pid]
    return sorted(own, key=psutil.Process.create_time)


@pytest.mark.parametrize("victim", ["program", "worker", "samebits"])
def test_a_kill_at_a_random_moment(project, victim, stride, wait_until_empty):
    project.write(DIFFERS_LAST)
    checkpoint = project.write("original", "checkpoint")
    for seed in range(0, 20, stride(7)):
        check = project.start("samebits", "check", "--quick", "--json", "-", "train.py")
        time.sleep(random.Random(seed).uniform(0, 6))
        while check.poll() is None and victim != "samebits":
            try:
                in_project(project, check)[victim == "worker"].kill()
                break
            except (IndexError, psutil.Error):
                time.sleep(0.01)
        if victim == "samebits":
            check.kill()
        output, errors = check.communicate(timeout=300)
        wait_until_empty()
        if victim == "samebits":
            project.run("samebits", "run", "true")
        else:
            assert json.loads(output)["verdict"] != "identical"
            assert "an error inside samebits" not in output + errors
        assert checkpoint.read_text() == "original"


def test_a_killed_check_leaves_no_sleeping_process(project, wait_until_empty):
    check = project.start("samebits", "check", "sh", "-c", "sleep 600 & touch begun; sleep 600")
    project.wait_for("begun")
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
