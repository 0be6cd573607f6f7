"""Changes to the source for the sources of chance that are TensorFlow's own."""

from samebits.edits.faults import Editor

EDITORS: dict[str, Editor] = {}
