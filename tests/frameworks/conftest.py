import sys
from pathlib import Path

import pytest


@pytest.fixture
def with_torch():
    """The variables that let a program import PyTorch, which this environment otherwise lacks."""
    return {"PYTHONPATH": str(Path(sys.prefix, "torch"))}
