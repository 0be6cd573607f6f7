"""How many plain runs a whole check of a script with one fault costs.

A plain run comes just before the check. Beside it, both would slow down, and a check cuts its runs
by the clock, so it would seem cheaper than it is.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trainers import LIGHTNING, TRAINER

LONG = """
import sys
import numpy as np, torch
torch.manual_seed(0)
torch.set_num_threads(1)
layers = [layer for _ in range(4) for layer in (torch.nn.Linear(512, 512), torch.nn.ReLU())]
model = torch.nn.Sequential(*layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
rng = np.random.default_rng(None if sys.argv[2] == "generator" else 0)
names = [f"class {n}" for n in range(20)]
order = [names.index(name) for name in (set(names) if sys.argv[2] == "set" else names)]
for step in range(int(sys.argv[3])):
    optimizer.zero_grad()
    x = torch.from_numpy(rng.standard_normal((512, 512), np.float32))
    model(x.roll(order[:3], [0, 1, 0])).square().mean().backward()
    optimizer.step()
"""


def seconds(folder, *words, status=0):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    assert not status or "fix, verified" in done.stdout, done.stdout
    return time.perf_counter() - start


def steps_in_a_minute():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(LONG)
        start, some = (seconds(folder, "train.py", "", "", steps) for steps in ("1", "101"))
    return str(round((60 - start) / (some - start) * 100))


minute = steps_in_a_minute()
for name, program, *words in [
    ("A minute, a generator", LONG, "generator", minute),
    ("A minute, a set", LONG, "set", minute),
    ("Lightning", LIGHTNING),
    ("Trainer", TRAINER),
    ("Trainer, DistilBERT", TRAINER, "pretrained"),
]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(program)
        command = "train.py", "faulty", *words
        if program is not LONG:
            seconds(folder, *command)  # fills the caches
        plain = seconds(folder, *command)
        check = seconds(folder, "-m", "samebits", "check", *command, status=1)
    print(f"{name:22}{plain:6.1f} s plain{check:7.1f} s checked{check / plain:6.1f}", flush=True)
