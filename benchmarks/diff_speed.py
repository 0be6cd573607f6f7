"""Seconds and peak memory of `samebits diff` on two traces of a million operations each."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = """
import sys, torch
from torch import nn
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(8, 8), nn.Tanh())))
optimizer = torch.optim.Adam(model.parameters())
for step in range(9000):
    optimizer.zero_grad()
    model(torch.randn(4, 8) * (2 if step == int(sys.argv[1]) else 1)).square().mean().backward()
    optimizer.step()
"""
RUNS = {
    "equal": ("train.py", "-1"),
    "differs early": ("train.py", "1"),
    "differs late": ("train.py", "8990"),
    "edited, differs late": ("edited.py", "8990"),
}
SAMEBITS = sys.executable, "-m", "samebits"


def measure(*arguments):
    start = time.perf_counter()
    diff = subprocess.Popen([*SAMEBITS, "diff", "--json", "-", *arguments], stdout=subprocess.PIPE)
    report = json.load(diff.stdout)
    peak = os.wait4(diff.pid, 0)[2].ru_maxrss / 1000
    seconds = time.perf_counter() - start
    return f"{report['verdict']:10}{report['compared']['ops']:11,}{seconds:6.1f} s{peak:6.0f} MB"


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("train.py").write_text(PROGRAM)
    Path("edited.py").write_text("import os" + PROGRAM)
    for name, command in {"base": RUNS["equal"], **RUNS}.items():
        subprocess.run([*SAMEBITS, "record", "-o", name, *command], check=True)
    for name in RUNS:
        print(f"{name:24}{measure('base', name)}")
    print(f"{'the last, with --html':24}{measure('base', name, '--html', 'report.html')}")
