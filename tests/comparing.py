"""Compares the replacement kernels with PyTorch's own."""

import warnings
from contextlib import ExitStack, contextmanager

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import samebits

TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float64: 1e-10}


@contextmanager
def as_cuda(device="cpu", strict=False):
    """CUDA's behaviour, real or rehearsed. A kernel that PyTorch warns of fails the test."""
    with ExitStack() as stack:
        if device == "cpu":
            stack.enter_context(samebits.rehearse_cuda())
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("error", ".*deterministic implementation")
        if strict:
            stack.callback(torch._C._set_deterministic_algorithms, False)
            torch._C._set_deterministic_algorithms(True)
        yield


@contextmanager
def replaced(device="cpu", strict=False):
    with as_cuda(device, strict), samebits.deterministic():
        yield


def values_and_gradients(
    function, *args, poison=None, precision=torch.float32, draw=torch.randn, **kwargs
):
    """The outputs, then the gradient of each input that wants one, for a fixed output gradient."""

    def fresh(tensor):
        return tensor.detach().requires_grad_() if tensor.requires_grad else tensor

    args, kwargs = tree_map_only(torch.Tensor, fresh, (args, kwargs))
    outputs = [t for t in tree_leaves(function(*args, **kwargs)) if isinstance(t, torch.Tensor)]
    inputs = [t for t in tree_leaves((args, kwargs)) if getattr(t, "requires_grad", False)]
    if not (roots := [t for t in outputs if t.requires_grad]):
        return outputs
    generator = torch.Generator().manual_seed(0)
    seeds = [draw(t.shape, generator=generator).to(precision).to(t) for t in roots]
    if poison is not None and roots[0].numel():
        seeds[0].view(-1)[torch.randint(roots[0].numel(), (2,), generator=generator)] = poison
    found = torch.autograd.grad(roots, inputs, seeds, allow_unused=True)
    return [t.detach() for t in (*outputs, *found) if t is not None]


def assert_alike(found, wanted, note=""):
    """Close, on the scale of the largest value, with NaN and infinity in the same places."""
    assert len(found) == len(wanted), note
    for a, b in zip(found, wanted, strict=True):
        a, b = a.to_dense(), b.to_dense()
        is_exact = not (a.is_floating_point() or a.is_complex())
        relative = 0 if is_exact else TOLERANCES.get(a.dtype, 2e-5)
        scale = float(b.abs().nan_to_num(0, 0, 0).max()) if b.numel() and not is_exact else 0
        torch.testing.assert_close(
            a,
            b,
            rtol=relative,
            atol=relative * max(scale, 0.1),
            equal_nan=True,
            msg=lambda m: f"{note}: {m}",
        )


def bits(tensors):
    return tuple(
        t.to_dense().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes()
        for t in tensors
    )


def randn(*shape):
    return torch.randn(shape, requires_grad=True)


def randint(high, *shape):
    return torch.randint(high, shape)
