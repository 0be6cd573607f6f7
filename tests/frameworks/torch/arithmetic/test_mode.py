"""`samebits.hardware_invariant()`, as a program meets it."""

import dis
import inspect
import math
import random
import sys
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from comparing import assert_alike, bits, randn, values_and_gradients
from torch import nn, optim

import samebits
from samebits.frameworks.torch.arithmetic import mode, table  # noqa: F401  (which fills the table)
from samebits.frameworks.torch.arithmetic.python_floats import power

pytestmark = pytest.mark.filterwarnings("error:samebits cannot vouch")


def both_ways(functions):
    """Each function's result natively and under the mode, from the same seed."""
    results = []
    for around in nullcontext, samebits.hardware_invariant:
        with around():
            results.append([(torch.manual_seed(0), function())[1] for function in functions])
    return list(zip(*results, strict=True))


def test_the_draws_are_pytorchs_and_leave_the_generator_as_it_does():
    def draws(count, dtype):
        def new():
            return torch.empty(count, dtype=dtype)

        return [
            *(
                new().normal_(1, 2),
                new().uniform_(-3, 5),
                torch.randn(count, 2, dtype=dtype).T.normal_(),
            ),
            *(new().exponential_(2), new().log_normal_(0, 0.3), new().geometric_(0.2)),
            *(torch.normal(new().fill_(3), 2.0), torch.ones(9).multinomial(4), torch.randperm(99)),
        ]

    cases = [(n, dtype) for n in (1, 5, 16, 37) for dtype in (torch.float32, torch.float64)]
    for native, ours in both_ways([lambda case=case: draws(*case) for case in cases]):
        assert_alike(ours, native)


def test_convolutions_of_any_geometry_match_in_value_and_gradient():
    chance = random.Random(0)

    def case():
        dims, groups, is_transposed = (
            chance.randint(1, 3),
            chance.randint(1, 2),
            chance.random() < 0.5,
        )
        size, stride, dilation, padding = (
            [chance.randint(1, 3) for _ in range(dims)] for _ in range(4)
        )
        channels = (2 * groups, 3) if is_transposed else (3 * groups, 2)
        x = randn(2, 2 * groups, *(chance.randint(7, 10) for _ in range(dims)))
        if dims == 2 and chance.random() < 0.5:
            x = x.contiguous(memory_format=torch.channels_last)
        extra = [chance.randrange(s) * is_transposed for s in stride]
        options = stride, [p - 1 for p in padding], dilation, is_transposed, extra, groups
        args = x, randn(*channels, *size), randn(3 * groups), *options
        return lambda: values_and_gradients(torch.convolution, *args)

    for native, ours in both_ways([case() for _ in range(80)]):
        assert_alike(ours, native)
        assert ours[0].stride() == native[0].stride()


def test_attention_over_several_blocks_matches_with_masks_and_shared_heads():
    q, k, v = randn(2, 300, 4, 8).transpose(1, 2), randn(2, 2, 300, 8), randn(2, 2, 300, 8)
    mask = torch.rand(2, 1, 300, 300) < 0.5
    mask[0, 0, 7] = False

    def case(**options):
        attend = F.scaled_dot_product_attention
        return lambda: values_and_gradients(attend, q, k, v, enable_gqa=True, **options)

    cases = case(), case(is_causal=True), case(attn_mask=mask), case(attn_mask=mask[:, :, :1])
    for native, ours in both_ways(cases):
        assert_alike(ours, native)


OPTIMIZERS = [
    (optim.Adam, {"amsgrad": True, "weight_decay": 0.1}),
    (optim.AdamW, {"maximize": True}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.3}),
    (optim.Adagrad, {"lr_decay": 0.1, "weight_decay": 0.1}),
    *((kind, {}) for kind in (optim.RMSprop, optim.NAdam, optim.RAdam, optim.Adamax, optim.ASGD)),
    *((kind, {}) for kind in (optim.Adadelta, optim.Rprop, optim.Adafactor)),
]


def test_every_form_of_each_optimizer_matches():
    def train(kind, options):
        weights = [nn.Parameter(torch.rand(5, 7)), nn.Parameter(torch.rand(3))]
        optimizer = kind(weights, lr=0.01, **options)
        for _ in range(7):
            for weight in weights:
                weight.grad = torch.rand_like(weight) - 0.3
            optimizer.step()
        return [weight.detach() for weight in weights]

    cases = [
        (kind, options | dict.fromkeys(form, True))
        for kind, options in OPTIMIZERS
        for form in ([], ["foreach"], ["fused"])
        if set(form) <= set(inspect.signature(kind).parameters)
    ]
    for native, ours in both_ways([lambda case=case: train(*case) for case in cases]):
        assert_alike(ours, native)


def test_optimizers_and_schedulers_take_no_power_or_cosine_from_the_system():
    def powers_in(code):
        inner = [c for c in code.co_consts if inspect.iscode(c)]
        own = [
            i for i in dis.get_instructions(code) if i.argrepr == "**" or i.opname == "BINARY_POWER"
        ]
        return len(own) + sum(map(powers_in, inner))

    modules = [m for name, m in sys.modules.items() if name.startswith("torch.optim.")]
    holders = modules + [v for m in modules for v in vars(m).values() if inspect.isclass(v)]
    functions = {
        inspect.unwrap(v) for h in holders for v in vars(h).values() if inspect.isfunction(v)
    }
    functions = [f for f in functions if "torch.optim." in getattr(f, "__module__", "")]
    with samebits.hardware_invariant():
        assert [f for f in functions if powers_in(f.__code__)] == []
        assert optim.lr_scheduler.math.cos is not math.cos
    assert sum(powers_in(f.__code__) for f in functions) > 20
    assert optim.lr_scheduler.math is math


