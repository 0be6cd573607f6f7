"""Tells the user's code from everyone else's, and finds the user's line on a stack."""

import os
import sys
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

from samebits.trace.sources import is_cell, mark_of

USER, LIBRARY, FRAMEWORK, STDLIB, OURS = "user", "library", "framework", "stdlib", "ours"

_OUR_FOLDER = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_STDLIB_FOLDER = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_SCRIPTS_FOLDER = os.path.realpath(os.path.dirname(sys.executable))
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
# Packages that run code which lies elsewhere.
RUNNERS = "ipykernel", "ipykernel_launcher", "pytest", "_pytest", "coverage"
_MAIN_VARIABLE = "SAMEBITS_MAIN_PACKAGE"


class Where(NamedTuple):
    """The user's innermost line on a stack, and the library's FILE:LINE that it called, if any."""

    file: str | None = None
    line: int | None = None
    library: str | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class _Owners(dict[str, tuple[str, str]]):
    """Maps a code object's file name to its owner and its real path."""

    def __init__(self) -> None:
        super().__init__()
        self.frameworks: set[str] = set()
        self.generated: set[str] = set()  # modules that a library wrote or fetched, and loaded

    def __missing__(self, filename: str) -> tuple[str, str]:
        path = filename if filename.startswith("<") else os.path.realpath(filename)
        owner = self._owner(path)
        if owner is USER and (path in self.generated or _looks_generated(filename)):
            owner = LIBRARY
        entry = self[filename] = owner, path
        return entry

    def _owner(self, path: str) -> str:
        if path.startswith("<"):
            typed_in = path == "<stdin>" or (path == "<string>" and _runs_users_string())
            return USER if typed_in or path.startswith("<ipython") else STDLIB
        if path.startswith(_OUR_FOLDER):
            return OURS
        imported = (name for name in self.frameworks if sys.modules.get(name))
        if any(path.startswith(_folder_of(name)) for name in imported):
            return FRAMEWORK
        if _is_inductors(path) or _is_console_script(path):
            return STDLIB
        if (package := installed_package(path)) is not None:
            return USER if package == _main_package else LIBRARY
        return STDLIB if path.startswith(_STDLIB_FOLDER) else USER


def _looks_generated(filename: str) -> bool:
    """Whether running code, whose loading was not seen, shows that no person keeps it in a file."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename != filename:
        frame = frame.f_back
    if frame is None or filename.startswith("<") or is_cell(filename):
        return False
    if (names := frame.f_globals).get("__name__") in ("__main__", "__mp_main__"):
        return False
    file = os.path.basename(filename)
    is_temporary = _is_temporary(filename)
    if "__file__" not in names or os.path.basename(str(names["__file__"])) != file:
        return is_temporary or not os.path.exists(filename)  # a string, given to `exec`
    if (spec := names.get("__spec__")) is None:
        return False
    module = str(getattr(spec, "name", "")).rpartition(".")[2]  # by which no import would find it
    return is_temporary and module != file.removesuffix(".py")


def _is_temporary(path: str) -> bool:
    """Whether the file is as `tempfile` makes them: in its folder, and only for its owner."""
    if os.path.dirname(path) != getattr(sys.modules.get("tempfile"), "tempdir", None):
        return False
    try:
        return not os.stat(path).st_mode & 0o077
    except OSError:
        return True


def _is_inductors(path: str) -> bool:
    if cache := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
        return path.startswith(os.path.realpath(cache) + os.sep)
    return f"{os.sep}torchinductor_" in path


def _is_console_script(path: str) -> bool:
    return os.path.dirname(path) == _SCRIPTS_FOLDER and not path.endswith(".py")


def _folder_of(package: str) -> str:
    return os.path.dirname(os.path.realpath(sys.modules[package].__file__ or "")) + os.sep


def is_installed(path: str) -> bool:
    """Tell, without asking the file system, whether a file is Python's own or a package's."""
    return path.startswith(_STDLIB_FOLDER) or installed_package(path) is not None


def installed_package(path: str) -> str | None:
    """Return the name of the installed package that a file belongs to, or None."""
    parts = path.split(os.sep)
    for index in range(len(parts) - 2, -1, -1):
        if parts[index] in _PACKAGE_FOLDERS:
            return parts[index + 1].removesuffix(".py")
    return None


def _is_multiprocessing_child() -> bool:
    """Whether `multiprocessing` started this Python, or loky, which joblib uses."""
    words = _interpreter_words()
    is_lokys = "loky.backend." in "".join(words[-1:])
    return is_lokys or any(word.startswith("from multiprocessing.") for word in sys.orig_argv)


def _runs_users_string() -> bool:
    return "-c" in _interpreter_words() and not _is_multiprocessing_child()


def _interpreter_words() -> list[str]:
    """Return the command line up to and including the script, the module or the code string."""
    return sys.orig_argv[: len(sys.orig_argv) - _ARGUMENT_COUNT]


def _find_main_package() -> str | None:
    """Name the installed package that `-m` or a console script runs. It counts as the user's."""
    if _is_multiprocessing_child():
        return os.environ.get(_MAIN_VARIABLE)
    *options, target = _interpreter_words() or [""]
    if options[-1:] == ["-m"] or target.startswith("-m"):
        return target.removeprefix("-m").partition(".")[0]
    folder = os.path.basename(os.path.dirname(target))
    if folder in ("bin", "Scripts") and not target.endswith(".py"):
        try:
            with open(target, encoding="utf-8", errors="replace") as script:
                imports = [line.split()[1] for line in script if line.startswith("from ")]
        except (OSError, IndexError):
            return None
        return imports[-1].partition(".")[0] if imports else None
    return installed_package(os.path.realpath(target))


