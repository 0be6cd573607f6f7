"""How `samebits compare` judges the model-written pairs in tests/pairs.

    python benchmarks/pairs.py [NAME ...]

With names, only those pairs run, and each report is printed in full. In truth.json, `stored` makes
a trace of the first command the first side, `edit` is applied after that, and a bug is placed
fairly at a line that contains one of its `lines`. Two of the scripts download pretrained weights.
"""

import json
import shlex
import shutil
import sys
import tempfile
import textwrap
import time
from collections import Counter
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
from user_project import Project  # noqa: E402

PAIRS = {pair["name"]: pair for pair in json.loads((TESTS / "pairs/truth.json").read_text())}
ROW = "{:18}{:10}{:13}{:34}{:>9}{:>9}{:>6}{:>9}  {}"


def compare(pair, project, report):
    """Runs the pair, writes its report to a file, and returns what was printed."""
    first = pair["a"]
    if pair.get("stored"):
        first = project.record("golden", "--", *shlex.split(first)).name
    if "edit" in pair:
        name, old, new = pair["edit"]
        project.write((project.folder / name).read_text().replace(old, new), name)
    done = project.run("samebits", "compare", "--json", report, first, pair["b"])
    return done.stdout + done.stderr


def is_fair(pair, size, folder):
    """Whether the report names the step of the bug, and one of its lines."""
    if size["step"] != pair["step"] or not size["line"] or not (folder / size["file"]).exists():
        return False
    source = (folder / size["file"]).read_text().splitlines()[size["line"] - 1]
    return any(text in source for text in pair["lines"])


def attempt(pair, in_full):
    """Prints the pair's row. Returns its answer, and whether a bug was placed fairly."""
    with tempfile.TemporaryDirectory() as root:
        folder, written = Path(root, "project"), Path(root, "report.json")
        shutil.copytree(TESTS / "pairs", folder)
        project = Project(folder, Path(root, "home"))
        project.env["OMP_NUM_THREADS"] = "1"
        start = time.monotonic()
        printed = compare(pair, project, written)
        seconds = round(time.monotonic() - start)
        report = json.loads(written.read_text()) if written.exists() else {"verdict": "crashed"}
        size = report.get("magnitude") or {}
        answer = size.get("kind", report["verdict"])
        fair = answer == pair["kind"] == "real" and is_fair(pair, size, folder)
    place = f"{size['file']}:{size['line']}" if size.get("line") else "-"
    if size.get("step") is not None:
        place += f", step {size['step']}"
    figures = ["-" if size.get(key) is None else f"{size[key]:.1e}" for key in ("gap", "noise")]
    remark = "WRONG" if answer != pair["kind"] else "" if fair or answer != "real" else "MISPLACED"
    runs = report.get("runs_launched", "-")
    print(ROW.format(pair["name"], pair["kind"], answer, place, *figures, runs, seconds, remark))
    print(textwrap.indent(printed, "    ") if in_full else "", end="", flush=True)
    return answer, fair


if __name__ == "__main__":
    names = sys.argv[1:]
    if unknown := set(names) - set(PAIRS):
        sys.exit(f"no pair is named {min(unknown)}; choose from {', '.join(PAIRS)}")
    print(ROW.format("pair", "truth", "answer", "place", "gap", "noise", "runs", "seconds", ""))
    results = [(PAIRS[name]["kind"], *attempt(PAIRS[name], bool(names))) for name in names or PAIRS]
    for kind in "rounding", "real":
        answers = Counter(answer for truth, answer, _ in results if truth == kind)
        counts = ", ".join(f"{count} {answer}" for answer, count in answers.most_common())
        print(f"of {answers.total()} pairs whose truth is {kind}: {counts or 'none'}")
    print(f"bugs placed at their step and a fair line: {sum(fair for *_, fair in results)}")
    missed = sum(
        truth == "real" and said in ("rounding", "identical") for truth, said, _ in results
    )
    print(f"bugs called rounding or identical: {missed}")
    sys.exit(missed > 0)
