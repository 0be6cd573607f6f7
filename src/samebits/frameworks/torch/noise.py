"""Changes the last bits of results, to show how far rounding alone can carry.

The noise is a function of the value, as rounding is. So ties stay ties, the ranks stay in step, a
recomputed activation is as it was, and no generator is used.
"""

from __future__ import annotations

import math
import zlib
from typing import Any, get_args

import torch
from torch import Tensor

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.operators import Operator, tensors_in
from samebits.frameworks.torch.recording.tracer import Run, Tracer
from samebits.frameworks.torch.unobserved import unobserved
from samebits.probe.settings import Noise
from samebits.trace.events import Phase

_PHASES = get_args(Phase)
_AMPLITUDE = 0.75  # of eps; it moves about half of all values to a neighbour
_NEAR = 64  # times eps: a choice that is so close is made the other way
_OF_A_REGION = 4  # which has many operations, and gets noise once
_MOST_OF_A_SUM = 32  # times eps; longer ones are added up in blocks
_SINGLE, _TF32 = 2.0**-23, 2.0**-10
_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
# Words in the names of operations.
_EXACT = """
    abs amax amin cat ceil clamp clone constant dropout embedding fill flip floor full gather
    hardtanh index lift masked max maximum min minimum neg ones pad relu repeat roll round select
    sign slice sort stack threshold topk tril triu trunc unfold where zero zeros"""
_SUMS_TOO = {"add", "bag", "dense", "put", "reduce", "log"}  # as `index_add` does
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "convolution", "attention", "rnn", "mv", "addmv"}
_BY_SIGN = {"relu", "threshold", "prelu", "hardtanh", "abs"}
_BY_RANK = {"argmax", "argmin", "max", "min", "topk", "sort"}


def add(noise: Noise, tracer: Tracer) -> None:
    """Have every operation from the given point on round in another way."""

    def has_begun(call: Call) -> bool:
        steps = call.recorder.mark.steps
        if steps < noise.step or call.is_loading_data:
            return False
        if _PHASES.index(noise.phase) <= _PHASES.index("data"):
            return True
        is_late = steps > noise.step or _PHASES.index(call.phase()) >= _PHASES.index(noise.phase)
        return is_late and (call.learned or call.needs_grad)

    def round_otherwise(operator: Operator, run: Run, call: Call) -> Any:
        if not has_begun(call) or _is_exact_cast(operator, call):
            return run(call)
        targets = list(filter(_can_round, operator.targets(call.args, call.kwargs)))
        with unobserved():
            before = [target.detach().clone() for target in targets]
        inputs = list(filter(_can_round, tensors_in(call.args)))
        result = run(call)
        least = noise.eps if call.phase() in ("forward", "backward") else 0.0
        with unobserved():
            given = {t.untyped_storage()._cdata for t in inputs + targets}
            for tensor in filter(_can_round, tensors_in(operator.without_scratch(result))):
                if tensor.untyped_storage()._cdata not in given:
                    _perturb(tensor, max(least, _eps_for(operator, inputs, tensor)), operator)
            for target, old in zip(targets, before, strict=True):
                _perturb(target, max(least, _eps_for(operator, inputs, target)), operator, old)
        return result

    def choose_otherwise(operator: Operator, run: Run, call: Call) -> Any:
        if not (has_begun(call) and _can_round(first := call.args[0]) and first.itemsize > 2):
            return run(call)  # in half precision, the noise itself changes enough choices
        if _words(operator) & _BY_SIGN:
            _flip_signs(first)
            return run(call)
        return _other_ranking(operator, run, call)

    tracer.add_hook(_rounds, round_otherwise)
    if noise.turns_ties:
        tracer.add_hook(_chooses, choose_otherwise)


def _words(operator: Operator) -> set[str]:
    return set(operator.name.rpartition(":")[2].split("_"))


def _rounds(operator: Operator) -> bool:
    is_passive = operator.is_view or operator.allocates or operator.only_reshapes
    words = _words(operator)
    is_exact = words.intersection(_EXACT.split()) and not words & _SUMS_TOO
    return not (is_passive or is_exact or (operator.draws and "attention" not in words))


