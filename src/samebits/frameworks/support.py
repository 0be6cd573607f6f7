"""Refuses a version of a framework in which the private hooks are missing or do not fire."""

from __future__ import annotations

import atexit
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from samebits.errors import SamebitsError
from samebits.probe import sites
from samebits.probe.session import Session
from samebits.trace.events import Failure

_warned: set[str] = set()


class Support:
    """Tries one framework's private names, written as `package.module:Class.attribute`."""

    def __init__(self, session: Session, name: str, version: str, tested: str) -> None:
        self._session = session
        self._refusal = f"samebits cannot follow {name} {version}, only versions like {tested}"

    def require(self, names: Iterable[str]) -> None:
        """Raise the refusal unless all these names are there."""
        if missing := first_missing(names):
            raise self.error(f"it has no {missing}")

    def require_on_import(self, module: str, names: Iterable[str]) -> None:
        """Require these names once the program has imported their module, and let it go on."""
        session = self._session
        # A mode that a call from Python switched on has no launcher to tell, and has returned.
        can_only_warn = not (session.control or session.recorder or module in sys.modules)

        def try_names(imported: object) -> None:
            if not can_only_warn:
                self.require(names)
            elif missing := first_missing(names):
                _warn_once(str(self.error(f"it has no {missing}")))

        session.patches.on_import(module, try_names)

    def has(self, names: Iterable[str], is_in_use: Callable[[], bool]) -> bool:
        """Tell whether all these names are there. If not, refuse a program that uses the framework.

        Unless the program's own line imported it, the refusal waits until the program ends.
        """
        if (missing := first_missing(names)) is None:
            return True
        error = self.error(f"it has no {missing}")
        session = self._session
        if session.recorder and session.began_with_process and sites.locate().library is None:
            raise error

        # Some libraries import every framework that is installed, whichever the program uses.
        def verdict() -> Iterator[Failure]:
            with suppress(Exception):
                if not is_in_use():
                    return
            yield Failure(str(error))

        if session.recorder is not None:
            session.recorder.closing_events.append(verdict)
        elif session.modes.pins:
            atexit.register(_warn_of_pins, verdict)
        return False

    def error(self, why: str) -> SamebitsError:
        """Return the refusal of this version, for the given reason."""
        return SamebitsError(f"{self._refusal}: {why}")


def first_missing(names: Iterable[str]) -> str | None:
    """Return the first of these names that is not there, in dotted form, or None."""
    for name in names:
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            return name.replace(":", ".")
    return None


def _warn_of_pins(verdict: Callable[[], Iterable[Failure]]) -> None:
    for failure in verdict():
        _warn_once(f"no pin reached it, since {failure.text}")


def _warn_once(text: str) -> None:
    if text not in _warned:
        _warned.add(text)
        print(f"samebits: warning: {text}", file=sys.stderr)
