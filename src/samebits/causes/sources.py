"""Lets an adapter describe its own sources, so that a cause needs no words for any framework."""

from functools import cache
from importlib import import_module
from typing import NamedTuple

from samebits.registry import FRAMEWORKS


class KnownSource(NamedTuple):
    """A source that is sighted under a fixed name, and what to tell the user of it."""

    name: str
    summary: str = ""
    edit: str = ""
    doubt: str | None = None  # what it does, as a note for runs that agreed all the same
    can_be_held: bool = True
    is_invasive: bool = False  # holding it may stall the program
    is_likely: bool = False
    is_serial_when_held: bool = False
    can_be_pinned: bool = True  # if not, only a recording can hold it


@cache
def framework_sources() -> dict[str, KnownSource]:
    """Gather each adapter's `sources.py` by name. This imports no framework."""
    adapters = (name for name, framework in FRAMEWORKS.items() if framework.namespace)
    modules = (import_module(f"samebits.frameworks.{name}.sources") for name in adapters)
    return {source.name: source for module in modules for source in module.SOURCES}
