"""Seconds and peak memory of `samebits diff` on two traces of a million operations each."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Each takes a factor. The first differs near its end; the second at once, and shows it at its end.
PROGRAMS = {
    "training": """
import sys, torch
from torch import nn
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(8, 8), nn.Tanh())))
optimizer = torch.optim.Adam(model.parameters())
for step in range(8000):
    optimizer.zero_grad()
    model(torch.randn(4, 8) * int(sys.argv[1] if step > 7990 else 1)).square().mean().backward()
    optimizer.step()
""",
    "one long chain": """
import sys, torch
x = torch.ones(4, dtype=torch.float64) * int(sys.argv[1])
for _ in range(500_000):
    x = x * 1.000001 + 0.1
x.tolist()
""",
}
RUNS = {"equal": ("train.py", "1"), "differing": ("train.py", "2"), "edited": ("edited.py", "2")}
SAMEBITS = sys.executable, "-m", "samebits"


def measure(*arguments):
    start = time.perf_counter()
    diff = subprocess.Popen([*SAMEBITS, "diff", "--json", "-", *arguments], stdout=subprocess.PIPE)
    report = json.load(diff.stdout)
    peak = os.wait4(diff.pid, 0)[2].ru_maxrss / 1000
    seconds = time.perf_counter() - start
    return f"{report['verdict']:10}{report['compared']['ops']:11,}{seconds:6.1f} s{peak:6.0f} MB"


for name, program in PROGRAMS.items():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("train.py").write_text(program)
        Path("edited.py").write_text("import os" + program)
        started = [subprocess.Popen([*SAMEBITS, "record", "-o", run, *RUNS[run]]) for run in RUNS]
        assert not any(recording.wait() for recording in started)
        for run in RUNS:
            print(f"{name:16}{run:16}{measure('equal', run)}", flush=True)
        print(f"{name:16}{'with --html':16}{measure('equal', run, '--html', 'report.html')}")
