"""A small process that ends a run if the check that started it is killed."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def killed_if_we_die(control: str, end_marker: Path) -> Iterator[None]:
    """Have the run killed, and then the marker touched, if this process dies within the block."""
    with subprocess.Popen(
        [sys.executable, "-m", __name__, control, end_marker],
        cwd=control,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


if __name__ == "__main__":
    sys.stdin.read()  # returns when the check is gone

    from samebits.run.processes import ProcessTree

    ProcessTree(sys.argv[1]).kill()
    Path(sys.argv[2]).touch()
