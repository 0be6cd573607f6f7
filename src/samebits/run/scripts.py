"""Hands over the script that a run saved."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from samebits.arguments import check_repro_folder
from samebits.errors import SamebitsError
from samebits.probe.settings import SCRIPT, TENSORS, UNSAVED


def deliver(scratch: str, folder: str, why_not: str) -> str:
    """Move what a run saved into the user's folder, and return the script's path."""
    try:
        if Path(scratch, UNSAVED).exists():
            why_not = Path(scratch, UNSAVED).read_text("utf-8", "replace")
        if Path(scratch, SCRIPT).exists():
            os.makedirs(check_repro_folder(folder), exist_ok=True)
            for name in TENSORS, SCRIPT:
                shutil.move(Path(scratch, name), Path(folder, name))
            return os.path.join(folder, SCRIPT)
    except OSError as error:
        why_not = str(error)
    raise SamebitsError(f"--save-repro saved nothing: {why_not}")
