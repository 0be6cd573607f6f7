"""Under `batch_invariant()`: the same bits in every batch, native accuracy, and gradients."""

import copy
import random
import threading
import warnings
from contextlib import contextmanager
from functools import partial

import pytest
import torch
from comparing import assert_alike, bits
from torch import nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves
from variants import exhaustive

import samebits
from samebits.frameworks.torch.batch.invariant import groups

pytestmark = pytest.mark.usefixtures("one_thread")


class With(nn.Module):
    """A function of the batch and of weights, which are parameters or plain tensors."""

    def __init__(self, function, *shapes, plain=False):
        super().__init__()
        self.function = function
        for n, shape in enumerate(shapes):
            weight = torch.randn(shape)
            self.register_buffer(f"w{n}", weight) if plain else setattr(
                self, f"w{n}", nn.Parameter(weight)
            )

    def forward(self, x):
        return self.function(x, *self.parameters(), *self.buffers())


class First(nn.Sequential):
    def forward(self, x):
        return self[0](x)[0]


def trained(norm):
    norm.running_mean.normal_(), norm.running_var.uniform_(0.5, 2)
    return norm


def attention(x, **options):
    return F.scaled_dot_product_attention(x, x.flip(-1), x * 2, **options)


def packed_gru(x, w, v):
    data = nn.utils.rnn.pack_padded_sequence(x, [x.shape[1]] * len(x), batch_first=True)
    return torch.gru(
        data.data, data.batch_sizes, x.new_zeros(1, len(x), 5), [w, v], False, 1, 0, False, False
    )[1][0]


