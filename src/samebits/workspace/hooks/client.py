"""The program's end of the protocol, in Python."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import _exit
from typing import Any

from samebits.workspace import protocol
from samebits.workspace.paths import entry_path

_EXIT_MESSAGE = b"samebits: ended before a change to a file that was not safe\n"


class Client:
    """The sender of this process's messages to every check around it."""

    def __init__(self, addresses: Sequence[str], control: str) -> None:
        import _socket  # a program may replace or block `socket`

        self._socket: Any = _socket
        self._addresses = addresses
        self._ours = os.path.dirname(control)

    def tell(self, action: str, path: str, other: str = "") -> None:
        """Say what is about to happen to an absolute path, and return once that is safe."""
        if path.startswith(self._ours) and action != protocol.REMOVE:
            return
        roots = (os.environ.get(name) for name in protocol.CACHE_VARIABLES)
        fields = [action + protocol.UNREPORTED, path, other]
        fields += [os.path.abspath(root) if root else "" for root in roots]
        for address in self._addresses:
            if not self._send(address, fields, waits=action != protocol.READ):
                os.write(2, _EXIT_MESSAGE)
                _exit(1)

    @contextmanager
    def writing(self, *paths: Any, action: str = protocol.REWRITE) -> Iterator[None]:
        """Announce writes to these files before the block, and their closing after it."""
        named = list(filter(None, map(local_path, paths)))
        for path in named:
            self.tell(action, os.path.realpath(path))
            if os.path.islink(path):  # some libraries replace the link instead
                self.tell(protocol.REMOVE, entry_path(path))
                self.tell(protocol.ATTRIBUTES, entry_path(path))  # what comes there is the run's
        try:
            yield
        finally:
            for path in named:
                self.tell(protocol.CLOSED, os.path.realpath(path))

    def _send(self, address: str, fields: list[str], waits: bool) -> bool:
        port = address.partition(" ")[0]
        family = self._socket.AF_INET if port.isdecimal() else self._socket.AF_UNIX
        with closing(self._socket.socket(family)) as connection:
            connection.settimeout(None)  # whatever default the program has chosen
            try:
                connection.connect(("127.0.0.1", int(port)) if port.isdecimal() else address)
                connection.sendall(os.fsencode("\0".join([address, *fields, ""])))
                return not waits or connection.recv(1) == protocol.GO
            except PermissionError:  # the program has become another user
                return True
            except (ConnectionError, FileNotFoundError):
                return not waits


def local_path(path: Any) -> str | None:
    """Return the absolute path that an argument names, or None for a file object or a URL."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    name = os.fsdecode(path).removeprefix("file://")
    return None if "://" in name or "\0" in name else os.path.join(os.getcwd(), name)
