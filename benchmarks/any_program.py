"""What a check of a program without a framework costs, in plain runs of that program."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GROUPS = """
import polars as pl
table = pl.DataFrame({"key": np.arange(ROWS) % 500, "value": np.arange(ROWS)})
groups = table.group_by("key").agg(pl.col("value").max())
print(groups["key"][:20].to_list())
"""
PROGRAMS = {
    "clean, scikit-learn": """
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_validate
x, y = make_classification(ROWS, random_state=0)
scores = cross_validate(RandomForestClassifier(20, random_state=0), x, y, cv=3)
model = RandomForestClassifier(20, random_state=0).fit(x, y)
print(f"accuracy {scores['test_score'].mean():.3f}")
""",
    "library call": GROUPS,
    "after 10 million turns of a loop": """
total = 0
for n in range(10_000_000):
    total += n % 7
"""
    + GROUPS,
    "on a table of 1 GB": "ROWS = 1 << 26" + GROUPS,
}


def run(folder, *words):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    return time.perf_counter() - start, done.stdout


for name, program in PROGRAMS.items():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.py").write_text("import numpy as np\nROWS = 1000\n" + program)
        run(folder, "job.py")  # fills the caches
        plain, checked = [], []
        for _ in range(5 if name.startswith("clean") else 1):
            plain.append(run(folder, "job.py")[0])
            seconds, text = run(folder, "-m", "samebits", "check", "--json", "-", "job.py")
            checked.append(seconds)
        report = json.loads(text)
        found = [(each["cause"], each["confidence"]) for each in report["findings"]]
        assert found == [("library-call", "confirmed")] * (not name.startswith("clean")), report
        usual, check = statistics.median(plain), statistics.median(checked)
        runs = f"{report['runs_launched']:3} runs"
        print(f"{name:34}{usual:5.1f} s plain{check:6.1f} s checked{check / usual:6.1f}{runs}")
