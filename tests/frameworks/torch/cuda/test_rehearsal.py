import random
import warnings

import numpy as np
import pytest
import torch
from comparing import as_cuda, assert_alike, bits, randint, randn, values_and_gradients
from torch.nn import functional as F

import samebits
from samebits.frameworks.torch.cuda.hazards import HAZARDS
from samebits.frameworks.torch.cuda.samples import MAKERS, sample
from samebits.frameworks.torch.kernels import flag

ROWS = {row.call: row for row in HAZARDS}
CLASHES = (
    "unpool",
    "`scatter`",
    "x[index]",
    "index_copy",
    "median",
)  # any of several results is right


def distinct(arguments, times=30):
    return len({bits(values_and_gradients(*arguments)) for _ in range(times)})


@pytest.mark.parametrize("call", [call for call in MAKERS if ROWS[call].reordering])
def test_it_varies_by_rounding_alone(call):
    arguments = sample(call)
    wanted = values_and_gradients(*arguments)
    with samebits.rehearse_cuda():
        assert distinct(arguments, 60 if "entropy" in call else 8) > 1
        if not any(word in call for word in CLASHES):
            assert_alike(values_and_gradients(*arguments), wanted)
    assert bits(values_and_gradients(*arguments)) == bits(wanted)


@pytest.mark.parametrize("call", MAKERS)
def test_the_flag_does_what_the_table_says(call):
    row, arguments = ROWS[call], sample(call)
    with as_cuda(strict=True):
        if row.under_flag == "raises":
            with pytest.raises(
                RuntimeError,
                match=f"^{row.error} does not have a deterministic implementation, but you set",
            ):
                values_and_gradients(*arguments)
        else:
            assert (distinct(arguments, 8) == 1) == (row.under_flag == "fixed")


def test_warn_only_warns_and_still_varies():
    with (
        samebits.rehearse_cuda(),
        flag.at_least(flag.WARNS),
        pytest.warns(UserWarning, match="upsample_bicubic2d_backward_out_cuda"),
    ):
        assert distinct(sample("`interpolate`, bicubic"), 5) > 1


