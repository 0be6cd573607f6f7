"""Repeats a suspect operation on the same inputs, and switches to deterministic kernels."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from samebits.causes.memory_pressure import OUT_OF_MEMORY
from samebits.causes.racy_kernel.inside import BYSTANDER, CAUSE, SUSPECT_SITE, Inside
from samebits.frameworks.torch import digest, kernels
from samebits.frameworks.torch.cuda import devices
from samebits.frameworks.torch.kernels import flash_attention
from samebits.frameworks.torch.recording import replay
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.operators import Operator, copy_of, tensors_in
from samebits.frameworks.torch.recording.tracer import Run, Tracer
from samebits.probe.session import Session
from samebits.registry import is_compiled
from samebits.trace.events import Note, Repeat
from samebits.trace.gap import Flat, Gap, gap_between

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def attach(inside: Inside, session: Session, tracer: Tracer | None) -> None:
    """Use deterministic kernels where they are pinned or held, and repeat the calls asked for."""
    if inside.holds_all_of("torch"):  # what is compiled can only be held all at once
        kernels.use(session.patches)
    elif inside.holds_all_of("flash_attn"):
        flash_attention.hold(session.patches)
    if tracer is None:
        return

    def hold(operator: Operator, run: Run, call: Call) -> Any:
        with kernels.for_one_call() if inside.holds(call.name, call.where) else nullcontext():
            return run(call)

    def repeat(operator: Operator, run: Run, call: Call) -> Any:
        site = call.site("op")
        if plan := inside.repeats_for(call.name, call.identity, site, operator.is_builtin):
            # An input that is still being written is not the kernel's fault.
            for device in {tensor.device for tensor in tensors_in(call.args)}:
                devices.finish(device)
            again = partial(_run_on_copies, operator, call)
            try:
                found = plan.run(site, again(), again, _digest, _gap)
            except RuntimeError as error:
                if not OUT_OF_MEMORY.search(str(error)):
                    raise
                found = Repeat(site, 0, 0, *Gap())
            call.recorder.event(found)
            if found.distinct > 1 and is_compiled(call.name):
                repeat_parts(call)
        return run(call)

    def repeat_once_parted() -> None:
        if recorder and recorder.has_parted:
            recorder.on_flush.remove(repeat_once_parted)
            tracer.add_hook(lambda op: op.is_repeatable and op.is_builtin, repeat)

    def repeat_parts(region: Call) -> None:
        recorder = region.recorder
        try:
            for part in replay.parts_of(region.kwargs["graph"], region.args):
                name = f"torch::{part.name.rpartition(':')[2].strip('_')}"  # as Inductor runs it
                site = recorder.site(name, "op", part.where, None, region.phase())
                if part.where.file and inside.is_first_at(site):
                    plan, again = SUSPECT_SITE if part.scatters else BYSTANDER, part.runner()
                    recorder.event(plan.run(site, again(), again, _digest, _gap))
        except Exception as error:  # the region as a whole is blamed instead
            recorder.once(Note(f"a compiled region could not be taken apart: {error!r}"))

    if session.may_hold(CAUSE):
        kernels.register(session.patches)
        tracer.add_hook(lambda op: op.is_repeatable and not is_compiled(op.name), hold)
    if session.steering.repeat is not None:
        tracer.add_hook(lambda op: op.is_repeatable, repeat)
        if is_compiled(session.steering.repeat[0]):
            replay.keep_graphs(session.patches)
    elif session.steering.repeats_once_parted and (recorder := session.recorder):
        recorder.on_flush.append(repeat_once_parted)


def _run_on_copies(operator: Operator, call: Call) -> list[Tensor]:
    written = operator.targets(call.args, call.kwargs)
    copies = {id(tensor): copy_of(tensor) for tensor in written}
    args, kwargs = tree_map_only(Tensor, lambda t: copies.get(id(t), t), (call.args, call.kwargs))
    result = operator.without_scratch(operator.function(*args, **kwargs))
    return [*tensors_in(result), *copies.values()]


def _digest(tensor: Tensor) -> int:
    return int(digest.of_tensor(tensor))


def _gap(a: Tensor, b: Tensor) -> Gap:
    if not (digest.is_dense(a) and digest.is_dense(b)) or a.shape != b.shape or not a.numel():
        return Gap()
    return gap_between(_flat(a), _flat(b), torch._C.TensorBase.item)  # unwrapped, so no outcome


def _flat(tensor: Tensor) -> Flat:
    line = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).cpu().flatten()
    bits = line.contiguous().view(_INTEGERS[line.element_size()])
    return Flat(line.double(), bits.long(), line.is_floating_point())
