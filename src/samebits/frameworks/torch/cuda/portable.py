"""A digest that any device can make, with equal results.

It is the wrapping sum of each element's bits, mixed with its position by SplitMix64's finaliser.
Integer sums do not depend on their order, so threads may add them as they please.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor

# As signed 64-bit numbers, which is all that every device has.
STEP = 0x9E3779B97F4A7C15 - 2**64
FIRST_FACTOR = 0xBF58476D1CE4E5B9 - 2**64
SECOND_FACTOR = 0x94D049BB133111EB - 2**64
OF_FALSE = 0xE220A8397B1DCDAF  # the digest of a single zero

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PIECE = 1 << 22  # elements


def words_of(tensor: Tensor) -> Tensor:
    """View a tensor's values as integers of the same width."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return tensor.view(_INTEGERS[tensor.element_size()])


def pieces_of(tensor: Tensor, most: int) -> Iterator[Tensor]:
    """Yield views of at most `most` elements that cover the tensor, in order."""
    if tensor.numel() <= most:
        yield tensor
    elif len(tensor) == 1:
        yield from pieces_of(tensor[0], most)
    else:
        for half in tensor.chunk(2):
            yield from pieces_of(half, most)


def add_plainly(words: Tensor, page: Tensor, slot: int) -> None:
    """Add the digest of `words` to `page[slot]`, with PyTorch's own operations."""
    done = 0
    for piece in pieces_of(words, _PIECE):
        mixed = torch.arange(done + 1, done + 1 + piece.numel(), device=piece.device)
        mixed.mul_(STEP).view(piece.shape).add_(piece)
        _fold(mixed, 30).mul_(FIRST_FACTOR)
        _fold(mixed, 27).mul_(SECOND_FACTOR)
        page[slot].add_(_fold(mixed, 31).sum())
        done += piece.numel()


def _fold(words: Tensor, shift: int) -> Tensor:
    # The mask undoes the sign that `>>` drags in.
    return words.bitwise_xor_((words >> shift).bitwise_and_((1 << 64 - shift) - 1))
