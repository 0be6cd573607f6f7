import json
from pathlib import Path

import pytest

import samebits

EXAMPLES = Path(samebits.__file__).parent / "examples"
ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # more would only spin against the other tests


@pytest.mark.parametrize(
    ("name", "guilty"),
    [
        pytest.param("texture", ['mode="reflect"', 'mode="bicubic"'], marks=pytest.mark.exhaustive),
        ("segmentation", ["cross_entropy"]),
    ],
)
def test_the_rehearsed_demos_end_with_a_verified_fix(project, name, guilty):
    project.run(
        "samebits", "demo", name, "--json", "report.json", env=ONE_THREAD
    ).check_returncode()
    report = json.loads((project.folder / "report.json").read_text())
    lines = (EXAMPLES / f"{name}.py").read_text().splitlines()
    wanted = {n for n, text in enumerate(lines, 1) if any(word in text for word in guilty)}
    assert {finding["line"] for finding in report["findings"]} == wanted
    assert report["simulated"] and report["fix"]["verified"]
    assert "--rehearse-cuda" not in report["fix"]["command"]
    assert (
        project.check(command=("python", str(project.write("\n".join(lines)))))["verdict"]
        == "identical"
    )
