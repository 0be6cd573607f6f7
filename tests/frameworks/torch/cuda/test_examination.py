"""The doctor's trials for a GPU, in the rehearsal."""

import pytest

from samebits.frameworks.torch import examination
from samebits.frameworks.torch.cuda.hazards import HAZARDS

ROWS = {row.call: row for row in HAZARDS}
BICUBIC = ROWS["`interpolate`, bicubic"]


def results(monkeypatch, *rows):
    monkeypatch.setattr(examination, "HAZARDS", rows)
    return {result.name: result for result in examination.examine("cpu")}


def test_a_row_that_is_right_is_no_fault(monkeypatch):
    found = results(monkeypatch, BICUBIC, ROWS["`scatter`"], ROWS["`cumprod`"])
    assert not any(result.is_fault for result in found.values()), found
    assert found[BICUBIC.call].value == "varies"


@pytest.mark.parametrize("claim", ["fixed", "silent"])
def test_a_row_that_is_wrong_about_the_flag_is_a_fault(monkeypatch, claim):
    found = results(monkeypatch, BICUBIC._replace(under_flag=claim))[BICUBIC.call]
    assert found.is_fault and f"it is `raises`, and not `{claim}`" in found.value


def test_a_kernel_that_still_varies_is_a_fault(monkeypatch):
    monkeypatch.setattr(examination.kernels, "use", lambda patches: None)
    assert (
        "under samebits.deterministic() it gave"
        in results(monkeypatch, BICUBIC)[BICUBIC.call].value
    )
