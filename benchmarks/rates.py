"""Rates of detection and false alarm on tests/cases, and the runs and time that a check takes."""

import argparse
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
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


class Timed(Project):
    """Times a plain run just before the check, so that the machine's noise falls on both."""

    def check(self, *options, command):
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(self.folder, copy, dirs_exist_ok=True)
            began = time.perf_counter()
            subprocess.run(command, cwd=copy, env=self.env, capture_output=True, check=True)
            plain = time.perf_counter() - began
        began = time.perf_counter()
        report = super().check(*options, command=command)
        self.ratio = (time.perf_counter() - began) / plain
        return report


def attempt(case):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        report, wrong = score(case, project := Timed(Path(folder), home))
    runs, ratio = report["runs_launched"], project.ratio
    print(f"{case['script']:28}{runs:3} runs{ratio:6.1f} plain  {wrong or 'right'}", flush=True)
    return case, (runs, ratio), wrong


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
    costs = defaultdict(list)
    for case, cost, _ in results:
        names = [cause["cause"] for cause in case["causes"]]
        for group in ["one fault", *names] if len(names) == 1 else [f"{len(names)} faults"]:
            costs[group].append(cost)
    for group, found in costs.items():
        runs, ratios = zip(*found, strict=True)
        spread = f"median {statistics.median(runs)} runs, {min(runs)} to {max(runs)}"
        print(f"{group:22}{len(runs):3}: {spread}; {statistics.median(ratios):.1f} plain runs")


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
