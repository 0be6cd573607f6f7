"""An out-of-memory error that the program caught, in one run only."""

import re

OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|MemoryError|(can't|cannot|failed to) allocate|not enough memory|bad_alloc",
    re.I,
)
