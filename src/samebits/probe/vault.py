"""The layout of a vault: the folder that holds the originals of the files that a run touches.

The probe fills it and the launcher empties it. Each path has one entry, a folder that appears
whole or not at all.
"""

import json
import os
import stat
from typing import Literal, NamedTuple

ABOUT = "about.json"
ORIGINAL = "original"
LEFT = "left.json"  # the states in which the program may have left it; absent while it writes
FOREIGN = "foreign"  # someone else's version, which the program then overwrote
WAS_READ = "read"
UNFINISHED = ".unfinished"

# "transient" did not exist before either, but must not stay once the originals are back.
Kind = Literal["created", "transient", "file", "folder", "link", "hidden"]
State = list[int] | None  # None for a file that does not exist


class Entry(NamedTuple):
    path: str
    kind: Kind
    mode: int = 0
    times: tuple[int, int] = (0, 0)  # of access and modification
    state: State = None
    target: str = ""  # of a link


def entry_folder(vault: str, path: str) -> str:
    import hashlib

    return os.path.join(vault, hashlib.sha256(os.fsencode(path)).hexdigest()[:32])


def state_of(path: str) -> State:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def describe(path: str, if_absent: Kind) -> Entry:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return Entry(path, if_absent)
    about = stat.S_IMODE(status.st_mode), (status.st_atime_ns, status.st_mtime_ns), state_of(path)
    if stat.S_ISLNK(status.st_mode):
        return Entry(path, "link", *about, os.readlink(path))
    return Entry(path, "folder" if stat.S_ISDIR(status.st_mode) else "file", *about)


def write_json(folder: str, name: str, value: object) -> None:
    path = os.path.join(folder, name)
    unfinished = f"{path}.{os.getpid()}{UNFINISHED}"
    with open(unfinished, "w", encoding="ascii") as file:
        json.dump(value, file)
    os.replace(unfinished, path)


def read_entry(folder: str) -> Entry:
    with open(os.path.join(folder, ABOUT), encoding="ascii") as file:
        return Entry(*json.load(file))


def was_changed_by_another(folder: str, path: str) -> bool | None:
    """None when the program still had the file open, so that nobody can tell."""
    try:
        with open(os.path.join(folder, LEFT), encoding="ascii") as file:
            return state_of(path) not in json.load(file)
    except FileNotFoundError:
        return None
