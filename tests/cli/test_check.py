"""`samebits check` on whole programs: processes, options and what it prints."""

import json
import os
import pty
import subprocess

import pytest
from helpers import causes
from variants import exhaustive

LAUNCHES = {
    "fork": "run(multiprocessing.get_context('fork'))",
    "spawn": "run(multiprocessing.get_context('spawn'))",
    "bare environment": "subprocess.run([sys.executable, __file__, 'child'], env={})",
    "exec": "os.execv(sys.executable, [sys.executable, __file__, 'child'])",
}


@pytest.mark.parametrize("launch", ["spawn", *exhaustive("fork", "bare environment", "exec")])
def test_children_are_followed(project, launch):
    project.write(f"""
        import multiprocessing, os, subprocess, sys

        def work():
            import torch
            print(torch.rand(3).sum().item())  # draw

        def run(context):
            child = context.Process(target=work)
            child.start()
            child.join()

        if __name__ == "__main__":
            work() if sys.argv[1:] else {LAUNCHES[launch]}
    """)
    report = project.check("--quick")
    assert causes(report) == [("unseeded-rng", project.line("draw"))]
    assert (report["runs_launched"], report["findings"][0]["confidence"]) == (2, "likely")


def on_a_terminal(project, status, **env):
    ours, theirs = pty.openpty()
    command = ["samebits", "check", "--quick", "--json", "report.json", "train.py"]
    environment = (
        {k: v for k, v in project.env.items() if k != "NO_COLOR"} | {"TERM": "xterm"} | env
    )
    check = subprocess.Popen(
        command, cwd=project.folder, env=environment, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    try:
        while chunk := os.read(ours, 4096):
            shown += chunk
    except OSError:  # how Linux says that the other end has closed
        pass
    os.close(ours)
    assert check.wait() == status
    return shown.decode()


def test_a_terminal_gets_progress_and_colour(project):
    project.write("pass")
    coloured, plain = on_a_terminal(project, 2), on_a_terminal(project, 2, NO_COLOR="1")
    assert "\x1b[" in coloured
    assert "\x1b" not in plain
    assert "\rrun 1 of 2" in plain


@pytest.mark.exhaustive
def test_a_terminal_gets_progress_colour_and_the_source_line(project):
    project.write("import torch\nprint('chatter')\nprint(torch.rand(2))  # [bold]\x1b[5m")
    coloured, plain = on_a_terminal(project, 1), on_a_terminal(project, 1, NO_COLOR="1")
    assert "\x1b[" in coloured
    assert "\x1b" not in plain
    assert "\rrun 2 of 2" in plain
    assert "3 | print(torch.rand(2))  # [bold]" in plain
    assert "chatter" not in plain
    assert json.loads((project.folder / "report.json").read_text())["verdict"] == "diverged"
