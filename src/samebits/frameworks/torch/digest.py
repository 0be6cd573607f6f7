"""The digest of a tensor: of its dtype, its shape and its values in order, never its strides."""

from __future__ import annotations

import ctypes
import sys
from functools import cache, lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.cuda.buffer import Buffer, Digest, Later
from samebits.frameworks.torch.cuda.portable import pieces_of
from samebits.frameworks.torch.geometry import geometry_of, span_of
from samebits.frameworks.torch.unobserved import shape_of, unwrapped
from samebits.probe.session import Session
from samebits.trace import digest
from samebits.trace.events import Note

_PIECE_BYTES = 4 << 20  # the most that is ever copied at once
_MAX_EXPANDED_BYTES = 4 << 30  # beyond this, values that are only repeated are read once
# One view of the whole address space: slicing it is several times cheaper than making a buffer
# for each tensor, and `Tensor.numpy` would forbid resizing the tensor afterwards.
_RAM = memoryview((ctypes.c_char * (sys.maxsize // 2)).from_address(1))
_address = torch._C.TensorBase.data_ptr
_has_storage = torch._C._has_storage
_PLAIN_DISPATCH = Tensor.__torch_dispatch__
_LOCAL_PARTS = {"DTensor": "_local_tensor", "AsyncCollectiveTensor": "elem"}

buffer = Buffer()
_is_portable = False
buffer.survive_forks()


class UnreadableError(Exception):
    """A tensor subclass keeps its values where they cannot be found."""


def is_dense(tensor: Tensor) -> bool:
    """Tell whether the tensor's values lie in its own storage, at its strides."""
    return (
        type(tensor).__torch_dispatch__ is _PLAIN_DISPATCH
        and _has_storage(tensor)
        and not (tensor.is_meta or tensor.is_quantized or tensor.is_nested)
        and not tensor._is_zerotensor()
    )


@cache
def is_distributed(kind: type) -> bool:
    """Tell whether this is the type of a DTensor, or of a collective's unfinished result."""
    bases = (base for base in kind.__mro__ if base.__module__.startswith("torch.distributed"))
    return any(base.__name__ in _LOCAL_PARTS for base in bases)


def local_part(tensor: Tensor) -> Tensor:
    """Return this rank's own part of a distributed tensor, and any other tensor as it is."""
    while is_distributed(type(tensor)):
        tensor = next(getattr(tensor, n) for n in _LOCAL_PARTS.values() if hasattr(tensor, n))
    return tensor


def follow(session: Session) -> None:
    """Digest as the session's recording asks, and note there if a GPU goes without Triton."""
    global _is_portable
    _is_portable = session.recording.is_portable

    def note_fallback(reason: str) -> None:
        note = Note(f"digests on the GPU were made without Triton, more slowly ({reason})")
        if session.recorder is not None:
            session.recorder.once(note)

    session.patches.set(buffer, "on_fallback", note_fallback)


def of_tensor(tensor: Tensor) -> Digest:
    """Return the digest of a tensor of any layout or subclass. A GPU's is known only later."""
    if is_dense(tensor := unwrapped(tensor)):
        return of_dense(tensor)
    parts = [of_tensor(part) if isinstance(part, Tensor) else part for part in _parts(tensor)]
    form = str(tensor.dtype), None if tensor.is_nested else tuple(map(str, shape_of(tensor)))
    return buffer.derive(lambda known: digest.of_values((*form, known)), parts)


def of_dense(tensor: Tensor) -> Digest:
    """Return the digest of a tensor that is known to be dense."""
    header = header_of(tensor.dtype, shape_of(tensor))
    return of_stored(tensor, header, tensor.untyped_storage().nbytes())


def of_stored(tensor: Tensor, header: int, storage_bytes: int) -> Digest:
    """Return the digest of a dense tensor whose header and storage size the caller has already."""
    if tensor.nbytes > storage_bytes:
        if span_of(geometry_of(tensor)).stop > storage_bytes:
            return header  # a storage can be shrunk under its tensor, as FSDP does
        if tensor.nbytes > _MAX_EXPANDED_BYTES:
            tensor = _unexpanded(tensor)
    if tensor.is_cpu and not _is_portable:
        return header ^ _of_values_on_host(tensor)
    if not tensor.numel():
        return header
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
        return buffer.add(tensor, header)


def is_read_in_place(tensor: Tensor) -> bool:
    """Tell whether a dense tensor's device and geometry let `of_memory` digest it."""
    is_plain = tensor.is_cpu and tensor.is_contiguous() and not tensor.is_complex()
    return is_plain and not _is_portable and tensor.nbytes > 0


def of_memory(tensor: Tensor, header: int, size: int) -> int:
    """Do as `of_stored` does, but faster, for the `size` bytes that a kernel has just written."""
    start = _address(tensor) - 1
    return header ^ digest.of_bytes(_RAM[start : start + size]) if start > 0 else header


def _unexpanded(tensor: Tensor) -> Tensor:
    offset, shape, strides, _ = geometry_of(tensor)
    sizes = [size if stride else 1 for size, stride in zip(shape, strides, strict=True)]
    with torch._C._DisableTorchDispatch():
        return tensor.detach().as_strided(sizes, strides, offset)


def of_state(generator: torch.Generator) -> int:
    """Return the digest of a random generator's current state."""
    state = generator.get_state()
    return header_of(state.dtype, state.shape) ^ digest.of_bytes(bytes_of(state))


def _of_values_on_host(tensor: Tensor) -> int:
    if tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg()):
        return digest.of_bytes(bytes_of(tensor))
    hasher = digest.Hasher()
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        for piece in pieces_of(tensor, _PIECE_BYTES // tensor.element_size()):
            # A piece of a large transpose lies on countless pages, so gather it as it lies first.
            gathered = piece if piece is tensor else piece.clone()
            ordered = gathered.resolve_conj().resolve_neg().contiguous()
            hasher.update(bytes_of(ordered))
    value: int = hasher.intdigest()
    return value


def of_call(key: int, inputs: list[Digest]) -> Digest:
    """Combine a call's key with its inputs' digests, later if one of them is still on a GPU."""
    if Later in map(type, inputs):
        return buffer.derive(partial(digest.of_call, key), inputs)
    return digest.of_call(key, inputs)  # type: ignore[arg-type]


@lru_cache(maxsize=4096)
def header_of(dtype: torch.dtype, shape: torch.Size) -> int:
    """Return the part of a digest that stands for the dtype and the shape."""
    return digest.of_values((str(dtype), tuple(shape)))


def bytes_of(tensor: Tensor) -> memoryview:
    """Return the memory of a contiguous tensor on the CPU, without a copy."""
    start = _address(tensor) - 1
    return _RAM[start : start + tensor.nbytes] if start > 0 else _RAM[:0]


def _parts(tensor: Any) -> list[object]:
    """The dense tensors and numbers that make up any other kind of tensor."""
    if type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH:
        return _wrapped_by(tensor)
    if tensor.is_meta or tensor._is_zerotensor():
        return []
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        if tensor.is_nested:
            return list(tensor.unbind())
        if tensor.is_quantized:
            return [tensor.int_repr(), tensor.dequantize()]
        if tensor.layout == torch.sparse_coo:
            return [tensor._indices(), tensor._values()]
        if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
            return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
        if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
            return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
        return [tensor.to_dense()]


def _wrapped_by(subclass: Any) -> list[object]:
    if isinstance(subclass, torch._subclasses.FakeTensor):
        return []
    if hasattr(subclass, "__tensor_flatten__"):
        parts = (getattr(subclass, name) for name in subclass.__tensor_flatten__()[0])
        return [part for part in parts if isinstance(part, Tensor)]  # not a DTensor's mesh
    slots = [name for base in type(subclass).__mro__ for name in vars(base).get("__slots__", ())]
    held = [getattr(subclass, name, None) for name in (*slots, *sorted(vars(subclass)))]
    inner: list[object] = [
        leaf for leaf in torch.utils._pytree.tree_leaves(held) if isinstance(leaf, Tensor)
    ]
    try:
        if _address(subclass):  # it has values of its own, too
            inner.append(of_dense(subclass))
    except RuntimeError:
        pass
    if not inner and subclass.numel():
        raise UnreadableError(f"the values of a {type(subclass).__name__} cannot be read")
    return inner
