"""Calls a model on chosen batches, and finds the ones on which a sample's result changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from torch import Tensor

from samebits.causes import unseeded_rng
from samebits.causes.racy_kernel import inside as racy_kernel
from samebits.frameworks.torch.batch.inputs import Batch, Inputs, Sample, are_alike, variant_of
from samebits.frameworks.torch.batch.observer import Intercept, Marker, Observer
from samebits.frameworks.torch.batch.outputs import Deviation, Layout, deviation_between
from samebits.frameworks.torch.batch.saved_state import SavedState
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.structures import as_tensors, rebuilt, tensors_of
from samebits.probe.patches import Patches

MIXING, POSITION, SIZE = "batch-mixing", "batch-position", "batch-size"
RANDOM, RACE = unseeded_rng.CAUSE, racy_kernel.CAUSE

# Around the widths of vector loops and tiles. The given size is tried too.
_SIZES = 1, 2, 3, 5, 7, 8, 17
_REPEATS = 2
_SAMPLES_ALONE = 8
_SCALES = 1.0, 4.0  # a leak through a maximum shows only beside larger values


class Placement(NamedTuple):
    """A batch, and the position in it of the sample whose result is compared."""

    batch: Batch
    position: int | None  # None for the whole result


class Failure(NamedTuple):
    """Two placements that ought to give the same result and do not, and the cause."""

    cause: str
    a: Placement
    b: Placement
    gap: Deviation


class Trials:
    """The calls of one model on batches made from its inputs, and what they have shown so far."""

    def __init__(self, model: Callable[..., Any], inputs: Inputs, saved_state: SavedState) -> None:
        self.inputs, self.calls = inputs, 0
        self.layout: Layout | None = None
        self.refused: dict[int, str] = {}  # batch sizes, and the errors that they raised
        self.sizes: list[int] = []
        self.has_tried_companions = False
        self._model, self._saved_state, self._context = model, saved_state, Context()

    def observe(
        self,
        batch: Batch,
        marker: Marker | None,
        draws_anew: bool = False,
        intercept: Intercept | None = None,
    ) -> tuple[Any, Observer]:
        """Call the model on a batch, and return its result as tensors, with the observer.

        Every call starts from the same state, but with `draws_anew` the generators go on.
        """
        self._saved_state.restore_model()
        if not draws_anew:
            self._saved_state.restore_randomness()
        args, kwargs = self.inputs.arguments(batch)
        given = [tensor for _, tensor in tensors_of([args, kwargs])]
        observer = Observer(self._saved_state, self._context, given, marker, intercept)
        patches = Patches()
        self.calls += 1
        try:
            observer.enter_this_thread(patches)
            result = self._model(*args, **kwargs)
        finally:
            patches.close()
        return as_tensors(result), observer

    def failures(self) -> list[Failure]:
        """Run the tests, and return at most one failure for each cause.

        A model that does not repeat, or that mixes samples, is tested no further.
        """
        if failure := next(self._unrepeatable(), None):
            return [failure]
        results = self._copies()
        if not self.layout:
            return []
        if failure := next(self._mixing(), None):
            return [failure]
        found = (next(test(results), None) for test in (self._positions, self._sizes))
        by_cause = {failure.cause: failure for failure in filter(None, found)}
        size = len(self.inputs.samples)
        return sorted(by_cause.values(), key=lambda failure: len(failure.b.batch) != size)

    def still_fails(self, failure: Failure) -> bool:
        """Tell whether the failure's two placements still give different results."""
        tries = _REPEATS if failure.cause == RACE else 1
        return any(self._compare(failure.cause, failure.a, failure.b) for _ in range(tries))

    def _values(
        self, placement: Placement, result: Any = None, draws_anew: bool = False
    ) -> list[Tensor]:
        result = self.observe(placement.batch, None, draws_anew)[0] if result is None else result
        if placement.position is None or self.layout is None:
            return [tensor.detach().clone() for _, tensor in tensors_of(result)]
        parts = self.layout.of_sample(result, len(placement.batch), placement.position)
        return [part.detach().clone() for part in parts]

    def _compare(
        self, cause: str, a: Placement, b: Placement, results: tuple[Any, Any] = (None, None)
    ) -> Failure | None:
        gap = deviation_between(
            self._values(a, results[0]), self._values(b, results[1], cause == RANDOM)
        )
        return gap and Failure(cause, a, b, gap)

    def _unrepeatable(self) -> Iterator[Failure]:
        whole = Placement(self.inputs.samples, None)
        for cause in *[RACE] * _REPEATS, RANDOM:
            if failure := self._compare(cause, whole, whole):
                yield failure

    def _copies(self) -> dict[int, Any]:
        """Return results for copies of the first sample, by batch size, the given size first."""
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
                    odd = [variant_of(sample, 0, 1.0), *[sample] * (size - 1)]
                    self.layout.refine(self._result(odd), size)
        return results

    def _result(self, batch: Batch) -> Any:
        # Copied, since a model may hand out the same memory again, and its graph is not wanted.
        return rebuilt(self.observe(batch, None)[0], lambda path, t: t.detach().clone())

    def _mixing(self) -> Iterator[Failure]:
        for sample, companions in self._companions():
            size = len(companions)
            for position in 0, size - 1:
                mixed = [*companions[:position], sample, *companions[position + 1 :]]
                pair = Placement([sample] * size, position), Placement(mixed, position)
                try:
                    failure = self._compare(MIXING, *pair)
                except Exception:  # values that the model does not accept
                    continue
                self.has_tried_companions = True
                if failure:
                    yield failure

    def _companions(self) -> Iterator[tuple[Sample, Batch]]:
        """Yield samples, each with a batch to put it in.

        The smallest batch comes first, since locating a leak keeps all its intermediate results.
        """
        samples = self.inputs.samples
        first, smallest = samples[0], next(size for size in self.sizes if size > 1)
        for size in dict.fromkeys([smallest, max(smallest, len(samples))]):
            if size <= len(samples) and not all(are_alike(first, other) for other in samples):
                yield first, samples[:size]
            for scale in _SCALES:
                yield first, [variant_of(first, seed, scale) for seed in range(size)]
        # Indices are only ever made smaller, so the two change roles for a leak through a maximum.
        drastic = variant_of(first, 0, 1.0, is_drastic=True)
        yield first, [drastic] * smallest
        yield drastic, [first] * smallest

    def _positions(self, results: dict[int, Any]) -> Iterator[Failure]:
        for size, result in results.items():
            batch = [self.inputs.samples[0]] * size
            for position in range(1, size):
                pair = Placement(batch, 0), Placement(batch, position)
                if failure := self._compare(POSITION, *pair, (result, result)):
                    yield failure

    def _sizes(self, results: dict[int, Any]) -> Iterator[Failure]:
        samples, least = self.inputs.samples, self.sizes[0]
        for size, result in results.items():
            pair = Placement([samples[0]] * least, 0), Placement([samples[0]] * size, 0)
            if failure := self._compare(SIZE, *pair, (results[least], result)):
                yield failure
        # Rounding shows for some values only, so the other samples get a turn.
        whole = self._result(samples)
        for position in range(len(samples) - 1, 0, -max(1, len(samples) // _SAMPLES_ALONE)):
            sample = samples[position]
            alone, copies = Placement([sample] * least, 0), [sample] * len(samples)
            among = Placement(samples, position)
            if self._compare(SIZE, alone, among, (None, whole)):
                first, own = Placement(copies, 0), Placement(copies, position)
                tests = (SIZE, alone, first), (POSITION, first, own), (MIXING, own, among)
                yield from filter(None, (self._compare(*test) for test in tests))
