"""Records each primitive and each compiled function as JAX dispatches it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax._src import pjit, source_info_util
from jax._src.lib import _jax

from samebits.frameworks.arrays import content
from samebits.frameworks.arrays.content import Content
from samebits.frameworks.arrays.rows import Call, Origin, Provenance, Value, step_call
from samebits.frameworks.arrays.zoom import Zoomer
from samebits.frameworks.jax import programs, replay
from samebits.frameworks.jax.arrays import is_array, on_host, plain
from samebits.frameworks.jax.backlog import Backlog
from samebits.frameworks.jax.programs import Program, program_of
from samebits.frameworks.jax.sizes import Sizes
from samebits.probe import sites
from samebits.probe.patches import Function, Patches
from samebits.probe.recorder import Recorder
from samebits.trace.events import BY_HAND, Phase

Run = Callable[[Sequence[Any]], Sequence[Any]]  # from a call's flat arguments to its flat results
Finish = Callable[[Sequence[Any]], None]
Watcher = Callable[[Call, Program, Sequence[Any], Run], object]

_NUMBERS = int, float, complex


def leave_fast_path(patches: Patches, applies: Callable[[Sequence[Any]], bool]) -> None:
    """Keep the calls whose arguments satisfy `applies` on JAX's Python path, where hooks see them.

    Otherwise JAX sends a call through C++ alone once it has seen its like.
    """

    def decide(original: Function, executable: Any, tree: Any, args: Any, /, *rest: Any) -> Any:
        return None if applies(args) else original(executable, tree, args, *rest)

    patches.wrap(pjit, "_get_fastpath_data", decide)
    _jax.PjitFunctionCache.clear_all()


class Calls:
    """The hooks on JAX's dispatch, which record each call and each optimizer's step."""

    def __init__(self, provenance: Provenance, backlog: Backlog) -> None:
        self.provenance, self.backlog = provenance, backlog
        self.zoomer = Zoomer(provenance, on_host)
        self.watchers: list[Watcher] = []  # told of each call before it runs
        self.on_dispatch: Callable[[], object] = lambda: None
        self.keeps_pace = False  # it spends memory so as not to hold the program back
        self.waits = 0  # times that the program has waited for a result
        self._has_trained = False
        self._sizes = Sizes(provenance, backlog, self._step_by_hand)
        patches = provenance.session.patches
        leave_fast_path(patches, lambda args: True)
        patches.wrap(pjit, "_pjit_call_impl_python", self._dispatch)
        patches.wrap(jax.stages.Traced, "lower", self._lower)
        patches.wrap(jax.stages.Lowered, "compile", self._compile)
        patches.wrap(jax.stages.Compiled, "__call__", self._call_compiled)
        patches.on_import(
            "optax", lambda m: patches.wrap_if_present(m, "apply_updates", self._apply_updates)
        )

    def locate(self, op: str) -> Origin:
        """Return the line, phase and module of the operation that JAX is running now."""
        source = source_info_util.current()
        where = programs.where_of(source)
        where = where if where.file else sites.locate()
        phase: Phase = "forward" if self._has_trained or source.name_stack.stack else "setup"
        if programs.is_backward(source):
            phase, self._has_trained = "backward", True
        return Origin(op, where, phase, programs.module_of(source))

    def step(self, optimizer: object, parameters: Sequence[Any]) -> None:
        """Record the parameters after an update that happens outside any compiled function."""
        recorder = self.provenance.recorder()
        if recorder and parameters and all(map(is_array, parameters)):
            write = self._step_writer(recorder, sites.locate(), optimizer, parameters)
            self.backlog.add(parameters, write)

    def _step_by_hand(self, parameters: Sequence[Any], where: sites.Where) -> None:
        if (recorder := self.provenance.session.recorder) and recorder.active:
            self.backlog.add(parameters, self._step_writer(recorder, where, BY_HAND, parameters))
            self.backlog.write_out()

    def _apply_updates(self, apply: Function, /, *args: Any, **kwargs: Any) -> Any:
        updated = apply(*args, **kwargs)
        self.step(sites.locate(), jax.tree.leaves(updated))
        return updated

    def _dispatch(self, original: Function, /, *args: Any, **options: Any) -> Any:
        self.on_dispatch()
        if (recorder := self.provenance.recorder()) is None:
            return original(*args, **options)
        donates = any(options["donated_invars"])

        def run(given: Sequence[Any]) -> Any:
            return original(*given, **options | {"donated_invars": (False,) * len(given)})[0]

        source = options["jaxpr"], options["name"]
        given, sized = self._sizes.begin(source, args)
        args = tuple(given)
        finish = self._prepare(recorder, source, args, donates and not self.keeps_pace, run)
        if donates and self.keeps_pace:
            with self.provenance.quiet:
                donated = zip(args, options["donated_invars"], strict=True)
                args = tuple(a.copy() if is_given and is_array(a) else a for a, is_given in donated)
        results, *rest = self.provenance.unwatched(original, *args, **options)
        results = sized(results)
        if finish:
            finish(results)
        return results, *rest

    def _prepare(
        self,
        recorder: Recorder,
        source: tuple[Any, str],
        args: Sequence[Any],
        donates: bool,
        run: Run,
    ) -> Finish | None:
        """Do all that comes before a call, and return the function that takes its results."""
        key = None
        with self.provenance.quiet:
            program = program_of(*source)
            if donates or program.calls_back:  # what it is about to use up has to be read first
                self.backlog.write_out()
            else:
                self.backlog.make_room(writes_ready=not self.keeps_pace)
            finish = self._begin(recorder, program, args, donates, run)
            if not program.calls_back:
                return finish
            key = program.key
        if key is None:
            return None
        self.provenance.outcome(self.locate(program.op), [plain(arg) for arg in args], key)
        return finish

    def _lower(self, lower: Function, traced: Any, /, *args: Any, **kwargs: Any) -> Any:
        lowered = lower(traced, *args, **kwargs)
        lowered._samebits = traced.jaxpr, traced.fun_name
        return lowered

    def _compile(self, compile_: Function, lowered: Any, /, *args: Any, **kwargs: Any) -> Any:
        compiled = compile_(lowered, *args, **kwargs)
        compiled._samebits = getattr(lowered, "_samebits", None)
        return compiled

    def _call_compiled(self, call: Function, compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run and record a function that was compiled ahead of time."""
        recorder, source = self.provenance.recorder(), getattr(compiled, "_samebits", None)
        if recorder is None or source is None:
            return call(compiled, *args, **kwargs)
        flat, tree = jax.tree.flatten((args, kwargs))

        def run(given: Sequence[Any]) -> Sequence[Any]:
            copies = [value.copy() if is_array(value) else value for value in given]
            positional, named = tree.unflatten(copies)
            return jax.tree.leaves(call(compiled, *positional, **named))

        given, sized = self._sizes.begin(source, flat)
        if any(x is not y for x, y in zip(given, flat, strict=True)):
            args, kwargs = tree.unflatten(given)
        finish = self._prepare(recorder, source, given, bool(compiled.donate_argnums), run)
        result = self.provenance.unwatched(call, compiled, *args, **kwargs)
        leaves, structure = jax.tree.flatten(result)
        results = sized(leaves)
        if finish:
            finish(results)
        is_same = all(x is y for x, y in zip(results, leaves, strict=True))
        return result if is_same else structure.unflatten(results)

    def _begin(
        self, recorder: Recorder, program: Program, args: Sequence[Any], donates: bool, run: Run
    ) -> Finish | None:
        updates, provenance = program.updates, self.provenance
        if not (provenance.has_rows or updates):
            return None
        origin = self.locate(program.op)
        if updates or not program.is_operation:
            origin = origin._replace(phase="forward") if origin.phase == "setup" else origin
            self._has_trained |= bool(updates)
        numbers = [repr(arg) for arg in args if isinstance(arg, _NUMBERS)]
        key = programs.key_with(program.key, tuple(numbers)) if provenance.has_rows else 0
        call = Call(recorder, origin, key)
        # The program may change a NumPy array as soon as the call returns.
        inputs = [
            _kept_for_later(arg)
            for arg in args
            if provenance.has_rows and not isinstance(arg, _NUMBERS)
        ]
        is_due = bool(program.closed.jaxpr.outvars) and self.zoomer.is_due(origin)
        if is_due and not program.is_operation:
            self.backlog.write_out()
            replay.zoom(provenance, self.zoomer, origin, program, args, run)
        for watcher in self.watchers:
            watcher(call, program, args, run)
        if donates:
            inputs = [self._read(call, given) for given in inputs]

        def finish(results: Sequence[Any]) -> None:
            writes: list[Callable[[], None]] = []
            if provenance.has_rows:
                # A function of the user's may hold parameters as constants.
                learned = not program.is_operation
                writes.append(partial(self._write, call, inputs, results, learned))
            if updates:
                parameters = [results[position] for position in updates]
                writes.append(self._step_writer(recorder, origin.where, program.op, parameters))
            self.backlog.add(results, *writes)

        return finish

    def _read(self, call: Call, given: Any) -> Value:
        if isinstance(given, Value):
            return given
        if isinstance(given, Content):
            return self.provenance.arrive(call, given)
        return self.provenance.read(call, given)

    def _write(self, call: Call, inputs: list[Any], results: Sequence[Any], learned: bool) -> None:
        outputs = [plain(result) for result in results if is_array(result)]
        self.provenance.write(call, [self._read(call, given) for given in inputs], outputs, learned)

    def _step_writer(
        self, recorder: Recorder, where: sites.Where, optimizer: object, parameters: Sequence[Any]
    ) -> Callable[[], None]:
        call, author, provenance = step_call(recorder, where), recorder.author(), self.provenance
        sketch = self._sizes.stepped(parameters, where)

        def write() -> None:
            arrays = [plain(parameter) for parameter in parameters if is_array(parameter)]
            values = [provenance.read(call, array)._replace(learned=True) for array in arrays]
            for array, value in zip(arrays, values, strict=True):
                array._samebits = value
            provenance.step(call, optimizer, values, author, then=sketch)

        return write


def _kept_for_later(arg: Any) -> Any:
    if is_array(arg):
        return plain(arg)
    if hasattr(arg, "__array__"):
        return content.content_of(np.asarray(arg))
    return Content(None, type(arg).__name__)
