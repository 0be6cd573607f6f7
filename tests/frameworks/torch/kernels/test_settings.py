"""What `deterministic()` does beside replacing kernels."""

import pickle
import threading
import warnings

import pytest
import torch
import torch._inductor.config
from comparing import as_cuda, bits, replaced, values_and_gradients
from torch._subclasses import FakeTensorMode
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

import samebits
from samebits.frameworks.torch.cuda.samples import sample
from samebits.frameworks.torch.kernels import flag
from samebits.frameworks.torch.kernels.overrides import TORCH


def settings():
    tag = torch.compiler.config.cache_key_tag
    inductor = torch._inductor.config.deterministic if TORCH >= (2, 10) else bool(flag.level())
    return flag.level(), torch.backends.cudnn.benchmark, tag, inductor


def test_a_trainer_cannot_undo_it_and_leaving_restores_everything(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    before = settings()
    imported_earlier = torch.use_deterministic_algorithms
    with samebits.deterministic():
        torch.backends.cudnn.benchmark = True
        imported_earlier(False)
        assert settings() == (flag.WARNS, False, "+samebits", True)
        with torch.backends.cudnn.flags(benchmark=True):
            torch.set_deterministic_debug_mode("default")
            assert settings()[:2] == (flag.WARNS, False)
        torch.use_deterministic_algorithms(True)
        assert flag.level() == flag.RAISES
    assert settings() == before


def test_attention_varies_under_warn_only_until_it_is_replaced(device):
    function, *args = sample("`scaled_dot_product_attention`", device)
    if device != "cpu":
        args = [torch.randn(1, 2, 4096, 64, device=device, requires_grad=True) for _ in args]
    with as_cuda(device), flag.at_least(flag.WARNS), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert len({bits(values_and_gradients(function, *args)) for _ in range(20)}) > 1
    with replaced(device):
        assert len({bits(values_and_gradients(function, *args)) for _ in range(20)}) == 1
        assert flag.level() == flag.WARNS


@pytest.mark.parametrize("call", ["`grid_sample`, 2-D", "`interpolate`, bicubic"])
def test_torchscript_gets_the_kernels(call, device):
    function, *args = sample(call, device)
    with replaced(device, strict=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        traced = torch.jit.trace(lambda *args: function(*args), args)
        wanted = bits(values_and_gradients(function, *args))
        assert {bits(values_and_gradients(traced, *args)) for _ in range(4)} == {wanted}


def test_it_is_in_force_whichever_mode_begins_first():
    arguments = sample("`max_pool3d`")
    with samebits.deterministic(), as_cuda(strict=True):
        assert len({bits(values_and_gradients(*arguments)) for _ in range(5)}) == 1


@pytest.mark.parametrize(
    ("function", "dims", "native"),
    [
        (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), 4, "upsample_bilinear2d"),
        (lambda x: F.interpolate(x, scale_factor=2, mode="trilinear"), 5, "upsample_trilinear3d"),
        (lambda x: F.pad(x, (2, 2, 1, 1), mode="replicate"), 4, "replication_pad2d"),
        (lambda x: F.max_pool3d(x, 2, return_indices=True), 5, "max_pool3d_with_indices"),
    ],
)
def test_the_programs_own_flag_leads_to_no_slow_decomposition(function, dims, native):
    used = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            used.extend([op.overloadpacket.__name__] * (op.namespace == "aten"))
            return op(*args, **kwargs or {})

    with samebits.deterministic(), FakeTensorMode():
        torch.use_deterministic_algorithms(True)
        x = torch.empty([4] * dims, device="cuda")
        with Watch():
            function(x)
    assert used == [native]


def test_it_lasts_until_the_last_thread_has_left():
    entered, left, levels = threading.Event(), threading.Event(), []

    def work():
        with samebits.deterministic():
            entered.set()
            left.wait()
            levels.append(flag.level())

    thread = threading.Thread(target=work)
    with (scope := samebits.deterministic()):
        thread.start()
        entered.wait()
    left.set()
    thread.join()
    assert [*levels, flag.level()] == [flag.WARNS, flag.OFF]
    with pytest.raises(samebits.SamebitsError, match="ended already"), scope:
        pass


def test_compiling_for_cuda_meets_no_refusal():
    with samebits.deterministic(), FakeTensorMode():
        torch.use_deterministic_algorithms(True)
        x = torch.empty(3, 4, device="cuda")
        assert [t.shape for t in (x.median(1)[0], x.nanmedian(0)[0], x.histc(5))] == [
            (3,),
            (4,),
            (5,),
        ]


def test_a_compiled_model_that_is_pickled_holds_nothing_of_ours():
    with samebits.deterministic():
        assert b"samebits" not in pickle.dumps(torch.compile(torch.nn.Linear(2, 2)))
