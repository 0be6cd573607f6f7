"""The dispatch mode that records every operation."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from threading import get_ident
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.geometry import geometry_of
from samebits.frameworks.torch.kernels.modes import Mode, honour_lazy_signs
from samebits.frameworks.torch.recording import formulas
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.collectives import Collectives, hide_deliveries
from samebits.frameworks.torch.recording.context import Context
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.operators import PLAIN_TYPES, Operator, tensors_in
from samebits.frameworks.torch.recording.outcomes import Outcomes, inspecting
from samebits.frameworks.torch.recording.streams import Streams
from samebits.frameworks.torch.unobserved import reaching_the_trace, shape_of, untraced
from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.digest import of_values
from samebits.trace.events import Note, Raised, RowKind
from samebits.trace.redaction import of_error

Run = Callable[[Call], Any]
Choice = Callable[[Operator], bool]
Hook = Callable[[Operator, Run, Call], Any]

_mode, _FAKE = torch._C._get_dispatch_mode, torch._C._TorchDispatchModeKey.FAKE
_is_tracing = torch._C._is_tracing
PRINTABLE = {*PLAIN_TYPES, float, complex}
_TRACED_CONVOLUTION = (
    "convolutions were not recorded while `torch.jit.trace` made its graph, so a difference that "
    "begins there is placed where it next shows"
)
_IN_A_THREAD = (
    "torch was imported in a thread, so the main thread's operations were not seen, only its "
    "outcomes"
)


class Tracer(Mode):
    """Writes a row for each result of each operation, and runs the hooks of the causes."""

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Let `torch.compile` compile under this mode. It would otherwise quietly run eagerly."""
        return True

    def __init__(
        self, session: Session, context: Context, provenance: Provenance, outcomes: Outcomes
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._session, self._context, self._provenance = session, context, provenance
        self._outcomes = outcomes
        sizing = session.recording.sizing
        self._is_sized = sizing is not None and sizing.operations_at is not None
        self._operators: dict[int, Operator] = {}
        self._collectives = Collectives(provenance)
        self._regions: dict[int, Call] = {}  # the compiled or foreign call that each thread is in
        self._hooks: list[tuple[Choice, Hook, Choice | None]] = []
        self.add_hook(lambda operator: operator.draws, _note_generator)

    def add_hook(self, applies: Choice, hook: Hook, spares_dense: Choice | None = None) -> None:
        """Run the chosen operators through `hook(operator, run, call)`. Later hooks go outside.

        `spares_dense` chooses those whose calls on dense tensors need not go through it.
        """
        self._hooks.append((applies, hook, spares_dense))
        self._operators = {}

    def start(self) -> None:
        """Begin to trace new threads, and this one if it is the main thread."""
        patches, recorder = self._session.patches, self._session.recorder
        self.enter_new_threads(patches)
        hide_deliveries(patches)
        formulas.keep(patches)
        patches.wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        patches.wrap(torch._prims_common, "alert_not_deterministic", self._alert)
        if recorder is not None and not recorder.on_main_thread():
            recorder.once(Note(_IN_A_THREAD))
            return
        self.enter_this_thread(patches)

    def _run_thread(self, run: Function, thread: threading.Thread) -> None:
        run(thread)
        self._context.label_last_results()  # `join` still waits for this

    def _alert(self, alert: Function, kernel: str) -> None:
        """Record a refusal that torchvision raises in Python, before anything is dispatched."""
        try:
            alert(kernel)
        except RuntimeError as error:
            self.note_error(kernel, error)
            raise

    def note_error(self, name: str, error: Exception) -> None:
        """Record that an operation raised."""
        if (recorder := self._session.recorder) is not None:
            _note_error(Call(recorder, self._context, name), error)

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if types and any(map(digest.is_distributed, types)):
            return NotImplemented  # it comes back as operations on this rank's own tensors
        kwargs = kwargs or {}
        honour_lazy_signs()
        if _is_tracing():
            return self._under_jit_trace(func, types, args, kwargs)
        recorder = self._session.recorder
        operator = self._operators.get(id(func)) or self._learn(func)
        args = operator.with_tensors(args)
        # The call has been through `__torch_function__` already.
        with torch._C.DisableTorchFunction():
            if operator.is_composite and not types and all(map(digest.is_dense, tensors_in(args))):
                with self.again():  # so that inference mode shows the same operations
                    return formulas.decompose(func, args, kwargs)
            if recorder is None or not recorder.active or _mode(_FAKE) is not None:
                return func(*args, **kwargs)
            region = self._regions.get(get_ident()) if self._regions else None
            if operator.is_ignored and not (region and operator.waits):
                if operator.keeps_memory and self._provenance.streams:
                    self._provenance.streams.keep(args[0])
                return func(*args, **kwargs)
            if self._context.is_capturing:
                return self._captured(operator, args, kwargs)
            try:
                call = Call(recorder, self._context, operator.name)
            except Exception as error:
                recorder.fail(error)
                return func(*args, **kwargs)
            call.args, call.kwargs = args, kwargs
            if operator.is_collective or region is not None:
                return self._record_part(operator, call, region)
            return self._record(operator, call)

    def _under_jit_trace(
        self, func: Any, types: Sequence[type], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        if func is not torch.ops.aten.convolution.default:
            with untraced():
                return self.__torch_dispatch__(func, types, args, kwargs)
        # This alone joins the graph from inside its kernel.
        if (recorder := self._session.recorder) is not None:
            recorder.once(Note(_TRACED_CONVOLUTION))
        with torch._C.DisableTorchFunction(), reaching_the_trace():
            return func(*args, **kwargs)

    def _record(self, operator: Operator, call: Call) -> Any:
        """Run an ordinary call. If it cannot be recorded, leave a gap and go on."""
        try:
            elements = self._before(operator, call)
        except Exception as error:
            return self._leave_gap(operator, call, _run(operator, call), error)
        result = _run(operator, call)
        try:
            self._after(operator, call, result, elements)
            self._launched(operator, call, result)
            if not call.recorder.on_main_thread():
                self._context.follow(tensors_in(result))
        except Exception as error:
            self._leave_gap(operator, call, result, error)
        return result

    def record_after(
        self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any] | None, result: Any
    ) -> Any:
        """Record a simple call that has run already, all of whose inputs have rows."""
        if self._session.recorder is None or _mode(_FAKE) is not None:
            return result
        call = Call(self._session.recorder, self._context, operator.name)
        call.args, call.kwargs = args, kwargs or {}
        try:
            self._read_arguments(operator, call, args, recheck=False)
            self._after(operator, call, result, [])
        except Exception as error:
            self._leave_gap(operator, call, result, error)
        return result

    def _leave_gap(self, operator: Operator, call: Call, result: Any, error: Exception) -> Any:
        if operator.compares:  # its answer is an outcome, which must not go missing
            call.recorder.fail(error)
        with inspecting(self._session):
            call.note_gap(error)
            for tensor in tensors_in([result, operator.targets(call.args, call.kwargs)]):
                self._provenance.forget(tensor)
        return result

    def _record_part(self, operator: Operator, call: Call, region: Call | None) -> Any:
        """Run a rank's part in a collective, or a part of a compiled region."""
        try:
            if operator.is_collective:
                overwritten = self._collectives.before(operator, call, region)
        except Exception as error:
            call.recorder.fail(error)
            return operator.function(*call.args, **call.kwargs)
        result = _run(operator, call)
        try:
            if operator.is_collective:
                self._collectives.after(call, overwritten, result)
            elif region is not None:
                self._add_to_region(region, operator, call)
            if not call.recorder.on_main_thread():
                self._context.follow(tensors_in(result))
        except Exception as error:
            call.recorder.fail(error)
        return result

    def is_watching(self) -> bool:
        """Tell whether an operation that ran here and now would be recorded."""
        recorder = self._session.recorder
        is_busy = self._context.is_capturing or self.is_in_a_region()
        return bool(recorder and recorder.active and self.is_entered() and not is_busy)

    def is_in_a_region(self) -> bool:
        """Tell whether this thread is inside a call that is recorded as a whole."""
        return get_ident() in self._regions

    def record_region(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Run a compiled region, and record only its inputs and outputs.

        Its fused kernels, which no mode sees, share memory with the operations between them.
        """
        recorder = self._session.recorder
        assert recorder is not None
        call, targets = Call(recorder, self._context, operator.name), []
        call.args, call.kwargs = args, kwargs
        with inspecting(self._session):
            self._before(operator, call)
            targets = operator.targets(args, kwargs)
        result = self._run_as_a_whole(operator, call)
        with inspecting(self._session):
            self._write(operator, call, targets, result)
            self._launched(operator, call, result)
        return result

    def record_foreign(
        self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Run a kernel that has no schema. The arguments that it changes are among its outputs."""
        recorder = self._session.recorder
        assert recorder is not None
        call, before, blank = Call(recorder, self._context, operator.name), [], []
        with inspecting(self._session):
            # Memory that was never written is there to be filled.
            inputs = tree_map_only(Tensor, self._provenance.unless_blank, (args, kwargs))
            call.args, call.kwargs = inputs
            self._before(operator, call)
            given = {id(t): t for t in tensors_in([args, list(kwargs.values())])}.values()
            blank = [t for t in given if self._provenance.block(t).blank]
            # On a device all count as changed, since asking would wait for it.
            before = [(t, digest.of_dense(t) if t.is_cpu else None) for t in given]
        call.args, call.kwargs = args, kwargs
        result = self._run_as_a_whole(operator, call)
        with inspecting(self._session):
            changed = [t for t, old in before if old is None or digest.of_dense(t) != old]
            self._write(operator, call, changed, result)
            self._launched(operator, call, result, blank)
        return result

    def _run_as_a_whole(self, operator: Operator, call: Call) -> Any:
        self._regions[get_ident()] = call
        try:
            return operator.run(call)
        finally:
            del self._regions[get_ident()]

    def _add_to_region(self, region: Call, operator: Operator, call: Call) -> None:
        """What a region draws or receives as it runs counts among its inputs."""
        region.inputs += call.inputs
        if operator.waits:
            region.inputs.append(self._provenance.read(call.args[0], region)[0])

    def _captured(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Nothing runs while a CUDA graph is captured. What it writes changes at each replay."""
        result = operator.function(*args, **kwargs)
        for tensor in tensors_in([result, operator.targets(args, kwargs)]):
            self._provenance.expose(tensor, may_be_learned=True)
        return result

    def _learn(self, function: Any) -> Operator:
        has_device = torch._C._get_accelerator().type != "cpu"  # a plug-in adds its own later
        if has_device and self._session.checking and not self._provenance.streams:
            self._provenance.streams = Streams(self._session)
        return self._operators.setdefault(id(function), self.hooked(Operator(function)))

    def hooked(self, operator: Operator) -> Operator:
        """Wrap the operator's `run` in every hook that applies to it, and return the operator."""
        for applies, hook, spares_dense in self._hooks:
            if applies(operator):
                operator.run = partial(hook, operator, operator.run)
                operator.is_hooked |= not (spares_dense and spares_dense(operator))
        return operator

    def _before(self, operator: Operator, call: Call) -> list[tuple[int, list[int]]]:
        """Read the inputs. A listwise operator counts as one call, with its own key, an element."""
        if streams := self._provenance.streams:
            streams.before(operator, call)
        if operator.resizes and digest.is_dense(call.args[0]):
            call.bytes_before = call.args[0].untyped_storage().nbytes()
        if not operator.is_listwise:
            self._read_arguments(operator, call, call.args)
            return []
        elements = []
        for index in range(len(call.args[0])):
            call.inputs, call.digests = [], []
            self._read_arguments(operator, call, _element(call.args, index))
            elements.append((call.key, call.inputs))
        return elements

    def _read_arguments(
        self, operator: Operator, call: Call, args: Sequence[Any], recheck: bool = True
    ) -> None:
        signature: list[object] = [operator.overload]
        if operator.skips_first or operator.only_reshapes:
            signature.append(None if args[0].is_nested else shape_of(args[0]))
            args = args[1:]
        self._read(args, call, signature, recheck and not operator.is_view)
        if call.kwargs:
            given = [value for name, value in call.kwargs.items() if name not in operator.outs]
            self._read(given, call, signature, recheck)
        call.key = of_values(signature)

    def _read(
        self, values: Iterable[Any], call: Call, signature: list[object], recheck: bool
    ) -> None:
        for value in values:
            if type(value) in PRINTABLE:
                signature.append(value)
            elif isinstance(value, Tensor):
                row, content = self._provenance.read(value, call, recheck)
                call.inputs.append(row)
                call.digests.append(content)
                signature.append(...)
            elif isinstance(value, (list, tuple)):
                signature.append(len(value))
                self._read(value, call, signature, recheck)

    def _after(
        self, operator: Operator, call: Call, result: Any, elements: list[tuple[int, list[int]]]
    ) -> None:
        if operator.is_listwise:
            for index, (call.key, call.inputs) in enumerate(elements):
                targets = operator.targets(_element(call.args, index), call.kwargs)
                self._write(operator, call, targets, result[index] if result else None)
        elif operator.only_reshapes:
            self._after_reshape(operator, call)
        elif operator.compares:
            self._outcomes.compared(call, result)
        else:
            targets = operator.targets(call.args, call.kwargs) if operator.written else []
            self._write(operator, call, targets, result)

    def _launched(
        self, operator: Operator, call: Call, result: Any, filled: Sequence[Tensor] = ()
    ) -> None:
        if streams := self._provenance.streams:
            streams.after(operator, call, tensors_in(result), filled)

    def _after_reshape(self, operator: Operator, call: Call) -> None:
        tensor = call.args[0]
        if operator.adopts and digest.is_dense(tensor):  # as torch.load and DataLoaders do
            block = self._provenance.block(tensor)
            # What comes from a file or another process may well derive from a parameter.
            block.learned |= block.last is None and call.phase() != "data"
            self._provenance.read(tensor, call)
        elif operator.resizes and call.grown_storage() is not None:
            block = self._provenance.block(tensor)
            self._provenance.write(tensor, block, call, call.key, "allocation")

    def _write(self, operator: Operator, call: Call, targets: list[Tensor], result: Any) -> None:
        if not targets:
            fresh = tensors_in(result)
        elif result is targets[0]:
            fresh = []
        else:
            fresh = [t for t in tensors_in(result) if not any(t is target for target in targets)]
        provenance = self._provenance
        may_be_unreadable = operator.scratch or operator.may_copy_later
        unreadable = operator.unreadable(call, result) if may_be_unreadable else ()
        for position, tensor in enumerate(fresh + targets):
            key = call.key ^ position
            if not digest.is_dense(tensor):
                provenance.write_unfollowed(tensor, call, key, operator.allocates)
                continue
            block = provenance.block(tensor)
            if unreadable and any(tensor is other for other in unreadable):
                provenance.write(tensor, block, call, key, "op", digest.of_call(key, call.digests))
                block.exposed |= operator.may_copy_later
                continue
            if position >= len(fresh) or not operator.is_builtin or block not in call.blocks:
                kind: RowKind = "allocation" if operator.allocates else "op"
                provenance.write(tensor, block, call, key, kind)
                if self._is_sized and kind == "op":
                    self._outcomes.sketches.operation(
                        call, tensor, block.views[geometry_of(tensor)][0]
                    )
                continue
            source = tensors_in(call.args)[0]
            if not digest.is_dense(source):
                provenance.view(tensor, block, call, key, sys.maxsize)
            elif geometry_of(tensor) != geometry_of(source):
                provenance.view(tensor, block, call, key, source.numel())


def _run(operator: Operator, call: Call) -> Any:
    try:
        return operator.run(call)
    except Exception as error:
        _note_error(call, error)
        raise


def _note_error(call: Call, error: Exception) -> None:
    message = of_error(str(error))
    call.recorder.event(Raised(call.site("op"), call.recorder.rows, type(error).__name__, message))


def _element(args: Sequence[Any], index: int) -> list[Any]:
    count = len(args[0])
    return [a[index] if isinstance(a, (list, tuple)) and len(a) == count else a for a in args]


def _note_generator(operator: Operator, run: Run, call: Call) -> Any:
    """Make the generator's state an input of the call, if the call really draws from it."""
    generator = operator.generator_of(call)
    if generator is None:
        return run(call)
    before = digest.of_state(generator)
    result = run(call)
    if digest.of_state(generator) != before:
        recorder = call.recorder
        form = recorder.form("generator")
        call.inputs.append(recorder.row(call.site("generator"), form, 0, before, ()))
        call.drew = True
    return result
