"""Inference under `batch_invariant()` over native inference: the time, and the peak of memory.

The two take turns, and a time is the ratio of their medians. Memory leaves out the weights.
"""

import argparse
import statistics
import time
from contextlib import nullcontext

import torch
from kernel_costs import peak_bytes
from pretrained import IMAGE_MODELS, TEXT_MODELS, batch_for, load

import samebits

CASES = [
    *((name, length) for name in TEXT_MODELS for length in (11, 128)),
    *((name, 224) for name in IMAGE_MODELS),
]
SETTINGS = (32, 1), (32, 2), (1, 1), (1, 2)  # batch size and threads
FEWEST, MOST, ENOUGH = 2, 31, 5  # turns, and the seconds that are enough for them
MODES = nullcontext, samebits.batch_invariant


def seconds(mode, model, batch):
    with mode():
        began = time.perf_counter()
        model(batch).flatten()[0].item()
        return time.perf_counter() - began


def memory(mode, model, batch):
    with mode():
        return peak_bytes(lambda: model(batch), batch.device.type)


parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cpu")
parser.add_argument("--settings", type=int, default=len(SETTINGS), help="run only the first few")
options = parser.parse_args()
for name, length in CASES:
    model = load(name, options.device)
    for size, threads in SETTINGS[: options.settings]:
        torch.set_num_threads(threads)
        batch = batch_for(name, size, length, options.device)
        for mode in MODES:  # warms up
            seconds(mode, model, batch[:2])
        turns = []
        while len(turns) < FEWEST or (len(turns) < MOST and sum(map(sum, turns)) < ENOUGH):
            turns.append([seconds(mode, model, batch) for mode in MODES])
        native, ours = map(statistics.median, zip(*turns, strict=True))
        line = f"{name:40}{length:4}  batch {size:2}, threads {threads}"
        line += f"{native * 1e3:8.0f} ms{ours / native:6.2f}"
        if (size, threads) == SETTINGS[0]:
            native, ours = (memory(mode, model, batch) for mode in MODES)
            line += f"  memory {ours / native:.2f}"
        print(line, flush=True)