DTYPES = [torch.float32, *exhaustive(torch.bfloat16)]
POINTWISE = "celu elu gelu hardsigmoid hardswish logsigmoid mish selu sigmoid silu softplus tanh"
# Each maker gets two sizes, and gives a module and one sample's shape.
LAYERS = {
    "linear": lambda a, b: (nn.Linear(8 * a, b), [8 * a]),
    "linear on a transposed input": lambda a, b: (
        With(lambda x, w, c: F.linear(x.transpose(0, 1), w, c).transpose(0, 1), (b, 8 * a), [b]),
        [3, 8 * a],
    ),
    "weight norm": lambda a, b: (nn.utils.parametrizations.weight_norm(nn.Linear(a, b)), [a]),
    "inner": lambda a, b: (With(torch.inner, [a]), [a]),
    "tensordot": lambda a, b: (
        With(lambda x, w: torch.tensordot(x, w, ([2, 1], [0, 2])), (b, 3, a)),
        [a, b],
    ),
    "multi_dot": lambda a, b: (With(lambda *m: torch.linalg.multi_dot(m), (a, a), (a, 5)), [a]),
    "a view of attention": lambda a, b: (
        With(lambda x: attention(x.transpose(1, 2)).transpose(1, 2).view(len(x), -1)),
        [a, 3, b],
    ),
    "a view of channels last": lambda a, b: (
        With(
            lambda x, w: (
                F.group_norm(F.conv2d(x.permute(0, 3, 1, 2), w), 2)
                .permute(0, 2, 3, 1)
                .view(len(x), -1)
            ),
            (4, b, 2, 2),
        ),
        [a, 4, b],
    ),
    "plain weights": lambda a, b: (With(torch.matmul, (8 * a, 5 * b), plain=True), [8 * a]),
    "the batch in the columns": lambda a, b: (
        With(lambda x, w: (w @ x.T.contiguous()).T, (b, 8 * a)),
        [8 * a],
    ),
    "weights on the left": lambda a, b: (With(lambda x, w: w @ x, (b, a)), [a, 3]),
    "broadcast weights": lambda a, b: (With(lambda x, w: w @ x, (1, b, a)), [a, 3]),
    "a vector": lambda a, b: (With(torch.matmul, [8 * a]), [8 * a]),
    "addmm": lambda a, b: (
        With(lambda x, w: torch.addmm(x[:, :1], x, w, beta=0.3, alpha=0.7), (a, b)),
        [a],
    ),
    "bmm": lambda a, b: (With(lambda x: x @ x.mT), [b, 4 * a]),
    "baddbmm": lambda a, b: (With(lambda x: torch.baddbmm(x[..., :1], x, x.mT, alpha=0.3)), [b, a]),
    "einsum": lambda a, b: (
        With(lambda x, w, v: torch.einsum("btd,de,ef->btf", x, w, v), (a, b), (b, 3)),
        [2, a],
    ),
    "bilinear": lambda a, b: (With(lambda x, w: F.bilinear(x, x, w), (3, a, a)), [a]),
    "conv1d": lambda a, b: (nn.Conv1d(a, b, 3, padding=2, dilation=2), [a, b]),
    "conv2d": lambda a, b: (nn.Conv2d(a, b, 3, stride=2, padding=1), [a, 7, b]),
    "conv2d with time in the batch": lambda a, b: (
        With(lambda x, w: F.conv2d(x.flatten(0, 1), w).view(len(x), -1), (b, 1, 3, 3)),
        [5, 1, 12, 3],
    ),
    "depthwise": lambda a, b: (nn.Conv2d(a, a, 3, groups=a), [a, 5, 6]),
    "conv3d": lambda a, b: (nn.Conv3d(3, b, 2), [3, 3, 4, 5]),
    "transposed convolution": lambda a, b: (nn.ConvTranspose2d(a, b, 3, stride=2), [a, 3, 4]),
    "attention": lambda a, b: (With(attention), [3, a, b]),
    "causal attention": lambda a, b: (
        With(lambda x: attention(x, is_causal=True, scale=0.1)),
        [2 * a, b],
    ),
    "grouped queries": lambda a, b: (
        With(lambda x: F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True)),
        [4, a, 8],
    ),
    "transformer": lambda a, b: (
        nn.TransformerEncoderLayer(32, 4, 2 * b, batch_first=True),
        [a, 32],
    ),
    "layer norm": lambda a, b: (nn.LayerNorm(8 * a), [b, 8 * a]),
    "rms norm": lambda a, b: (nn.RMSNorm(8 * a), [b, 8 * a]),
    "group norm": lambda a, b: (nn.GroupNorm(2, 6), [6, a, b]),
    "instance norm": lambda a, b: (nn.InstanceNorm1d(a, affine=True), [a, b]),
    "batch norm": lambda a, b: (trained(nn.BatchNorm1d(a)), [a]),
    "batch norm of images": lambda a, b: (trained(nn.BatchNorm2d(3)), [3, a, b]),
    "softmax": lambda a, b: (nn.Softmax(-1), [3, 8 * a]),
    "log_softmax of an inner axis": lambda a, b: (nn.LogSoftmax(1), [a, b]),
    "sum": lambda a, b: (With(lambda x: x.sum((1, 2))), [40 * a, 9 * b]),
    "mean of the first axis": lambda a, b: (With(lambda x: x.T.contiguous().mean(0)), [9 * a]),
    "std": lambda a, b: (With(lambda x: x.std(1) + x.var(1, correction=0)), [a, b]),
    "norms": lambda a, b: (With(lambda x: F.normalize(x) + x.norm(3, 1, True)), [9 * a]),
    "logsumexp": lambda a, b: (With(lambda x: x.logsumexp(-1)), [a, b]),
    "prod": lambda a, b: (With(lambda x: (1 + x / 9).prod(-1)), [3, b]),
    "pooling": lambda a, b: (
        nn.Sequential(nn.AvgPool2d(2, 1), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(3)),
        [3, a + 2, b + 2],
    ),
    "interpolation": lambda a, b: (nn.Upsample(scale_factor=1.5, mode="bilinear"), [3, a, b]),
    "lstm": lambda a, b: (First(nn.LSTM(a, b, 2, batch_first=True, bidirectional=True)), [4, a]),
    "gru": lambda a, b: (First(nn.GRU(a, b, batch_first=True)), [4, a]),
    "rnn": lambda a, b: (First(nn.RNN(a, b, batch_first=True)), [4, a]),
    "packed": lambda a, b: (With(packed_gru, (15, a), (15, 5)), [4, a]),
    "cell": lambda a, b: (First(nn.LSTMCell(a, b)), [a]),
    "glu": lambda a, b: (nn.GLU(), [2 * a]),
    "arithmetic": lambda a, b: (
        With(lambda x: torch.add(x, x.abs() ** 1.3, alpha=0.3).lerp(x, 0.2) * x[:, :1]),
        [a],
    ),
    "in place on a slice": lambda a, b: (
        With(lambda x: torch.cat([(x * 1)[:, 1:].sigmoid_(), x], 1)),
        [a],
    ),
    **{
        name: lambda a, b, name=name: (With(getattr(F, name)), [a * b])
        for name in POINTWISE.split()
    },
}


