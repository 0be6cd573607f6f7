"""Sorts directory listings when pinned, and reorders them under `--vary fs-order`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

CAUSE = "fs-order"


class Inside:
    """Hooks the functions that list a directory."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # `glob`, `os.walk` and `pathlib` are all built on these two.
        session.patches.wrap(os, "listdir", self._listdir)
        session.patches.wrap(os, "scandir", self._scandir)
        os.supports_fd.update((os.listdir, os.scandir))

    def _listdir(self, original: Function, /, *args: Any, **kwargs: Any) -> list[Any]:
        return self.arranged(original(*args, **kwargs), lambda name: name)

    def _scandir(self, original: Function, /, *args: Any, **kwargs: Any) -> _Entries:
        with original(*args, **kwargs) as entries:
            return _Entries(self.arranged(list(entries), lambda entry: entry.name))

    def arranged(self, items: list[Any], name_of: Function) -> list[Any]:
        """Put a listing in the order that this run calls for, record it, and return it."""
        session, caller = self._session, sites.caller()
        where = sites.locate(caller)
        source = str(where)
        if session.holds(CAUSE, source, where):
            items.sort(key=name_of)
        elif where.file is None or sites.is_importing(caller):
            return items
        elif CAUSE in session.steering.vary and session.steering.variant == 1:
            items.reverse()
        elif CAUSE in session.steering.vary and session.steering.variant:
            items.sort(key=name_of, reverse=True)  # sure to differ from the held order
        if len(items) > 1:
            session.sight(CAUSE, source, where, [name_of(item) for item in items])
        return items


class _Entries:
    """What `os.scandir` returns."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
