"""Calls a model on chosen batches, and finds the ones on which a sample's result changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from torch import Tensor

from samebits.causes import unseeded_rng
from samebits.causes.racy_kernel import inside as racy_kernel
from samebits.frameworks.torch.batch.inputs import Batch, Inputs, Sample, are_alike, stranger
from samebits.frameworks.torch.batch.observer import Ambush, Look, Observer
from samebits.frameworks.torch.batch.outputs import Gap, Layout, gap_between
from samebits.frameworks.torch.batch.saved_state import SavedState
from samebits.frameworks.torch.batch.structures import as_tensors, rebuilt, tensors_of
from samebits.frameworks.torch.recording.context import Context
from samebits.probe.patches import Patches

MIXING, POSITION, SIZE = "batch-mixing", "batch-position", "batch-size"
RANDOM, RACE = unseeded_rng.CAUSE, racy_kernel.CAUSE

_SIZES = (
    1,
    2,
    3,
    5,
    7,
    8,
    17,
)  # around the widths of vector loops and tiles, and beside the given size
_REPEATS = 2
_SAMPLES_ALONE = 8
_SCALES = 1.0, 4.0  # a leak through a maximum shows only beside larger values


class Seat(NamedTuple):
    batch: Batch
    position: int | None  # None for the whole result


class Failure(NamedTuple):
    cause: str
    a: Seat
    b: Seat
    gap: Gap


class Trials:
    def __init__(self, model: Callable[..., Any], inputs: Inputs, saved_state: SavedState) -> None:
        self.inputs, self.calls = inputs, 0
        self.layout: Layout | None = None
        self.refused: dict[int, str] = {}  # batch sizes, and the errors that they raised
        self.sizes: list[int] = []
        self.has_tried_companions = False
        self._model, self._saved_state, self._context = model, saved_state, Context()

    def observe(
        self, batch: Batch, look: Look | None, draws_on: bool = False, ambush: Ambush | None = None
    ) -> tuple[Any, Observer]:
        """Every call starts from the same state, but with `draws_on` the generators go on."""
        self._saved_state.restore_model()
        if not draws_on:
            self._saved_state.restore_randomness()
        args, kwargs = self.inputs.arguments(batch)
        given = [tensor for _, tensor in tensors_of([args, kwargs])]
        observer, patches = (
            Observer(self._saved_state, self._context, given, look, ambush),
            Patches(),
        )
        self.calls += 1
        try:
            observer.enter_this_thread(patches)
            result = self._model(*args, **kwargs)
        finally:
            patches.close()
        return as_tensors(result), observer

    def failures(self) -> list[Failure]:
        """A model that does not repeat, or that mixes samples, has no more to tell."""
        if failure := next(self._unrepeatable(), None):
            return [failure]
        results = self._copies()
        if not self.layout:
            return []
        if failure := next(self._mixing(), None):
            return [failure]
        found = (next(test(results), None) for test in (self._positions, self._sizes))
        size, by_cause = (
            len(self.inputs.samples),
            {f.cause: f for f in filter(None, found)},
        )
        return sorted(by_cause.values(), key=lambda failure: len(failure.b.batch) != size)

    def still_fails(self, failure: Failure) -> bool:
        tries = _REPEATS if failure.cause == RACE else 1
        return any(self._compare(failure.cause, failure.a, failure.b) for _ in range(tries))

    def _values(self, seat: Seat, result: Any = None, draws_on: bool = False) -> list[Tensor]:
        result = self.observe(seat.batch, None, draws_on)[0] if result is None else result
        if seat.position is None or self.layout is None:
            return [tensor.detach().clone() for _, tensor in tensors_of(result)]
        return [
            t.detach().clone()
            for t in self.layout.of_sample(result, len(seat.batch), seat.position)
        ]

    def _compare(
        self, cause: str, a: Seat, b: Seat, results: tuple[Any, Any] = (None, None)
    ) -> Failure | None:
        gap = gap_between(self._values(a, results[0]), self._values(b, results[1], cause == RANDOM))
        return gap and Failure(cause, a, b, gap)

    def _unrepeatable(self) -> Iterator[Failure]:
        whole = Seat(self.inputs.samples, None)
        for cause in *[RACE] * _REPEATS, RANDOM:
            if failure := self._compare(cause, whole, whole):
                yield failure

    def _copies(self) -> dict[int, Any]:
        """The results for copies of the first sample, by batch size, the given size first."""
        sample, given = self.inputs.samples[0], len(self.inputs.samples)
        results = {}
        for size in dict.fromkeys([given, *_SIZES]):
            try:
                results[size] = self._result([sample] * size)
            except Exception as error:
                if size == given:
                    raise
                self.refused[size] = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        self.sizes = sorted(results)
        if self.sizes != [1]:
            self.layout = Layout(results, self.inputs.dim)
            size = next((size for size in self.sizes if size > 2), 0)
            with suppress(Exception):  # copies alone can look alike under several foldings
                if size and self.layout.is_folded:
                    odd = [stranger(sample, 0, 1.0), *[sample] * (size - 1)]
                    self.layout.refine(self._result(odd), size)
        return results

    def _result(self, batch: Batch) -> Any:
        # Copied, since a model may hand out the same memory again, and its graph is not wanted.
        return rebuilt(self.observe(batch, None)[0], lambda path, t: t.detach().clone())

    def _mixing(self) -> Iterator[Failure]:
        for sample, company in self._companies():
            size = len(company)
            for position in 0, size - 1:
                mixed = [*company[:position], sample, *company[position + 1 :]]
                try:
                    failure = self._compare(
                        MIXING, Seat([sample] * size, position), Seat(mixed, position)
                    )
                except Exception:  # values that the model does not accept
                    continue
                self.has_tried_companions = True
                if failure:
                    yield failure

    def _companies(self) -> Iterator[tuple[Sample, Batch]]:
        """The smallest batch first, since locating a leak keeps all its intermediate results."""
        samples = self.inputs.samples
        first, smallest = samples[0], next(size for size in self.sizes if size > 1)
        for size in dict.fromkeys([smallest, max(smallest, len(samples))]):
            if size <= len(samples) and not all(are_alike(first, other) for other in samples):
                yield first, samples[:size]
            for scale in _SCALES:
                yield first, [stranger(first, seed, scale) for seed in range(size)]
        # Indices are only ever made smaller, so the two change roles for a leak through a maximum.
        bold = stranger(first, 0, 1.0, is_bold=True)
        yield first, [bold] * smallest
        yield bold, [first] * smallest

    def _positions(self, results: dict[int, Any]) -> Iterator[Failure]:
        for size, result in results.items():
            batch = [self.inputs.samples[0]] * size
            for position in range(1, size):
                if failure := self._compare(
                    POSITION, Seat(batch, 0), Seat(batch, position), (result, result)
                ):
                    yield failure

    def _sizes(self, results: dict[int, Any]) -> Iterator[Failure]:
        samples, least = self.inputs.samples, self.sizes[0]
        for size, result in results.items():
            seats = Seat([samples[0]] * least, 0), Seat([samples[0]] * size, 0)
            if failure := self._compare(SIZE, *seats, (results[least], result)):
                yield failure
        # Rounding shows for some values only, so the other samples get a turn.
        whole = self._result(samples)
        for position in range(len(samples) - 1, 0, -max(1, len(samples) // _SAMPLES_ALONE)):
            alone, copies = Seat([samples[position]] * least, 0), [samples[position]] * len(samples)
            if self._compare(SIZE, alone, Seat(samples, position), (None, whole)):
                first, own = Seat(copies, 0), Seat(copies, position)
                pairs = (
                    (SIZE, alone, first),
                    (POSITION, first, own),
                    (MIXING, own, Seat(samples, position)),
                )
                yield from filter(None, (self._compare(*pair) for pair in pairs))
