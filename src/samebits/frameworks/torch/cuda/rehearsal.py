"""Makes the CPU's kernels vary and refuse as CUDA's would."""

from __future__ import annotations

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch

from samebits.errors import SamebitsError
from samebits.frameworks.torch import kernels
from samebits.frameworks.torch.cuda import routes
from samebits.frameworks.torch.cuda.hazards import HAZARDS, Hazard, assess, is_cured
from samebits.frameworks.torch.kernels import compiled, flag, overrides
from samebits.frameworks.torch.kernels.catalogue import REPLACEMENTS
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, typed
from samebits.probe.patches import Function, Patches, Shared

_ERROR = (
    "{} does not have a deterministic implementation, but you set "
    "'torch.use_deterministic_algorithms(True{})'. CUDA would say so; samebits is rehearsing it."
)

# Set within a vectorised Jacobian, where it forbids the draws that a reordering makes.
_BANS_DRAWS = torch._C.DispatchKeySet(cast(Any, torch._C._parse_dispatch_key("VmapMode")))

_listeners: list[Callable[[], None]] = []
_thread = threading.local()


def tell(listener: Callable[[], None], patches: Patches) -> None:
    """Call back now if a rehearsal is on, and whenever one begins."""
    _listeners.append(listener)
    patches.on_close(lambda: _listeners.remove(listener))
    if _rehearsal.users:
        listener()


def begin(patches: Patches) -> None:
    """Rehearse until `patches` is closed."""
    if not overrides.ARE_POSSIBLE:
        raise SamebitsError(f"the rehearsal needs torch 2.9 or later, not {torch.__version__}")
    _rehearsal.join(patches)


def is_on() -> bool:
    """Tell whether a rehearsal is in force in this process."""
    return _rehearsal.users > 0


def _set_up(patches: Patches) -> None:
    for listener in _listeners:
        listener()
    rows: dict[str, list[Hazard]] = defaultdict(list)
    for row in HAZARDS:
        for family in (row.cpu_kernels or row.ops) if row.reordering or row.error else ():
            rows[family].append(row)

    def override(family: str) -> None:
        keys = REPLACEMENTS[family].keys if family in REPLACEMENTS else ("CUDA",)
        for op in overrides.overloads_of(family):
            for key in {key.replace("CUDA", "CPU") for key in keys}:
                overrides.add(op, key, partial(_rehearse, rows[family]), patches)

    kernels.when_loaded(rows, override, patches)
    for op in overrides.overloads_of("_index_put_impl"):
        overrides.add(op, "CPU", _without_cpu_race, patches)
    routes.watch(patches)
    compiled.fall_back(patches, "+rehearsal")


_rehearsal = Shared(_set_up)


def _without_cpu_race(op: Op, native: Function, call: Arguments) -> Any:
    """Make the backward of `x[index]` repeat, as it does on CUDA. It races only on a CPU."""
    with flag.at_least(flag.WARNS if call.accumulate else flag.OFF):
        return native(call)


def _rehearse(rows: list[Hazard], op: Op, native: Function, call: Arguments) -> Any:
    return kernels.replace(op, partial(_as_on_cuda, rows, op, native), call)


def _as_on_cuda(rows: list[Hazard], op: Op, native: Function, call: Arguments) -> Any:
    if getattr(_thread, "is_inside", False):  # how a CPU kernel does its work is beside the point
        return native(call)
    _thread.is_inside = True
    try:
        with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
            found = assess(rows, call)
            if found is None or is_cured(found[0]):
                return native(call)
            row, varies = found
            if row.under_flag == "raises":
                _alert(row)
            if row.reordering is None or not varies:
                return native(call)
            try:
                with torch._C._ExcludeDispatchKeyGuard(_BANS_DRAWS):
                    return row.reordering(op, native, typed(op, call))
            except (IndexError, RuntimeError):
                native(call)  # for its own error, if the arguments are bad
                raise
    finally:
        _thread.is_inside = False


def _alert(row: Hazard) -> None:
    if flag.level() == flag.RAISES:
        raise RuntimeError(_ERROR.format(row.error, ""))
    if flag.level() == flag.WARNS:
        warnings.warn(_ERROR.format(row.error, ", warn_only=True"), stacklevel=1)
