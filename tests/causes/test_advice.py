"""What samebits advises must repeat on CUDA too, by the forecast and in the rehearsal."""

import ast
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from comparing import bits, randint, randn, values_and_gradients
from manual import PAGES
from torch.nn import functional as F

import samebits
from samebits.api.modes import applying
from samebits.causes.racy_kernel.advice import remedies_for
from samebits.compare.hazards import hazards_of
from samebits.frameworks.torch.cuda.hazards import HAZARDS
from samebits.frameworks.torch.cuda.samples import MAKERS, sample
from samebits.probe.places import Unit
from samebits.remedies import Call, Edit
from samebits.run.experiment import Experiment
from samebits.run.function import FunctionRunner

SOURCE = Path(samebits.__file__).parent
WORDINGS = "explain.py", "advice.py", "sources.py", "libraries.py", "wording.py", "changes.py"
HAZARDOUS = {op for row in HAZARDS for op in row.ops} | {
    name for row in HAZARDS for name in re.findall(r"`(\w+)`", row.call)
} - {"warn_only"}


def code_in(text):
    return re.findall(r"`([^`]+)`", text)


def advised_code():
    """Each span of code in the causes' words, and in the manual's advice and sample reports."""
    texts = [
        node.value
        for path in SOURCE.rglob("*.py")
        if path.name in (*WORDINGS, "registry.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    for page in PAGES:
        texts += re.findall(r"= help: .*|\*\*In your code:\*\*(?:.+\n)+", page.read_text())
    return {code for text in texts for code in code_in(text)}


def names_a_hazard(code):
    return not HAZARDOUS.isdisjoint(name.removesuffix("_") for name in re.findall(r"\w+", code))


@contextmanager
def following(*remedies):
    """Run the calls and settings that the remedies spell out, and undo them afterwards."""
    lines = [remedy.statement for remedy in remedies if isinstance(remedy, Call)]
    lines += [c for r in remedies if isinstance(r, Edit) for c in code_in(str(r)) if " = " in c]
    cudnn = torch.backends.cudnn.enabled
    try:
        with applying("; ".join(["import torch", *lines])):
            yield
    finally:
        torch.use_deterministic_algorithms(False)
        torch.backends.cudnn.enabled = cudnn


def record(folder, arguments, *remedies):
    def program():
        with following(*remedies):
            values_and_gradients(*arguments)

    return FunctionRunner(program, (), {}, folder, applying).run(Experiment("a forecast"))


def flaws(folder, arguments, *remedies):
    """What would vary on CUDA in a forward and a backward pass."""
    found = [hazard.op for hazard in hazards_of(record(folder, arguments, *remedies))]
    with samebits.rehearse_cuda(), following(*remedies):
        results = {bits(values_and_gradients(*arguments)) for _ in range(4)}
    return found + ["the rehearsal"] * (len(results) > 1)


def rewritten(code):
    """An expression in `x` and `index`, with arguments whose indices repeat."""
    torch.manual_seed(0)
    names = {"torch": torch, "F": F}
    return eval(f"lambda x, index: {code}", names), randn(10, 8), randint(10, 4000)


def advice_for(run, op, hazard, phase):
    unit = Unit("racy-kernel", op, str(Path(hazard.file).resolve()), hazard.line)
    return [r for r in remedies_for(unit, phase, run) if isinstance(r, (Call, Edit))]


def test_no_advice_names_an_operation_of_the_table():
    advised = advised_code()
    assert {"samebits.deterministic()", "sorted(...)", "torch.set_num_threads(4)"} <= advised
    assert [code for code in advised if names_a_hazard(code)] == []


@pytest.mark.parametrize(
    "code", ["x.index_select(0, index)", "x.gather(0, index[:, None].expand(-1, 8))"]
)
def test_the_usual_rewrites_of_indexing_would_be_caught(tmp_path, code):
    assert names_a_hazard(code)
    assert flaws(tmp_path, rewritten(code))[1:] == ["the rehearsal"]


def test_the_advice_for_indexing_is_right_on_both_devices(tmp_path):
    arguments = rewritten("x[index]")
    run, unit = record(tmp_path, arguments), Unit("racy-kernel", "aten::index_put", "a.py", 1)
    for remedy in remedies_for(unit, "backward", run)[:-1]:
        for code in code_in(str(remedy)) if isinstance(remedy, Edit) else ():
            assert flaws(tmp_path, rewritten(code)) == []
        assert flaws(tmp_path, arguments, remedy) == []
        with following(remedy):  # on a CPU, where this is the race
            assert len({bits(values_and_gradients(*arguments)) for _ in range(10)}) == 1


@pytest.mark.parametrize("call", MAKERS)
def test_the_advised_call_cures_each_hazard(tmp_path, call):
    run = record(tmp_path, arguments := sample(call))
    hazard = hazards_of(run)[0]
    calls = [r for r in advice_for(run, hazard.op, hazard, "forward") if isinstance(r, Call)]
    assert calls
    for remedy in calls:
        assert flaws(tmp_path, arguments, remedy) == []


def test_the_flag_is_not_advised_for_a_recurrent_layer(tmp_path):
    layer = torch.nn.GRU(4, 4).requires_grad_(False)
    run = record(tmp_path, arguments := (lambda x: layer(x)[0], randn(5, 2, 4)))
    (hazard,) = hazards_of(run)
    (remedy,) = advice_for(run, hazard.op, hazard, "backward")
    assert flaws(tmp_path, arguments, remedy) == []


def test_cudnns_attention_is_cured_by_another_kernel_and_not_by_a_replacement():
    unit = Unit("racy-kernel", "aten::_scaled_dot_product_cudnn_attention_backward", "a.py", 1)
    advice, _ = remedies_for(unit, "backward", None)
    assert "another kernel than cuDNN's" in str(advice)
