"""What a check tells while it works, and when it is interrupted."""

import json
import signal

import pytest

# It hangs in a run with the fix.
HANGS = """
import os, pathlib, random, time
value = random.random()  # draw
if value == random.Random(0).random() and os.environ.get("HANG"):
    pathlib.Path("hanging").touch()
    time.sleep(600)
print("score", value)
"""


def test_a_redirected_stderr_gets_a_line_for_each_run_and_each_result(project):
    project.write(HANGS)
    done = project.run("samebits", "check", "--json", "-", "train.py")
    lines = [line.removeprefix("samebits: ") for line in done.stderr.splitlines()]
    assert lines[:2] == ["[1] run 1 of 2", "[2] run 2 of 2"]
    assert lines[2].startswith("first difference at train.py:")
    assert f"confirmed: unseeded-rng at train.py:{project.line('draw')}" in lines
    assert sum(line.startswith("[") for line in lines) == json.loads(done.stdout)["runs_launched"]


@pytest.mark.parametrize(("command", "number"), [("check", signal.SIGINT), ("fix", signal.SIGTERM)])
def test_an_interrupt_gives_the_report_so_far(project, command, number):
    project.write(HANGS)
    project.env["HANG"] = "1"
    check = project.start("samebits", command, "--json", "-", "train.py")
    project.wait_for("hanging")
    check.send_signal(number)
    report = json.loads(check.communicate(timeout=60)[0])
    assert (check.returncode, report["verdict"], report["fix"]) == (1, "diverged", None)
    assert report["first_difference"]["file"] == "train.py"
    assert "interrupted in run 3" in report["notes"][0]
    assert not project.survivors()
