"""PyTorch's own samples of each operation, good and bad."""

import pytest
import torch
from comparing import assert_alike, replaced, values_and_gradients

with torch.backends.__allow_nonbracketed_mutation():  # or the import would freeze the settings
    from torch.testing._internal.common_methods_invocations import op_db

NAMES = [
    "_upsample_bilinear2d_aa",
    "bincount",
    "cumprod",
    "grid_sampler_2d",
    "grid_sampler_3d",
    "histc",
    "index_reduce",
    "logcumsumexp",
    "median",
    "nanmedian",
    "put",
    "scatter",
    "scatter_reduce",
    "stft",
    "take",
    *(
        f"nn.functional.{name}"
        for name in (
            *(f"adaptive_{kind}_pool{n}d" for kind in ("avg", "max") for n in (1, 2, 3)),
            *(f"fractional_max_pool{n}d" for n in (2, 3)),
            *(f"max_unpool{n}d" for n in (1, 2, 3)),
            "avg_pool3d",
            "cross_entropy",
            "ctc_loss",
            "embedding_bag",
            "grid_sample",
            "interpolate",
            "local_response_norm",
            "max_pool3d",
            "nll_loss",
            "pad",
            "upsample_bilinear",
        )
    ),
]
INFOS = [info for info in op_db if info.name in NAMES]
MOST_SAMPLES = 150


@pytest.fixture(autouse=True)
def one_thread():
    """The samples are tiny, and more threads would only spin against the other tests."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def samples_of(info, device, dtype):
    torch.manual_seed(0)
    wants_grad = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
    samples = list(
        info.sample_inputs(device, dtype, requires_grad=wants_grad and dtype != torch.int64)
    )
    return samples[:: len(samples) // MOST_SAMPLES + 1]


def run(function, sample):
    return values_and_gradients(function, sample.input, *sample.args, **sample.kwargs)


def test_every_name_has_samples():
    assert {info.name for info in INFOS} == set(NAMES)


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)
def test_values_and_gradients_match(info, device, stride):
    dtypes = {torch.float32, torch.float64, torch.complex128, torch.int64}
    dtypes &= set(info.supported_dtypes(device))
    assert dtypes
    for dtype in dtypes:
        samples = samples_of(info, device, dtype)[:: stride(3)]
        assert samples
        wanted = [run(info.op, sample) for sample in samples]
        with replaced(device, strict=True):
            found = [run(info.op, sample) for sample in samples]
        for sample, a, b in zip(samples, found, wanted, strict=True):
            if device != "cpu" and not is_decided(info, dtype):
                a, b = ([t.new_tensor(t.shape, dtype=torch.int64) for t in ts] for ts in (a, b))
            assert_alike(a, b, sample.summary())


def is_decided(info, dtype):
    """Natively a GPU picks any of several tied or clashing values, so only shapes can match."""
    return not ("unpool" in info.name or ("median" in info.name and dtype == torch.int64))


def error_of(function, sample):
    try:
        function(sample.input, *sample.args, **sample.kwargs)
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize(
    "info", [info for info in INFOS if info.error_inputs_func], ids=lambda info: info.full_name
)
def test_bad_arguments_raise_what_pytorch_raises(info, device):
    samples = [case.sample_input for case in info.error_inputs(device)]
    if not samples:
        pytest.skip("PyTorch has no bad arguments for this device")
    wanted = [error_of(info.op, sample) for sample in samples]
    assert any(wanted)
    with replaced(device):
        assert [error_of(info.op, sample) for sample in samples] == wanted
