"""Puts the PyTorch adapter together, once the version is known to have what it needs."""

from __future__ import annotations

from functools import partial
from importlib import import_module

from samebits.frameworks.torch import compiler, digest, environment
from samebits.frameworks.torch.cuda import rehearsal
from samebits.frameworks.torch.module_calls import ModuleCalls
from samebits.frameworks.torch.recording import existing_models, exports, graphs, regions, roles
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.recording.fast_tracer import FastTracer
from samebits.frameworks.torch.recording.forecast import Forecast
from samebits.frameworks.torch.recording.foreign import ForeignKernels
from samebits.frameworks.torch.recording.kept import KeptTensors
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.outcomes import Outcomes
from samebits.frameworks.torch.recording.reads import Reads
from samebits.frameworks.torch.recording.sketches import Sketches
from samebits.frameworks.torch.recording.steps import Steps
from samebits.probe.session import Session
from samebits.trace.events import Simulated


def attach(session: Session) -> None:
    """Start the parts that the session calls for: recording, the causes' hooks and the modes."""
    compiler.keep_out_of_dynamo(session)
    environment.follow(session)
    outcomes = tracer = None
    if session.recorder is not None:
        context, provenance = Context(), Provenance(session)
        calls = ModuleCalls(session.patches)
        sketches = Sketches(session, context, provenance, calls)
        outcomes = session.outcomes["torch"] = Outcomes(session, context, provenance, sketches)
        Reads(session, outcomes, provenance)
        exports.follow(session, outcomes)
        kept = KeptTensors(session, context, provenance, sketches)
        graphs.follow(session, context, Steps(session, outcomes, context, kept))
        digest.follow(session)
        rehearsal.tell(partial(_note_rehearsal, session), session.patches)
        roles.follow(session)
        if session.recording.level == "ops":
            tracer = FastTracer(session, context, provenance, outcomes)
            regions.follow(tracer, session.patches)
            ForeignKernels(session, tracer, provenance)
    if session.modes.rehearses:
        rehearsal.begin(session.patches)
    session.attach_hooks(__package__, tracer)
    if session.supervision.restores_existing_models:
        existing_models.protect(session, tracer)
    if tracer is not None:
        if session.recording.capture is not None:
            import_module(f"{__package__}.repro.capture").attach(session, tracer)
        if noise := session.steering.noise:
            import_module(f"{__package__}.noise").add(noise, tracer)
        Forecast(session, tracer)  # last, so that it sees the program's own settings
        tracer.start()
    # Imported only when they are wanted, since this runs in every program.
    if session.modes.is_hardware_invariant:
        from samebits.frameworks.torch.arithmetic import mode

        mode.begin(session.patches)
    if session.modes.is_batch_invariant:
        from samebits.frameworks.torch.batch import invariant

        invariant.begin(session.patches)
    if outcomes is not None and session.checking and session.began_with_process:
        from samebits.frameworks.torch.batch.models import Models

        Models(session, outcomes, provenance, calls)


def _note_rehearsal(session: Session) -> None:
    if session.recorder is not None:
        session.recorder.once(Simulated("cuda"))
