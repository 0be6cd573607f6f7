"""Follows a compiled function's arguments: which reach its gradients, and what becomes of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from jax._src import core

from samebits.frameworks.jax import programs
from samebits.probe.sites import Where

_KEEP_THE_SCALE = {"add", "sub", "convert_element_type", "copy", "select_n", "sharding_constraint"}

Lineage = dict[int, int]  # the arguments behind a value, each with its number of other operations


class Heir(NamedTuple):
    """The result that takes the place of an argument, as a parameter does after its update."""

    position: int
    is_a_sum: bool  # of the argument and something else
    where: Where


class Flow:
    """What a function does with its arguments, by their positions."""

    def __init__(self, jaxpr: Any) -> None:
        self.heirs = _heirs_in(jaxpr)
        self.feeds = _reaching_backward(jaxpr)
        self.dtypes = {
            getattr(getattr(variable.aval, "dtype", None), "name", "")
            for equation in equations_of(jaxpr)
            for variable in equation.outvars
        }


def equations_of(jaxpr: Any) -> Iterator[Any]:
    """Yield a function's equations, with those inside its loops, branches and functions."""
    for equation in jaxpr.eqns:
        yield from programs.equations_in(equation)


def _heirs_in(jaxpr: Any) -> dict[int, Heir]:
    lineages = _lineages(jaxpr, [{position: 0} for position in range(len(jaxpr.invars))])
    makers = {variable: equation for equation in jaxpr.eqns for variable in equation.outvars}
    closest: dict[int, tuple[int, int]] = {}
    for result, (atom, lineage) in enumerate(zip(jaxpr.outvars, lineages, strict=True)):
        for position, distance in lineage.items():
            if programs.form_of(atom) == programs.form_of(jaxpr.invars[position]):
                closest[position] = min(
                    closest.get(position, (distance, result)), (distance, result)
                )
    heirs = {}
    for position, (distance, result) in closest.items():
        maker = makers.get(jaxpr.outvars[result])
        where = programs.where_of(maker.source_info) if maker else Where()
        heirs[position] = Heir(result, not distance, where)
    return heirs


def _lineages(jaxpr: Any, given: list[Lineage]) -> list[Lineage]:
    """Follow the arguments through operations that keep their shape, except in a backward pass."""
    known = dict(zip(jaxpr.invars[::-1], given[::-1], strict=False))

    def read(atom: Any) -> Lineage:
        return known.get(atom, {}) if isinstance(atom, core.Var) else {}

    for equation in jaxpr.eqns:
        inputs = list(map(read, equation.invars))
        if not any(inputs) or programs.is_backward(equation.source_info):
            continue
        bodies = [_lineages(body, inputs) for body in core.jaxprs_in_params(equation.params)]
        bodies = [results for results in bodies if len(results) == len(equation.outvars)]
        step = 0 if bodies or equation.primitive.name in _KEEP_THE_SCALE else 1
        for n, variable in enumerate(equation.outvars):
            shape, merged = programs.form_of(variable)[0], known.setdefault(variable, {})
            pairs = zip(equation.invars, inputs, strict=True)
            alike = [lineage for atom, lineage in pairs if programs.form_of(atom)[0] == shape]
            for lineage in [results[n] for results in bodies] or alike:
                for position, distance in lineage.items():
                    merged[position] = min(merged.get(position, distance + step), distance + step)
    return list(map(read, jaxpr.outvars))


def _reaching_backward(jaxpr: Any) -> list[int]:
    needed: set[Any] = set()
    for equation in reversed(jaxpr.eqns):
        parts = programs.equations_in(equation)
        if needed.intersection(equation.outvars) or any(
            programs.is_backward(part.source_info) for part in parts
        ):
            needed.update(atom for atom in equation.invars if isinstance(atom, core.Var))
    return [position for position, variable in enumerate(jaxpr.invars) if variable in needed]
