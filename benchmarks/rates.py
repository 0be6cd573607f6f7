"""Rates of detection and false alarm on tests/cases. An argument says how often to try each."""

import statistics
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scoring import CASES, STAGES, score
from user_project import Project


def attempt(case):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        report, wrong = score(case, Project(Path(folder), home))
    print(f"{case['script']:28}{report['runs_launched']:3} runs  {wrong or 'right'}", flush=True)
    return case, report["runs_launched"], wrong


with ThreadPoolExecutor(2) as pool:
    results = list(pool.map(attempt, CASES * int((sys.argv[1:] or ["1"])[0])))

faulty = [(case, runs, wrong) for case, runs, wrong in results if case["diverges"]]
misses, right = Counter(wrong for _, _, wrong in faulty), len(faulty)
for stage in STAGES:
    right -= misses[stage]
    print(f"faulty programs right up to the {stage}: {right} of {len(faulty)}")
alarms = [wrong is not None for case, _, wrong in results if not case["diverges"]]
print(f"false alarms: {sum(alarms)} of {len(alarms)}")
runs = [runs for case, runs, _ in faulty if len(case["causes"]) == 1]
print(f"runs for one cause: median {statistics.median(runs)}, from {min(runs)} to {max(runs)}")
