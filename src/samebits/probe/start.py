"""The probe's entry point, called by `boot/sitecustomize.py`."""

from __future__ import annotations

from samebits.probe import processes, sites
from samebits.probe.session import Session
from samebits.probe.settings import Settings

current: Session | None = None


def start(settings_path: str) -> None:
    global current
    settings = Settings.load(settings_path)
    current = Session(settings, processes.claim_name(settings), began_with_process=True)
    sites.hand_down_main_package()
    processes.follow(current)
    processes.note_restarts(current)
    processes.note_task(current)
    if settings.trace is not None:
        from samebits.probe import threads

        threads.follow(current)
    if settings.vault is not None:
        from samebits.probe import files, uploads

        files.guard(current)
        uploads.block(current)
    current.install()
