"""Inductor must call the replacements. The rehearsal shows it if it calls anything else."""

import pytest
import torch
from comparing import as_cuda, assert_alike, bits, replaced, values_and_gradients

import samebits
from samebits.frameworks.torch.cuda.hazards import HAZARDS
from samebits.frameworks.torch.cuda.samples import MAKERS, sample
from samebits.frameworks.torch.kernels import catalogue

# Dynamo takes no sparse tensor, and attention has no kernel of ours.
CALLS = [
    r.call
    for r in HAZARDS
    if r.replaced and r.call in MAKERS and "sparse" not in r.call and "attention" not in r.call
]


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch._dynamo.reset()


@pytest.fixture
def reached(monkeypatch):
    """The families whose replacement has given a result."""
    families = set()

    def spy(family, kernel):
        return lambda *args: (kernel(*args), families.add(family))[0]

    for family, replacement in catalogue.REPLACEMENTS.items():
        monkeypatch.setitem(
            catalogue.REPLACEMENTS,
            family,
            replacement._replace(kernel=spy(family, replacement.kernel)),
        )
    return families


def channels_last(tensor):
    if tensor.dim() < 4 or not tensor.is_floating_point():
        return tensor
    return (
        tensor.detach()
        .movedim(1, -1)
        .contiguous()
        .movedim(-1, 1)
        .requires_grad_(tensor.requires_grad)
    )


@pytest.mark.parametrize("call", CALLS)
def test_each_family(call, device, reached):
    function, *args = sample(call, device)
    args = args if "entropy" in call else list(map(channels_last, args))
    with replaced(device, strict=True):
        wanted, eagerly = values_and_gradients(function, *args), set(reached)
        reached.clear()
        compiled = torch.compile(lambda *args: function(*args))
        runs = [values_and_gradients(compiled, *args) for _ in range(3)]
    assert eagerly and len(reached) == len(eagerly)
    assert len(set(map(bits, runs))) == 1
    assert_alike(runs[0], wanted)


def test_what_was_compiled_before_or_after_is_not_reused(reached):
    function, *args = sample("`interpolate`, bilinear")
    compiled = torch.compile(lambda x: function(x), dynamic=True)
    with as_cuda(strict=True):
        for is_replaced in False, True, False:
            reached.clear()
            with samebits.deterministic() if is_replaced else torch.enable_grad():
                values_and_gradients(compiled, *args)
            assert bool(reached) == is_replaced


def test_a_compiled_result_counts_as_an_outcome(project):
    project.write("""
        import os, torch
        torch.manual_seed(0)
        model, x = torch.nn.Linear(4, 4), torch.randn(3, 4)
        model(x).sum().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        score = torch.compile(lambda x, noise: (model(x).sin() + noise).median(1)[0].sum())
        with torch.no_grad():
            print(score(x, torch.tensor(float(os.getpid()))).item())
    """)
    report = project.check("--quick")
    assert report["verdict"] == "diverged"
    hazards = {(hazard["op"], hazard["file"]) for hazard in report["gpu_hazards"]}
    assert hazards == {("torch.compile", "train.py"), ("aten::median", "train.py")}


@pytest.mark.parametrize(
    "wrap", [torch.compile, torch.jit.script, lambda m: torch.compile(lambda x: m(x))]
)
def test_the_batch_check_and_the_invariant_mode(wrap):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.BatchNorm1d(512))
    model, x = wrap(layers), torch.randn(8, 512)
    report = samebits.check_batch(model, x)
    assert report.findings[0].cause == "batch-mixing", report
    assert (report.fix.python, report.fix.verified) == (
        "model.eval(); samebits.batch_invariant()",
        True,
    )
    assert layers[1].training and not layers[1].running_mean.any()
