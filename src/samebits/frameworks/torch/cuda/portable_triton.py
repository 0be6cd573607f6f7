"""The portable digest in one pass over memory, as a Triton kernel."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from samebits.frameworks.torch.cuda import portable

BLOCK = 4096
_MOST_AXES = 4
# Or each new mix of ones and multiples of 16 among these would compile another kernel.
_UNSPECIALISED = ["slot", "size0", "size1", "size2", "stride1", "stride2", "stride3"]
_UNSPECIALISED += ["step0", "step1", "step2", "step3"]
_STEP = tl.constexpr(portable.STEP % 2**64)
_FIRST_FACTOR = tl.constexpr(portable.FIRST_FACTOR % 2**64)
_SECOND_FACTOR = tl.constexpr(portable.SECOND_FACTOR % 2**64)


@triton.jit(do_not_specialize=_UNSPECIALISED)  # type: ignore[untyped-decorator]
def kernel(  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    words, page, slot, count,
    size0, size1, size2,
    stride0, stride1, stride2, stride3,
    step0, step1, step2, step3,
    IS_LINE: tl.constexpr, IS_WIDE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Add the digest of one block of `words` to `page[slot]`."""
    # Axes come fastest first. A stride is in memory, and a step in the order of the elements.
    block = tl.program_id(0)
    if IS_WIDE:
        block = block.to(tl.int64)
    nth = block * BLOCK + tl.arange(0, BLOCK)
    if IS_LINE:
        address = nth * stride0
        position = nth
    else:
        i0, i1, i2 = nth % size0, nth // size0 % size1, nth // size0 // size1 % size2
        i3 = nth // size0 // size1 // size2
        address = i0 * stride0 + i1 * stride1 + i2 * stride2 + i3 * stride3
        position = i0 * step0 + i1 * step1 + i2 * step2 + i3 * step3
    word = tl.load(words + address, mask=nth < count).to(tl.int64).to(tl.uint64, bitcast=True)
    mixed = word + (position + 1).to(tl.uint64) * _STEP
    mixed = (mixed ^ (mixed >> 30)) * _FIRST_FACTOR
    mixed = (mixed ^ (mixed >> 27)) * _SECOND_FACTOR
    mixed = (mixed ^ (mixed >> 31)).to(tl.int64, bitcast=True)
    tl.atomic_add(page + slot, tl.sum(tl.where(nth < count, mixed, 0)), sem="relaxed")


class _Unwatched(Tensor):
    """Triton asks for addresses, which the probe would take for the program exposing its memory."""

    data_ptr = torch._C.TensorBase.data_ptr
    __torch_function__: Any = torch._C._disabled_torch_function_impl


def _axes(words: Tensor) -> list[tuple[int, int, int]]:
    """Return sizes, strides and steps, merged where they can be, and in the order of memory."""
    axes: list[tuple[int, int, int]] = []
    step = 1
    for size, stride in zip(reversed(words.shape), reversed(words.stride()), strict=True):
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = (axes[-1][0] * size, *axes[-1][1:])
        elif size > 1:
            axes.append((size, stride, step))
        step *= size
    return sorted(axes, key=lambda axis: axis[1])


def add(words: Tensor, page: Tensor, slot: int) -> None:
    """Add the digest of `words` to `page[slot]`, with the result of `portable.add_plainly`."""
    axes, count = _axes(words), words.numel()
    if len(axes) > _MOST_AXES or not count:
        portable.add_plainly(words, page, slot)
        return
    reach = max(count, sum(size * stride for size, stride, _ in axes)) + BLOCK
    sizes, strides, steps = zip(*axes, *[(1, 0, 0)] * (_MOST_AXES - len(axes)), strict=True)
    tensors = (Tensor.as_subclass(tensor, _Unwatched) for tensor in (words, page))
    kernel[(-(-count // BLOCK),)](
        *tensors, slot, count, *sizes[:-1], *strides, *steps, len(axes) <= 1, reach >= 2**31, BLOCK
    )
