"""`record` and `diff`, and traces that are not what they should be."""

import shutil
import tracemalloc
import zlib
from pathlib import Path

import pytest

import samebits
from samebits.report.fields import EnvironmentChange
from samebits.trace import frames
from samebits.trace.file import File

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
def traces(shared_project):
    shared_project.write(PROGRAM)
    shared_project.record("ops", "train.py", "1")
    shared_project.record("other", "train.py", "2")
    cut = "-o", "steps", "--level", "steps", "--steps", "2"
    assert "finished" in shared_project.run("samebits", "record", *cut, "train.py", "1").stdout
    return shared_project.folder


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


@pytest.mark.exhaustive
def test_what_only_one_level_sees_or_sets_aside_is_no_difference(project):
    project.write(PROGRAM + "print(torch.ones(2).sum().item(), torch.equal(weight, weight))")
    ops = project.record("ops", "train.py", "1")
    steps = project.record("steps", "--level", "steps", "train.py", "1")
    assert samebits.diff(ops, steps).verdict == samebits.diff(steps, ops).verdict == "identical"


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


def test_a_huge_frame_is_refused_unread(copy):
    size = frames.MAX_PAYLOAD + 1
    header = frames.HEADER.pack(size, 0, frames.header_checksum(size, 0), 0)
    (process,) = copy.glob("*.process")
    process.write_bytes((process.read_bytes()[: frames.PREAMBLE.size] + header).ljust(1 << 20))
    (copy / frames.MANIFEST).unlink()
    assert samebits.diff(copy, copy).verdict == "inconclusive"
    assert "the most is 64 MiB" in File(process).damage


def test_a_frame_of_no_rows_is_damage(copy):
    (process,) = copy.glob("*.process")
    with process.open("ab") as file:
        file.write(frames.pack(frames.ROWS, frames.ROW_COUNT.pack(0) + zlib.compress(b"")))
    assert "claims to hold 0 rows" in File(process).damage


def frames_of(content):
    """Yield the kind of each frame, and where its header begins and its payload ends."""
    start = frames.PREAMBLE.size
    while start < len(content):
        size, kind, _, _ = frames.HEADER.unpack_from(content, start)
        yield kind, start, (start := start + frames.HEADER.size + size)


def impossible_forms(kind, payload):
    """Yield the frame with other sizes and counts of rows, under checksums that hold."""
    for size in 1 << 20, frames.MAX_PAYLOAD, 2**32 - 1:
        checksums = frames.header_checksum(size, kind), zlib.crc32(payload)
        yield frames.HEADER.pack(size, kind, *checksums) + payload
    if kind == frames.ROWS:
        (count,) = frames.ROW_COUNT.unpack_from(payload)
        for wrong in count - 1, count + 1, frames.MAX_ROWS, 2**21, 2**64 - 1:
            yield frames.pack(kind, frames.ROW_COUNT.pack(wrong) + payload[8:])


@pytest.mark.parametrize("other", ["ops", "other"])
def test_an_impossible_size_or_count_in_any_frame_is_damage(traces, copy, other):
    (process,) = copy.glob("*.process")
    whole = process.read_bytes()
    for kind, start, end in frames_of(whole):
        for frame in impossible_forms(kind, whole[start + frames.HEADER.size : end]):
            process.write_bytes(whole[:start] + frame + whole[end:])
            report = samebits.diff(copy, traces / other)
            assert report.verdict == "inconclusive"
            assert "is damaged: a frame" in report.reason


def test_rows_that_would_fill_the_memory_are_refused_unread(traces, copy):
    (process,) = copy.glob("*.process")
    rows = frames.ROW_COUNT.pack(1 << 20) + zlib.compress(bytes(32 << 20))
    process.write_bytes(process.read_bytes() + frames.pack(frames.ROWS, rows) * 100)
    tracemalloc.start()
    try:
        reason = samebits.diff(copy, traces / "other").reason
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert "is damaged: a frame claims to hold 1,048,576 rows" in reason


