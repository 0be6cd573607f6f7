"""Changes to the source for the sources of chance that are JAX's own."""

from samebits.edits.faults import Editor

EDITORS: dict[str, Editor] = {}
