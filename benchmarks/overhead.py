"""Step time under samebits over plain step time.

All the variants run at once and take turns at one step each, so that the machine's noise falls
on them alike. A process can also be slow as a whole, through the layout of its memory, so the
figure is the median over several fresh sets of processes of the median ratio within a turn.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOAD = Path(__file__).with_name("workload.py")
OTHERS = "tf-compiled", "tf-eager", "jax-compiled", "jax-eager"
FOR_GPUS = "resnet50", "large_transformer"
STEPS = {"mlp": 500, "cnn": 20, "transformer": 20, **dict.fromkeys([*OTHERS, *FOR_GPUS], 20)}
WARM_UP = 3


def variants(folder, workload, device):
    script = WORKLOAD.with_name("other_workloads.py") if workload in OTHERS else WORKLOAD
    plain = [sys.executable, script, workload, device]
    samebits = [sys.executable, "-m", "samebits"]
    peers = {"DebugMode": [*plain, "debug-mode"], "an empty mode": [*plain, "empty-mode"]}
    return {
        "plain": plain,
        **{
            f"record --level {level}": [
                *samebits,
                "record",
                "-o",
                f"{folder}/{level}",
                "--level",
                level,
                *plain,
            ]
            for level in ("ops", "steps")
        },
        "run": [*samebits, "run", *plain],
        **({} if workload in (*OTHERS, *FOR_GPUS) else peers),  # each copy takes a GPU's memory
    }


def step(loop):
    loop.stdin.write("\n")
    loop.stdin.flush()
    return float(loop.stdout.readline())


def measure(workload, device):
    with tempfile.TemporaryDirectory() as folder:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        loops = {
            name: subprocess.Popen(command, **pipes)
            for name, command in variants(folder, workload, device).items()
        }
        turns = [
            {name: step(loop) for name, loop in loops.items()}
            for _ in range(WARM_UP + STEPS[workload])
        ][WARM_UP:]
        for loop in loops.values():
            loop.communicate()
    return {name: statistics.median(turn[name] / turn["plain"] for turn in turns) for name in loops}


parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cpu")
parser.add_argument("--sets", type=int, default=3)
parser.add_argument("workloads", nargs="*", default=list(STEPS)[:3])
options = parser.parse_args()
for workload in options.workloads:
    sets = [measure(workload, options.device) for _ in range(options.sets)]
    for name in list(sets[0])[1:]:
        ratios = sorted(ratios[name] for ratios in sets)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"{workload:14}{name:22}{statistics.median(ratios):.2f}  ({spread})", flush=True)
