"""Finds the parameters and gradients of JAX's calls, to sketch them and to give them noise."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax._src import api, core

from samebits.frameworks.arrays import noise
from samebits.frameworks.arrays.content import Host
from samebits.frameworks.arrays.rows import Provenance
from samebits.frameworks.arrays.sketches import Named, dotted, eps_of
from samebits.frameworks.jax.arrays import is_array, on_host, plain
from samebits.frameworks.jax.backlog import Backlog
from samebits.frameworks.jax.flow import Flow
from samebits.frameworks.jax.gradients import argument_of
from samebits.frameworks.jax.passes import Gradients, Passes
from samebits.frameworks.jax.programs import Program, program_of
from samebits.frameworks.jax.updates import Updates, give_name, name_of
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.sites import Where

Finish = Callable[[Sequence[Any]], Sequence[Any]]  # from a call's results to those it is to give


class _Plan(NamedTuple):
    flow: Flow
    gradients: Gradients | None
    parameters: dict[int, str]  # the arguments that it differentiates, with names


class Sizes:
    """Sees each call and each `jax.grad`. The sketches wait in the backlog, as the rows do."""

    def __init__(
        self,
        provenance: Provenance,
        backlog: Backlog,
        step_by_hand: Callable[[Sequence[Any], Where], object],
    ) -> None:
        self._provenance, self._sketches, self._backlog = provenance, provenance.sketches, backlog
        self._step_by_hand = step_by_hand
        self._plans: WeakKeyDictionary[Program, _Plan] = WeakKeyDictionary()
        self._passes, self._updates = Passes(), Updates()
        self._met: set[tuple[str, tuple[int, ...]]] = set()
        self._lines: dict[str, Where] = {}  # at which a compiled call has just updated each
        self._kept: list[Named] = []  # by that call
        self._ahead = 0  # steps that wait in the backlog
        session = provenance.session
        if session.recording.sizing is not None:
            session.backlogs.append(self._end_step_by_hand)
            session.patches.wrap(api, "value_and_grad", self._transform)  # which `jax.grad` calls
            session.patches.set(jax, "value_and_grad", api.value_and_grad)

    def begin(self, source: tuple[Any, str], args: Sequence[Any]) -> tuple[Sequence[Any], Finish]:
        """See a call before it runs. Return its arguments, and what is to see its results."""
        program = program_of(*source) if self._sketches.is_on else None
        if program and (self._updates.awaited or not program.is_operation):
            with self._provenance.quiet, self._sketches.looking():
                return self._begin(program, args)
        return args, lambda results: results

    def stepped(self, arrays: Sequence[Any], where: Where) -> Callable[[], None]:
        """See a step's results. Return what is to be called once the step has been written."""
        if not self._sketches.is_on:
            return lambda: None
        awaited, lines, kept = self._updates.awaited, self._lines, self._kept
        self._updates, self._lines, self._kept = Updates(), {}, []
        names = [(name_of(array), array) for array in arrays]
        found = [Named(name, a, lines.get(name)) for name, a in names if name and name in awaited]
        self._ahead += 1

        def sketch() -> None:
            self._ahead -= 1
            self._sketches.after_step(found, kept, where)

        return sketch

    def _begin(self, program: Program, args: Sequence[Any]) -> tuple[Sequence[Any], Finish]:
        plan, given = self._plan(program, args), list(args)
        flow, parameters = plan.flow, self._named(plan.parameters, args)
        if parameters:
            self._before_pass(list(parameters.values()))
        if not program.is_operation and self._is_noisy():
            for n in flow.feeds or range(0 if program.updates else len(args)):
                given[n] = self._shaken(args[n], n in parameters or n not in flow.heirs)
        if parameters and self._sketches.is_due(self._ahead):
            self._sketch_pass(program, plan, args, given, parameters)
        # Its arguments may be donated.
        moved = {
            n: (np.array(given[n]), np.array(args[n]))
            for n in parameters
            if given[n] is not args[n]
        }

        def finish(results: Sequence[Any]) -> Sequence[Any]:
            results = list(results)
            with self._provenance.quiet, self._sketches.looking():
                if not parameters:
                    self._follow(program, flow, args, results)
                elif program.updates:
                    self._updates.differentiated(list(parameters.values()), ())
                    self._updated(program, flow, args, parameters, results, moved)
                else:
                    self._updates.differentiated(list(parameters.values()), results)
            return results

        return given, finish

    def _plan(self, program: Program, args: Sequence[Any]) -> _Plan:
        if plan := self._plans.get(program):
            return plan
        flow, gradients, parameters = Flow(program.closed.jaxpr), None, {}
        self._sketches.computes_in(flow.dtypes)
        if flow.feeds and program.is_repeatable and jax.process_count() == 1:
            gradients = Gradients(program.closed, self._passes, args)
            parameters = {f.position: f.name for f in gradients.found if f.position is not None}
        if program.updates and not parameters:
            gradients, names = None, _names_of_arguments(program)
            parameters = {n: names[n] for n in flow.feeds if _has_real_values(args[n])}
        if program.updates:
            parameters = {n: name for n, name in parameters.items() if n in flow.heirs}
        self._plans[program] = _Plan(flow, gradients, parameters)
        return self._plans[program]

    def _named(self, names: dict[int, str], args: Sequence[Any]) -> dict[int, Named]:
        """Name parameters as in earlier steps. Two of them may begin as one array."""
        found: dict[str, int] = {}
        for position, name in names.items():
            choices = name_of(args[position]), name, f"{name} #{position}"
            found[next(each for each in choices if each and each not in found)] = position
        return {position: Named(name, args[position]) for name, position in found.items()}

    def _before_pass(self, parameters: list[Named]) -> None:
        self._end_step_by_hand()
        for each in parameters:
            known = self._updates.awaited.get(each.name, each.array)
            if known is not each.array and not np.array_equal(on_host(known), on_host(each.array)):
                self._sketches.end("parameters were updated in a way that was not seen")
        forms = {(each.name, np.shape(each.array)): each for each in parameters}
        new = [
            each._replace(array=_held(each.array))
            for f, each in forms.items()
            if f not in self._met
        ]
        self._met.update(forms)
        if new:
            self._backlog.add((), functools.partial(self._sketches.meet, new, sites.locate()))

    def _sketch_pass(
        self,
        program: Program,
        plan: _Plan,
        args: Sequence[Any],
        noisy: Sequence[Any],
        parameters: dict[int, Named],
    ) -> None:
        others = [n for n in plan.flow.feeds if n not in parameters and n not in plan.flow.heirs]
        function, losses, slopes = program.op.rpartition(":")[2], [], []
        if plan.gradients is None:
            self._sketches.miss(f"the gradients inside `{function}` are out of sight")
        else:
            for found, value in zip(plan.gradients.found, plan.gradients.run(*noisy), strict=True):
                if found.position is None:
                    losses.append(Named("", value, found.where))
                elif found.position in parameters:
                    name = parameters[found.position].name
                    slopes.append(Named(name, value, found.where, found.passes))
        self._queue(function, [args[n] for n in others], losses, slopes)

    def _queue(
        self, function: str, others: list[Any], losses: list[Named], slopes: list[Named]
    ) -> None:
        where = sites.locate()
        batch = [_held(each) for each in others if getattr(each, "ndim", 0) and each is plain(each)]
        self._backlog.add(
            [each.array for each in slopes],
            functools.partial(self._sketches.batch, function, batch, where),
            functools.partial(self._sketches.backward, losses, slopes, where),
        )

    def _updated(
        self,
        program: Program,
        flow: Flow,
        args: Sequence[Any],
        parameters: dict[int, Named],
        results: list[Any],
        moved: dict[int, tuple[Host, Host]],
    ) -> None:
        """See the results of a call that takes a whole step."""
        for position, each in parameters.items():
            heir = flow.heirs[position]
            result = results[heir.position]
            if position in moved:
                values = noise.settled(on_host(result), *moved[position])
                result = results[heir.position] = _like(result, noise.rounded(values))
            give_name(result, each.name)
            self._lines[each.name] = heir.where
        names = _names_of_arguments(program) if self._sketches.is_due(self._ahead) else []
        for position, heir in flow.heirs.items():
            result = results[heir.position]
            if position in parameters or heir.position in program.updates:
                continue
            if name := name_of(args[position]):
                give_name(result, name)
            if names and _has_real_values(result) and result.size > 1:
                self._kept.append(Named(name or names[position], result, heir.where))

    def _follow(
        self, program: Program, flow: Flow, args: Sequence[Any], results: list[Any]
    ) -> None:
        if not self._updates.awaited:
            return
        for position in list(self._updates.follow(flow.heirs, args, results, program.is_operation)):
            result = results[position]
            if self._is_noisy() and noise.can_round(result.dtype):
                results[position] = _like(result, noise.rounded(on_host(result)))
                self._updates.replace(result, results[position])
        for heir in () if program.is_operation else flow.heirs.values():
            if name := name_of(results[heir.position]):
                self._lines[name] = heir.where

    def _end_step_by_hand(self) -> None:
        """Record a step that no optimizer has. Only what comes next shows that it is over."""
        if parameters := self._updates.completed():
            self._step_by_hand(parameters, self._updates.where)

    def _transform(
        self,
        original: Function,
        fun: Function,
        argnums: Any = 0,
        has_aux: Any = False,
        *a: Any,
        **k: Any,
    ) -> Function:
        differentiated = original(fun, argnums, has_aux, *a, **k)

        @functools.wraps(differentiated)
        def run(*args: Any, **kwargs: Any) -> Any:
            if not (self._sketches.is_on and self._provenance.recorder()):
                return differentiated(*args, **kwargs)
            named, given = {}, args
            with self._provenance.quiet, self._sketches.looking():
                named = _parameters_of(fun, argnums, args)
                is_eager = core.trace_state_clean()
                if is_eager:
                    leaves = list(named.values())
                    parameters = list(self._named(dict(enumerate(named)), leaves).values())
                    self._before_pass(parameters)
                    given = jax.tree.map(self._shaken, args) if self._is_noisy() else args
            value, gradients = differentiated(*given, **kwargs)
            if not self._sketches.is_on:
                return value, gradients
            with self._provenance.quiet, self._sketches.looking():
                loss, slopes = value[0] if has_aux else value, jax.tree.leaves(gradients)
                if not is_eager:
                    self._passes.note(loss, list(zip(named, named.values(), slopes, strict=True)))
                else:
                    self._after_eager_pass(fun, args, parameters, loss, slopes)
            return value, gradients

        return run

    def _after_eager_pass(
        self, fun: Function, args: Any, parameters: list[Named], loss: Any, slopes: list[Any]
    ) -> None:
        pairs = [(p, slope) for p, slope in zip(parameters, slopes, strict=True) if is_array(slope)]
        self._updates.differentiated([each for each, _ in pairs], slopes)
        if self._sketches.is_due(self._ahead):
            trained = {id(each.array) for each in parameters}
            others = [leaf for leaf in jax.tree.leaves(args) if id(leaf) not in trained]
            named = [Named(each.name, slope) for each, slope in pairs]
            self._queue(_title_of(fun), others, [Named("", loss)], named)

    def _is_noisy(self) -> bool:
        settings = self._provenance.session.steering.noise
        return settings is not None and self._step() >= settings.step

    def _step(self) -> int:
        recorder = self._provenance.session.recorder
        return (recorder.mark.steps if recorder else 0) + self._ahead

    def _shaken(self, array: Any, may_be_coarse: bool = True) -> Any:
        settings = self._provenance.session.steering.noise
        if not (
            settings and _has_real_values(array) and array.ndim and noise.can_round(array.dtype)
        ):
            return array
        values = on_host(array).astype(jax.dtypes.canonicalize_dtype(array.dtype))
        return _like(array, noise.shaken(values, settings, self._step(), may_be_coarse))


