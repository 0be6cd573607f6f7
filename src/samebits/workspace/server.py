"""Listens to the processes of one run, and answers each once its change is safe."""

from __future__ import annotations

import os
import secrets
import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from samebits.workspace import protocol
from samebits.workspace.guard import Permit
from samebits.workspace.paths import entry_path, is_within
from samebits.workspace.protocol import Request

_TICK = 0.02  # seconds
_PATIENCE = 5.0  # for a call on the same path; its process may be stopped
_FOLLOW_LINKS = protocol.OPEN, protocol.REWRITE, protocol.APPEND, protocol.UPDATE, protocol.TRUNCATE
_WITH_TWO_PATHS = protocol.RENAME, protocol.EXCHANGE, protocol.LINK


class Server:
    """A thread that takes one request at a time. After any failure it lets nothing through."""

    def __init__(
        self,
        path: str,
        on_request: Callable[[Request], Permit],
        on_tick: Callable[[], object],
        on_failure: Callable[[Request | None, Exception], object],
    ) -> None:
        self._on_request, self._on_tick, self._on_failure = on_request, on_tick, on_failure
        self._listener, self.address = _listen(path)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._received: dict[socket.socket, bytes] = {}
        self._under_way: dict[socket.socket, tuple[list[str], Permit]] = {}
        self._has_failed = self._is_stopping = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Take in what has been sent, and close. The run's processes must have ended."""
        self._is_stopping = True
        self._thread.join()
        self._refuse_all()
        self._selector.close()

    def _serve(self) -> None:
        while (ready := self._selector.select(_TICK)) or not self._is_stopping:
            if not ready:
                self._attempt(None, self._on_tick)
            for key, _ in ready:
                if key.fileobj is self._listener:
                    self._attempt(None, self._accept)
                elif key.fileobj in self._under_way:
                    self._finish(key.fileobj)
                elif key.fileobj in self._received:
                    self._receive(key.fileobj)
            if self._has_failed:
                self._refuse_all()
                return

    def _attempt(self, request: Request | None, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            if not self._has_failed:
                self._has_failed = True
                self._on_failure(request, error)

    def _refuse_all(self) -> None:
        for key in list(self._selector.get_map().values()):
            self._close(key.fileobj)  # type: ignore[arg-type]

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        connection.setblocking(False)
        self._selector.register(connection, selectors.EVENT_READ)
        self._received[connection] = b""
        self._receive(connection)

    def _receive(self, connection: socket.socket) -> None:
        try:
            data = connection.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._received[connection] += data
        fields = os.fsdecode(self._received[connection]).split("\0")[:-1]
        if data and len(fields) < protocol.FIELDS:
            return
        del self._received[connection]
        if len(fields) == protocol.FIELDS and fields[0] == self.address and not self._has_failed:
            request = _parse(*fields[1:])
            self._attempt(request, lambda: self._answer(connection, request))
        if connection not in self._under_way:
            self._close(connection)

    def _answer(self, connection: socket.socket, request: Request) -> None:
        if request.action == protocol.READ:
            self._on_request(request)
            return
        paths = [request.path, *[request.other] * (request.action in _WITH_TWO_PATHS)]
        for other, (theirs, _) in list(self._under_way.items()):
            if any(a and b and (is_within(a, b) or is_within(b, a)) for a in paths for b in theirs):
                self._finish(other)
        permit = self._on_request(request)
        answer = protocol.GO
        if permit.then and request.is_reported:
            self._under_way[connection] = paths, permit
            answer = protocol.DEFERRED if permit.is_deferred else protocol.GO_AND_REPORT
        with suppress(OSError):
            connection.send(answer)

    def _finish(self, connection: socket.socket) -> None:
        """Wait for a call's outcome. A process that was killed has none, and holds nothing open."""
        _, permit = self._under_way.pop(connection)
        connection.settimeout(_PATIENCE)
        try:
            has_worked = connection.recv(1) == protocol.WORKED
        except TimeoutError:
            self._close(connection)  # left unfinished, which counts as doubt
            return
        except OSError:
            has_worked = False
        self._attempt(None, lambda: permit.then and permit.then(has_worked))
        self._close(connection)

    def _close(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        connection.close()


def _listen(path: str) -> tuple[socket.socket, str]:
    if hasattr(socket, "AF_UNIX"):
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
        return listener, path
    # Windows. Any user can reach a port, so the address that each message repeats has a secret.
    listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
    return listener, f"{listener.getsockname()[1]} {secrets.token_hex(16)}"


def _parse(action: str, path: str, other: str, *cache_roots: str) -> Request:
    is_reported = not action.endswith(protocol.UNREPORTED)
    action = action.removesuffix(protocol.UNREPORTED)
    if path and action != protocol.READ:
        path = os.path.realpath(path) if action in _FOLLOW_LINKS else entry_path(path)
    if action in _WITH_TWO_PATHS:
        other = entry_path(other)
    return Request(action, path, other, is_reported, cache_roots)
