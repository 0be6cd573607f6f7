"""Records the parameters after each step, and the values that leave PyTorch.

None of this needs the dispatch mode, so both recording levels see the same outcomes.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.call import Call
from samebits.frameworks.torch.context import STEP, Context, run_closure
from samebits.frameworks.torch.memory import Ledger
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.probe.recorder import Recorder
from samebits.probe.session import Session
from samebits.trace import events
from samebits.trace.digest import of_values
from samebits.trace.events import Failure, Loss, Role

_COPIES_OUT = (
    "item",
    "tolist",
    "__bool__",
    "__complex__",
    "__float__",
    "__format__",
    "__index__",
    "__int__",
    "__repr__",
)
_SHARES_OUT = ("numpy", "__array__", "__dlpack__")
_PICKLE = "__reduce_ex__"
_TORCH_FOLDER = os.path.dirname(os.path.realpath(torch.__file__)) + os.sep
# The parts of PyTorch that hand values on to the user rather than read them for themselves.
_COURIERS = ("serialization.py", "tensorboard", "distributed", "onnx", "package", "_tensor.py")


@cache
def _is_own_read(filename: str) -> bool:
    owner, path = sites.owners[filename]
    if owner is not sites.FRAMEWORK or not path.startswith(_TORCH_FOLDER):
        return False
    return not any(part in _COURIERS for part in path[len(_TORCH_FOLDER) :].split(os.sep))


class Outcomes:
    def __init__(self, session: Session, context: Context, ledger: Ledger) -> None:
        self._session, self._context, self._ledger = session, context, ledger
        self._follows_memory = session.settings.level == "ops"
        self._thread = threading.local()
        self._names: weakref.WeakKeyDictionary[Optimizer, str] = weakref.WeakKeyDictionary()
        self._steps: weakref.WeakKeyDictionary[Optimizer, int] = weakref.WeakKeyDictionary()
        self._created: Counter[str] = Counter()

        patches = session.patches
        for name in (*_COPIES_OUT, *_SHARES_OUT, _PICKLE):
            patches.wrap(Tensor, name, partial(self._leave, name))
        if self._follows_memory:
            for name in "data_ptr", "share_memory_":
                patches.wrap(Tensor, name, self._expose)
        patches.on_import("safetensors.torch", self._hook_safetensors)
        patches.wrap(torch.autograd, "_engine_run_backward", self._backward)
        patches.wrap(Optimizer, "__init__", self._create_optimizer)
        patches.on_close(register_optimizer_step_pre_hook(self._before_step).remove)
        patches.on_close(register_optimizer_step_post_hook(self._after_step).remove)
        patches.wrap(torch.utils.data._utils.worker, "_worker_loop", self._load_data)
        patches.wrap(sys.modules["torch.multiprocessing.spawn"], "_wrap", self._run_rank)

    def returned(self, value: object) -> bool:
        """Record one of the things that a checked function returns, if it is PyTorch's."""
        if not isinstance(value, (torch.nn.Module, Tensor)):
            return False
        parts = [value] if isinstance(value, Tensor) else value.state_dict().values()
        self._record("return", [part for part in parts if isinstance(part, Tensor)])
        return True

    def compared(self, call: Call, result: bool) -> None:
        if not _is_own_read(sites.caller().f_code.co_filename) and self._counts():
            behind = list(zip(call.inputs, call.digests, strict=True))
            call.recorder.outcome(
                call.site("outcome"),
                int(result),
                behind,
                learned=call.learned,
                seen_at_both_levels=False,
            )

    def _counts(self) -> Recorder | None:
        """The recorder, unless this is a data worker, whose values count where they arrive."""
        recorder = self._session.recorder
        return recorder if recorder and recorder.active and recorder.role.role != "loader" else None

    @contextmanager
    def _inspecting(self) -> Iterator[None]:
        try:
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                yield
        except digest.UnreadableError as error:
            if self._session.recorder is not None:
                self._session.recorder.once(Failure(str(error)))
        except Exception as error:
            self._session.fail(error)

    def _record(
        self, name: str, tensors: Sequence[Tensor], optimizer: str | None = None, nth_step: int = 0
    ) -> int:
        value = 0
        if (recorder := self._counts()) is None:
            return value
        with self._inspecting():
            contents = [digest.of_tensor(tensor) for tensor in tensors]
            value, call = of_values(contents), Call(recorder, self._context, name)
            behind = [self._ledger.read(t, call) for t in tensors] if self._follows_memory else []
            learned = call.learned or not self._follows_memory or name == "return"
            if call.learned and optimizer is None and contents:
                self._ledger.leaves(contents[0], as_array=name in _SHARES_OUT)
            recorder.outcome(
                call.site("outcome"),
                value,
                behind,
                learned=learned,
                optimizer=optimizer,
                nth_step=nth_step,
            )
        return value

    def _leave(
        self, name: str, method: Function, tensor: Tensor, /, *args: Any, **kwargs: Any
    ) -> Any:
        if getattr(self._thread, "leaving", False):  # one of these methods calls another
            return method(tensor, *args, **kwargs)
        self._thread.leaving = True
        try:
            result = method(tensor, *args, **kwargs)
        finally:
            self._thread.leaving = False
        is_blank = name in _SHARES_OUT and self._follows_memory and self._share(tensor)
        if _is_own_read(sites.direct_caller().f_code.co_filename):
            return result
        if is_blank and name != "__dlpack__":
            # NumPy is probably about to fill it, so look when NumPy is done with it.
            weakref.finalize(result, self._record, name, [tensor])
            return result
        self._record(events.SAVE if name == _PICKLE else name, [tensor])
        if name != _PICKLE and (recorder := self._counts()):
            recorder.stop_if_due()
        return result

    def _share(self, tensor: Tensor) -> bool:
        """Mark memory that can now change unseen. Tells whether it was never written."""
        with self._inspecting():
            self._ledger.expose(tensor)
            return digest.is_dense(tensor) and self._ledger.block(tensor).blank
        return False

    def _expose(self, method: Function, tensor: Tensor, /) -> Any:
        result = method(tensor)
        self._share(tensor)
        return result

    def _hook_safetensors(self, module: Any) -> None:
        def save(original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(tensors, *args, **kwargs)
            self._record(events.SAVE, [tensors[name] for name in sorted(tensors)])
            return result

        for name in "save", "save_file":
            self._session.patches.wrap(module, name, save)

    def _backward(self, run: Function, roots: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("accumulate_grad"):
            return run(roots, *args, **kwargs)
        recorder = self._counts()
        if recorder and len(roots) == 1 and isinstance(loss := roots[0], Tensor):
            with self._inspecting():
                if digest.is_dense(loss) and loss.numel() == 1 and loss.is_floating_point():
                    recorder.event(Loss(recorder.mark.steps, torch._C.TensorBase.item(loss)))
        result = run(roots, *args, **kwargs)
        self._context.after_backward = self._context.training_began = True
        return result

    def _create_optimizer(
        self, create: Function, optimizer: Optimizer, /, *args: Any, **kwargs: Any
    ) -> None:
        create(optimizer, *args, **kwargs)
        self._context.training_began = True
        self._name(optimizer)

    def _name(self, optimizer: Optimizer) -> str:
        if optimizer not in self._names:
            kind, recorder = type(optimizer).__name__, self._session.recorder
            if recorder and recorder.on_main_thread() and recorder.role.role != "pool":
                self._created[kind] += 1
                self._names[optimizer] = f"{kind} #{self._created[kind]}"
            else:  # the order of creation is up to the scheduler
                self._names[optimizer] = f"{kind} of line {sites.locate().line}"
        return self._names[optimizer]

    def _before_step(
        self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        if not self._follows_memory or _is_nested_step():
            return None
        if callable(kwargs.get("closure")):
            return args, kwargs | {"closure": partial(run_closure, kwargs["closure"])}
        if len(args) == 2 and isinstance(args[1], (FunctionType, MethodType, partial)):
            return (args[0], partial(run_closure, args[1])), kwargs
        return None

    def _after_step(self, optimizer: Optimizer, args: object, kwargs: object) -> None:
        if (recorder := self._counts()) is None or _is_nested_step():
            return
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            recorder.become(Role(recorder.role.role, torch.distributed.get_rank()))
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        nth = self._steps.get(optimizer, 0)
        self._steps[optimizer] = nth + 1
        value = self._record(events.STEP, parameters, self._name(optimizer), nth)
        if nth == 0 and " of line " in self._names[optimizer]:
            self._names[optimizer] += f", {value:x}"  # now it can be told from its siblings
        self._context.after_backward = False
        recorder.stop_if_due()

    def _load_data(self, loop: Function, /, *args: Any, **kwargs: Any) -> None:
        if self._session.recorder is not None:
            self._session.recorder.become(Role("loader", 0))
        loop(*args, **kwargs)

    def _run_rank(self, run: Function, function: object, rank: int, /, *args: Any) -> None:
        if self._session.recorder is not None:
            self._session.recorder.become(Role("main", rank))
        run(function, rank, *args)


def _is_nested_step() -> bool:
    """Whether an optimizer that wraps or extends this one is still in its own step."""
    steps, frame = 0, sys._getframe().f_back
    while frame is not None:
        steps += frame.f_code is STEP
        frame = frame.f_back
    return steps > 1
