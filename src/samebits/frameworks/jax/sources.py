"""The sources of chance that are JAX's own, and the words for them."""

from samebits.causes.sources import KnownSource

HOST_BUFFER = KnownSource(
    "a NumPy array that JAX reads",
    "this line hands JAX a NumPy array that is changed while JAX may still be reading it",
    "hand over `array.copy()`, or make a new array each time: the call returns before JAX has "
    "read it",
)
REFILLED = KnownSource(
    "a NumPy array that changed while JAX was busy",
    doubt="hands JAX a NumPy array that was refilled before its last reader had finished",
    can_be_held=False,
)

SOURCES = HOST_BUFFER, REFILLED
