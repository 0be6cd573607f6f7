"""Runs a compiled function again beside the program, one operation at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax._src import core

from samebits.frameworks.arrays.content import content_of
from samebits.frameworks.arrays.rows import Call, Origin, Provenance
from samebits.frameworks.arrays.zoom import MOST_OPERATIONS, Zoomer
from samebits.frameworks.jax import gradients, programs
from samebits.frameworks.jax.arrays import is_array, on_host, plain
from samebits.frameworks.jax.programs import Program

Compute = Callable[[], list[Any]]
# Gets an operation, its key, its inputs and what computes it, and returns its outputs.
Visitor = Callable[[Origin, int, list[Any], Compute], list[Any]]

_BODIES = {
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}


class Replay:
    """An interpreter of jaxprs that passes each operation to a visitor."""

    def __init__(self, visit: Visitor) -> None:
        self.gradients: dict[str, Any] = {}  # the first that each parameter got
        self._visit = visit
        self._operations = 0

    def run(self, function: Any, args: Sequence[Any], outer: Origin) -> list[Any]:
        """Evaluate a jaxpr, closed or not, and return its results. `outer` is the calling site."""
        jaxpr, constants = getattr(function, "jaxpr", function), getattr(function, "consts", ())
        values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *args), strict=True))
        after_backward: set[Any] = set()
        # JAX traces each of its own functions once, so its inside has the line of its first use.
        has_lines = jaxpr.debug_info.traced_for != "jit" or not programs.is_jax_code(jaxpr)

        def read(atom: Any) -> Any:
            return atom.val if isinstance(atom, core.Literal) else values[atom]

        for equation in jaxpr.eqns:
            origin = _origin_of(equation, outer, has_lines)
            variables = (atom for atom in equation.invars if isinstance(atom, core.Var))
            if origin.phase == "backward" or not after_backward.isdisjoint(variables):
                after_backward.update(equation.outvars)
                origin = origin._replace(phase="optimizer") if origin.phase == "forward" else origin
            outputs = self._evaluate(equation, [read(atom) for atom in equation.invars], origin)
            values.update(zip(equation.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _evaluate(self, equation: Any, args: list[Any], origin: Origin) -> list[Any]:
        name, options = equation.primitive.name, equation.params
        if name == "name":
            if (parameter := gradients.parameter_of(options["name"])) is not None:
                self.gradients.setdefault(parameter, args[0])
            return args
        if programs.is_callback(equation):
            if not equation.outvars:  # or the program would print twice
                return []
        elif name in _BODIES:
            return self.run(options[_BODIES[name]], args, origin)
        elif name == "cond":
            return self.run(options["branches"][int(args[0])], args[1:], origin)
        elif name == "scan" and options["length"] and self._operations < MOST_OPERATIONS:
            return self._scan(equation, args, origin)
        elif name == "while" and self._operations < MOST_OPERATIONS:
            return self._loop(equation, args, origin)
        return self._operation(equation, args, origin)

    def _operation(self, equation: Any, args: list[Any], origin: Origin) -> Any:
        primitive = equation.primitive

        def compute() -> list[Any]:
            with equation.ctx.manager:
                result = primitive.bind(*args, **primitive.get_bind_params(dict(equation.params)))
            return list(result) if primitive.multiple_results else [result]

        return self._take(origin, programs.key_of(equation), args, compute)

    def _take(self, origin: Origin, key: int, args: list[Any], compute: Compute) -> list[Any]:
        self._operations += 1
        return self._visit(origin, key, args, compute)

    def _scan(self, equation: Any, args: list[Any], origin: Origin) -> list[Any]:
        options = equation.params
        fixed, carried = options["num_consts"], options["num_carry"]
        constants, carry, lines = args[:fixed], args[fixed:][:carried], args[fixed + carried :]
        turns = range(options["length"])[:: -1 if options["reverse"] else 1]
        if len(turns) * len(options["jaxpr"].eqns) > 5 * MOST_OPERATIONS:
            return self._operation(equation, args, origin)
        collected = {}
        for turn in turns:
            items = [self._take(origin, turn, [x], partial(_item, x, turn))[0] for x in lines]
            outputs = self.run(options["jaxpr"], [*constants, *carry, *items], origin)
            carry, collected[turn] = outputs[:carried], outputs[carried:]
        columns = zip(*(collected[turn] for turn in sorted(turns)), strict=True)
        return carry + [self._take(origin, 0, [*c], partial(_stack, c))[0] for c in columns]

    def _loop(self, equation: Any, args: list[Any], origin: Origin) -> list[Any]:
        options = equation.params
        tested, fixed = options["cond_nconsts"], options["cond_nconsts"] + options["body_nconsts"]
        carry = args[fixed:]
        while self._operations < MOST_OPERATIONS:
            (goes_on,) = self.run(options["cond_jaxpr"], [*args[:tested], *carry], origin)
            if jnp.ndim(goes_on):  # under `vmap`, each sample has its own
                break
            if not goes_on:
                return carry
            carry = self.run(options["body_jaxpr"], [*args[tested:fixed], *carry], origin)
        return self._operation(equation, [*args[:fixed], *carry], origin)


def zoom(
    provenance: Provenance,
    zoomer: Zoomer,
    origin: Origin,
    program: Program,
    args: Sequence[Any],
    run: Callable[[Sequence[Any]], Sequence[Any]],
) -> None:
    """Replay the chosen call with a row for each operation, and give the zoomer its gradients."""
    recorder = provenance.session.recorder
    assert recorder is not None

    def value_of(call: Call, given: Any) -> Any:
        if is_array(given):
            return provenance.read(call, plain(given))
        return provenance.arrive(call, content_of(on_host(given)))

    def record(inner: Origin, key: int, inputs: list[Any], compute: Compute) -> list[Any]:
        call, outputs = Call(recorder, inner, key), compute()
        values = [value_of(call, given) for given in inputs]
        fresh = [plain(o) for o in outputs if is_array(o) and not provenance.known(plain(o))]
        provenance.write(call, values, fresh)
        return outputs

    replay = Replay(record)
    results = replay.run(program.closed, args, origin)
    is_exact = program.is_repeatable and _digests(results) == _digests(run(args))
    call = Call(recorder, origin, kind="outcome")
    values = [value_of(call, result) for result in (*replay.gradients.values(), *results)]
    zoomer.close(origin, values, list(replay.gradients.items()), is_exact)


def _origin_of(equation: Any, outer: Origin, has_lines: bool) -> Origin:
    source = equation.source_info
    where = programs.where_of(source)
    return Origin(
        f"jax::{equation.primitive.name}",
        where if has_lines and where.file else outer.where,
        "backward" if programs.is_backward(source) else outer.phase,
        programs.module_of(source) or outer.module,
    )


def _digests(arrays: Sequence[Any]) -> list[int | None]:
    return [content_of(on_host(array)).digest for array in arrays]


def _item(array: Any, index: int) -> list[Any]:
    return [(array if is_array(array) else jnp.asarray(array))[index]]


def _stack(arrays: Sequence[Any]) -> list[Any]:
    return [jnp.stack(arrays)]