def twice_each():
    return (
        lambda x, y: x.index_add(0, torch.arange(200) // 2, y),
        torch.zeros(100, 8),
        randn(200, 8),
    )


EXACT = {
    "tiled max pooling": lambda: (torch.nn.MaxPool3d(2), randn(2, 3, 8, 8, 8)),
    "divisible adaptive pooling": lambda: (torch.nn.AdaptiveAvgPool2d(4), randn(2, 3, 8, 8)),
    "average pooling": lambda: (torch.nn.AvgPool2d(3, 1), randn(2, 3, 8, 8)),
    "nearest": lambda: (torch.nn.Upsample(scale_factor=3), randn(2, 3, 8, 8)),
    "a short reflection": lambda: (torch.nn.ReflectionPad1d(2), randn(2, 3, 80)),
    "a permutation": lambda: (
        lambda x, i: x.index_select(0, i),
        randn(200, 8),
        torch.randperm(200),
    ),
    "two terms": twice_each,
    "degrees": lambda: (
        lambda i: torch.zeros(9).scatter_add(0, i, torch.ones(500)),
        randint(9, 500),
    ),
    "cumsum of rows": lambda: (lambda x: x.cumsum(1), randn(2, 20_000)),
    "the loss of each pixel": lambda: (
        torch.nn.CrossEntropyLoss(reduction="none"),
        randn(4, 3, 8, 8),
        randint(3, 4, 8, 8),
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_what_has_no_colliding_terms_stays_exact(name):
    arguments = EXACT[name]()
    wanted = bits(values_and_gradients(*arguments))
    with samebits.rehearse_cuda():
        assert {bits(values_and_gradients(*arguments)) for _ in range(5)} == {wanted}


def test_it_is_a_reordering_so_exact_sums_stay_exact():
    x, index = torch.zeros(5, 8), randint(5, 400)
    eighths = randint(100, 400, 8) / 8
    wanted = x.index_add(0, index, eighths)
    with samebits.rehearse_cuda():
        assert all(torch.equal(x.index_add(0, index, eighths), wanted) for _ in range(10))


def test_the_cpus_own_race_is_gone_as_on_cuda():
    with samebits.rehearse_cuda():
        assert distinct((lambda x, i: x[i], randn(50, 16), randint(50, 60_000)), 10) == 1


def test_it_uses_none_of_the_programs_random_numbers():
    calls = [sample(call) for call in MAKERS]

    def states():
        return bits([torch.get_rng_state()]), random.getstate(), np.random.get_state()[1].tolist()

    before = states()
    with samebits.rehearse_cuda():
        for arguments in calls:
            values_and_gradients(*arguments)
    assert states() == before


def test_no_seed_or_pin_hides_it():
    arguments, results = sample("`scatter_add`; backward of `gather`"), set()
    with samebits.rehearse_cuda():
        for _ in range(5):
            torch.manual_seed(0), random.seed(0), np.random.seed(0)
            results.add(bits(values_and_gradients(*arguments)))
    assert len(results) > 1


def test_ctc_on_cudnns_path_neither_varies_nor_raises():
    def loss(scores, targets):
        return F.ctc_loss(scores.log_softmax(2), targets, [240, 240], [30, 30])

    with as_cuda(strict=True):
        assert distinct((loss, randn(240, 2, 5), (1 + randint(4, 60)).int()), 3) == 1


def test_a_checked_function_is_reported_as_simulated(line_of):
    def work():
        x = torch.linspace(0, 1, 200).view(1, 2, 10, 10).requires_grad_()
        y = F.interpolate(x, scale_factor=1.5, mode="bicubic")  # guilty
        return torch.autograd.grad(F.avg_pool2d(y, 2).sin().sum(), x)

    assert not samebits.check(work).simulated
    with samebits.rehearse_cuda(), warnings.catch_warnings():
        report = samebits.check(work)
    assert report.simulated and "rehearsal on a CPU" in str(report)
    assert [(f.line, f.confidence) for f in report.findings] == [(line_of("guilty"), "confirmed")]
    assert report.fix.verified and report.fix.python == "samebits.deterministic()"


COLLIDES = """
    import torch
    torch.manual_seed(0)
    x = torch.zeros(9, 8).index_add(0, torch.randint(9, (400,)), torch.randn(400, 8))
    print(x.tolist())
"""


def test_record_takes_the_flag(project):
    project.write(COLLIDES)
    for name in "ab":
        project.run("samebits", "record", "-o", name, "--rehearse-cuda", "train.py")
    report = project.report("diff", "a", "b")
    assert report["simulated"] and report["first_difference"]["op"] == "aten::index_add"


@pytest.mark.exhaustive
def test_run_takes_the_flag(project):
    def outputs(*options):
        command = "samebits", "run", "--rehearse-cuda", *options, "train.py"
        return {project.run(*command, check=True).stdout for _ in "ab"}

    project.write(COLLIDES)
    assert len(outputs("--pin", "fs-order")) == 2
    assert len(outputs()) == 1


def test_the_cpus_own_refusal_needs_no_rehearsal(line_of):
    def work():
        with flag.at_least(flag.RAISES):
            return torch.ones(3).put_(torch.tensor([0]), torch.zeros(1))  # put

    report = samebits.check(work)
    assert (report.verdict, report.findings[0].line) == ("diverged", line_of("put"))
    assert report.fix.verified and not report.simulated


def test_unwritten_scratch_memory_is_no_race():
    def work():
        function, *args = sample("`ctc_loss`, off cuDNN's path")
        torch.rand(
            50_000, generator=torch.Generator().manual_seed(random.SystemRandom().getrandbits(9))
        )
        return values_and_gradients(function, *args)

    with samebits.rehearse_cuda():
        assert [finding.op for finding in samebits.check(work).findings] == [
            "aten::_ctc_loss_backward"
        ]


def test_a_vectorised_jacobian():
    function, x = sample("`interpolate`, linear")
    wanted = torch.autograd.functional.jacobian(function, x[:1, :1], vectorize=True)
    with samebits.rehearse_cuda():
        assert_alike(
            [torch.autograd.functional.jacobian(function, x[:1, :1], vectorize=True)], [wanted]
        )
