"""What the launcher tells the probe, in four groups."""

import os
import pickle
from collections.abc import Sequence
from typing import Literal, NamedTuple

from samebits.probe.places import Hold, Pin, Place, Unit
from samebits.trace.events import Level, Phase

SETTINGS_VARIABLE = "SAMEBITS_SETTINGS"  # the path of the settings file, in the control folder
NAME_VARIABLE = "SAMEBITS_NAME"  # the name that a process's parent gave it
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")

# What a capture leaves in its folder.
SCRIPT, TENSORS = "repro.py", "repro.safetensors"
UNSAVED = "unsaved"  # instead of them; holds the reason

BATCH = "batch"  # what can be varied beside the causes
RESTART = "restart"
SEED_WATCHER = "__samebits_seed__"  # the builtin through which a patch's seeds are passed


def copy_of(number: int, control: str) -> str:
    """Name the file that holds one of `Steering.substitutes`."""
    return os.path.join(control, f"substitute-{number}")


class Mark(NamedTuple):
    """How far a process has come. Marks order as tuples do."""

    steps: int
    reads: int  # of values out of the framework, since the last step


Limits = tuple[tuple[str, Mark], ...]  # where to halt, by the name of the process
Steps = tuple[tuple[tuple[str, str, int], int], ...]  # digests, by process, optimizer and count


def a_little_after(count: int) -> int:
    """Overshoot a number of steps or reads, since a difference may drift from run to run."""
    return count + max(3, count // 4)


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


class Modes(NamedTuple):
    """The options of `samebits run`, which change how the program computes."""

    seed: int = 0
    pins: tuple[Pin, ...] = ()
    rehearses: bool = False  # CUDA, on the CPU
    is_batch_invariant: bool = False
    clock_tick: float | None = None  # seconds that a pinned clock advances at each reading
    is_hardware_invariant: bool = False

    def adding(self, other: "Modes") -> "Modes":
        """Return these modes with the other's switched on too. The seed stays."""
        return self._replace(
            pins=tuple(dict.fromkeys(self.pins + other.pins)),
            rehearses=self.rehearses or other.rehearses,
            is_batch_invariant=self.is_batch_invariant or other.is_batch_invariant,
            clock_tick=other.clock_tick or self.clock_tick,
            is_hardware_invariant=self.is_hardware_invariant or other.is_hardware_invariant,
        )


class Sizing(NamedTuple):
    """Which steps get sketches. With powers of two, a sparser choice is part of a denser one."""

    first: int = 4  # so many steps in a row
    per_doubling: int = 1  # of the number of steps, after those
    operations_at: int | None = None  # the step in which each operation gets one too


class Noise(NamedTuple):
    """From where on the last bits of all results are to be changed, as other kernels would."""

    step: int
    phase: Phase
    eps: float = 0.0  # of a coarser precision than the program's own, to imitate in the model
    turns_ties: bool = False  # each choice that is all but a tie is made the other way
    coarsest: float = 0.0  # the eps of either side, for adapters that cannot reach each operation


class Recording(NamedTuple):
    """What is written down about the run."""

    folder: str | None = None  # None for no trace at all
    level: Level = "ops"
    steps: int | None = None  # after which the recording ends
    is_portable: bool = False  # the CPU uses the digest that other devices do
    holds_all_tasks: bool = False  # the recorded command is all of its job
    capture: Capture | None = None
    keeps_text: bool = False  # that the program prints and writes, beside its digests
    describes: bool = True  # the environment, the source, and the state that a checkpoint restores
    sizing: Sizing | None = Sizing()


class Ignored(NamedTuple):
    """What `--ignore` has every run of a check hold still."""

    lines: tuple[Place, ...] = ()  # those that it names, and those that matter only through them
    sources: frozenset[Hold] = frozenset()  # that these lines share with others, such as a clock

    def has(self, file: str | None, line: int | None) -> bool:
        """Tell whether this is one of the lines."""
        return any(place.matches(file, line) for place in self.lines)


class Steering(NamedTuple):
    """What one experiment of a check holds still, varies and looks at."""

    variant: int = 0  # which way to choose what the program leaves undefined
    vary: tuple[str, ...] = ()
    held: frozenset[Hold] = frozenset()
    free: frozenset[Unit] = frozenset()  # exceptions to `held`
    unpinned: frozenset[Unit] = frozenset()  # exceptions to a pin that names no line
    repeat: tuple[str, int] | None = None  # an operation to repeat, and its call's key
    zoom: Zoom | None = None
    batch_test: Literal["training", "inference"] | None = None  # on each model's first batch
    ignored: Ignored = Ignored()
    lines: Literal["brief", "long"] | None = None  # zoom on them, and follow loops for so long
    substitutes: tuple[tuple[str, bytes], ...] = ()  # real paths, and the source to run for each
    patched_lines: frozenset[Place] = frozenset()  # of those, at which errors are to be recorded
    noise: Noise | None = None
    repeats_once_parted: bool = False  # a call at each site, once it differs from `expected`


class Supervision(NamedTuple):
    """How a check ends its runs, and keeps them from changing what is the user's."""

    checker: int | None = None  # its pid; without one the program is never cut short or steered
    limits: Limits = ()
    guards: tuple[str, ...] = ()  # addresses at which to announce changes to files
    leftovers: tuple[str, ...] = ()  # what earlier runs created
    halts_at_reads: bool = True  # else only at a step or a backward pass, where nothing is saved
    restores_existing_models: bool = False  # a function is checked, in the process that has them
    expected: Steps = ()  # those of an earlier run; soon after one differs, this run is halted


class Settings(NamedTuple):
    """All that one run is told."""

    control: str = ""  # a private folder for this file and for signals
    modes: Modes = Modes()
    recording: Recording = Recording()
    steering: Steering = Steering()
    supervision: Supervision = Supervision()

    def save(self) -> str:
        """Write them into the control folder, and return the file's path."""
        path = os.path.join(self.control, f"settings-{os.getpid()}")
        with open(path, "wb") as file:
            pickle.dump(self, file, protocol=4)  # the program may run on another Python
        return path

    @staticmethod
    def load(path: str) -> "Settings":
        """Read what `save` wrote."""
        with open(path, "rb") as file:
            settings: Settings = pickle.load(file)
        return settings
