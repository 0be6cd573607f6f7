"""What a program's process says to the check before it changes a file, and the answers.

Each message has a connection of its own. It is seven fields, each ended by a zero byte: the address
that it was sent to, an action, a path, a second path, and the folders that CACHE_VARIABLES name.
`preload/messages.h` speaks the same language.
"""

from typing import NamedTuple

ADDRESSES_VARIABLE = "SAMEBITS_GUARDS"  # one for each check around the program, innermost first
CACHE_VARIABLES = "HF_HOME", "TORCH_HOME", "XDG_CACHE_HOME"
LIBRARY_PREFIX = "samebits-preload-"

# Ways to open a file.
READ = "read"  # said afterwards, and not answered
OPEN = "open"  # for reading and writing; WRITE follows before the first write
REWRITE = "rewrite"  # emptying it
APPEND = "append"
UPDATE = "update"

WRITE = "write"  # the path is empty for a removed file; the second is its device and inode
TRUNCATE = "truncate"
ATTRIBUTES = "attributes"  # mode, owner or times
CREATE = "create"  # anything that is not opened for writing, such as a folder
MADE = "made"  # said afterwards, of a temporary file or folder
REMOVE = "remove"
RENAME = "rename"
EXCHANGE = "exchange"
LINK = "link"
EXECUTE = "execute"
CHANGE_USER = "user"  # after which the process cannot reach the check; the path is its program

# After an action, if the sender cannot report how the call went. It may say CLOSED later.
UNREPORTED = " unwatched"
CLOSED = "closed"  # the second path is the inode, if known

# Without an answer the process ends, and leaves the file alone.
GO = b"g"
GO_AND_REPORT = b"r"  # then send WORKED or any other byte, and wait for the connection to close
DEFERRED = b"d"  # the same, and the file has not been copied yet
WORKED = b"1"

FIELDS = 7


class Request(NamedTuple):
    """One message, as the check reads it."""

    action: str
    path: str
    other: str = ""
    is_reported: bool = True  # the sender can say how the call went
    cache_roots: tuple[str, ...] = ("", "", "")
