"""Notices when the program looks at a file that an earlier run created."""

from __future__ import annotations

import os
import sys
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.session import Session

CAUSE = "persistent-state"
READ, LISTED, LOOKED = WAYS = "reads", "lists", "checks"  # the most telling first


class Inside:
    """Hooks the ways to read, list or check a file, if earlier runs left any behind."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._leftovers = set(session.supervision.leftovers)
        self._by_parent: dict[str, list[str]] = {}
        for path in session.supervision.leftovers:
            self._by_parent.setdefault(os.path.dirname(path), []).append(path)
        if self._leftovers:
            sys.addaudithook(self._audit)
            for name in "stat", "access":
                session.patches.wrap(os, name, self._look)
            for supported in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
                supported.add(os.stat)
            session.patches.on_import("safetensors", self._hook_safetensors)
            session.patches.on_import("h5py", self._hook_h5py)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        opens_to_read = event == "open" and not args[2] & (os.O_WRONLY | os.O_TRUNC)
        if opens_to_read or event == "sqlite3.connect":
            self.notice(args[0], READ)
        elif event in ("os.listdir", "os.scandir") and not isinstance(args[0], int):
            folder = args[0] or "."
            if sites.is_importing(sites.caller()) or sites.caller().f_code.co_name == "_fill_cache":
                return
            for path in [folder, *self._by_parent.get(os.path.realpath(os.fsdecode(folder)), [])]:
                self.notice(path, LISTED)

    def _look(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if args and not self._is_our_own_call():
            self.notice(args[0], LOOKED)
        return original(*args, **kwargs)

    def _is_our_own_call(self) -> bool:
        frame = sys._getframe(3)
        while frame.f_back is not None and sites.owner_of(frame) is sites.STDLIB:
            frame = frame.f_back
        return sites.owner_of(frame) is sites.OURS

    def _hook_safetensors(self, module: Any) -> None:
        def open_file(cls: type, /, *args: Any, **kwargs: Any) -> Any:
            self.notice(args[0] if args else kwargs.get("filename"), READ)
            return cls(*args, **kwargs)

        self._session.patches.wrap_if_present(module, "safe_open", open_file)

    def _hook_h5py(self, module: Any) -> None:
        def open_file(original: Function, file: Any, /, *args: Any, **kwargs: Any) -> None:
            if (*args[1:], kwargs.get("mode", "r"))[0] != "w":
                self.notice((*args, kwargs.get("name"))[0], READ)
            original(file, *args, **kwargs)

        self._session.patches.wrap(module.File, "__init__", open_file)

    def notice(self, path: object, how: str) -> None:
        """Note that the program looks at a path in one of the WAYS, if an earlier run made it."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        try:
            real = leftover = os.path.realpath(os.fsdecode(path))
        except (OSError, ValueError):
            return
        while leftover not in self._leftovers:
            leftover, last = os.path.split(leftover)
            if not last:
                return
        self._session.sight(CAUSE, leftover, sites.locate(), detail=f"{how} {real}")
