"""`record` and `diff`, and traces that are not what they should be."""

import shutil
import subprocess
import sys

import pytest

import samebits
from samebits.trace import frames

PROGRAM = """
import sys, torch
weight = torch.ones(3, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.1)
for step in range(3):
    (weight * (int(sys.argv[1]) if step else 1)).sum().backward()
    optimizer.step()
print("finished", weight.sum().item())
"""


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    (folder / "train.py").write_text(PROGRAM)
    recordings = {
        "ops": ([], 1),
        "other": ([], 2),
        "steps": (["--level", "steps", "--steps", "2"], 1),
    }
    for name, (options, scale) in recordings.items():
        command = [
            sys.executable,
            "-m",
            "samebits",
            "record",
            "-o",
            name,
            *options,
            "train.py",
            str(scale),
        ]
        assert (
            "finished" in subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
        )
    return folder


@pytest.fixture
def copy(traces, tmp_path):
    return shutil.copytree(traces / "ops", tmp_path / "copy")


def test_a_copied_trace_is_identical(traces, copy):
    report = samebits.diff(traces / "ops", copy)
    assert (report.verdict, report.complete, report.compared.steps) == ("identical", True, 3)


def test_diff_finds_the_operation(traces, project):
    first = project.report("diff", str(traces / "ops"), str(traces / "other"))["first_difference"]
    assert (first["op"], first["line"], first["step"]) == ("aten::mul", 6, 1)


def test_levels_are_compared_on_what_they_share(traces):
    same = samebits.diff(traces / "ops", traces / "steps")
    assert (same.verdict, same.complete) == ("identical", False)
    assert str(same).startswith("identical through step 2; the rest was not run")
    first = samebits.diff(traces / "steps", traces / "other").first_difference
    assert (first.op, first.step, first.inputs_equal) == ("step", 1, None)


def test_no_cut_and_no_flipped_byte_passes(traces, copy):
    for file in copy.iterdir():
        whole = file.read_bytes()
        for position in range(0, len(whole), 7):
            flipped = whole[:position] + bytes([whole[position] ^ 0x10]) + whole[position + 1 :]
            for damaged in whole[:position], flipped:
                file.write_bytes(damaged)
                assert samebits.diff(traces / "ops", copy).verdict == "inconclusive", (
                    file,
                    position,
                )
        file.write_bytes(whole)


def test_a_missing_process_or_trace_is_named(traces, copy, project):
    next(copy.glob("*.process")).unlink()
    assert "is missing" in project.report("diff", str(copy), str(copy))["reason"]
    assert "no trace at nowhere" in samebits.diff("nowhere", copy).reason
    assert "not a trace" in samebits.diff(project.folder, copy).reason


def test_a_newer_format_is_named(copy):
    manifest = copy / frames.MANIFEST
    newer = frames.PREAMBLE.pack(frames.MAGIC, frames.FORMAT + 1)
    manifest.write_bytes(newer + manifest.read_bytes()[len(newer) :])
    assert "upgrade samebits" in samebits.diff(copy, copy).reason


def test_two_empty_traces_are_not_identical(project):
    project.run("samebits", "record", "-o", "a", "python", "-c", "pass")
    assert "no tensors" in project.report("diff", "a", "a")["reason"]


def test_record_overwrites_nothing(project):
    project.write("mine", "trace/notes.txt")
    done = project.run("samebits", "record", "-o", "trace", "python", "-c", "pass")
    assert (done.returncode, [p.name for p in (project.folder / "trace").iterdir()]) == (
        2,
        ["notes.txt"],
    )


def test_the_program_survives_a_failure_of_the_recorder(project):
    project.write("import shutil, torch; shutil.rmtree('trace'); print(torch.ones(2).sum().item())")
    done = project.run("samebits", "record", "-o", "trace", "train.py")
    assert (done.returncode, done.stdout) == (0, "2.0\n")
    assert "recording failed" in done.stderr
