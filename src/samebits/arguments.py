"""Checks of the arguments that the command line and the Python functions have in common."""

import os

from samebits.errors import BadValueError
from samebits.probe.settings import SCRIPT, TENSORS

MAX_SEED = 2**32 - 1  # NumPy's limit, and the hash seed's


def check_seed(seed: object) -> int:
    """Return the seed as a number, or raise BadValueError if it is not a valid one."""
    text = str(seed)
    if not (text.isascii() and text.isdigit() and int(text) <= MAX_SEED):
        raise BadValueError(
            f"{seed!r} is not a valid seed: choose a whole number from 0 to {MAX_SEED}"
        )
    return int(text)


def check_repro_folder(folder: str) -> str:
    """Return the folder's absolute path, or raise BadValueError if no script can be saved there.

    This lets a command refuse before the runs rather than after them.
    """
    for name in SCRIPT, TENSORS:
        if os.path.lexists(path := os.path.join(folder, name)):
            raise BadValueError(f"{path} already exists: remove it, or choose another folder")
    nearest = os.path.abspath(folder)
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        raise BadValueError(f"cannot save a script in {folder}")
    return os.path.abspath(folder)
