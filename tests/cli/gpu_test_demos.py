"""The shipped examples on a real GPU, with no rehearsal."""

from importlib import resources

import pytest

SEED = "torch.manual_seed(0)"


@pytest.mark.parametrize(
    ("name", "options", "cause", "guilty"),
    [
        ("gnn", [], "racy-kernel", "index_add"),
        ("texture", [], "racy-kernel", "bicubic"),
        ("segmentation", [], "racy-kernel", "cross_entropy"),
        ("audio", ["--vary", "batch"], "batch-", "self."),
        ("gradients", [], "hash-order", "set(SENSORS)"),
    ],
)
def test_the_difference_is_found_and_fixed(project, name, options, cause, guilty):
    if name == "gradients":
        pytest.importorskip("tensorflow")
    example = (resources.files("samebits") / "examples" / f"{name}.py").read_text()
    project.write(example.replace(SEED, f"{SEED}; torch.set_default_device('cuda')"))
    report, lines = project.check(*options), example.splitlines()
    assert all(finding["cause"].startswith(cause) for finding in report["findings"]), report
    assert any(guilty in lines[finding["line"] - 1] for finding in report["findings"]), report
    assert report["fix"]["verified"] and not report["simulated"]
    assert set(report["compared"]["devices"]) != {"cpu"}
