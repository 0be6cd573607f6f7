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

_warned: set[Failure] = set()


class Support:
    def __init__(self, session: Session, name: str, version: str, tested: str) -> None:
        self._session = session
        self._refusal = f"samebits cannot follow {name} {version}, only versions like {tested}"

    def has(self, names: Iterable[str], is_in_use: Callable[[], bool]) -> bool:
        """Whether all these are there. Names are written `package.module:Class.attribute`."""
        if (missing := next(filter(_is_missing, names), None)) is None:
            return True
        error = self.error(f"it has no {missing.replace(':', '.')}")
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
            atexit.register(_warn_once, verdict)
        return False

    def error(self, why: str) -> SamebitsError:
        return SamebitsError(f"{self._refusal}: {why}")


def _warn_once(verdict: Callable[[], Iterable[Failure]]) -> None:
    for failure in set(verdict()) - _warned:
        _warned.add(failure)
        print(f"samebits: warning: no pin reached it, since {failure.text}", file=sys.stderr)


def _is_missing(name: str) -> bool:
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return True
    return False
