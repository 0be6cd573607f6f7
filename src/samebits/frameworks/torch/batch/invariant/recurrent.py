"""Recurrent layers as plain products and elementwise functions, in place of their fused kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, linear

from samebits.frameworks.torch.batch.invariant.table import COMPOSITES, form_of
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, family_of
from samebits.frameworks.torch.kernels.tensors import widened

State = list[Tensor]
# Gives the next state, from the input's and the state's shares of the gates.
Cell = Callable[[Tensor, Tensor, State], State]


def _lstm(given: Tensor, own: Tensor, state: State) -> State:
    take, keep, new, show = (given + own).chunk(4, 1)
    memory = keep.sigmoid() * state[1] + take.sigmoid() * new.tanh()
    return [show.sigmoid() * memory.tanh(), memory]


def _gru(given: Tensor, own: Tensor, state: State) -> State:
    given_reset, given_keep, given_new = given.chunk(3, 1)
    own_reset, own_keep, own_new = own.chunk(3, 1)
    new = (given_new + (given_reset + own_reset).sigmoid() * own_new).tanh()
    return [(state[0] - new) * (given_keep + own_keep).sigmoid() + new]


def _plain(activate: Callable[[Tensor], Tensor], given: Tensor, own: Tensor, state: State) -> State:
    return [activate(given + own)]


_CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": partial(_plain, torch.tanh),
    "rnn_relu": partial(_plain, torch.relu),
}


def _sweep(
    cell: Cell,
    data: Tensor,
    sizes: list[int],
    state: State,
    weights: Sequence[Tensor],
    has_biases: bool,
    is_reversed: bool,
) -> tuple[Tensor, State]:
    """One layer in one direction. `data` holds the steps one after another, as when packed."""
    biases = weights[2:4] if has_biases else [None, None]
    projections = weights[4 if has_biases else 2 :]
    order = slice(None, None, -1 if is_reversed else 1)
    outputs = []
    for given in linear(data, weights[0], biases[0]).split(sizes)[order]:
        active = [part[: len(given)] for part in state]
        new = cell(given, linear(active[0], weights[1], biases[1]), active)
        new[0] = linear(new[0], projections[0]) if projections else new[0]
        outputs.append(new[0])
        state = [torch.cat([part, old[len(given) :]]) for part, old in zip(new, state, strict=True)]
    return torch.cat(outputs[order]), state


@form_of(*_CELLS, table=COMPOSITES)
def _recurrent(op: Op, call: Arguments) -> Any:
    if is_packed := "data" in call:
        data, sizes = call.data, torch._C.TensorBase.tolist(call.batch_sizes)
    else:
        steps = call.input.transpose(0, 1) if call.batch_first else call.input
        data, sizes = steps.flatten(0, 1), [steps.shape[1]] * len(steps)
    dtype, data, weights = data.dtype, widened(data), list(map(widened, call.params))
    starts = [call.hx] if isinstance(call.hx, Tensor) else call.hx
    directions, ends = 1 + call.bidirectional, []
    each = len(weights) // (call.num_layers * directions)
    cell = _CELLS[family_of(op)]
    for layer in range(call.num_layers):
        data, outputs = dropout(data, call.dropout, call.train and layer > 0), []
        for nth in range(layer * directions, (layer + 1) * directions):
            state = [widened(start[nth]) for start in starts]
            own, is_reversed = weights[nth * each : (nth + 1) * each], nth % directions == 1
            output, end = _sweep(cell, data, sizes, state, own, call.has_biases, is_reversed)
            outputs.append(output)
            ends.append(end)
        data = torch.cat(outputs, 1)
    if not is_packed:
        data = data.unflatten(0, steps.shape[:2])
        data = data.transpose(0, 1) if call.batch_first else data
    return data.to(dtype), *(torch.stack(parts).to(dtype) for parts in zip(*ends, strict=True))
