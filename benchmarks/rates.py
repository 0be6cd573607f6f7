"""Rates of detection and false alarm on tests/cases."""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scoring import CASES, STAGES, score
from user_project import Project

RACES = {"racy-kernel", "scheduling-order"}
GROUPS = {
    "all": CASES,
    "clean": [case for case in CASES if not case["diverges"]],
    "racy": [case for case in CASES if RACES & {cause["cause"] for cause in case["causes"]}],
}


def attempt(case):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        report, wrong = score(case, Project(Path(folder), home))
    print(f"{case['script']:28}{report['runs_launched']:3} runs  {wrong or 'right'}", flush=True)
    return case, report["runs_launched"], wrong


def spin():
    while True:
        pass


def summarise(results):
    faulty = [(case, runs, wrong) for case, runs, wrong in results if case["diverges"]]
    misses, right = Counter(wrong for _, _, wrong in faulty), len(faulty)
    for stage in STAGES if faulty else ():
        right -= misses[stage]
        print(f"faulty programs right up to the {stage}: {right} of {len(faulty)}")
    if alarms := [wrong is not None for case, _, wrong in results if not case["diverges"]]:
        print(f"false alarms: {sum(alarms)} of {len(alarms)}")
    if runs := [runs for case, runs, _ in faulty if len(case["causes"]) == 1]:
        print(f"runs for one cause: median {statistics.median(runs)}, {min(runs)} to {max(runs)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("group", nargs="?", choices=GROUPS, default="all")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=1, help="checks that run side by side")
    parser.add_argument("--load", action="store_true", help="keep every core busy meanwhile")
    options = parser.parse_args()
    for _ in range(os.cpu_count() if options.load else 0):
        multiprocessing.Process(target=spin, daemon=True).start()
    with ThreadPoolExecutor(options.at_once) as pool:
        summarise(list(pool.map(attempt, GROUPS[options.group] * options.times)))
