"""Tells whose code a statement calls: a library's, or some that reaches outside the program."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from types import FrameType, ModuleType

from samebits.frameworks.python.references import Reference, Scopes
from samebits.probe import sites
from samebits.trace.events import OUTSIDE, Called

# Their results need not follow from their arguments, and no experiment holds them still.
_OUTSIDE_MODULES = {
    *("asyncio", "concurrent", "multiprocessing", "queue", "_queue", "threading", "subprocess"),
    *("http", "socket", "urllib", "secrets", "tempfile", "gc", "resource", "tracemalloc", "psutil"),
}
_SHOWING = re.compile(r"__(str|repr|format|del)__|_array_(str|repr)\w*")  # as `print` does
_PYTHONS_LIBRARIES = "ctypes", "sqlite3"
_OUTSIDE_FUNCTIONS = {"id", "hash", "input", "popen", "system", "stat", "times", "getrandom"}


def called_by(reference: Reference, scopes: Scopes) -> Called | None:
    """Name the function that a call refers to, unless it is the user's or an ordinary one."""
    if not (values := reference.follow(scopes)):
        return None
    name = reference.text.rpartition(".")[2]
    is_method = len(values) <= len(reference.steps)
    for module in _modules_of(values[-1], name if is_method else None):
        package = module.partition(".")[0]
        is_pythons = package in sys.stdlib_module_names
        if package in _OUTSIDE_MODULES or (is_pythons and name in _OUTSIDE_FUNCTIONS):
            return Called(OUTSIDE, reference.text)
        if package in _PYTHONS_LIBRARIES or is_library(module):
            return Called(package.lstrip("_"), name)  # as of `_duckdb`
    return None


def entered(frame: FrameType) -> Called | None:
    """Name the library function that a new frame runs."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    place = f"{sites.owners[frame.f_code.co_filename][1]}:{frame.f_code.co_firstlineno}"
    if package in _OUTSIDE_MODULES or _SHOWING.fullmatch(name := frame.f_code.co_name):
        return None
    return Called(package, name, place)


def is_library(module: str) -> bool:
    """Tell whether a module is an installed one or a compiled one, and not Python's own."""
    if not (file := _file_of(module)):
        return False
    owner = sites.owners[file][0]
    return owner in (sites.LIBRARY, sites.FRAMEWORK) or (
        owner is sites.USER and file.endswith((".so", ".pyd"))
    )


def is_users(kind: type) -> bool:
    """Tell whether the user wrote a class."""
    file = _file_of(str(kind.__module__))
    return sites.owners[file][0] is sites.USER if file else kind.__module__ == "__main__"


def _file_of(module: str) -> str | None:
    found = sys.modules.get(module) or sys.modules.get(module.partition(".")[0])
    return vars(found).get("__file__") if type(found) is ModuleType else None


def _modules_of(value: object, method: str | None) -> list[str]:
    """List the modules that a callable, or the owner of a method, may come from."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return [str(ModuleType.__getattribute__(value, "__name__"))]
    if is_users(kind):
        owners = (base for base in type.mro(kind) if (method or "__call__") in vars(base))
        return [str(next(owners, kind).__module__)]
    modules = [str(kind.__module__)]  # first, since numba's functions claim the user's module
    with suppress(Exception):
        modules.append(str(value.__module__))
        modules.append(str(type(value.__self__).__module__))  # type: ignore[attr-defined]
    return modules
