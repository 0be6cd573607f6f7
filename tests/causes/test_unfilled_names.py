"""Memory that is read unfilled is reported by its name."""

import pytest
import torch
from built_traces import FILE, Run
from torch import nn

import samebits
from samebits.causes.uninitialized_memory.names import names_of
from samebits.compare import compare
from samebits.probe.places import Place
from samebits.trace.events import ModelTensors


@pytest.fixture
def comparison(tmp_path):
    def build(n):
        process = (run := Run(tmp_path)).process()
        blank = process.op("empty", 5, race=n, kind="allocation")
        tensors = {
            "Net.blank": blank,
            "Net.cast": process.op("_to_copy", 6, blank),
            "Net.filled": process.op("fill_", 7),
            "Net.unseeded": process.draw(8, n),
            "Net.elsewhere": process.op("empty", 9, race=n, kind="allocation"),
        }
        process.event(ModelTensors({name: value.row for name, value in tensors.items()}))
        process.read(20, blank)
        return run.finish()

    return compare(build(0), build(1))


def test_a_models_tensors_are_named_if_they_differ_by_that_allocation(comparison):
    assert names_of(Place(FILE, 5), comparison) == ["Net.blank", "Net.cast"]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("total = np.empty(4)", ["total"]),
        ("self.pos: Tensor = nn.Parameter(torch.Tensor(4, 8))", ["self.pos"]),
        ("self.register_buffer('mask', torch.empty(4), persistent=False)", ["mask"]),
        ("if x: out = x.new_empty(\n    4\n).to(device)", ["out"]),
        ("loss = model(torch.empty(4))", []),
        ("model = Net().to_empty(device='cpu')", []),
        ("a = np.empty(3); b = np.empty(3)", []),
        ("a = np.empty(", []),
    ],
)
def test_otherwise_the_line_names_it_where_that_is_plain(tmp_path, comparison, line, names):
    (path := tmp_path / "model.py").write_text(line)
    assert names_of(Place(str(path), 1), comparison) == names


def test_the_report_says_that_zeros_are_no_cure():
    def program():
        layer = nn.Module()
        layer.register_buffer("scale", torch.empty(4))
        return layer.scale * 2

    report = samebits.check(program)
    (finding,) = report.findings
    assert "for `scale`" in finding.summary
    assert finding.advice.startswith("give `scale` real values")
    assert any("puts zeros in `scale`" in note for note in report.notes)