def _parameters_of(fun: Function, argnums: Any, args: Sequence[Any]) -> dict[str, Any]:
    """Return the leaves of the arguments that are differentiated, by name."""
    found: dict[str, Any] = {}
    for position in argnums if isinstance(argnums, Sequence) else [argnums]:
        argument = argument_of(fun, position)
        for path, leaf in jax.tree.leaves_with_path(args[position]):
            name = dotted(_title_of(fun), argument, jax.tree_util.keystr(path))
            found[f"{name} #{len(found)}" if name in found else name] = leaf
    return found


def _title_of(fun: Function) -> str:
    return dotted(getattr(fun, "__name__", "loss"))


def _names_of_arguments(program: Program) -> list[str]:
    jaxpr = program.closed.jaxpr
    names = jaxpr.debug_info.arg_names or [""] * len(jaxpr.invars)
    return [dotted(name or f"argument {n}") for n, name in enumerate(names)]


def _has_real_values(array: Any) -> bool:
    return bool(eps_of(getattr(array, "dtype", None)))


def _held(array: Any) -> Any:
    """Return what can be read later. The program may refill a NumPy array."""
    return array if is_array(array) else np.array(array)


def _like(array: Any, values: Host) -> Any:
    if not is_array(array):
        return values
    return jax.device_put(values, array.sharding if array.committed else None)
