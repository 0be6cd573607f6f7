"""One stay of the probe in a process: its settings, its patches and its recorder."""

import os
from collections import Counter
from collections.abc import Callable
from importlib import import_module, util
from typing import Any, NamedTuple

from samebits.probe import sites
from samebits.probe.brake import Brake
from samebits.probe.environment import Describer, Environment
from samebits.probe.patches import Patches
from samebits.probe.recorder import Recorder, failure_of
from samebits.probe.settings import ANY_SOURCE, FAILED, REACHED, TRACED, Settings, Unit
from samebits.probe.sites import Where
from samebits.probe.tasks import rank_from_environment
from samebits.registry import CAUSES, FRAMEWORKS, cause_module
from samebits.trace import digest
from samebits.trace.events import Sighting

FIRST_NAME = "main-0"  # of the first Python that a command runs


class GlobalGenerator(NamedTuple):
    seed: Callable[[int], object]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    first_state: Any


class Session:
    def __init__(self, settings: Settings, name: str, *, began_with_process: bool) -> None:
        self.settings = settings
        self.began_with_process = began_with_process  # rather than with a call from Python
        self.patches = Patches()
        self.watchers: dict[str, Any] = {}  # each cause's `Inside`, for adapters to hook up
        self.outcomes: dict[str, Any] = {}  # each attached framework's recorder of outcomes
        self.generators: dict[str, GlobalGenerator] = {}
        self.on_draw: list[Callable[[str], object]] = []  # told of draws from global generators
        self.describers: list[Describer] = []  # of each attached framework's environment
        self.backlogs: list[Callable[[], object]] = []  # write out what an adapter has put off
        self.checking = settings.checker is not None
        self._held = set(settings.held)
        self._free = set(settings.free)
        self._reached: set[int] = set()
        self._begin(name)

    def install(self) -> None:
        sites.owners.frameworks.update(FRAMEWORKS, ["numpy"])
        for cause in CAUSES:
            if self.checking or self.has_pin(cause):
                self.watchers[cause] = cause_module(cause, "inside").Inside(self)
        for framework in FRAMEWORKS:
            self.patches.on_import(framework, self._attach)

    def forked(self, name: str) -> None:
        """In the child. The parent's buffers and locks are abandoned, never used."""
        was_recording = self.recorder is not None and self.recorder.active
        if not was_recording:
            self.settings = self.settings._replace(trace=None)
        self._begin(name)

    def has_pin(self, cause: str) -> bool:
        return any(pin.cause == cause for pin in self.settings.pins)

    def pinned_everywhere(self, cause: str) -> bool:
        return any(pin.cause == cause and pin.place is None for pin in self.settings.pins)

    def pinned_at(self, cause: str, where: Where) -> bool:
        for index, (pinned, place) in enumerate(self.settings.pins):
            if pinned == cause and place is not None and place.matches(where.file, where.line):
                if index not in self._reached:
                    self._reached.add(index)
                    self.settings.signal(f"{index}{REACHED}")
                return True
        return False

    def experiments_on(self, cause: str) -> bool:
        return any(held == cause for held, _ in self._held)

    def held(self, cause: str, source: str, where: Where) -> bool:
        """Whether the current experiment holds this source still at this line."""
        if (cause, source) not in self._held and (cause, ANY_SOURCE) not in self._held:
            return False
        return Unit(cause, source, where.file, where.line) not in self._free

    def holds_here(self, cause: str, source: str, where: Where) -> bool:
        """For what is unsafe to pin everywhere: only an experiment, or a pin at this line."""
        return self.pinned_at(cause, where) or self.held(cause, source, where)

    def holds(self, cause: str, source: str, where: Where) -> bool:
        """Whether a pin or an experiment takes this source out of chance's hands."""
        return self.holds_here(cause, source, where) or self.pinned_everywhere(cause)

    def looks_at_lines(self, cause: str) -> bool:
        return self.checking or any(pin.cause == cause and pin.place for pin in self.settings.pins)

    def next_seed(self, purpose: str, where: Where = Where()) -> int:  # noqa: B008
        """64 bits that are the same in every run, and new for each process, line and call."""
        label = purpose, os.path.basename(where.file or ""), where.line
        self._seeds_given[label] += 1
        owner = self.settings.seed, self.name, rank_from_environment()
        return stable_bits((owner, label, self._seeds_given[label]))

    def restart_seeds(self, seed: int, undo: Patches) -> None:
        undo.set(self, "settings", self.settings._replace(seed=seed))
        undo.set(self, "_seeds_given", Counter())

    def sight(
        self, cause: str, source: str, where: Where, value: object = None, detail: str = ""
    ) -> None:
        """Note a brush with a cause. Only the 1st, 2nd, 4th... at each line is written."""
        recorder = self.recorder
        if recorder is None or not self.checking:
            return
        count, seen = self._sightings.get((cause, source, where), (0, 0))
        count, seen = count + 1, digest.of_values((seen, value))
        self._sightings[cause, source, where] = count, seen
        if not count & (count - 1):
            site = recorder.site(cause, "arrival", where)
            step = recorder.mark.steps
            recorder.event(Sighting(cause, source, site, recorder.rows, step, seen, detail))

    def _begin(self, name: str) -> None:
        self.name = name
        self._seeds_given: Counter[object] = Counter()
        self._sightings: dict[tuple[str, str, Where], tuple[int, int]] = {}
        self.recorder: Recorder | None = None
        if self.settings.control:
            self.settings.signal(f"{os.getpid()}{TRACED}")
        if self.settings.trace is not None:
            environment = None if self.checking else Environment(self.describers)
            try:
                self.recorder = Recorder(
                    self.settings, name, Brake(self.settings, name), environment, self.backlogs
                )
            except OSError as error:  # the pins hold all the same
                self.fail(error)
                self.settings = self.settings._replace(trace=None)

    def _attach(self, framework: Any) -> None:
        if not hasattr(framework, "__version__"):  # blocked, or a mere folder of that name
            return
        try:
            name = framework.__name__
            for package in f"samebits.frameworks.{name}", *FRAMEWORKS[name].companions:
                import_module(package).attach(self)
        except Exception as error:
            self.fail(error)

    def attach_hooks(self, adapter: str, *parts: object) -> None:
        """Join each cause that is in play to its module under the adapter's `hooks`."""
        for cause, inside in self.watchers.items():
            hook = f"{adapter}.hooks.{cause.replace('-', '_')}"
            if util.find_spec(hook):
                import_module(hook).attach(inside, self, *parts)

    def fail(self, error: Exception) -> None:
        """Report a fault of ours without raising it into the program."""
        if self.recorder is not None:
            self.recorder.fail(error)
        elif self.settings.control:
            self.settings.signal(f"{os.getpid()}{FAILED}", failure_of("the probe", error))
        else:
            raise error


def stable_bits(values: object) -> int:
    # Not the trace's digest, which depends on what is installed: a seed must not.
    import hashlib

    return int.from_bytes(hashlib.sha256(repr(values).encode()).digest()[:8], "little")
