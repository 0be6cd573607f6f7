"""Exit 2 and one clear message; never a traceback of ours, never "identical"."""

import pytest
from variants import exhaustive


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check", "no command was given"),
        ("check -- no-such-program", "command not found: no-such-program"),
        ("check missing.py", "there is no script missing.py"),
        ("check python missing.py", "can't open file"),
        ("check --runs 1 python", "--runs"),
        ("check --seconds 0 python", "--seconds"),
        ("check --full --steps 3 python", "cannot be combined"),
        ("check --ignore train.py python", "FILE:LINE"),
        ("check --vary weather python", "fs-order, thread-count"),
        ("check --resume-with python python", "--resume-with needs --vary restart"),
        ("check --vary restart --resume-with no-such-program python", "command not found"),
        ("check --json no/such/folder.json python", "cannot write the report"),
        ("check --before false python", "--before command exited with status 1"),
        ("check python -c pass", "used no tensors"),
        ("check python -I -c pass", "probe did not load"),
        ("check python -S -c pass", "probe did not load"),
        ("check true", "probe did not load"),
        ("run --pin luck python", "racy-kernel, autotuning"),
        ("run --pin clock python", "clock@FILE:LINE"),
        ("run --pin persistent-state python", "unknown pin"),
        ("run --seed -1 python", "from 0 to 4294967295"),
        ("run --seed 4294967296 python", "from 0 to 4294967295"),
        ("demo nothing", "gnn"),
    ],
)
def test_bad_usage(project, arguments, message):
    done = project.run("samebits", *arguments.split())
    output = done.stdout + done.stderr
    assert done.returncode == 2
    assert message in output
    assert "Traceback" not in output


@pytest.mark.parametrize("arguments", [["--runs", "0", "python"], ["--nonsense"], []])
def test_json_is_all_of_stdout_even_on_failure(project, arguments):
    report = project.report("check", *arguments)
    assert report["verdict"] == "inconclusive"
    assert report["reason"]


@pytest.mark.parametrize("option", ["--json", "--html"])
def test_a_file_that_the_program_names_is_not_taken_for_our_report(project, option):
    config = project.write("the user's", "config")
    done = project.run("samebits", "check", "--runs", "0", "bash", "job.sh", option, "config")
    assert done.returncode == 2
    assert config.read_text() == "the user's"


def test_a_crash_is_told_with_its_last_words(project):
    project.write("raise KeyError('the last words')")
    assert "KeyError: 'the last words'" in project.check()["reason"]


WORKS = "import os, subprocess, sys, torch; print(torch.ones(2).sum().item())\n"
CHILD = "import time, torch; torch.ones(1).item(); "


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("os.fork() or (torch.ones(1).item(), os.kill(os.getpid(), 9))", "was killed"),
        *exhaustive(
            ("raise KeyError('the last words')", "the last words"),
            ("os.kill(os.getpid(), 9)", "killed by signal 9"),
            (f"subprocess.run([sys.executable, '-c', '{CHILD} 1 / 0'])", "ZeroDivisionError"),
            (f"subprocess.run([sys.executable, '-I', '-c', '{CHILD}'])", "without the probe"),
            ("subprocess.Popen([sys.executable, 'slow.py'])", "still running"),
        ),
    ],
)
def test_a_crashed_or_lost_process(project, ending, message):
    project.write(WORKS + ending)
    project.write("import time; time.sleep(600)", "slow.py")
    report = project.check()
    assert report["verdict"] == "inconclusive"
    assert message in report["reason"]
