import random
from functools import partial
from math import nan

import pytest
import torch
from comparing import as_cuda, assert_alike, bits, replaced, values_and_gradients
from torch._subclasses import FakeTensorMode
from torchvision import ops

import samebits
from samebits.frameworks.torch.cuda.hazards import HAZARDS
from samebits.frameworks.torch.kernels import regions


def boxes(r, count):
    """Some are empty, some inverted, and some reach outside the image."""
    corners = torch.rand(count, 2) * 24 - 4
    sizes = (torch.rand(count, 2) * 16 - 1) * (torch.rand(count, 1) > 0.1)
    return torch.cat([torch.randint(2, (count, 1)), corners, corners + sizes], 1)


def region_call(name, r, count=None):
    options = {"output_size": (2, 3), "spatial_scale": r.choice([1.0, 0.5])}
    if "align" in name:
        options["sampling_ratio"] = r.choice([-1, 1, 2])
    if name == "roi_align":
        options["aligned"] = r.random() < 0.5
    count = r.choice([0, 1, 9, 9]) if count is None else count
    return (
        partial(getattr(ops, name), **options),
        torch.randn(2, 12, 10, 13, requires_grad=True),
        boxes(r, count),
    )


def deform_call(r, count=None):
    groups, offset_groups, batch = (
        r.choice([1, 2]),
        r.choice([1, 3]),
        count or r.choice([0, 1, 3, 3]),
    )
    options = {
        "stride": (r.randint(1, 2), 1),
        "padding": (1, r.randint(0, 2)),
        "dilation": (1, r.randint(1, 2)),
    }
    x, weight = torch.randn(batch, 6, 6, 7), torch.randn(4, 6 // groups, 3, 2)
    sizes = torch.conv2d(x, weight, groups=groups, **options).shape[2:]
    offset, mask = (
        torch.randn(batch, offset_groups * 12, *sizes),
        torch.rand(batch, offset_groups * 6, *sizes),
    )

    def convolve(x, offset, weight, bias=None, mask=None):
        return ops.deform_conv2d(x, offset, weight, bias, mask=mask, **options)

    given = [x, offset, weight, torch.randn(4), mask][: r.randint(3, 5)]
    return convolve, *(tensor.requires_grad_() for tensor in given)


CALLS = {
    name: partial(region_call, name)
    for name in ("roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool")
}
CALLS["deform_conv2d"] = deform_call


def call_of(name, seed, device, dtype=torch.float32, count=None):
    torch.manual_seed(seed)
    function, *args = CALLS[name](random.Random(seed), count)
    return function, *(a.detach().to(device, dtype).requires_grad_(a.requires_grad) for a in args)


def test_every_row_is_here():
    assert {row.call for row in HAZARDS if "torchvision" in row.call} == {
        f"torchvision's `{name}`" for name in CALLS
    }


@pytest.mark.parametrize("poison", [None, nan])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_gradients_match(name, dtype, poison, device, monkeypatch):
    monkeypatch.setattr(regions, "_LEAST_PIECE", 50)
    calls = [call_of(name, seed, device, dtype) for seed in range(30)]
    wanted = [values_and_gradients(*call, poison=poison) for call in calls]
    with replaced(device, strict=True):
        for seed, call in enumerate(calls):
            assert_alike(values_and_gradients(*call, poison=poison), wanted[seed], f"seed {seed}")


@pytest.mark.parametrize("name", CALLS)
def test_half_precision(name, device):
    function, *args = call_of(name, 1, device, torch.float16, count=9)
    if "pool" not in name:  # there the winner, or the rounded box, depends on the precision
        wanted = values_and_gradients(
            function, *(a.detach().double().requires_grad_(a.requires_grad) for a in args)
        )
    else:
        wanted = values_and_gradients(function, *args)
    with replaced(device):
        assert_alike(values_and_gradients(function, *args)[1:2], [wanted[1].half()])


@pytest.mark.parametrize("name", CALLS)
def test_it_varies_until_it_is_replaced(name, device):
    call = call_of(name, 1, device, count=200)
    with as_cuda(device):
        assert len({bits(values_and_gradients(*call)) for _ in range(20)}) > 1
    with replaced(device):
        assert len({bits(values_and_gradients(*call)) for _ in range(5)}) == 1


def test_roi_align_takes_no_detour_on_cuda():
    with samebits.deterministic(), FakeTensorMode():
        x, rois = torch.empty(1, 2, 8, 8, device="cuda"), torch.empty(3, 5, device="cuda")
        graph = torch.fx.experimental.proxy_tensor.make_fx(
            lambda x, rois: ops.roi_align(x, rois, 2)
        )(x, rois)
    assert [str(node.target) for node in graph.graph.nodes if node.op == "call_function"] == [
        "torchvision.roi_align.default"
    ]


def test_a_check_replaces_it_when_torchvision_is_imported_later(project):
    project.write("""
        import torch
        torch.manual_seed(0)
        torch.use_deterministic_algorithms(True)
        from torchvision.ops import DeformConv2d, nms
        layer, offset = DeformConv2d(2, 2, 3), torch.randn(1, 18, 6, 6)
        nms(torch.rand(3, 4), torch.rand(3), 0.5)
        x = torch.randn(1, 2, 8, 8, requires_grad=True)
        layer(x, offset).sum().backward()  # deform
        print(x.grad.tolist())
    """)
    report = project.check("--rehearse-cuda")
    assert [f["line"] for f in report["findings"]] == [project.line("deform")]
    assert [(h["op"], h["replaced"]) for h in report["gpu_hazards"]] == [
        ("torchvision::_deform_conv2d_backward", True)
    ]
    assert report["fix"]["verified"]
