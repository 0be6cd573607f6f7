"""What the launcher tells the probe, and the files through which they signal each other."""

import json
import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

from samebits.trace.events import Level

SETTINGS_VARIABLE = "SAMEBITS_SETTINGS"  # the path of the settings file, in the control folder
NAME_VARIABLE = "SAMEBITS_NAME"  # the name that a process's parent gave it
HASH_SEED_VARIABLE = "SAMEBITS_HASH_SEED"  # equals PYTHONHASHSEED where samebits chose that
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")

# Files in the control folder.
STOP = "stop"  # from the launcher: halt at the next good moment
TRACED = ".traced"  # after the pid of a process in which the probe runs
COMPUTING = ".computing"  # from a process that has begun its tensor work
WORKING = ".working"  # from a process that has had an outcome
PARKED = ".parked"  # from a process that has halted and waits to be killed
RANK = ".rank"  # after the pid of one of several ranks; holds which
FINISHED = ".finished"  # after the pid of a process whose recording ended without an error
FAILED = ".failed"  # from a process in which the probe broke; holds the reason
WARNED = ".warned"  # from a process that has something to tell the user; holds it
UNLOADED = ".unloaded"  # from a Python in which the probe could not start; holds the reason
REACHED = ".reached"  # after the position of a pin whose place was reached

# What a capture leaves in its folder.
SCRIPT, TENSORS = "repro.py", "repro.safetensors"
UNSAVED = "unsaved"  # instead of them; holds the reason

ZOOMED = ".npz"  # beside the trace of a process that zoomed: gradients, and how exact it was

ANY_SOURCE = "*"
BATCH = "batch"  # what can be varied beside the causes


class Place(NamedTuple):
    file: str
    line: int

    def matches(self, file: str | None, line: int | None) -> bool:
        """A relative place matches by its last components, since the program may change folder."""
        if line != self.line or file is None:
            return False
        return file == self.file or file.endswith(os.sep + self.file)


class Pin(NamedTuple):
    cause: str
    place: Place | None = None


class Unit(NamedTuple):
    """The smallest thing that an experiment holds or frees: one source at one line."""

    cause: str
    source: str
    file: str | None
    line: int | None


class Mark(NamedTuple):
    """How far a process has come. Marks order as tuples do."""

    steps: int
    reads: int  # leaving values since the last step


class Capture(NamedTuple):
    """One call of an operation, to be saved as a script."""

    folder: str  # a scratch folder of the launcher's
    trials: Sequence[str]  # how the script is to show the difference
    op: str | None = None  # None for whichever the batch check blames
    call: int | None = None  # its identity; without one, the first call at `place`
    place: Place | None = None


class Zoom(NamedTuple):
    """A call to look at closely: the inside of a compiled one, or the backward pass around it."""

    op: str
    file: str | None
    line: int | None
    nth: int  # calls of this operation at this line come before it


class Settings(NamedTuple):
    control: str = ""
    trace: str | None = None  # the folder to record into
    level: Level = "ops"
    seed: int = 0
    pins: tuple[Pin, ...] = ()
    steps: int | None = None
    rehearses: bool = False  # CUDA, on the CPU
    is_batch_invariant: bool = False
    is_portable: bool = False  # the CPU uses the digest that other devices do
    capture: Capture | None = None
    holds_all_tasks: bool = False  # the recorded command is all of its job

    # The rest is for `check` alone.
    checker: int | None = None  # its pid; without one the program is never cut short or steered
    limits: tuple[tuple[str, Mark], ...] = ()  # by process name
    variant: int = 0  # which way to choose what the program leaves undefined
    vary: tuple[str, ...] = ()
    held: tuple[tuple[str, str], ...] = ()  # (cause, source) pairs that an experiment holds still
    free: tuple[Unit, ...] = ()  # exceptions to `held`
    batch_test: Literal["training", "inference"] | None = None  # on each model's first batch
    repeat: tuple[str, int] | None = None  # an operation to repeat, and its call's key
    zoom: Zoom | None = None
    guards: tuple[str, ...] = ()  # addresses at which to announce changes to files
    spares_existing_models: bool = False  # a function is checked, in the process that has them
    leftovers: tuple[str, ...] = ()  # what earlier runs created

    @property
    def path(self) -> str:
        return os.path.join(self.control, f"settings-{os.getpid()}.json")

    def save(self) -> str:
        with open(self.path, "w", encoding="ascii") as file:
            json.dump(self._asdict(), file)
        return self.path

    @classmethod
    def load(cls, path: str) -> "Settings":
        with open(path, encoding="ascii") as file:
            fields = json.load(file)
        capture = fields["capture"] and Capture(*fields["capture"])
        return cls(**fields)._replace(
            capture=capture and capture._replace(place=capture.place and Place(*capture.place)),
            zoom=fields["zoom"] and Zoom(*fields["zoom"]),
            pins=tuple(Pin(cause, place and Place(*place)) for cause, place in fields["pins"]),
            limits=tuple((name, Mark(*mark)) for name, mark in fields["limits"]),
            held=tuple((cause, source) for cause, source in fields["held"]),
            free=tuple(Unit(*unit) for unit in fields["free"]),
        )

    def signal(self, name: str, text: str = "") -> None:
        """Leave a file for the other side. Its absence is noticed there, so failing is silent."""
        try:
            with open(
                os.path.join(self.control, name), "w", encoding="utf-8", errors="replace"
            ) as file:
                file.write(text)
        except OSError:
            pass
