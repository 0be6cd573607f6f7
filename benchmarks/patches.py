"""How many of the faulty programs in tests/cases get a patch that works. Prints each patch."""

import re
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scoring import CASES, LIBRARY_CASES, score_patch
from user_project import Project


def attempt(case):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        report, works = score_patch(case, Project(Path(folder), home))
    patch = (report["fix"] or {}).get("patch") or ""
    lines = re.findall(r"^[+-](?![+-]{2} ).*", patch, re.MULTILINE)
    outcome = "works" if works else "DOES NOT WORK" if patch else f"no patch, {report['verdict']}"
    shown = [f"{case['script']:28}{report['runs_launched']:3} runs  {outcome}", *lines]
    print("\n    ".join(shown + [n for n in report["notes"] if "patch" in n]), flush=True)
    return works, len(lines), report["runs_launched"]


if __name__ == "__main__":
    faulty = [case for case in CASES + LIBRARY_CASES if case["diverges"]]
    chosen = [case for case in faulty if Path(case["script"]).stem in sys.argv[1:]] or faulty
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(attempt, chosen))
    working = [(lines, runs) for works, lines, runs in results if works]
    print(f"patches that work: {len(working)} of {len(results)}")
    print(f"patches that do not: {sum(bool(lines) and not works for works, lines, _ in results)}")
    for name, values in zip(("changed lines", "runs"), zip(*working, strict=True), strict=False):
        print(f"{name}: median {statistics.median(values)}, at most {max(values)}")
