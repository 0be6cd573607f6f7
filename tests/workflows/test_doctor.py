"""`samebits doctor`, `-v`, and what is shown of a run that fails."""

import re
import sys
from pathlib import Path


def sections(output):
    return {part.partition("\n")[0]: part for part in re.split(r"\n(?=\S)", output)}


def test_the_doctor_tries_the_files_and_each_installed_framework(project):
    done = project.run("samebits", "doctor")
    found = sections(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"python: {sys.version.split()[0]}" in found["samebits"]
    assert "a preloaded library" in found["files"]
    assert found["files"].count(": put back") == 2
    (torch,) = (text for title, text in found.items() if title.startswith("PyTorch"))
    assert re.search(r"torch: \d", torch)
    assert torch.count(": recorded") == 4
    assert "the stored bits: matched" in done.stdout
    assert not list(project.folder.iterdir())


def test_the_doctor_shows_why_a_framework_does_not_start(project):
    project.write("raise ImportError('libcuda.so is missing')", "broken/torch.py")
    done = project.run("samebits", "doctor", env={"PYTHONPATH": str(project.folder / "broken")})
    assert done.returncode == 1
    assert "FAULT, a tiny training: it fails without samebits too" in done.stdout
    assert done.stdout.endswith("\n1 fault found\n")
    assert "  | ImportError: libcuda.so is missing" in done.stdout


def test_a_failed_run_is_logged_and_shown_with_its_output_and_its_log(project):
    project.write("print('loading'); raise SystemExit('no data\\x1b[2J')")
    done = project.run("samebits", "check", "-v", "train.py")
    assert "[1] run 1 of 2\n    why: " in done.stderr
    assert "    showed: the program exited with status 1\n" in done.stderr
    assert "  | loading\n  | no data\\x1b[2J" in done.stdout
    assert "loading" in Path(re.search(r"from (\S+\.log):", done.stdout)[1]).read_text()


def test_a_run_that_fails_in_silence_still_has_its_log_named(project):
    project.write("raise SystemExit(3)")
    done = project.run("samebits", "check", "train.py")
    assert Path(re.search(r"printed nothing to its log, (\S+)", done.stdout)[1]).exists()
    assert done.stderr == "samebits: [1] run 1 of 2\n"
