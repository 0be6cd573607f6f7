"""Finds the models and variables that exist before a function is checked."""

import gc
from typing import Any


def instances_of(*kinds: type) -> list[Any]:
    """Return every live object of these types."""
    # By type, since `isinstance` would wake every lazy proxy in the process.
    return [item for item in gc.get_objects() if issubclass(type(item), kinds)]
