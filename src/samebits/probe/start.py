"""The probe's entry point, called by `boot/sitecustomize.py`."""

from __future__ import annotations

from importlib import import_module

from samebits.probe import processes, sites
from samebits.probe.session import Session
from samebits.probe.settings import Settings
from samebits.registry import FILE_HOOKS, PYTHON

current: Session | None = None


def start(settings_path: str) -> None:
    """Put the probe in force in this process, with the settings that the launcher saved."""
    global current
    settings = Settings.load(settings_path)
    current = Session(settings, processes.claim_name(settings.control), began_with_process=True)
    sites.hand_down_main_package()
    processes.follow(current)
    processes.note_restarts(current)
    processes.note_task(current)
    if settings.recording.folder is not None:
        from samebits.probe import threads

        threads.follow(current)
        import_module(PYTHON).attach(current)
    if settings.supervision.guards:
        from samebits.probe import uploads

        import_module(FILE_HOOKS).attach(current)
        uploads.block(current)
    current.install()
    if settings.steering.substitutes:
        from samebits.probe.substitutes import Substitutes

        Substitutes(current)
