"""Computes the gradients of a compiled function again, in a function of their own.

Having the program's function return them too could change its bits.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
from jax._src import core

from samebits.frameworks.jax import programs
from samebits.frameworks.jax.flow import equations_of
from samebits.probe.sites import Where

_MOST_PASSES = 256  # that have been traced, and may yet be called


class Pass(NamedTuple):
    """A backward pass in a jaxpr, by its variables."""

    loss: Any
    gradients: list[tuple[str, Any, Any]]  # the name, the parameter and its gradient


class Found(NamedTuple):
    """A result of the function of gradients."""

    position: int | None  # of the parameter among the arguments, or None for a loss
    name: str
    where: Where
    passes: int = 1


class Passes:
    """The backward passes that have been traced."""

    def __init__(self) -> None:
        self._latest: deque[Pass] = deque(maxlen=_MOST_PASSES)
        # JAX uses one trace for many functions, and may drop a loss that nothing needs.
        self._by_jaxpr: WeakKeyDictionary[Any, list[Pass]] = WeakKeyDictionary()

    def note(self, loss: Any, gradients: Sequence[tuple[str, Any, Any]]) -> None:
        """Note a pass, given by its tracers."""
        found = [(name, _variable(x), _variable(slope)) for name, x, slope in gradients]
        if found := [each for each in found if None not in each]:
            self._latest.append(Pass(_variable(loss), found))

    def within(self, jaxpr: Any) -> list[Pass]:
        """List the passes that a jaxpr makes itself."""
        if jaxpr not in self._by_jaxpr:
            made = {variable for equation in jaxpr.eqns for variable in equation.outvars}
            passes = [p for p in self._latest if any(each[2] in made for each in p.gradients)]
            self._by_jaxpr[jaxpr] = passes
        return self._by_jaxpr[jaxpr]


class Gradients:
    """A function from the arguments of the program's to its losses and gradients."""

    def __init__(self, closed: Any, passes: Passes, args: Sequence[Any]) -> None:
        self.found: list[Found] = []  # one for each result
        self._closed, self._passes = closed, passes
        self.run = jax.jit(self._trace)
        self.run.eval_shape(*args)

    def _trace(self, *args: Any) -> list[Any]:
        results: list[tuple[Found, Any]] = []
        self._values: dict[Any, Any] = {}  # by variable; a loop's body may name an outer one
        self._walk(self._closed, args, {id(x): (n, x) for n, x in enumerate(args)}, results)
        del self._values
        self.found = [found for found, _ in results]
        return [value for _, value in results]

    def _walk(
        self,
        closed: Any,
        args: Sequence[Any],
        given: dict[int, tuple[int, Any]],
        results: list[tuple[Found, Any]],
    ) -> list[Any]:
        """Evaluate a jaxpr. `given` has the outermost arguments and their casts, by id."""
        jaxpr, values, lines = closed.jaxpr, self._values, {}
        values.update(zip((*jaxpr.constvars, *jaxpr.invars), (*closed.consts, *args), strict=True))

        def read(atom: Any) -> Any:
            return atom.val if isinstance(atom, core.Literal) else values[atom]

        for equation in jaxpr.eqns:
            inputs, primitive = list(map(read, equation.invars)), equation.primitive
            body = equation.params["jaxpr"] if primitive.name in ("jit", "scan") else None
            if body is not None and self._has_a_pass(body.jaxpr):
                if primitive.name == "jit":
                    outputs = self._walk(body, inputs, given, results)
                else:
                    outputs = self._scan(equation.params, inputs, given, results)
            else:
                with equation.ctx.manager:
                    made = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
                outputs = made if primitive.multiple_results else [made]
            if primitive.name == "convert_element_type" and id(inputs[0]) in given:
                given[id(outputs[0])] = given[id(inputs[0])][0], outputs[0]
            values.update(zip(equation.outvars, outputs, strict=True))
            lines.update(dict.fromkeys(equation.outvars, equation.source_info))
        for each in self._passes.within(jaxpr):
            found = [
                (
                    Found(given[id(values[x])][0], name, programs.where_of(lines[slope])),
                    values[slope],
                )
                for name, x, slope in each.gradients
                if slope in lines and id(values.get(x)) in given
            ]
            if found and each.loss in lines:
                where = programs.where_of(lines[each.loss])
                found.append((Found(None, "", where), values[each.loss]))
            results += found
        return list(map(read, jaxpr.outvars))

    def _scan(
        self,
        options: dict[str, Any],
        inputs: list[Any],
        given: dict[int, tuple[int, Any]],
        results: list[tuple[Found, Any]],
    ) -> list[Any]:
        """Evaluate a loop over micro-batches, and add up what its turns find."""
        fixed, carried, length = options["num_consts"], options["num_carry"], options["length"]
        inner: list[tuple[Found, Any]] = []

        def turn(carry: list[Any], items: list[Any]) -> tuple[list[Any], Any]:
            inner.clear()
            outputs = self._walk(options["jaxpr"], [*inputs[:fixed], *carry, *items], given, inner)
            return outputs[:carried], (outputs[carried:], [value for _, value in inner])

        start, lines = inputs[fixed:][:carried], inputs[fixed + carried :]
        carry, (stacked, values) = jax.lax.scan(turn, start, lines, length, options["reverse"])
        for (found, _), value in zip(inner, values, strict=True):
            whole = value if found.position is None else value.sum(0)
            results.append((found._replace(passes=found.passes * length), whole))
        return [*carry, *stacked]

    def _has_a_pass(self, jaxpr: Any) -> bool:
        inner = (body for e in equations_of(jaxpr) for body in core.jaxprs_in_params(e.params))
        return any(map(self._passes.within, (jaxpr, *inner)))


def _variable(tracer: Any) -> Any:
    variable = getattr(tracer, "val", None) if isinstance(tracer, core.Tracer) else None
    return variable if isinstance(variable, core.Var) else None
