"""The probe while it is in force in a process: its settings, its patches and its recorder."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module, util
from typing import Any, NamedTuple, Protocol

from samebits.probe import generated, signals, sites, streams
from samebits.probe.environment import Describer, Environment
from samebits.probe.patches import Patches
from samebits.probe.places import ANY_SOURCE, Unit
from samebits.probe.recorder import Recorder, failure_of
from samebits.probe.settings import Settings
from samebits.probe.sites import Where
from samebits.probe.stopping import Stopper
from samebits.probe.tasks import rank_from_environment
from samebits.registry import CAUSES, FRAMEWORKS, cause_module
from samebits.trace import digest
from samebits.trace.events import Sighting

FIRST_NAME = "main-0"  # of the first Python that a command runs


class GlobalGenerator(NamedTuple):
    """How to save and restore one package's global random generator."""

    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    first_state: Any


class OutcomeRecorder(Protocol):
    """What an adapter offers to code that does not know its framework."""

    def returned(self, value: Any) -> bool:
        """Record a result of a checked function, and tell whether it was this framework's."""

    def step(self, optimizer: object, parameters: Sequence[Any]) -> None:
        """Record these parameters as the outcome of an optimizer's step."""


class Session:
    """What causes and adapters share. All its patches can be undone."""

    def __init__(self, settings: Settings, name: str, *, began_with_process: bool) -> None:
        self.control, self.modes, self.recording, self.steering, self.supervision = settings
        self.began_with_process = began_with_process  # rather than with a call from Python
        self.checking = self.supervision.checker is not None
        self.patches = Patches(on_error=self.fail)
        self.outcomes: dict[str, OutcomeRecorder] = {}  # by framework
        self.generators: dict[str, GlobalGenerator] = {}
        self.on_draw: list[Callable[[str], object]] = []  # told of draws from global generators
        self.on_new_seed: list[Callable[[Patches], object]] = []
        self.describers: list[Describer] = []  # of each attached framework's environment
        self.backlogs: list[Callable[[], object]] = []  # write out what an adapter has put off
        self.blank: Callable[[Any], Any] = lambda array: array  # hides what was never written
        self.holding_locals: Callable[[], AbstractContextManager[Any]] = nullcontext
        self._insides: dict[str, object] = {}  # by cause
        self._reached: set[int] = set()
        self._begin(name)

    def install(self) -> None:
        """Start the causes that are in play, and each adapter once its framework is imported."""
        sites.owners.frameworks.update(FRAMEWORKS, ["numpy"])
        generated.watch(self.patches, self.supervision.leftovers)
        for cause, known in CAUSES.items():
            if known.is_watched and (self.checking or self.has_pin(cause)):
                self._insides[cause] = cause_module(cause, "inside").Inside(self)
        for framework in FRAMEWORKS:
            self.patches.on_import(framework, self._attach)

    def attach_hooks(self, adapter: str, *parts: object) -> None:
        """Join each cause that is in play to its module under the adapter's `hooks`."""
        for cause, inside in self._insides.items():
            hook = f"{adapter}.hooks.{cause.replace('-', '_')}"
            if util.find_spec(hook):
                import_module(hook).attach(inside, self, *parts)

    def forked(self, name: str) -> None:
        """Begin anew in a forked child. The parent's buffers and locks are never used again."""
        if self.recorder is None or not self.recorder.active:
            self.recording = self.recording._replace(folder=None)
        self._begin(name)

    def has_pin(self, cause: str) -> bool:
        """Tell whether the cause is pinned at all, be it only at one line."""
        return any(pin.cause == cause for pin in self.modes.pins)

    def pinned_everywhere(self, cause: str) -> bool:
        """Tell whether the cause is pinned for the whole program."""
        return any(pin.cause == cause and pin.place is None for pin in self.modes.pins)

    def pinned_at(self, cause: str, where: Where) -> bool:
        """Tell whether a pin names this line. The launcher learns that it was reached."""
        for index, (pinned, place) in enumerate(self.modes.pins):
            if pinned == cause and place is not None and place.matches(where.file, where.line):
                if index not in self._reached:
                    self._reached.add(index)
                    signals.send(self.control, f"{index}{signals.REACHED}")
                return True
        return False

    def experiments_on(self, cause: str) -> bool:
        """Tell whether the current experiment holds any source of this cause."""
        return any(hold.cause == cause for hold in self.steering.held)

    def may_hold(self, cause: str) -> bool:
        """Tell whether `held` can be true of this cause, in an experiment or at an ignored line."""
        return bool(self.steering.ignored.lines) or self.experiments_on(cause)

    def ignores(self, where: Where) -> bool:
        """Tell whether `--ignore` holds this line. The trace learns that it was reached."""
        ignored = self.steering.ignored
        if not (ignored.lines and ignored.has(where.file, where.line)):
            return False
        if self.recorder is not None:
            self.recorder.site("--ignore", "arrival", where)
        return True

    def held(self, cause: str, source: str, where: Where) -> bool:
        """Tell whether the current experiment, or `--ignore`, holds this source at this line."""
        if self.ignores(where):
            return True
        if self.steering.held.isdisjoint([(cause, source), (cause, ANY_SOURCE)]):
            return False
        return Unit(cause, source, where.file, where.line) not in self.steering.free

    def holds_here(self, cause: str, source: str, where: Where) -> bool:
        """Like `holds`, for what is unsafe to pin everywhere: a pin must name this line."""
        return self.pinned_at(cause, where) or self.held(cause, source, where)

    def holds(self, cause: str, source: str, where: Where) -> bool:
        """Tell whether a pin or an experiment holds this source still at this line."""
        if self.holds_here(cause, source, where):
            return True
        unit = Unit(cause, source, where.file, where.line)
        return self.pinned_everywhere(cause) and unit not in self.steering.unpinned

    def looks_at_lines(self, cause: str) -> bool:
        """Tell whether it can matter at which line the program meets this cause."""
        return self.checking or any(pin.cause == cause and pin.place for pin in self.modes.pins)

    def next_seed(self, purpose: str, where: Where = Where(), is_shared: bool = False) -> int:  # noqa: B008
        """Return 64 bits that every run repeats, new for each process, task, line and call.

        The tasks of a pool of threads have no seeds of their own for a generator that they share.
        """
        task = streams.in_process.task if is_shared else streams.of_task()
        name, given = task or (self.name, self._seeds_given)
        label = purpose, os.path.basename(where.file or ""), where.line
        given[label] += 1
        return stable_bits(((self.modes.seed, name, rank_from_environment()), label, given[label]))

    def restart_seeds(self, seed: int, undo: Patches) -> None:
        """Go on as if the session had just begun with this seed, until `undo` is closed."""
        undo.set(self, "modes", self.modes._replace(seed=seed))
        undo.set(self, "_seeds_given", Counter())
        for callback in self.on_new_seed:
            callback(undo)

    def sight(
        self, cause: str, source: str, where: Where, value: object = None, detail: str = ""
    ) -> None:
        """Record that the program used a source. Only the 1st, 2nd, 4th... at a line is written."""
        recorder = self.recorder
        if recorder is None or not self.checking:
            return
        count, seen = self._sightings.get((cause, source, where), (0, 0))
        count, seen = count + 1, digest.of_values((seen, value))
        self._sightings[cause, source, where] = count, seen
        if not count & (count - 1):
            site = recorder.site(cause, "arrival", where)
            step, is_early = recorder.mark.steps, sites.is_before_program()
            entered = sites.entered() if where.library else ""
            recorder.event(Sighting(cause, source, site, step, seen, detail, is_early, entered))

    def expect_steps_of(self, optimizer: type, constructor: str = "__init__") -> None:
        """Tell the launcher when the program makes an optimizer of this type."""

        def create(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            if self.recorder is not None:
                self.recorder.expect_steps()
            return original(*args, **kwargs)

        self.patches.wrap(optimizer, constructor, create)

    def fail(self, error: Exception) -> None:
        """Report a fault of ours without raising it into the program."""
        if self.recorder is not None:
            self.recorder.fail(error)
        elif self.control:
            failure = failure_of("the probe", error)
            signals.send(self.control, f"{os.getpid()}{signals.FAILED}", failure)
        else:
            raise error

    def _begin(self, name: str) -> None:
        self.name = name
        self._seeds_given: Counter[object] = Counter()
        self._sightings: dict[tuple[str, str, Where], tuple[int, int]] = {}
        self.recorder: Recorder | None = None
        signals.send(self.control, f"{os.getpid()}{signals.TRACED}")
        if self.recording.folder is not None:
            stopper = Stopper(self.control, name, self.supervision, self.recording.steps)
            environment = Environment(self.describers) if self.recording.describes else None
            try:
                self.recorder = Recorder(
                    self.control, name, self.recording, stopper, environment, self.backlogs
                )
            except OSError as error:  # the pins hold all the same
                self.fail(error)
                self.recording = self.recording._replace(folder=None)

    def _attach(self, framework: Any) -> None:
        if hasattr(framework, "__version__"):  # else it is blocked, or a mere folder of that name
            import_module(f"samebits.frameworks.{framework.__name__}").attach(self)


def stable_bits(values: object) -> int:
    """Hash plain values to 64 bits, alike in every process and installation."""
    # Not the trace's digest, which depends on what is installed: a seed must not.
    import hashlib

    return int.from_bytes(hashlib.sha256(repr(values).encode()).digest()[:8], "little")
