"""The PyTorch adapter."""

from __future__ import annotations

from importlib import import_module, util

from samebits.frameworks.torch import compiler, existing, files, roles
from samebits.frameworks.torch.context import Context
from samebits.frameworks.torch.leaving import Leaving
from samebits.frameworks.torch.memory import Ledger
from samebits.frameworks.torch.outcomes import Outcomes
from samebits.frameworks.torch.steps import Steps
from samebits.frameworks.torch.tracer import Tracer
from samebits.probe.session import Session


def attach(session: Session) -> None:
    compiler.keep_out_of_dynamo(session)
    if session.settings.vault is not None:
        files.announce_writes(session.patches)
    tracer = None
    if session.recorder is not None:
        context, ledger = Context(), Ledger(session)
        outcomes = session.outcomes["torch"] = Outcomes(session, context, ledger)
        Leaving(session, outcomes, ledger)
        Steps(session, outcomes, context)
        roles.follow(session)
        if session.settings.level == "ops":
            tracer = Tracer(session, context, ledger)
    for name, inside in session.watchers.items():
        hook = f"{__name__}.hooks.{name.replace('-', '_')}"
        if util.find_spec(hook):
            import_module(hook).attach(inside, session, tracer)
    if session.settings.spares_existing_models:
        existing.spare(session, tracer)
    if tracer is not None:
        tracer.start()