def layer_of(name, seed, device, dtype):
    r = random.Random(seed)
    torch.manual_seed(seed)
    layer, shape = LAYERS[name](r.randint(3, 70), r.randint(3, 50))
    return layer.eval().to(device, dtype), torch.randn(35, *shape).to(device, dtype)


@contextmanager
def invariant(threads=1):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with warnings.catch_warnings(), samebits.batch_invariant():
            warnings.filterwarnings("error", "samebits cannot vouch")
            yield
    finally:
        torch.set_num_threads(before)


def assert_invariant(layer, x):
    whole = layer(x)
    for start, size in (0, 1), (34, 1), (1, 2), (4, 3), (2, 5), (9, 7), (3, 16), (2, 33):
        assert bits([layer(x[start : start + size])]) == bits([whole[start : start + size]]), (
            start,
            size,
        )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_a_sample_has_the_same_bits_in_every_batch(name, dtype, device, stride):
    settings = [(1, torch.no_grad), (2, torch.inference_mode), (3, torch.enable_grad)]
    first = list(LAYERS).index(name) % stride(3)  # so that the layers take turns
    for seed in range(first, len(settings), stride(3)):
        threads, context = settings[seed]
        layer, x = layer_of(name, seed, device, dtype)
        with invariant(threads), context():
            assert_invariant(layer, x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_the_error_is_at_most_twice_the_native_one(name, dtype, device):
    layer, x = layer_of(name, 0, device, dtype)
    with torch.no_grad():
        exact, native = copy.deepcopy(layer).double()(x.double()), layer(x)
        with invariant():
            ours = layer(x)
    assert (ours.dtype, ours.shape) == (native.dtype, native.shape)
    assert (ours - exact).norm() <= 2 * (native - exact).norm()


@pytest.mark.parametrize("name", LAYERS)
def test_gradients_flow(name, device):
    layer, x = layer_of(name, 1, device, torch.float64)
    layer.train("lstm" in name or name in ("gru", "rnn"))  # cuDNN has no backward otherwise

    def gradients():
        return torch.autograd.grad(layer(x.requires_grad_()).sin().sum(), [x, *layer.parameters()])

    wanted = gradients()
    with invariant():
        assert_alike(gradients(), wanted)


@pytest.mark.parametrize(
    "name", ["linear", "plain weights", "bmm", "conv2d", "attention", "layer norm"]
)
def test_a_kernel_that_treats_places_unequally_is_avoided(name, device, monkeypatch):
    class Uneven(dict):
        def get(self, key):
            return False

    layer, x = layer_of(name, 0, device, torch.float32)
    wanted = layer(x)
    monkeypatch.setattr(groups, "_even", Uneven())
    with invariant():
        assert_invariant(layer, x)
        assert_alike([layer(x)], [wanted])


def by_hand(x, mask):
    scores = (x @ x.mT / 4).masked_fill(~mask[:, None, None], torch.finfo(x.dtype).min)
    return scores.softmax(-1) @ x


PADDED = {
    "boolean mask": lambda x, mask: attention(x, attn_mask=mask[:, None, None]),
    "additive mask": lambda x, mask: attention(x, attn_mask=(~mask[:, None, None]).to(x) * -1e9),
    "causal": lambda x, mask: attention(x, is_causal=True),
    "by hand": by_hand,
    "mean pooling": lambda x, mask: (
        x + (x * mask[:, None, :, None]).sum(2, True) / mask.sum(1).view(-1, 1, 1, 1)
    ),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("threads", [1, *exhaustive(2)])
@pytest.mark.parametrize("name", PADDED)
def test_right_padding_changes_nothing(name, threads, dtype, device):
    torch.manual_seed(0)
    lengths = torch.tensor([1, 11, 16, 17, 70, 129, 300], device=device)
    x = torch.randn(7, 2, 300, 24, device=device, dtype=dtype)
    mask = torch.arange(300, device=device) < lengths[:, None]
    with invariant(threads):
        whole = PADDED[name](x, mask)
        for n, length in enumerate(lengths.tolist()):
            alone = PADDED[name](x[n : n + 1, :, :length], mask[n : n + 1, :length])
            assert bits([alone]) == bits([whole[n, :, :length]])


@pytest.mark.parametrize(
    "kind",
    [
        partial(nn.LSTM, proj_size=3),
        partial(nn.GRU, bias=False),
        partial(nn.RNN, nonlinearity="relu"),
    ],
)
def test_packed_sequences_of_unequal_lengths(kind, device):
    torch.manual_seed(0)
    layer, lengths = kind(6, 9, 2, bidirectional=True).to(device), [2, 5, 1, 5]
    sequences = [torch.randn(length, 6, device=device) for length in lengths]
    packed = nn.utils.rnn.pack_sequence(sequences, enforce_sorted=False)
    wanted = tree_leaves(layer(packed))
    with invariant():
        found = layer(packed)
        for sequence, output in zip(sequences, nn.utils.rnn.unpack_sequence(found[0]), strict=True):
            assert bits([layer(sequence)[0]]) == bits([output])
    assert_alike(tree_leaves(found), wanted)


def test_experts(device):
    experts, x = (
        torch.randn(2, 64, 32, device=device).bfloat16(),
        torch.randn(35, 64, device=device).bfloat16(),
    )

    def layer(x):
        ends = torch.tensor([len(x), 2 * len(x)], dtype=torch.int32, device=device)
        return torch.cat(torch._grouped_mm(x.repeat(2, 1), experts, ends).chunk(2), 1)

    wanted = layer(x)
    with invariant():
        assert_invariant(layer, x)
        assert_alike([layer(x)], [wanted])


def test_spectrograms(device):
    window = torch.hann_window(64, device=device)
    with invariant(2):
        assert_invariant(
            lambda x: torch.stft(x, 64, window=window, return_complex=True).abs(),
            torch.randn(35, 300, device=device),
        )


def test_autocast(device):
    layer, x = layer_of("transformer", 0, device, torch.float32)
    with invariant(), torch.autocast(device, torch.bfloat16):
        assert_invariant(layer, x)


def test_what_it_cannot_vouch_for_is_named_once():
    x = torch.randn(4, 3, 3)
    with samebits.batch_invariant(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        x.det(), x.det(), nn.BatchNorm1d(3)(x)
    assert [str(w.message).split("`")[1] for w in caught] == [
        "aten::_linalg_det",
        "aten::native_batch_norm",
    ]
    assert caught[0].filename == __file__


def test_it_nests_reaches_new_threads_and_leaves_no_trace():
    layer, x = layer_of("transformer", 0, "cpu", torch.float32)
    before, results = bits([layer(x)]), []
    with samebits.batch_invariant():
        with samebits.batch_invariant():
            pass
        thread = threading.Thread(target=lambda: results.append(layer(x[:1])))
        thread.start(), thread.join()
        assert bits(results) == bits([layer(x)[0]])
    assert bits([layer(x)]) == before and torch.backends.mha.get_fastpath_enabled()


def test_bad_arguments_raise_what_pytorch_raises():
    x = torch.ones(2, 3, 4)
    for call in (
        lambda: x @ x,
        lambda: x[0] @ x[0],
        lambda: x.sum(7),
        lambda: F.conv1d(x, x[:, :2]),
        lambda: x.sin() + x[0, :, 0],
        lambda: F.scaled_dot_product_attention(x, x.mT, x),
    ):
        with pytest.raises((RuntimeError, IndexError)) as native:
            call()
        with invariant(), pytest.raises(native.type) as ours:
            call()
        assert str(ours.value) == str(native.value)
