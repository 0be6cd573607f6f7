"""Scores samebits on the programs in cases/."""

import json
import re
import shutil
from pathlib import Path

FOLDER = Path(__file__).with_name("cases")
STAGES = "verdict", "cause", "line", "advice", "fix"


def _cases_in(folder):
    return [case | {"folder": folder} for case in json.loads((folder / "truth.json").read_text())]


CASES = _cases_in(FOLDER)
LIBRARY_CASES = _cases_in(FOLDER / "libraries")


def score(case, project):
    """The report, and the first stage that it gets wrong, or None."""
    shutil.copy(case["folder"] / case["script"], project.folder)
    vary = ["--vary", case["vary"]] if "vary" in case else []
    report = project.check(*vary, command=("python", case["script"]))
    return report, _first_wrong(case, report, project)


def patch_works(case, patch, project):
    """Whether git takes the patch, and plain runs then agree."""
    script = Path(shutil.copy(case["folder"] / case["script"], project.folder))
    if project.run("git", "apply", input=patch).returncode:
        return False
    script.write_text(script.read_text() + showing_held(case))
    return _repeats(case, ("python", case["script"]), project)


def _first_wrong(case, report, project):
    if report["verdict"] != ("diverged" if case["diverges"] else "identical"):
        return "verdict"
    faults = {
        name: fault
        for fault in case["causes"]
        for name in (fault["cause"], *fault.get("also_fair", ()))
    }
    found = [(finding, faults.get(finding["cause"])) for finding in report["findings"]]
    if {fault and fault["cause"] for _, fault in found} != {f["cause"] for f in case["causes"]}:
        return "cause"
    if any(
        f["file"] != case["script"] or f["line"] not in fault["accept_lines"] for f, fault in found
    ):
        return "line"
    if any(fault.get("advice", "") not in finding["advice"] for finding, fault in found):
        return "advice"
    return None if _has_right_fix(case, report["fix"], project) else "fix"


def _has_right_fix(case, fix, project):
    causes = case["causes"]
    if not case["diverges"] or any(fault["cause"] == "persistent-state" for fault in causes):
        return fix is None
    if not (fix and fix["verified"]):
        return any(f["cause"] == "library-call" and not f.get("one_thread_cures") for f in causes)
    if "held" in case:
        with open(project.folder / case["script"], "a") as script:
            script.write(showing_held(case))
    return _repeats(case, fix["command"], project)


def _repeats(case, command, project):
    outputs = [project.run(*command, env=env).stdout for env in (None, case.get("other_env"))]
    first, second = (re.findall(r"final (\w+)", output) for output in outputs)
    return bool(first) and first == second


def showing_held(case):
    """The line that a program needs at its end, if it prints no `final <hash>` itself."""
    return f"print('final', {case['held']}.tobytes().hex())\n" if "held" in case else ""
