"""`samebits check` on whole programs: processes, options and what it prints."""

import json
import os
import pty
import subprocess

import pytest
from helpers import causes

LAUNCHES = {
    "fork": "run(multiprocessing.get_context('fork'))",
    "spawn": "run(multiprocessing.get_context('spawn'))",
    "bare environment": "subprocess.run([sys.executable, __file__, 'child'], env={})",
    "exec": "os.execv(sys.executable, [sys.executable, __file__, 'child'])",
}


@pytest.mark.parametrize("launch", LAUNCHES)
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


def test_a_pools_workers_may_share_out_tasks_differently(project):
    project.write("""
        import multiprocessing, random, time, torch

        def task(n):
            time.sleep(random.SystemRandom().random() / 50)
            return (torch.ones(3) * n).sum().item()

        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(torch.tensor(pool.map(task, range(12), chunksize=1)))
    """)
    assert project.check()["verdict"] == "identical"


def test_ignore_passes_over_one_line_but_not_the_next(project):
    project.write("""
        import os, torch
        print(torch.rand(2).exp().tolist())  # intended
        print(torch.tensor(os.getpid()).item())  # not intended
    """)
    intended, other = (
        f"train.py:{project.line(marker)}" for marker in ("intended", "not intended")
    )
    report = project.check("--quick", "--ignore", intended, "--ignore", "train.py:99")
    assert report["first_difference"]["line"] == project.line("not intended")
    assert any("train.py:99 was never reached" in note for note in report["notes"])
    done = project.run("samebits", "check", "--ignore", intended, "--ignore", other, "train.py")
    assert done.stdout.startswith("identical: every outcome that was not ignored matched")


def test_the_package_behind_dash_m_is_the_users_and_a_library_is_named(project):
    project.write("import torch\ndef noise():\n    return torch.rand(2)", "site-packages/helper.py")
    project.write("import helper\nprint(helper.noise())", "site-packages/app/__main__.py")
    report = project.check(
        "--quick", command=("python", "-m", "app"), env={"PYTHONPATH": "site-packages"}
    )
    (finding,) = report["findings"]
    assert (finding["file"], finding["line"]) == ("site-packages/app/__main__.py", 2)
    assert finding["library"].endswith("helper.py:3")


def on_a_terminal(project, **env):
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
    assert check.wait() == 1
    return shown.decode()


def test_a_terminal_gets_progress_colour_and_the_source_line(project):
    project.write("import torch\nprint('chatter')\nprint(torch.rand(2))  # [bold]\x1b[5m")
    coloured, plain = on_a_terminal(project), on_a_terminal(project, NO_COLOR="1")
    assert "\x1b[" in coloured
    assert "\x1b" not in plain
    assert "\rrun 2 of 2" in plain
    assert "3 | print(torch.rand(2))  # [bold]" in plain
    assert "chatter" not in plain
    assert json.loads((project.folder / "report.json").read_text())["verdict"] == "diverged"


def test_a_check_ends_with_every_cause_and_a_command_that_works(project):
    project.write("""
        import random, torch
        random.random()
        names = {"ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "yew"}
        print(len(list(names)), sorted(names))
        lengths = [ord(name[0]) for name in names]  # set
        noise = random.gauss(0, 1)  # draw
        print((torch.tensor(lengths) + noise).tolist())
    """)
    report = project.check()
    assert set(causes(report)) == {
        ("hash-order", project.line("set")),
        ("unseeded-rng", project.line("draw")),
    }
    assert report["fix"]["verified"]
    assert (
        project.run(*report["fix"]["command"]).stdout
        == project.run(*report["fix"]["command"]).stdout
        != ""
    )
