import re
import threading
from pathlib import Path

import pytest
import torch
from comparing import randint, randn, values_and_gradients
from helpers import wobble
from torch import nn
from torch.nn import functional as F

import samebits
from samebits.frameworks.torch.cuda.hazards import HAZARDS
from samebits.frameworks.torch.cuda.samples import MAKERS, sample
from samebits.frameworks.torch.kernels import flag
from samebits.frameworks.torch.kernels.overrides import TORCH
from samebits.frameworks.torch.recording import forecast

ROWS = {row.call: row for row in HAZARDS}


def hazards(make):
    def work():
        torch.manual_seed(0)
        return values_and_gradients(*make())

    report = samebits.check(work)
    assert report.verdict == "identical", report
    return {
        h.op.removeprefix("aten::"): (h.varies, h.under_framework_flag) for h in report.gpu_hazards
    }


@pytest.mark.parametrize("call", MAKERS)
def test_each_row_is_found(call):
    row = ROWS[call]
    varies = {"`histc`": "no", "a sparse matrix times a dense one": "possibly"}.get(call, "yes")
    found = hazards(lambda: sample(call))
    assert (varies, row.under_flag) in [
        found[op] for op in found if op.removesuffix("_") in row.ops
    ]


def attend(keys, dtype=torch.float32, **options):
    return lambda: (
        lambda q: F.scaled_dot_product_attention(q, q, q, **options),
        randn(1, 2, keys, 8).to(dtype).detach().requires_grad_(),
    )


def assign(index, values):
    def run(x):
        x[index] = values.to(x)
        return x

    return lambda: (run, torch.zeros(4, 2))


def stft(x):
    return torch.stft(x, 64, window=torch.hann_window(64), return_complex=True).abs()


def ctc(dtype, frames):
    return lambda: (
        lambda x, y: F.ctc_loss(x.log_softmax(2), y, [frames], [9]),
        randn(frames, 1, 5),
        torch.ones(9, dtype=dtype),
    )


