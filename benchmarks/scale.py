"""Memory and trace size of a long recording and of a huge tensor, and `diff` on long traces.

Arguments are numbers of operations for `diff`, in millions. Recording so many would take hours, so
those traces are a real one whose last step is repeated with new digests.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

from samebits.trace import frames
from samebits.trace.events import EVENT_TYPES, End, Loss, Outcome, State
from samebits.trace.reader import Trace
from samebits.trace.writer import Writer

SAMEBITS = sys.executable, "-m", "samebits"
OPERATIONS_A_STEP, RECORDED_STEPS = 120, 4000
TRAINING = """
import sys, torch
from torch import nn
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(8, 8), nn.Tanh())))
optimizer = torch.optim.Adam(model.parameters())
for step in range(int(sys.argv[1])):
    optimizer.zero_grad()
    model(torch.randn(4, 8)).square().mean().backward()
    optimizer.step()
"""
# 4.4 GB. The transpose cannot be read in place.
HUGE = "import torch; print(torch.ones(33_000, 33_000).T.mul_(2).sum().item())"


def megabytes(process):
    return os.wait4(process.pid, 0)[2].ru_maxrss / 1000


def frame(event):
    return frames.pack(EVENT_TYPES.index(type(event)), json.dumps([event]).encode())


def lengthened(short, folder, steps, differs_from):
    trace = Trace(Path(short))
    (process,) = trace.processes
    rows, last, part = process.rows, process.steps[-1], slice(*(s.at for s in process.steps[-2:]))
    bounds = rows.bounds[part.start : part.stop + 1]
    columns = rows.site[part].astype("u8") << 32 | rows.form[part], rows.key[part]
    counts = np.diff(bounds).astype("u8") << 1 | rows.later[part]
    links = rows.links[bounds[0] : bounds[-1]].astype("u8").tobytes()
    shutil.copytree(short, folder)
    with open(path := Path(folder, process.path.name), "ab") as file:
        for step in range(last.steps, steps):
            salt = (2 * step + (step >= differs_from)) * 0x9E3779B97F4A7C15 % 2**64
            words = np.stack([*columns, rows.digest[part] ^ np.uint64(salt), counts], 1)
            at = process.row_count + len(words) * (step + 1 - last.steps)
            outcome = last._replace(digest=salt, at=at, nth_step=step, steps=step + 1)
            body = frames.ROW_COUNT.pack(len(words)) + zlib.compress(words.tobytes() + links, 1)
            events = Outcome(*outcome), Loss(step, salt / 2**64), State(step, {"a part": salt})
            file.writelines([*map(frame, events), frames.pack(frames.ROWS, body)])
        file.write(frame(End(None, False)))
    os.remove(manifest := Path(folder, frames.MANIFEST))
    sizes = trace.manifest.sizes | {path.name: path.stat().st_size}
    (writer := Writer(str(manifest))).event(trace.manifest._replace(sizes=sizes))
    writer.flush()


def long_diff(millions):
    steps = int(millions * 1e6) // OPERATIONS_A_STEP
    for name, differs_from in ("a", steps), ("b", steps - 9):
        lengthened("short", name, steps, differs_from)
    began = time.perf_counter()
    diff = subprocess.Popen([*SAMEBITS, "diff", "--json", "-", "a", "b"], stdout=subprocess.PIPE)
    report, peak = json.load(diff.stdout), megabytes(diff)
    assert report["verdict"] == "diverged", report
    operations, seconds = report["compared"]["ops"], time.perf_counter() - began
    print(f"diff of {operations:11,} operations: {seconds:.1f} s, {peak:.0f} MB", flush=True)
    shutil.rmtree("a"), shutil.rmtree("b")


def recording(name, steps):
    peak = megabytes(subprocess.Popen([*SAMEBITS, "record", "-o", name, "train.py", str(steps)]))
    size = sum(file.stat().st_size for file in Path(name).iterdir()) / steps / OPERATIONS_A_STEP
    print(f"recording {steps:,} steps: {peak:.0f} MB, {size:.1f} bytes an operation", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("train.py").write_text(TRAINING)
        for name, prefix in ("plain", ()), ("recorded", (*SAMEBITS, "record", "-o", "huge", "--")):
            huge = subprocess.Popen(
                [*prefix, sys.executable, "-c", HUGE], stdout=subprocess.DEVNULL
            )
            print(f"a tensor of 4.4 GB, {name}: {megabytes(huge):.0f} MB", flush=True)
        recording("short", 40)
        recording("long", RECORDED_STEPS)
        for millions in map(float, sys.argv[1:] or (1, 10)):
            long_diff(millions)
