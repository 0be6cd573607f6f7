"""Notices the modules that a library writes or fetches, and loads from outside its own folder.

They would pass for the user's code, and their names often change from run to run.
"""

import os
import sys
import time
from collections.abc import Sequence
from functools import partial
from importlib.machinery import SourceFileLoader
from types import FrameType
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function, Patches

# Modules and packages that load the user's own code, or a translation of it.
go_betweens = set(sites.RUNNERS)


def watch(patches: Patches, leftovers: Sequence[str]) -> None:
    """Tell `sites` of each such module. `leftovers` is what a check's earlier runs created."""
    # Every module's source gets such a loader, before any of its code runs.
    patches.wrap(SourceFileLoader, "__init__", partial(_on_load, time.time(), leftovers))


def _on_load(
    began: float,
    leftovers: Sequence[str],
    original: Function,
    loader: Any,
    /,
    *args: Any,
    **kw: Any,
) -> None:
    original(loader, *args, **kw)
    file = loader.path
    if not isinstance(file, str) or sites.is_installed(file):
        return
    asker, is_by_name = _who_asks(sys._getframe(1))
    if asker is None or not _is_a_librarys(asker):
        return
    path = os.path.realpath(file)
    try:
        is_new = os.stat(path).st_mtime > began or _is_left_over(path, leftovers)
        if is_new or _is_fetched(path, asker, is_by_name):
            sites.owners.generated.add(path)
    except (OSError, ValueError):  # the import will say what is wrong
        return


def _who_asks(start: FrameType) -> tuple[FrameType | None, bool]:
    """Find the frame that wants the module, and tell whether it gave a name rather than a path."""
    asker, is_by_name = None, False
    frame: FrameType | None = start
    while frame is not None:
        owner, function = sites.owner_of(frame), frame.f_code.co_name
        if owner is sites.STDLIB and function == "_find_spec":
            asker, is_by_name = None, True  # what ran so far was an import hook
        elif owner not in (sites.STDLIB, sites.OURS):
            asker = asker or frame
            if owner is sites.USER or is_by_name or function == "<module>":
                break
        frame = frame.f_back
    return asker, is_by_name


def _is_a_librarys(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    is_go_between = not go_betweens.isdisjoint([module, module.partition(".")[0]])
    return sites.owner_of(frame) is not sites.USER and not is_go_between


def _is_left_over(path: str, leftovers: Sequence[str]) -> bool:
    """Whether an earlier run made the file, other than as part of a copy of the whole program."""
    return any(_lies_in(path, made) and not _lies_in(_script(), made) for made in leftovers)


def _is_fetched(path: str, asker: FrameType, is_by_name: bool) -> bool:
    """Whether a file that was there before the run is one that the library keeps for itself."""
    asking_file = sites.owners[asker.f_code.co_filename][1]
    if asking_file in sites.owners.generated and _lies_in(path, os.path.dirname(asking_file)):
        return True
    cache = os.path.realpath(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if _lies_in(path, cache) and not _lies_in(_script(), cache):
        return True
    is_in_project = _lies_in(path, os.getcwd()) or _lies_in(path, os.path.dirname(_script()))
    return not (is_by_name or is_in_project or _was_handed_over(path, asker))


def _was_handed_over(path: str, asker: FrameType) -> bool:
    """Whether the command line, or the user's call of the library, names the file or its folder."""
    entry, frame = asker, asker.f_back
    while frame is not None and (owner := sites.owner_of(frame)) is not sites.USER:
        entry = entry if owner in (sites.STDLIB, sites.OURS) else frame
        frame = frame.f_back
    code = entry.f_code
    arguments = map(
        entry.f_locals.get, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    )
    words = [word.rpartition("=")[2] for word in sys.argv]
    words += [os.fsdecode(value) for value in arguments if isinstance(value, (str, os.PathLike))]
    named = {os.path.realpath(word) for word in words if word}
    return not named.isdisjoint([path, os.path.dirname(path)])


def _script() -> str:
    return os.path.realpath(getattr(sys.modules["__main__"], "__file__", None) or "script")


def _lies_in(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)
