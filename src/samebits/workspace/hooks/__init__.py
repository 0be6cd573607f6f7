"""Tells the check of changes from inside Python, for those that the preloaded library cannot see.

Where that library is loaded, only libraries that make their own system calls need a hook.
"""

from __future__ import annotations

from contextlib import suppress

from samebits.probe.session import Session
from samebits.workspace.hooks import libraries
from samebits.workspace.hooks.client import Client
from samebits.workspace.protocol import LIBRARY_PREFIX


def attach(session: Session) -> None:
    """Make this process tell the check of the changes that no preloaded library reports."""
    client = Client(session.supervision.guards, session.control)
    libraries.hook_safetensors(client, session.patches)
    if not _is_preloaded():
        from samebits.workspace.hooks import python, tensorflow

        python.hook(client, session.patches)
        libraries.hook_others(client, session.patches)
        tensorflow.hook(client, session.patches)


def _is_preloaded() -> bool:
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        return f"/{LIBRARY_PREFIX}".encode() in maps.read()
    return False
