"""Seconds and peak memory of `samebits diff` on jobs of up to 64 ranks.

One machine cannot run so many, so a real job of two is widened by copying its rank 0.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from samebits.trace import frames
from samebits.trace.events import EVENT_TYPES, Manifest, Node, Role, World
from samebits.trace.reader import Trace
from samebits.trace.writer import Writer

PROGRAM = """
import sys, time, torch, torch.distributed as dist
from torch import nn
dist.init_process_group("gloo")
steps, factor = map(int, sys.argv[1:])
torch.manual_seed(0)
model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(8, 8), nn.Tanh())))
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters())
torch.manual_seed(dist.get_rank())
for step in range(steps):
    optimizer.zero_grad()
    scale = factor if dist.get_rank() and step == steps - 3 else 1
    model(torch.randn(4, 8) * scale).square().mean().backward()  # scaled
    optimizer.step()
dist.barrier()
time.sleep(0.3)  # gloo deadlocks if DDP is freed while a worker still needs the GIL
dist.destroy_process_group()
"""
SAMEBITS = sys.executable, "-m", "samebits"


def record(folder, steps, factor):
    """The processes of ranks 0 and 1. A factor other than 1 changes rank 1's input near the end."""
    (folder / "train.py").write_text(PROGRAM)
    trace = folder / f"recorded-{steps}-{factor}"
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"
    words = *torchrun, "--local-addr=127.0.0.1", "train.py", str(steps), str(factor)
    command = *SAMEBITS, "record", "-o", trace, sys.executable, *words
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return sorted((p for p in Trace(trace).processes if p.steps), key=lambda p: p.rank)


def widen(folder, processes):
    """A job with a machine for each of these processes, as its rank."""
    for rank, process in enumerate(processes):
        node = folder / f"node-{rank:04}"
        node.mkdir(parents=True)
        events = Role("main", rank), World(len(processes))
        added = (frames.pack(EVENT_TYPES.index(type(e)), json.dumps([e]).encode()) for e in events)
        size = (node / process.path.name).write_bytes(process.path.read_bytes() + b"".join(added))
        manifest = Manifest(["train.py"], 0, {process.path.name: size}, [])
        for name, event in (frames.NODE, Node("job", 0)), (frames.MANIFEST, manifest):
            writer = Writer(str(node / name))
            writer.event(event)
            writer.flush()
    return folder


def diff(a, b):
    """The report, the seconds and the peak in megabytes."""
    start = time.perf_counter()
    command = subprocess.Popen([*SAMEBITS, "diff", "--json", "-", a, b], stdout=subprocess.PIPE)
    report = json.load(command.stdout)
    peak = os.wait4(command.pid, 0)[2].ru_maxrss / 1000
    return report, time.perf_counter() - start, peak


def jobs(folder, equal, differing, ranks):
    """Two jobs that part in their last rank but one, and whose other ranks all receive that."""
    return [
        widen(folder / f"{name}-{ranks}", [zero] * (ranks - 2) + [one, zero])
        for name, (zero, one) in (("a", equal), ("b", differing))
    ]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        equal, differing = (record(folder, 1000, factor) for factor in (1, 2))
        for ranks in 16, 64, 256:
            a, b = jobs(folder, equal, differing, ranks)
            for other in a, b:
                report, seconds, peak = diff(a, other)
                figures = (
                    f"{report['compared']['ops']:13,} operations{seconds:7.1f} s{peak:6.0f} MB"
                )
                print(f"{ranks:4} ranks {report['verdict']:10}{figures}", flush=True)


if __name__ == "__main__":
    main()
