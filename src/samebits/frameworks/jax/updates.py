"""Follows parameters from a backward pass through the calls that update them."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from samebits.frameworks.arrays.sketches import Named
from samebits.frameworks.jax.arrays import is_array
from samebits.frameworks.jax.flow import Heir
from samebits.probe import sites
from samebits.probe.sites import Where


def name_of(array: Any) -> str | None:
    """Return the name of the parameter that this array holds, or was made from."""
    return getattr(array, "_samebits_name", None)


def give_name(array: Any, name: str) -> None:
    """Note a parameter's name on the array that now holds it."""
    if is_array(array):
        array._samebits_name = name


class Updates:
    """The parameters that have had a gradient since the last step, and what has become of them."""

    def __init__(self) -> None:
        self.awaited: dict[str, Any] = {}  # by name
        self.where = Where()  # of the latest update
        self._made: dict[str, list[weakref.ref[Any]]] = {}  # from each, from its update on
        self._latest: dict[str, Any] = {}
        self._pass = object()  # marks what derives from the gradients, or from the parameters

    def differentiated(self, parameters: Sequence[Named], gradients: Sequence[Any]) -> None:
        """Wait for these parameters to be updated with these gradients."""
        for each in parameters:
            self.awaited[each.name] = each.array
            give_name(each.array, each.name)
        for gradient in filter(is_array, gradients):
            gradient._samebits_slope = self._pass

    def follow(
        self, heirs: dict[int, Heir], args: Sequence[Any], results: Sequence[Any], is_single: bool
    ) -> Iterator[int]:
        """See a call, and yield the positions of the results that are newly updated parameters.

        `is_single` says that it is one operation.
        """
        has_slope = any(getattr(arg, "_samebits_slope", None) is self._pass for arg in args)
        # A small multiple of a parameter is its decay.
        is_decay = any(isinstance(arg, float) and abs(arg) < 0.5 for arg in args)
        taken = set()
        for position, heir in heirs.items():
            if (name := self._name_of(args[position])) is None:
                continue
            result = results[heir.position]
            is_updated = any(made() is args[position] for made in self._made.get(name, ()))
            is_a_term = (position > 0 or not heir.is_a_sum) if has_slope else is_decay
            if is_single and is_a_term and not is_updated:
                continue
            taken.add(heir.position)
            give_name(result, name)
            if is_updated or has_slope:
                self._made.setdefault(name, []).append(weakref.ref(result))
                self._latest[name] = result
            if has_slope and not is_updated:
                self.where = sites.locate()
                yield heir.position
        for position, result in enumerate(results if has_slope else ()):
            if position not in taken and is_array(result):
                result._samebits_slope = self._pass

    def replace(self, result: Any, other: Any) -> None:
        """Let another array take the place of a newly updated parameter."""
        if name := name_of(result):
            give_name(other, name)
            self._made[name].append(weakref.ref(other))
            self._latest[name] = other

    def completed(self) -> list[Any]:
        """Return the new parameters if every one has had its update, and else nothing.

        The values on the way to each are gone by now, and what was made from it came later.
        """
        if len(self._made) < len(self.awaited):
            return []
        alive = {name: [made() for made in refs] for name, refs in self._made.items()}
        return [
            next((array for array in alive[name] if array is not None), self._latest[name])
            for name in self.awaited
        ]

    def _name_of(self, array: Any) -> str | None:
        if not is_array(array) and hasattr(array, "shape"):  # NumPy's, which JAX has wrapped
            values = getattr(array, "val", array)
            return next((name for name, known in self.awaited.items() if known is values), None)
        return name if (name := name_of(array)) in self.awaited else None