def test_a_power_is_exact_and_keeps_pythons_types():
    found = [power(*pair) for pair in [(0.5, 3), (2, 3), (2, -1), (9.0, 0.5), (-2.0, 3), (0.0, 0)]]
    assert repr(found) == "[0.125, 8, 0.5, 3.0, -8.0, 1.0]"


def test_an_uncovered_operation_is_named_with_its_line_and_still_runs(line_of):
    with samebits.hardware_invariant(), pytest.warns(UserWarning) as caught:
        for _ in range(2):
            spectrum = torch.fft.rfft(torch.ones(4))  # uncovered
        torch.ones(2, dtype=torch.cfloat).exp()  # complex
    assert spectrum[0] == 4
    assert str(caught[1].message).endswith("with a complex tensor")
    assert [(str(w.message).split("`")[1], w.lineno) for w in caught] == [
        ("aten::_fft_r2c", line_of("uncovered")),
        ("aten::exp", line_of("complex")),
    ]


def test_every_operation_in_the_table_exists_and_is_there_once():
    lists = [
        v for name, v in vars(table).items() if name.isupper() and name not in ("F", "GENERIC")
    ]
    names = [name for each in lists for name in each]
    assert len(names) == len(set(names)) > 400
    unknown = {n for n in names if not any(hasattr(torch.ops.aten, n + end) for end in ("", "_"))}
    assert unknown <= {"linalg__powsum"}  # which older versions lack


def test_bad_arguments_raise_pytorchs_own_errors():
    with samebits.hardware_invariant():
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            torch.ones(2, 3) @ torch.ones(4, 5)
        with pytest.raises(RuntimeError, match="must match the size"):
            torch.ones(2) + torch.ones(3)
        with pytest.raises(RuntimeError, match="can't be cast"):
            torch.ones(2, dtype=torch.long).mul_(0.5)
        with pytest.raises(IndexError, match="out of bounds"):
            F.cross_entropy(torch.ones(1, 3), torch.tensor([3]))


def test_zeros_and_nans_have_one_form():
    with samebits.hardware_invariant():
        zeros, infinite = torch.full([33], -0.0), torch.full([33], math.inf)
        for x in zeros.relu(), zeros.clamp(min=0), zeros.maximum(-zeros), zeros.amax():
            assert not x.signbit().any()
        assert bits([infinite - infinite]) == bits([torch.full([33], math.nan)])


@pytest.mark.parametrize("other", [nullcontext, samebits.batch_invariant, samebits.deterministic])
def test_a_sample_has_the_same_bits_in_every_batch_alone_and_with_other_modes(other):
    model = nn.Sequential(
        *(nn.Conv1d(3, 16, 3), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(300, 32)),
        *(nn.TransformerEncoderLayer(32, 2, 64, batch_first=True), nn.Softmax(1)),
    ).eval()
    x, threads, results = torch.randn(7, 3, 302), torch.get_num_threads(), set()
    try:
        with samebits.hardware_invariant(), other(), torch.no_grad():
            for count, (batch, row) in enumerate([(x, 4), (x[4:5], 0), (x[3:], 1)], 1):
                torch.set_num_threads(count)
                results.add(bits([model(batch)[row]]))
    finally:
        torch.set_num_threads(threads)
    assert len(results) == 1


def test_compiled_scripted_and_inference_mode_code_have_the_bits_of_plain_code():
    model, x = (
        nn.Sequential(nn.Conv1d(3, 4, 2), nn.Linear(299, 9), nn.GELU()),
        torch.randn(2, 3, 300),
    )
    with samebits.hardware_invariant():
        forms = (
            model,
            torch.compile(model),
            torch.jit.script(model),
            torch.jit.trace(model, torch.randn_like(x)),
            torch.inference_mode()(model.forward),
        )
        assert len({bits([form(x).detach()]) for form in forms for _ in range(3)}) == 1


def test_all_is_native_again_after_the_block():
    a = torch.randn(40, 700)
    before = bits([a @ a.T]), torch.backends.mkldnn.enabled
    with samebits.hardware_invariant():
        assert bits([a @ a.T]) != before[0]
    assert (bits([a @ a.T]), torch.backends.mkldnn.enabled) == before


def test_unusual_calls_give_what_they_do_natively():
    half, square = torch.tensor([1.0, 5.0]).half(), torch.arange(6.0).view(2, 3)
    calls = [
        lambda: torch.func.jacfwd(lambda x: x @ torch.ones(3))(torch.ones(3)),
        lambda: nn.BatchNorm1d(4)(torch.rand(2, 5, 4).transpose(1, 2)).view(2, -1),
        lambda: F.logsigmoid(square.T).view(-1),
        lambda: F.mse_loss(square.bfloat16(), square / 7),
        lambda: F.smooth_l1_loss(square, square.double() / 7),
        lambda: torch.zeros(3001, dtype=torch.long).bincount(torch.ones(3001).bfloat16()),
        lambda: half // 0.1,
        lambda: torch.tensor([7, -7]) % 3 // 2,
        lambda: (x := square.clone()).mul_(x),
        lambda: square.clone()[:, ::2].add_(1),
    ]
    for native, ours in both_ways(calls):
        assert_alike([ours], [native])


def test_the_remainder_of_a_huge_quotient_is_exact_in_every_place():
    with samebits.hardware_invariant():
        a, b = torch.full([19], 1e30), torch.full([19], 3e-12)
        assert a.fmod(b).tolist() == [math.fmod(a[0], b[0])] * 19
