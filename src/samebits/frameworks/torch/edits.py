"""Changes to the source for the sources of chance that are PyTorch's own."""

from samebits.edits.faults import Editor

EDITORS: dict[str, Editor] = {}
