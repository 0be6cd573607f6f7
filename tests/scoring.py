"""Scores samebits on the programs in cases/."""

import json
import re
import shutil
from pathlib import Path

FOLDER = Path(__file__).with_name("cases")
CASES = json.loads((FOLDER / "truth.json").read_text())
STAGES = "verdict", "cause", "line", "fix"


def score(case, project):
    """The report, and the first stage that it gets wrong, or None."""
    shutil.copy(FOLDER / case["script"], project.folder)
    vary = ["--vary", case["vary"]] if "vary" in case else []
    report = project.check(*vary, command=("python", case["script"]))
    return report, _first_wrong(case, report, project)


def _first_wrong(case, report, project):
    if report["verdict"] != ("diverged" if case["diverges"] else "identical"):
        return "verdict"
    fair_lines = {cause["cause"]: cause["accept_lines"] for cause in case["causes"]}
    findings = report["findings"]
    if {finding["cause"] for finding in findings} != fair_lines.keys():
        return "cause"
    if any(
        f["file"] != case["script"] or f["line"] not in fair_lines[f["cause"]] for f in findings
    ):
        return "line"
    fix = report["fix"]
    if not case["diverges"] or "persistent-state" in fair_lines:
        return None if fix is None else "fix"
    if not (fix and fix["verified"]):
        return "fix"
    outputs = [
        project.run(*fix["command"], env=env).stdout for env in (None, case.get("other_env"))
    ]
    first, second = (re.findall(r"final (\w+)", output) for output in outputs)
    return None if first and first == second else "fix"
