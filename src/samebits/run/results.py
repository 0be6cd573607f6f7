"""Records what a checked function returns, part by part."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from numbers import Number
from types import SimpleNamespace
from typing import Any

import numpy as np

from samebits.frameworks.python.readers.table import is_librarys_result
from samebits.frameworks.python.values import look
from samebits.probe import sites
from samebits.probe.session import Session
from samebits.trace import digest
from samebits.trace.events import Note

_UNBOUNDED = 1 << 60  # a sample would be no ground for "identical"


def record_result(session: Session, value: Any, holders: Set[int] = frozenset()) -> bool:
    """Record each part of a value as an outcome, and tell whether any could be recorded.

    `holders` are the ids of the containers around it, by which a cycle is cut.
    """
    recorder = session.recorder
    assert recorder is not None
    if (plain := _digest_of_plain(value)) is not None:
        recorder.outcome(recorder.site("return", "outcome", sites.locate()), plain, [])
        return True
    if value is None or id(value) in holders:
        return False
    if any(framework.returned(value) for framework in session.outcomes.values()):
        return True
    if is_seen := is_librarys_result(value):
        seen = look(value, budget=_UNBOUNDED)
        recorder.outcome(recorder.site("return", "outcome", sites.locate()), seen.digest, [])
        if seen.is_whole and not seen.is_opaque:
            return True
    if (parts := _parts(value)) is None:
        kind, which = type(value).__name__, "part of which" if is_seen else "which"
        recorder.once(Note(f"warning: the result holds a `{kind}`, {which} was not compared"))
    recorded = [record_result(session, part, holders | {id(value)}) for part in parts or ()]
    if any(recorded) and isinstance(value, Mapping):  # keys alone would be no ground for agreeing
        record_result(session, list(value), holders | {id(value)})
    return is_seen or any(recorded)


def _parts(value: Any) -> Iterable[object] | None:
    if isinstance(value, (Mapping, Sequence)):
        return value.values() if isinstance(value, Mapping) else value
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, Set):  # whose order is no part of its value
        known = _digests_of_plain(value)
        return None if known is None else sorted(known)
    if isinstance(value, np.ndarray):  # of objects; a large table is one outcome, if it can be
        known = _digests_of_plain(value.flat)
        return value.flat if known is None else [str(known)]
    if _is_users(type(value)) and hasattr(value, "__dict__"):
        return list(vars(value).values())
    if hasattr(type(value), "__array__"):
        with suppress(Exception):
            return [np.asarray(value)]
    return None  # a library's other objects may be full of timers and addresses


def _is_users(kind: type) -> bool:
    if kind is SimpleNamespace:
        return True
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return sites.owners[file][0] is sites.USER if file else kind.__module__ == "__main__"


def _digests_of_plain(values: Iterable[object]) -> list[int] | None:
    found = [_digest_of_plain(value) for value in values]
    return None if None in found else [known for known in found if known is not None]


def _digest_of_plain(value: object) -> int | None:
    if isinstance(value, (np.ndarray, np.generic)) and not value.dtype.hasobject:
        return digest.of_values((str(value.dtype), value.shape, digest.of_bytes(value.tobytes())))
    is_plain = isinstance(value, (Number, str, bytes, bytearray, range))
    return digest.of_values(value) if is_plain else None
