"""Forward plus backward with the replacements, over the same with PyTorch's own kernels.

    python benchmarks/kernel_speed.py [--device cuda] [WORD...]

The variants take turns, and each figure is the ratio of their medians. On a CPU the replacements
stand in for the CPU's kernels, with no rehearsal in the way. Memory is a replacement's peak beyond
its own arguments and results, over their size.
"""

import argparse
import statistics
import time
import warnings
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from kernel_cases import CASES
from kernel_costs import extra_memory, replacements
from torch.utils._pytree import tree_leaves

TURNS = 7


@contextmanager
def pytorchs_flag():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def seconds(function, args, mode, device):
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    inputs = [arg for arg in args if arg.requires_grad]
    with mode():
        output = tree_leaves(function(*args))[0]
        seed = torch.rand_like(output) if inputs else None
        wait()
        began = time.perf_counter()
        output = tree_leaves(function(*args))[0]
        if inputs:
            torch.autograd.grad(output, inputs, seed)
        wait()
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cpu")
    parser.add_argument("words", nargs="*", help="run the cases whose names hold one of these")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'':58}{'native':>9}{'ours':>7}{'memory':>8}{'decomposition over ours':>25}")
    ratios = []
    for name, make in CASES.items():
        if options.words and not any(word in name for word in options.words):
            continue
        torch.manual_seed(0)
        with torch.device(options.device):
            function, *args = make()
        variants = [(function, nullcontext), (function, partial(replacements, options.device))]
        if hasattr(function, "decomposed"):
            variants.append((function.decomposed, pytorchs_flag))
        turns = [
            [seconds(f, args, mode, options.device) for f, mode in variants]
            for _ in range(TURNS + 1)
        ]
        native, ours, *decomposed = map(statistics.median, zip(*turns[1:], strict=True))
        memory = extra_memory(options.device, function, *args)
        ratios.append(ours / native)
        gain = "".join(f"{slow / ours:25.1f}" for slow in decomposed)
        print(f"{name:58}{native * 1e3:6.1f} ms{ours / native:7.2f}{memory:8.1f}{gain}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


main()
