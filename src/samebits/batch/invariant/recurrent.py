"""Recurrent layers, steered off their fused kernels and onto plain products."""

from __future__ import annotations

import threading
from typing import Any

import torch

from samebits.batch.invariant.table import COMPOSITES, form_of
from samebits.kernels.catalogue import only_if
from samebits.kernels.overrides import Arguments, Op, call

_cudnn = threading.Lock()


@form_of("lstm", "gru", "rnn_tanh", "rnn_relu", table=COMPOSITES)
def _recurrent(op: Op, arguments: Arguments) -> Any:
    if "input" in arguments:  # oneDNN takes no packed sequence, so every input becomes one
        steps = arguments.input.transpose(0, 1) if arguments.batch_first else arguments.input
        packed = op.overloadpacket.data
        sizes = torch.full([len(steps)], steps.shape[1], device="cpu")
        output, *states = packed(steps.flatten(0, 1), sizes, *list(arguments.values())[1:-1])
        output = output.unflatten(0, steps.shape[:2])
        return output.transpose(0, 1) if arguments.batch_first else output, *states
    only_if(arguments.data.is_cuda and torch._C._get_cudnn_enabled())
    with _cudnn:
        torch._C._set_cudnn_enabled(False)
        try:
            return call(op, arguments)
        finally:
            torch._C._set_cudnn_enabled(True)