def test_a_cut_inside_any_frame_leaves_the_rest_sound(copy):
    (process,) = copy.glob("*.process")
    whole = process.read_bytes()
    for _, start, end in frames_of(whole):
        for size in start + frames.HEADER.size, (start + end) // 2, end - 1:
            process.write_bytes(whole[:size])
            assert File(process, may_be_torn=True).damage is None


@pytest.mark.parametrize("loses_manifest", [False, True])
def test_a_difference_before_the_damage_is_reported(traces, copy, loses_manifest):
    (process,) = copy.glob("*.process")
    process.write_bytes(process.read_bytes()[:-5])
    if loses_manifest:
        (copy / frames.MANIFEST).unlink()
    report = samebits.diff(copy, traces / "other")
    assert (report.verdict, report.complete, report.first_difference.step) == ("diverged", False, 1)
    assert "the difference lies in the part that is sound" in str(report)
    same = samebits.diff(copy, traces / "ops")
    assert same.verdict == "inconclusive"
    assert ("never finished" if loses_manifest else "it is cut") in same.reason


def test_traces_of_format_1_open_whole():
    folder = Path(__file__).parents[1] / "format_1"
    report = samebits.diff(folder / "one_thread", folder / "two_threads")
    first = report.first_difference
    assert (first.op, first.step, first.module, first.line) == (
        "aten::native_layer_norm_backward",
        0,
        "1",
        11,
    )
    assert report.environment_changes[0] == EnvironmentChange("threads", "1", "2")
    assert (report.compared.steps, report.cleared["aten::rand"]) == (3, 3)
    same = samebits.diff(folder / "one_thread", folder / "steps")
    assert (same.verdict, same.complete, same.compared.steps) == ("identical", True, 3)


def test_traces_of_format_2_open_whole():
    folder = Path(__file__).parents[1] / "format_2"
    report = samebits.diff(folder / "plain", folder / "scaled")
    first = report.first_difference
    assert (first.op, first.rank, first.step, first.line) == ("aten::mul", 1, 1, 14)
    same = samebits.diff(folder / "plain", folder / "plain")
    assert (same.verdict, same.complete) == ("identical", True)
    assert (same.compared.processes, same.compared.steps) == (2, 3)


def test_traces_of_format_3_open_whole():
    folder = Path(__file__).parents[1] / "format_3"
    same = samebits.diff(folder / "plain", folder / "again")
    assert (same.verdict, same.compared.steps) == ("identical", 2)
    output = samebits.diff(folder / "plain", folder / "other").first_difference.output
    assert vars(output) == {"name": "scores.json", "place": "score", "a": "1", "b": "2"}


def test_two_empty_traces_are_not_identical(project):
    project.run("samebits", "record", "-o", "a", "python", "-c", "pass")
    assert "no tensors" in project.report("diff", "a", "a")["reason"]


def test_record_overwrites_a_trace_only_when_told_to(project, copy):
    before = {file.name: file.read_bytes() for file in copy.iterdir()}
    done = project.run("samebits", "record", "-o", copy, "python", "-c", "pass")
    assert (done.returncode, "add --force" in done.stderr) == (2, True)
    assert {file.name: file.read_bytes() for file in copy.iterdir()} == before
    project.record(copy, "--force", "python", "-c", "pass")
    assert "no tensors" in samebits.diff(copy, copy).reason


@pytest.mark.parametrize("name", ["notes.txt", "manifest"])
def test_record_never_removes_other_files(project, name):
    mine = project.write("mine", f"trace/{name}")
    done = project.run("samebits", "record", "--force", "-o", "trace", "python", "-c", "pass")
    assert (done.returncode, mine.read_text()) == (2, "mine")


def test_the_program_survives_a_failure_of_the_recorder(project):
    project.write("import shutil, torch; shutil.rmtree('trace'); print(torch.ones(2).sum().item())")
    done = project.run("samebits", "record", "-o", "trace", "train.py")
    assert (done.returncode, done.stdout) == (0, "2.0\n")
    assert "recording failed" in done.stderr
