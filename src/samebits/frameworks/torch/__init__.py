"""The PyTorch adapter."""

from __future__ import annotations

import sys
from importlib import import_module

from samebits.frameworks.support import Support
from samebits.frameworks.torch import private_names as private
from samebits.probe.session import Session


def attach(session: Session) -> None:
    """Hook the PyTorch that the program has just imported, or refuse if it lacks a name."""
    torch = sys.modules["torch"]
    support = Support(session, "torch", torch.__version__, tested="2.9 to 2.14")
    now = private.AT_START | (private.DISTRIBUTED if torch.distributed.is_available() else {})
    for holder, names in now.items():
        support.require(private.in_full(holder, names))
    for_kernels = private.ON_IMPORT_FOR_KERNELS if hasattr(torch.library, "get_kernel") else {}
    for module, names in (private.ON_IMPORT | for_kernels).items():
        support.require_on_import(module, private.in_full(module, names))
    import_module(f"{__name__}.adapter").attach(session)
