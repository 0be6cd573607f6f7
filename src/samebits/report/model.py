"""The report that users get."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from samebits.arguments import check_repro_folder
from samebits.errors import SamebitsError
from samebits.probe.settings import SCRIPT
from samebits.report.fields import *  # noqa: F403  # reports that were pickled name them here
from samebits.report.fields import Repro, Results


@dataclass
class Report(Results):
    """What a check or a comparison found."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # What writes a script into a folder, or why nothing can.
        self._repro: Callable[[str], None] | str = "only a report of check_batch() holds one"

    def save_repro(self, folder: str | os.PathLike[str]) -> Path:
        """Write a script that shows the guilty operation on its real inputs. Return its path."""
        if isinstance(self._repro, str):
            raise SamebitsError(f"there is no script to save: {self._repro}")
        self._repro(check_repro_folder(os.fspath(folder)))
        self.repro = Repro(str(script := Path(folder, SCRIPT)), None)
        return script

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as `--json` writes them."""
        return asdict(self)

    def __str__(self) -> str:
        from samebits.report.terminal import render

        return render(self).plain

    def _repr_html_(self) -> str:
        from samebits.report.inline import as_html

        return as_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
