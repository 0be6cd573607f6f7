"""Checks and then patches each of tests/cases: how often that goes right, and what it takes."""

import argparse
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scoring import CASES, LIBRARY_CASES, STAGES, patch_works, score
from user_project import Project

RACES = {"racy-kernel", "scheduling-order"}
ALL = CASES + LIBRARY_CASES
GROUPS = {
    "all": ALL,
    "clean": [case for case in ALL if not case["diverges"]],
    "racy": [case for case in ALL if RACES & {cause["cause"] for cause in case["causes"]}],
    **{Path(case["script"]).stem: [case] for case in ALL},
}


class Result(NamedTuple):
    case: dict
    wrong: str | None  # the first stage that is
    runs: int
    ratio: float  # of the check's time to a plain run's
    changed: list[str]  # the patch's lines
    works: bool
    patch_runs: int


class Timed(Project):
    """Times a plain run just before the check, so that the machine's noise falls on both."""

    wants_patch, patch, patch_runs = False, "", 0

    def check(self, *options, command):
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(self.folder, copy, dirs_exist_ok=True)
            began = time.perf_counter()
            subprocess.run(command, cwd=copy, env=self.env, capture_output=True, check=True)
            plain = time.perf_counter() - began
        began = time.perf_counter()
        report = super().check(*options, command=command)
        self.ratio = (time.perf_counter() - began) / plain
        if self.wants_patch and report["verdict"] == "diverged":
            fixed = json.loads(self.run("samebits", "fix", "--json", "-").stdout)
            self.patch = (fixed["fix"] or {}).get("patch") or ""
            self.patch_runs = fixed["runs_launched"]
        return report


def attempt(case, wants_patch):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        project = Timed(Path(folder), home)
        project.wants_patch = wants_patch
        report, wrong = score(case, project)
        works = bool(project.patch) and patch_works(case, project.patch, project)
    runs, ratio = report["runs_launched"], project.ratio
    changed = re.findall(r"^[+-](?![+-]{2} ).*", project.patch, re.MULTILINE)
    line = f"{case['script']:28}{runs:3} runs{ratio:6.1f} plain  {wrong or 'right'}"
    line += f", and the patch {'works' if works else 'DOES NOT WORK'}" * bool(changed)
    print("\n    ".join([line, *changed]), flush=True)
    return Result(case, wrong, runs, ratio, changed, works, project.patch_runs)


def spin():
    while True:
        pass


def print_rates(results):
    faulty = [result for result in results if result.case["diverges"]]
    misses, right = Counter(result.wrong for result in faulty), len(faulty)
    for stage in STAGES if faulty else ():
        right -= misses[stage]
        print(f"faulty programs right up to the {stage}: {right} of {len(faulty)}")
    if alarms := [result.wrong is not None for result in results if not result.case["diverges"]]:
        print(f"false alarms: {sum(alarms)} of {len(alarms)}")
    if working := [result for result in faulty if result.works]:
        print(f"patches that work: {len(working)} of {len(faulty)}")
        print(f"patches that do not: {sum(bool(r.changed) and not r.works for r in results)}")
        print("changed lines:", spread([len(result.changed) for result in working]))
        print("runs for a patch:", spread([result.patch_runs for result in working]))


def print_costs(results):
    groups = defaultdict(list)
    for result in results:
        names = [cause["cause"] for cause in result.case["causes"]]
        for group in ["one fault", *names] if len(names) == 1 else [f"{len(names)} faults"]:
            groups[group].append(result)
    for group, found in groups.items():
        runs, ratio = spread([r.runs for r in found]), median(r.ratio for r in found)
        print(f"{group:22}{len(found):3}: runs {runs}; {ratio:.1f} plain runs")


def spread(values):
    return f"median {median(values)}, {min(values)} to {max(values)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("groups", nargs="*", default=["all"], help="all, clean, racy or a case")
    parser.add_argument("--patches", action="store_true", help="run `samebits fix` too")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=1, help="checks that run side by side")
    parser.add_argument("--load", action="store_true", help="keep every core busy meanwhile")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group or case is named {min(unknown)}")
    for _ in range(os.cpu_count() if options.load else 0):
        multiprocessing.Process(target=spin, daemon=True).start()
    cases = [case for group in options.groups for case in GROUPS[group]] * options.times
    with ThreadPoolExecutor(options.at_once) as pool:
        results = list(pool.map(partial(attempt, wants_patch=options.patches), cases))
    for title, family in ("PyTorch", CASES), ("Libraries", LIBRARY_CASES):
        print(f"\n{title}:")
        print_rates(found := [result for result in results if result.case in family])
        print_costs(found)
