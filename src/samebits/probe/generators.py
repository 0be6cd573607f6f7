"""Reads the states of Python's and NumPy's global generators, without importing or using them."""

from __future__ import annotations

import sys

from samebits.trace import digest
from samebits.trace.events import GENERATOR


def global_states() -> dict[str, int]:
    states = {}
    if getstate := getattr(sys.modules.get("random"), "getstate", None):
        states[f"{GENERATOR}:random"] = hash(getstate()[1])  # of integers, so never salted
    if get_state := getattr(sys.modules.get("numpy.random"), "get_state", None):
        state = get_state(legacy=False)["state"]
        # Printing the default generator's 624 words would take a hundred times as long.
        known = (digest.of_bytes(state["key"].data), state["pos"]) if "pos" in state else state
        states[f"{GENERATOR}:numpy.random"] = digest.of_values(known)
    return states
