"""Notes the lines that give a global generator a state, which tell that a resumed run tried to."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import RESTORE


def watch_restores(session: Session) -> None:
    """Write a site for each such line, with the generator's name in place of a module."""

    def restore(name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        recorder = session.recorder
        # PyTorch puts states back for itself, as in `fork_rng`.
        if recorder and recorder.active and sites.owner_of(sites.caller()) is not sites.FRAMEWORK:
            recorder.site(RESTORE, "arrival", sites.locate(), name)
        return original(*args, **kwargs)

    def watch(name: str, function: str, module: Any) -> None:
        session.patches.wrap(module, function, partial(restore, name))

    for module in torch, torch.random:
        watch("torch", "set_rng_state", module)
    for function in "set_rng_state", "set_rng_state_all":
        watch("torch.cuda", function, torch.cuda)
    for name, function in ("random", "setstate"), ("numpy.random", "set_state"):
        session.patches.on_import(name, partial(watch, name, function))
