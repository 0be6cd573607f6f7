"""Changes the last bits of what goes into a pass, so that every rounding in it falls otherwise.

The noise is a function of the value, as rounding is. So ties stay ties, and no generator is used.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from samebits.frameworks.arrays.content import Host
from samebits.frameworks.arrays.sketches import eps_of
from samebits.probe.settings import Noise

# Times eps.
_OF_A_RESULT = 0.75  # it moves about half of all values to a neighbour
_OF_AN_INPUT = 2.0  # which stands for the many operations that get none
_OF_A_CAST = 0.5  # to a coarser precision, whose own rounding then adds to it
_MIXER = np.uint64(0x2545F4914F6CDD1D)


def can_round(dtype: Any) -> bool:
    """Tell whether values of this dtype get noise."""
    return bool(eps_of(dtype)) and "float" in dtype.name


def shaken(values: Host, noise: Noise, step: int, may_be_coarse: bool = True) -> Host:
    """Return the input of a pass with noise, in the coarsest precision that the sides use."""
    eps = eps_of(values.dtype)
    amplitude = eps * (_OF_AN_INPUT if values.itemsize > 2 else _OF_A_RESULT)
    # If the sides' first gradients were equal, coarse noise would only hide what comes after them.
    if may_be_coarse and (step > noise.step or noise.phase != "optimizer"):
        is_half = noise.coarsest > 1e-4
        amplitude = max(amplitude, noise.coarsest * (_OF_A_CAST if is_half else _OF_AN_INPUT))
    return _perturbed(values, amplitude, 1)


def settled(after: Host, shaken: Host, before: Host) -> Host:
    """Take the noise out of a parameter again, and keep the update that it has had meanwhile."""
    with np.errstate(all="ignore"):
        moved = after.astype(np.float64) - shaken.astype(np.float64)
        return np.where(after == shaken, before, (before + moved).astype(after.dtype))


def rounded(values: Host) -> Host:
    """Return a result as another kernel might have rounded it."""
    return _perturbed(values, eps_of(values.dtype) * _OF_A_RESULT, 2)


def _perturbed(values: Host, amplitude: float, salt: int) -> Host:
    with np.errstate(all="ignore"):
        exact = values.astype(np.float64).reshape(-1)
        mixed = exact.view(np.uint64) + np.uint64(salt)
        for shift in 32, 29:
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * _MIXER
        change = (mixed.view(np.int64) >> 40) / 2**23 * amplitude
        # Whole numbers are counts, masks and infinities.
        moved = np.where(exact == exact.round(), exact, exact + exact * change)
        return moved.astype(values.dtype).reshape(values.shape)
