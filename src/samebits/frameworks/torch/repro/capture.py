"""Waits for the one call that is to be saved as a script."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.cuda import rehearsal
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.operators import Operator, tensors_in
from samebits.frameworks.torch.recording.tracer import Run, Tracer
from samebits.frameworks.torch.repro.script import Repro
from samebits.probe import signals
from samebits.probe.session import Session
from samebits.probe.settings import UNSAVED, Capture
from samebits.trace.digest import of_call


def attach(session: Session, tracer: Tracer) -> None:
    """Hook the operation that is to be captured, and save the first call that matches."""
    capture, is_done = session.recording.capture, False
    assert capture is not None

    def save(operator: Operator, run: Run, call: Call) -> Any:
        nonlocal is_done
        if is_done or not _is_wanted(capture, operator, call):
            return run(call)
        is_done = True
        repro = Repro(operator.name, call.where, rehearsal.is_on())
        results = []
        with quietly(session):
            repro.functions["call"] = _restore_generator(repro, operator, call)
            repro.functions["call"] += repro.tensors.call(operator, call.args, call.kwargs)
            repro.try_out(capture.trials)
        try:
            result = run(call)
            kept = operator.without_scratch(result)
            results = tensors_in(call.args[0] if kept is None else kept)
            return result
        finally:  # the fault may be that it raises
            if repro.is_ready:
                with quietly(session):
                    if "saved" in capture.trials:
                        repro.keep("saved", results)
                    repro.save(capture.folder)

    tracer.add_hook(lambda operator: operator.name == capture.op, save)


@contextmanager
def quietly(session: Session) -> Iterator[None]:
    """Run a block unseen by dispatch modes. Its error goes to the launcher, not the program."""
    try:
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            yield
    except FileExistsError:  # another rank was first
        pass
    except Exception as error:
        assert session.recording.capture is not None
        signals.send(session.recording.capture.folder, UNSAVED, str(error))


def _is_wanted(capture: Capture, operator: Operator, call: Call) -> bool:
    if capture.call is None:
        return capture.place is None or capture.place.matches(call.where.file, call.where.line)
    if capture.call == call.identity():
        return True
    generator = operator.generator_of(call) if operator.draws else None
    inputs = [*map(int, call.digests), digest.of_state(generator)] if generator else None
    return inputs is not None and capture.call == of_call(call.key, inputs)


def _restore_generator(repro: Repro, operator: Operator, call: Call) -> list[str]:
    if not operator.draws or (generator := operator.generator_of(call)) is None:
        return []
    owner = "torch" if generator.device.type == "cpu" else f"torch.{generator.device.type}"
    return [f"{owner}.set_rng_state({repro.tensors.source(generator.get_state())}.cpu())"]
