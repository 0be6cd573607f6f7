"""Where a report that version 0.1.0 pickled looks for its tensors."""

from samebits.frameworks.torch.repro.snapshot import Tensors  # noqa: F401