RAISES_ONLY, VARIES, FIXED, MAYBE = (
    ("no", "raises"),
    ("yes", "raises"),
    ("yes", "fixed"),
    ("possibly", "fixed"),
)
ATTENTION = "scaled_dot_product_attention"
CALLS = {
    "tiled max pooling": (
        lambda: (nn.MaxPool3d(2), randn(1, 2, 4, 4, 4)),
        {"max_pool3d_with_indices_backward": RAISES_ONLY},
    ),
    "global max pooling": (
        lambda: (nn.AdaptiveMaxPool2d(1), randn(1, 2, 5, 5)),
        {"adaptive_max_pool2d_backward": RAISES_ONLY},
    ),
    "global average pooling": (lambda: (nn.AdaptiveAvgPool2d(1), randn(1, 2, 5, 5)), {}),
    "average pooling": (lambda: (nn.AvgPool2d(3, 1), randn(1, 2, 8, 8)), {}),
    "area": (
        lambda: (nn.Upsample(5, mode="area"), randn(1, 2, 8, 8)),
        {"_adaptive_avg_pool2d_backward": VARIES},
    ),
    "area with channels last": (
        lambda: (lambda x: F.interpolate(x.permute(0, 3, 1, 2), 5, mode="area"), randn(1, 8, 8, 2)),
        {"_adaptive_avg_pool2d_backward": RAISES_ONLY},
    ),
    "no gradient": (lambda: (nn.Upsample(16, mode="bicubic"), torch.ones(1, 2, 8, 8)), {}),
    "shrinking by half": (lambda: (nn.Upsample(4, mode="bilinear"), randn(1, 2, 8, 8)), {}),
    "only the grid learns": (
        lambda: (
            lambda x, grid: F.grid_sample(x, grid, align_corners=False),
            torch.ones(1, 1, 2, 2),
            randn(1, 9, 9, 2),
        ),
        {"grid_sampler_2d_backward": RAISES_ONLY},
    ),
    "convolution": (
        lambda: (F.conv2d, randn(1, 2, 8, 8), randn(2, 2, 3, 3)),
        {"convolution_backward": MAYBE},
    ),
    "convolution without gradient": (
        lambda: (F.conv2d, torch.ones(1, 2, 8, 8), torch.ones(2, 2, 3, 3)),
        {},
    ),
    "transposed": (
        lambda: (F.conv_transpose2d, torch.ones(1, 2, 8, 8), torch.ones(2, 2, 3, 3)),
        {"convolution": MAYBE},
    ),
    "stft": (
        lambda: (stft, randn(1, 500)),
        {"reflection_pad1d_backward": RAISES_ONLY, "index_add_": FIXED},
    ),
    "long attention with dropout": (attend(300, dropout_p=0.1), {ATTENTION: FIXED}),
    "short attention": (attend(16), {ATTENTION: MAYBE}),
    "attention in double": (attend(300, torch.float64), {}),
    "lstm": (lambda: (nn.LSTM(3, 3), randn(4, 1, 3)), {"lstm": ("possibly", "silent")}),
    "gru": (lambda: (nn.GRU(3, 3), randn(4, 1, 3)), {"gru": ("possibly", "silent")}),
    "gru that no gradient reaches": (
        lambda: (lambda x: nn.GRU(3, 3)(x)[0].detach(), randn(4, 1, 3)),
        {},
    ),
    "short ctc": (ctc(torch.int64, 30), {"_ctc_loss_backward": RAISES_ONLY}),
    "ctc by cudnn": (ctc(torch.int32, 300), {}),
    "plain cross-entropy": (lambda: (F.cross_entropy, randn(8, 3), randint(3, 8)), {}),
    "indexing's backward": (lambda: (lambda x, i: x[i], randn(5, 2), randint(5, 50)), {}),
    "unique indices": (lambda: (lambda x: x.gather(1, x.argsort(1)), randn(5, 9)), {}),
    "integers": (lambda: (lambda i: i.index_add(0, i, i), randint(3, 50)), {}),
    "clashing writes": (assign([1, -3], torch.eye(2)), {"index_put_": FIXED}),
    "an index and a mask": (
        assign((torch.tensor([1, 1]), torch.tensor([True, False])), torch.arange(2.0)),
        {"index_put_": FIXED},
    ),
    "inference mode": (
        lambda: (torch.inference_mode()(F.cross_entropy), torch.ones(4, 2, 3), randint(2, 4, 3)),
        {"nll_loss2d_forward": VARIES},
    ),
    "torch.func": (
        lambda: (
            torch.func.grad(lambda q: F.scaled_dot_product_attention(q, q, q).sum()),
            torch.ones(1, 2, 300, 8),
        ),
        {ATTENTION: FIXED},
    ),
    "equal writes": (assign([1, 1], torch.ones(2, 2)), {}),
    "an untied median": (lambda: (lambda x: x.median(1), randn(3, 9)), {"median": RAISES_ONLY}),
    "the median of all": (lambda: (torch.median, torch.ones(9)), {}),
    "a large embedding": (lambda: (F.embedding, randint(9, 4000), randn(5000, 8)), {}),
    "multinomial": (
        lambda: (lambda p: p.multinomial(5, True), torch.ones(5000)),
        {"multinomial": MAYBE},
    ),
    "topk": (
        lambda: (lambda x: x.topk(64), torch.ones(200, 1024)),
        {"topk": MAYBE} if TORCH >= (2, 13) else {},
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_judges_the_actual_call(name):
    make, wanted = CALLS[name]
    assert hazards(make) == wanted


def test_the_programs_settings_count(monkeypatch):
    convolution = CALLS["convolution"][0]
    with flag.at_least(flag.WARNS):
        assert hazards(convolution) == hazards(lambda: sample("`scatter`")) == {}
        assert hazards(attend(300)) == {ATTENTION: ("yes", "silent")}
    with samebits.deterministic():
        assert hazards(lambda: sample("`grid_sample`, 2-D")) == hazards(attend(300)) == {}
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    assert hazards(convolution) == {}
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    assert hazards(convolution) == dict.fromkeys(
        ["convolution", "convolution_backward"], ("possibly", "silent")
    )


def test_one_call_that_varies_marks_its_line(line_of):
    def work():
        for size in 1, 1, 1, 1, 9, 1:
            y = torch.zeros(2).index_add(0, torch.zeros(size).long(), torch.rand(size))  # add
        return y

    (hazard,) = samebits.check(work).gpu_hazards
    assert (hazard.line, hazard.calls, hazard.varies) == (line_of("add"), 6, "yes")


def test_a_forward_pass_in_a_thread_that_has_ended(line_of):
    def work():
        x, results = torch.ones(1, 2, 8, 8, requires_grad=True), []
        innocent = [x * 2 for _ in range(5)]

        def replica():
            results.append(F.interpolate(x, scale_factor=3, mode="bicubic"))  # replica

        thread = threading.Thread(target=replica)
        thread.start(), thread.join()
        return torch.autograd.grad(results[0].sum() + innocent[0].sum(), x)

    assert [hazard.line for hazard in samebits.check(work).gpu_hazards] == [line_of("replica")]


def test_an_unknown_extension_is_never_safe():
    (hazard,) = samebits.check(lambda: wobble(torch.ones(2)) * 0).gpu_hazards
    assert (hazard.op, hazard.varies, hazard.replaced) == ("tests::wobble", "possibly", False)


def test_a_version_that_was_not_inspected_gets_a_note(monkeypatch):
    monkeypatch.setattr(forecast, "TORCH", (2, 99))
    assert any("torch 2.99" in note for note in samebits.check(lambda: torch.ones(1)).notes)


def test_a_hazard_can_fail_a_check_whose_runs_agree(project):
    project.write("import torch; print(torch.ones(2, 3).median(1).values)")
    done = project.run("samebits", "check", "--fail-on-hazards", "train.py")
    assert done.returncode == 1 and done.stdout.startswith("identical")
    assert re.search(r"train.py:1 +median", done.stdout)


def test_the_layers_behind_one_line_are_named():
    def work():
        torch.manual_seed(0)
        pads = [nn.ReflectionPad2d(n) for n in (3, 0, 3)]
        x = randn(2, 4, 9, 9)
        y = nn.Sequential(*pads)(x)
        return torch.autograd.grad(y, x, torch.randn_like(y))

    (hazard,) = samebits.check(work).gpu_hazards
    assert hazard.modules == ["2", "0"]
    with samebits.rehearse_cuda():
        (finding,) = samebits.check(work).findings
    assert finding.module == "2" and finding.evidence.endswith("in the layers 2, 0")


def test_the_docs_hold_the_table():
    page = (Path(__file__).parents[4] / "docs" / "gpu-hazards.md").read_text()
    words = {True: "yes", False: "no"}
    rows = [
        (
            r.call,
            r.when,
            r.under_flag,
            words[bool(r.reordering)],
            words[r.replaced],
            r.seen_on or "read",
        )
        for r in HAZARDS
    ]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if TORCH >= (2, 13):
        assert f"|---|---|---|---|---|---|\n{table}\n" in page, table
    else:  # the flag did less
        assert all(f"| {call} | {when} |" in page for call, when, *_ in rows)
