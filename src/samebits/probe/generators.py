"""Reads the states of Python's and NumPy's global generators, without importing or using them."""

from __future__ import annotations

import sys
from typing import Any

from samebits.trace import digest
from samebits.trace.events import GENERATOR

_TWISTER_BYTES = 624 * 4


def global_states() -> dict[str, int]:
    """Return a digest of each imported global generator's state, by its name in a `State`."""
    states = {}
    if getstate := getattr(sys.modules.get("random"), "getstate", None):
        states[f"{GENERATOR}:random"] = hash(getstate()[1])  # of integers, so never salted
    if hasattr(numpy_random := sys.modules.get("numpy.random"), "get_state"):  # fully imported
        states[f"{GENERATOR}:numpy.random"] = digest.of_values(_state_of(numpy_random))
    return states


def _state_of(numpy_random: Any) -> object:
    generator = numpy_random.mtrand._rand._bit_generator
    if not isinstance(generator, numpy_random.MT19937):
        return generator.state["state"]
    import ctypes

    # Its `state` copies the words one at a time, which costs a tenth of a small model's step.
    state = ctypes.string_at(generator.ctypes.state_address, _TWISTER_BYTES + 4)
    position = int.from_bytes(state[_TWISTER_BYTES:], sys.byteorder)
    return digest.of_bytes(state[:_TWISTER_BYTES]), position
