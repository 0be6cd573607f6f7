"""What makes a sample depend on its batch: finding it, and the operations that remove it."""

from __future__ import annotations

from samebits.probe.session import Session


def attach(session: Session) -> None:
    """Each part is imported only when it is wanted, since this runs in every program."""
    if session.settings.is_batch_invariant:
        from samebits.batch import invariant

        invariant.begin(session.patches)
    if session.checking and session.began_with_process and session.recorder is not None:
        from samebits.batch.models import Models

        Models(session)
