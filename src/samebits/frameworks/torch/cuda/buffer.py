"""Digests that are made on their device, on the current stream, and read back in bulk.

A recorder that waited for each one would be slow, and would hide races.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.cuda import devices, portable

Adder = Callable[[Tensor, Tensor, int], None]

PAGE = 4096  # digests


class Later:
    """A digest that is not known yet. Using it as an integer waits for the device."""

    __slots__ = ("_buffer", "value")

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self.value: int | None = None

    def __index__(self) -> int:
        if self.value is None:
            self._buffer.drain()
        assert self.value is not None
        return self.value


Digest = int | Later


class _Page:
    def __init__(self, device: torch.device, stream: Any) -> None:
        self.stream = stream
        with torch.inference_mode(False):
            self.sums = torch.zeros(PAGE, dtype=torch.int64, device=device)
        self.waiting: list[tuple[Later, int]] = []

    def read(self) -> None:
        module = devices.module_of(self.sums.device)
        with devices.own_wait(), module.stream(self.stream) if module else nullcontext():
            sums = torch._C.TensorBase.tolist(self.sums[: len(self.waiting)])
        for (later, header), value in zip(self.waiting, sums, strict=True):
            later.value = header ^ value % 2**64


class Buffer:
    """The digests that are still on their devices.

    It is thread-safe. It holds one page for each stream, and no tensor of the program's.
    """

    def __init__(self) -> None:
        self.on_fallback: Callable[[str], object] = lambda reason: None
        self._lock = threading.RLock()
        self._pages: dict[tuple[torch.device, Any], _Page] = {}
        self._derived: list[tuple[Later, Callable[[list[Any]], int], list[Any]]] = []
        self._adders: dict[torch.device, Adder] = {}

    def add(self, tensor: Tensor, header: int) -> Later:
        """Start digesting a tensor without waiting. The result will be XORed with `header`."""
        device = tensor.device
        module = devices.module_of(device)
        key = device, module.current_stream(device) if module else None
        later = Later(self)
        with self._lock, module.device(device) if module else nullcontext():
            page = self._pages.get(key) or self._pages.setdefault(key, _Page(*key))
            trouble = self._launch(portable.words_of(tensor), page)
            page.waiting.append((later, header))
            if len(page.waiting) == PAGE:
                self.drain()
        if trouble:  # only now: it takes the recorder's lock, whose holder may be waiting for ours
            self.on_fallback(trouble)
        return later

    def derive(self, combine: Callable[[list[Any]], int], parts: list[Any]) -> Digest:
        """Compute `combine(parts)`: now if all of them are known, and otherwise once they are."""
        with self._lock:
            if not any(type(part) is Later and part.value is None for part in parts):
                return combine(_known(parts))
            later = Later(self)
            self._derived.append((later, combine, parts))
            return later

    def drain(self) -> None:
        """Wait for the devices, and give every pending digest its value."""
        with self._lock, torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            for page in self._pages.values():
                page.read()
            for later, combine, parts in self._derived:  # each comes after its parts
                later.value = combine(_known(parts))
            self._pages, self._derived = {}, []

    def survive_forks(self) -> None:
        """Drain before each fork, since a child cannot read its parent's GPU."""

        def before() -> None:
            self._lock.acquire()
            self.drain()

        def in_child() -> None:
            self._lock = threading.RLock()

        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=before, after_in_parent=lambda: self._lock.release(), after_in_child=in_child
            )

    def _launch(self, words: Tensor, page: _Page) -> str | None:
        """Start one digest. If the fast kernel had to be given up, return the reason."""
        device, slot = words.device, len(page.waiting)
        try:
            if device not in self._adders:
                self._adders[device] = (
                    fastest_adder(device) if page.stream else portable.add_plainly
                )
            self._adders[device](words, page.sums, slot)
        except Exception as error:
            if self._adders.get(device) is portable.add_plainly:
                raise
            self._adders[device] = portable.add_plainly
            portable.add_plainly(words, page.sums, slot)
            return f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        return None


def _known(parts: list[Any]) -> list[Any]:
    return [part.value if type(part) is Later else part for part in parts]


def fastest_adder(device: torch.device) -> Adder:
    """Return the Triton kernel, or raise if it disagrees with the plain form on this device."""
    from samebits.frameworks.torch.cuda import portable_triton

    values = torch.arange(-6000, 6000, device=device).mul_(portable.STEP).view(40, 300)
    sums = values.new_zeros(2)
    for words in values, values.view(torch.int32)[1:, ::2].T, values.view(torch.int8):
        portable_triton.add(words, sums, 0)
        portable.add_plainly(words, sums, 1)
    if len(set(torch._C.TensorBase.tolist(sums))) > 1:
        raise ArithmeticError("the Triton kernel disagrees with the plain form")
    return portable_triton.add