def _chooses(operator: Operator) -> bool:
    words = _words(operator) if operator.is_builtin else set()
    return bool(words & (_BY_SIGN | _BY_RANK)) and not words & {"backward", "foreach", "clamp"}


def _is_exact_cast(operator: Operator, call: Call) -> bool:
    if not operator.may_copy_later:
        return False
    source, *others = tensors_in(call.args)[::-1]
    dtype = others[0].dtype if others else call.kwargs.get("dtype") or source.dtype
    return dtype.itemsize >= source.dtype.itemsize


def _can_round(value: object) -> bool:
    return (
        isinstance(value, Tensor)
        and digest.is_dense(value)
        and value.is_floating_point()
        and value.itemsize in _BITS
        and 0 < value.nbytes <= value.untyped_storage().nbytes()
        and all(s or n == 1 for n, s in zip(value.shape, value.stride(), strict=True))
    )


def _eps_for(operator: Operator, inputs: list[Tensor], result: Tensor) -> float:
    """Return the relative error of one result. A long sum has more, unless it is rounded after."""
    eps = torch.finfo(result.dtype).eps
    if operator.name.startswith("torch.compile"):
        return eps * _OF_A_REGION
    if result.itemsize == 2 or not inputs:
        return eps
    if {"batch", "norm"} <= (words := _words(operator)) or {"group", "norm"} <= words:
        return _of_a_sum(eps, inputs[0].numel() / math.prod(inputs[0].shape[1:2]))
    if len(inputs) < 2 or not words & _PRODUCTS:
        return eps
    if eps == _SINGLE and _uses_tf32(result, words):
        return _TF32
    second, first = sorted(tensor.numel() for tensor in inputs)[-2:]
    return _of_a_sum(eps, math.sqrt(first * second / result.numel()))


def _of_a_sum(eps: float, terms: float) -> float:
    return eps * min(1 + math.sqrt(terms) / 4, _MOST_OF_A_SUM)


def _uses_tf32(result: Tensor, words: set[str]) -> bool:
    if not result.is_cuda:
        return False
    backends: Any = torch.backends
    holder = backends.cudnn.conv if words & {"convolution", "rnn"} else backends.cuda.matmul
    return bool(holder.fp32_precision == "tf32")


def _uniform(tensor: Tensor, salt: int) -> Tensor:
    """Return a number between -1 and 1 for each value, which follows from its bits."""
    mixed = (tensor.view(_BITS[tensor.itemsize]).long() + salt) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D
    return (mixed >> 40).to(torch.promote_types(tensor.dtype, torch.float32)) / 2**23


def _perturb(tensor: Tensor, eps: float, operator: Operator, before: Tensor | None = None) -> None:
    values = tensor.data  # whose writes autograd does not count
    change = _uniform(values, zlib.crc32(operator.name.encode())) * (_AMPLITUDE * eps)
    # Whole numbers are counts, masks and infinities.
    stays = values == values.round()
    stays = stays if before is None else stays | (values == before)
    values.copy_(torch.where(stays, values, values + values * change))


def _margin(values: Tensor) -> Tensor:
    typical = values.abs().nan_to_num(0, 0).clamp_max(1e4).mean()
    return typical * (_NEAR * torch.finfo(values.dtype).eps)


def _flip_signs(tensor: Tensor) -> None:
    """Put each value that is all but zero on the other side of it.

    One such value changes a gradient a thousand times more than rounding does elsewhere. Left to
    luck, it would happen between the two sides and not here.
    """
    with unobserved():
        values = tensor.data
        values.copy_(torch.where((values.abs() < _margin(values)) & (values != 0), -values, values))


def _other_ranking(operator: Operator, run: Run, call: Call) -> Any:
    """Run a call that picks the largest or the smallest, and decide a near tie the other way."""
    result, (first, *rest) = run(call), call.args
    picked = [t for t in tensors_in(result) if not t.is_floating_point()]
    if not picked or operator.written:
        return result
    with unobserved():
        shift = _uniform(first.detach(), 0) * (2 * _margin(first.detach()))
        for moved in first.detach() + shift, first.detach() - shift:
            other = operator.function(moved, *rest, **call.kwargs)
            if not torch.equal(picked[0], tensors_in(other)[-1]):
                return other
    return result
