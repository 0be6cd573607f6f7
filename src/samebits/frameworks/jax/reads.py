"""Records the values that the program reads out of JAX."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax._src import core
from jax._src.array import ArrayImpl

from samebits.frameworks.arrays import buffers
from samebits.frameworks.arrays.sketches import dotted
from samebits.frameworks.jax.arrays import is_array, plain
from samebits.frameworks.jax.calls import Calls
from samebits.frameworks.jax.programs import JAX_FOLDER
from samebits.frameworks.jax.updates import give_name
from samebits.frameworks.support import Support
from samebits.probe import sites
from samebits.probe.patches import Function
from samebits.trace import events

# These read an array only to compute with it, and the results are recorded.
_OWN_READERS = tuple(
    os.path.join(JAX_FOLDER, "_src", *name.split("/"))
    for name in ("interpreters", "dispatch", "pjit", "lax", "numpy/indexing", "numpy/array_con")
)


class Reads:
    """The hooks through which the program's reads of arrays, and its waits for them, are seen."""

    def __init__(self, calls: Calls, support: Support) -> None:
        self._provenance, self._calls, self._support = calls.provenance, calls, support
        self._reads = 0
        self._is_tested = False
        patches, value = calls.provenance.session.patches, vars(ArrayImpl)["_value"]

        def get_value(array: Any) -> Any:
            found = value.__get__(array)
            self._on_read(array)
            return found

        def block_until_ready(array: Any) -> Any:
            calls.waits += 1
            return block(array)

        block = ArrayImpl.block_until_ready
        patches.set(ArrayImpl, "block_until_ready", block_until_ready)
        patches.wrap(jax, "block_until_ready", self._block)
        patches.set(ArrayImpl, "_value", property(get_value))
        patches.wrap(ArrayImpl, "__dlpack__", self._share)
        buffers.watch(ArrayImpl, self._on_read, patches)
        calls.on_dispatch = self._test_hooks

    def returned(self, value: object) -> bool:
        """Record one of the things that a checked function returns, if it is JAX's."""
        if isinstance(value, (list, tuple, dict)):
            return False
        leaves = [_current_value(leaf) for leaf in jax.tree.leaves(value)]  # such as Flax's state
        if is_ours := any(map(is_array, leaves)):
            self._record("return", [plain(leaf) for leaf in leaves])
        return is_ours

    def step(self, optimizer: object, parameters: Sequence[Any]) -> None:
        """Record these parameters as the outcome of an optimizer's step."""
        self._calls.step(optimizer, parameters)

    def name(self, array: Any, path: str) -> None:
        """Give the parameter that this array holds the name that Keras has for it."""
        give_name(array, dotted("model", path))

    def _block(self, block: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._calls.waits += 1
        return block(*args, **kwargs)

    def _share(self, share: Function, array: Any, /, **options: Any) -> Any:
        self._on_read(array)
        return share(array, **options)

    def _on_read(self, array: Any) -> None:
        self._reads += 1
        if self._provenance.recorder() is None:
            return
        name, frame = "asarray", sites.caller()
        while (path := sites.owners[frame.f_code.co_filename][1]).startswith(JAX_FOLDER):
            if path.startswith(_OWN_READERS) or frame.f_back is None:
                return
            name, frame = frame.f_code.co_name, frame.f_back
        self._test_hooks()
        self._record(events.SAVE if name == "__reduce__" else name, [array])

    def _record(self, name: str, arrays: list[Any]) -> None:
        self._calls.waits += 1
        self._calls.backlog.write_out()
        self._provenance.outcome(self._calls.locate(name), arrays)

    def _test_hooks(self) -> None:
        """Fail the recording unless the hooks see a trial call and its result.

        This waits for JAX's first use: any sooner would choose its devices before the program has.
        """
        if self._is_tested or not core.trace_state_clean():
            return
        self._is_tested, dispatched = True, []
        self._calls.on_dispatch = lambda: dispatched.append(True)
        with self._provenance.quiet, jax.transfer_guard("allow"), jax.disable_jit(False):
            negate, start = jax.jit(lambda x: -x), jax.device_put(np.ones(2, np.float32))
            result, reads = negate(negate(negate(start))), self._reads
            np.asarray(result)
            if len(dispatched) < 3 or self._reads == reads:
                raise self._support.error("its calls or its results go by unseen")
        self._calls.on_dispatch = lambda: None


def _current_value(leaf: Any) -> Any:
    is_reference: bool = isinstance(leaf, getattr(jax, "Ref", ()))
    return leaf[...] if is_reference else leaf
