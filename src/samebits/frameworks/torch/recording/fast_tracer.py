"""Records the commonest calls in one function, since Python's calls are most of the cost.

It writes just the rows that `Tracer` would, and leaves to that whatever needs a closer look.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from sys import _getframe
from threading import get_ident
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.cuda.buffer import Digest
from samebits.frameworks.torch.geometry import Geometry
from samebits.frameworks.torch.kernels.modes import honour_lazy_signs
from samebits.frameworks.torch.recording.call import Block
from samebits.frameworks.torch.recording.operators import Operator
from samebits.frameworks.torch.recording.tracer import PRINTABLE, Choice, Hook, Tracer
from samebits.probe.recorder import Recorder
from samebits.trace.digest import of_values

_is_tracing, _has_function_mode = torch._C._is_tracing, torch._C._is_torch_function_mode_enabled
# An optimizer calls these, which leave no row.
_EVERY_STEP = (
    "aten::_local_scalar_dense",
    "profiler::_record_function_enter_new",
    "profiler::_record_function_exit",
)
_MAX_LAYOUTS = 4096
_INTEGERS, _NO_NUMBERS = {int}, {Tensor, Parameter, type(None)}


class _Plan(NamedTuple):
    """What is worked out once for an operator that reads tensors and gives one."""

    operator: Operator
    run: Callable[..., Any]
    is_pointwise: bool
    sites: dict[object, int]


class _Layout(NamedTuple):
    """What dense tensors with one geometry and device have in common."""

    form: int
    header: int
    size: int  # in bytes
    is_read_in_place: bool


class FastTracer(Tracer):
    """Takes the main thread's calls whose inputs are as other operations left them."""

    _recorder: Recorder | None = None  # to which the next three belong
    _plans: dict[int, _Plan | None]
    _layouts: dict[object, _Layout]
    _main_thread = 0

    def add_hook(self, applies: Choice, hook: Hook, spares_dense: Choice | None = None) -> None:
        """Do as `Tracer` does, to which an operator with a hook is then left."""
        super().add_hook(applies, hook, spares_dense)
        self._recorder, self._plans = None, {}

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        recorder, context, plan = self._recorder, self._context, self._plans.get(id(func))
        if (
            plan is None
            or recorder is None
            or recorder is not self._session.recorder
            or not recorder.active
            or get_ident() != self._main_thread
            or self._regions
            or context.is_capturing
            or self._provenance.streams
            or _is_tracing()
            or _has_function_mode()
        ):
            return self._without_plan(func, types, args, kwargs)
        operator, run, is_pointwise, sites = plan
        for position in operator.tensor_positions:
            if position < len(args) and type(args[position]) not in _NO_NUMBERS:
                return self._without_plan(func, types, args, kwargs)
        if operator.is_ignored and not types:
            with torch._C.DisableTorchFunction():
                return run(*args, **kwargs or {})

        # Look up the inputs. Nothing is written yet, so `Tracer` can still begin anew.
        signature: list[object] = [operator.overload]
        rows, first = [], None
        learned = needs_grad = False
        for value in (*args, *kwargs.values()) if kwargs else args:
            kind = type(value)
            if kind is Tensor or kind is Parameter:
                try:
                    block = value.untyped_storage()._samebits
                    geometry = value.storage_offset(), value.shape, value.stride(), value.dtype
                    row, content = block.views[geometry]
                except (AttributeError, KeyError, RuntimeError):
                    return self._without_plan(func, types, args, kwargs)
                is_sure = not block.exposed or _still_holds(value, content)
                if not is_sure or block.blank or block.awaited or block.owner is not recorder:
                    return self._without_plan(func, types, args, kwargs)
                if value.requires_grad:
                    needs_grad = learned = block.learned = True
                elif block.learned or kind is Parameter:
                    learned = block.learned = True
                first = first or (block, geometry, content)
                rows.append(row)
                signature.append(...)
            elif kind in PRINTABLE:
                signature.append(value)
            elif kind is list and _INTEGERS.issuperset(map(type, value)):
                signature += len(value), *value
            else:
                return self._without_plan(func, types, args, kwargs)
        if first is None or operator.is_ignored:
            return self._without_plan(func, types, args, kwargs)

        block, geometry, content = first
        if not is_pointwise or geometry[3].is_complex:
            honour_lazy_signs()
        where, module, phase = context.locate(_getframe().f_back)
        try:
            result = run(*args, **kwargs) if kwargs else run(*args)
        except Exception as error:
            self.note_error(operator.name, error)
            raise

        # Write the row of a view of all the input, or of a result that fills its storage.
        try:
            storage, is_view = result.untyped_storage(), False
            if result is not args[0] or not operator.written:
                geometry = result.storage_offset(), result.shape, result.stride(), result.dtype
                block = getattr(storage, "_samebits", None)
                is_view = (
                    block is first[0] and len(rows) == 1 and not (block.exposed or operator.written)
                )
                if type(result) is not Tensor or not (block is None or is_view):
                    return self.record_after(operator, args, kwargs, result)
                if is_view and geometry == first[1]:
                    return result
            device = block.device if block else result.device
            layout = self._layouts.get((geometry, device)) or self._lay_out(result, geometry)
            form, header, size, is_read_in_place = layout
            if result.numel() < args[0].numel() if is_view else size != storage.nbytes():
                return self.record_after(operator, args, kwargs, result)
            key: int | list[object] = signature
            if is_view:
                content = digest.of_call(key := of_values(signature), [content])
            elif is_read_in_place:
                content = digest.of_memory(result, header, size)
            else:
                content = digest.of_stored(result, header, size)
            learned = learned or module is not None or phase == "backward"
            place = where, module, phase or context.settle_phase(learned, needs_grad)
            if (site := sites.get((place, is_view))) is None:
                site = recorder.site(operator.name, "view" if is_view else "op", *place)
                sites[place, is_view] = site
        except Exception:
            return self.record_after(operator, args, kwargs, result)
        written = recorder.row(site, form, key, content, rows), content
        if is_view:
            block.remember(geometry, written)
            return result
        if block is None:
            block = storage._samebits = Block(recorder, device)
        block.views, block.last, block.inherited = {geometry: written}, written, None
        block.learned |= learned
        return result

    def _without_plan(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Leave a call to `Tracer`, and make a plan for the operator's later ones."""
        recorder = self._session.recorder
        if recorder is not self._recorder and recorder and recorder.on_main_thread():
            self._recorder, self._main_thread = recorder, get_ident()
            self._plans, self._layouts = {}, {}
        if id(func) not in self._plans and (operator := self._operators.get(id(func))):
            is_fit = operator.is_simple and not (operator.is_hooked or self._is_sized)
            is_fit |= operator.name in _EVERY_STEP
            is_pointwise = is_fit and torch.Tag.pointwise in func.tags
            self._plans[id(func)] = _Plan(operator, func._op, is_pointwise, {}) if is_fit else None
        return Tracer.__torch_dispatch__(self, func, types, args, kwargs)

    def _lay_out(self, tensor: Tensor, geometry: Geometry) -> _Layout:
        if not (self._recorder and digest.is_dense(tensor)):
            raise TypeError("only a dense tensor has a layout")
        if len(self._layouts) >= _MAX_LAYOUTS:
            self._layouts.clear()
        _, shape, _, dtype = geometry
        form = self._recorder.form(dtype, shape, tensor.device)
        header, is_read_in_place = digest.header_of(dtype, shape), digest.is_read_in_place(tensor)
        layout = _Layout(form, header, tensor.nbytes, is_read_in_place)
        return self._layouts.setdefault((geometry, tensor.device), layout)


def _still_holds(tensor: Tensor, content: Digest) -> bool:
    """Whether a scalar that could have changed unseen has not, as an optimizer's count of steps."""
    return tensor.is_cpu and not tensor.dim() and digest.of_dense(tensor) == content
