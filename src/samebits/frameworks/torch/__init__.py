"""The PyTorch adapter."""

from __future__ import annotations

from functools import partial
from importlib import import_module

from samebits.cuda import rehearsal
from samebits.frameworks.torch import (
    compiler,
    digest,
    environment,
    existing,
    graphs,
    regions,
    roles,
)
from samebits.frameworks.torch.context import Context
from samebits.frameworks.torch.forecast import Forecast
from samebits.frameworks.torch.leaving import Leaving
from samebits.frameworks.torch.memory import Ledger
from samebits.frameworks.torch.outcomes import Outcomes
from samebits.frameworks.torch.steps import Steps
from samebits.frameworks.torch.tracer import Tracer
from samebits.probe.session import Session
from samebits.trace.events import Simulated


def attach(session: Session) -> None:
    compiler.keep_out_of_dynamo(session)
    environment.follow(session)
    tracer = None
    if session.recorder is not None:
        context, ledger = Context(), Ledger(session)
        outcomes = session.outcomes["torch"] = Outcomes(session, context, ledger)
        Leaving(session, outcomes, ledger)
        graphs.follow(session, context, Steps(session, outcomes, context))
        digest.follow(session)
        rehearsal.tell(partial(_note_rehearsal, session), session.patches)
        roles.follow(session)
        if session.settings.level == "ops":
            tracer = Tracer(session, context, ledger)
            regions.follow(tracer, session.patches)
    if session.settings.rehearses:
        rehearsal.begin(session.patches)
    session.attach_hooks(__name__, tracer)
    if session.settings.spares_existing_models:
        existing.spare(session, tracer)
    if tracer is not None:
        if session.settings.capture is not None:
            import_module(f"{__name__}.capture").attach(session, tracer)
        Forecast(session, tracer)  # last, so that it sees the program's own settings
        tracer.start()


def _note_rehearsal(session: Session) -> None:
    if session.recorder is not None:
        session.recorder.once(Simulated("cuda"))