_ARGUMENT_COUNT = max(len(sys.argv) - 1, 0)
_main_package = _find_main_package()
if _main_package in RUNNERS:
    _main_package = None
owners = _Owners()
# For each file that a framework has generated from another, where each of its lines came from.
originals: dict[str, dict[int, tuple[str, int]]] = {}


def runs_users_script() -> bool:
    """Tell whether this Python was started on a `.py` file of the user's."""
    return sys.argv[0].endswith(".py") and owners[sys.argv[0]][0] is USER


def is_before_program() -> bool:
    """Tell whether Python is still starting, or importing the packages around the `-m` module."""
    site = getattr(sys.modules.get("site"), "__spec__", None)
    return sys.argv[:1] == ["-m"] or getattr(site, "_initializing", False)


def hand_down_main_package() -> None:
    """Tell the children of `multiprocessing` which installed package counts as the user's."""
    if _main_package:
        os.environ[_MAIN_VARIABLE] = _main_package


def owner_of(frame: FrameType) -> str:
    """Return whose code a frame runs: USER, LIBRARY, FRAMEWORK, STDLIB or OURS."""
    return owners[frame.f_code.co_filename][0]


def caller() -> FrameType:
    """Return the nearest frame that is not ours."""
    frame = sys._getframe(1)
    while frame.f_back is not None and owner_of(frame) is OURS:
        frame = frame.f_back
    return frame


def direct_caller() -> FrameType:
    """Return the frame that called a wrapped function.

    Only the replacement that was given to `Patches.wrap` may call this.
    """
    wrapper = sys._getframe(2)
    return wrapper.f_back or wrapper


def locate(start: FrameType | None = None) -> Where:
    """Find the user's innermost line, and the innermost library line that it called."""
    library = None
    frame: FrameType | None = start or sys._getframe(1)
    while frame is not None:
        owner, path = owners[frame.f_code.co_filename]
        line = frame.f_lineno
        if path in originals:
            file, line = originals[path].get(line, ("<generated>", 0))
            owner, path = owners[file]
        if owner is USER:
            return Where(path, line, library)
        if owner is LIBRARY and library is None:
            library = f"{path}:{line}"
        frame = frame.f_back
    return Where(library=library)


def locate_among(lines: Iterable[tuple[str, int]]) -> Where:
    """Do as `locate` does for a saved stack of (file, line) pairs, given innermost first."""
    library = None
    for file, line in lines:
        owner, path = owners[file]
        if owner is USER:
            return Where(path, line, library)
        if owner is LIBRARY and library is None:
            library = f"{path}:{line}"
    return Where(library=library)


def entered() -> str:
    """Name the libraries' functions that the user's innermost line is in, the outermost first."""
    names = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (owner := owner_of(frame)) is not USER:
        if owner is LIBRARY:
            names.append(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}")
        frame = frame.f_back
    return " ".join(dict.fromkeys(reversed(names)))


def name_of_line() -> str:
    """Return a name for the user's current line that stays the same when the line moves."""
    import linecache

    file, line, _ = locate()
    return str(mark_of(linecache.getline(file or "", line or 0).encode(errors="replace")) or line)


def is_called_back() -> bool:
    """Tell whether a framework runs this code on a thread of its own, in the middle of a call."""
    import threading

    if not isinstance(threading.current_thread(), threading._DummyThread):
        return False
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    return owner_of(frame) is FRAMEWORK


def is_importing(start: FrameType) -> bool:
    """Tell whether a library is being imported between this frame and the user's code."""
    frame: FrameType | None = start
    while frame is not None and owner_of(frame) is not USER:
        if frame.f_code.co_name == "_find_and_load":
            return True
        frame = frame.f_back
    return False
