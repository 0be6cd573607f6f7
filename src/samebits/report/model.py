"""The report's fields. Their names and meanings are the JSON schema; see docs/report.md."""

from __future__ import annotations

import os
from collections.abc import Callable, Set
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from samebits.arguments import check_repro_folder
from samebits.errors import SamebitsError
from samebits.probe.settings import SCRIPT
from samebits.trace.events import UnderFlag, Varies

SCHEMA = 1

Confidence = Literal["confirmed", "likely"]


class _Fields:
    """Lets `report.fix["verified"]` work as it does on the JSON."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass
class Compared(_Fields):
    ops: int = 0
    steps: int = 0
    processes: int = 0
    devices: list[str] = field(default_factory=list)


@dataclass
class OtherRun(_Fields):
    op: str
    file: str | None
    line: int | None


@dataclass
class LossDrift(_Fields):
    step: int
    a: float
    b: float


@dataclass
class Gradient(_Fields):
    variable: str
    differing: int
    elements: int
    largest: float
    ulps: int | None


@dataclass
class FirstDifference(_Fields):
    op: str
    phase: str
    step: int
    rank: int
    module: str | None
    file: str | None
    line: int | None
    inputs_equal: bool | None
    summary: str
    other_run: OtherRun | None = None
    loss_step: int | None = None
    loss_drift: LossDrift | None = None
    compiled_call: str | None = None
    location: Literal["exact", "approximate", "boundary"] = "exact"
    forward_matched: bool | None = None
    gradients: list[Gradient] = field(default_factory=list)


@dataclass
class Finding(_Fields):
    cause: str
    file: str | None
    line: int | None
    op: str | None
    confidence: Confidence
    summary: str
    evidence: str
    advice: str
    library: str | None = None
    module: str | None = None
    difference_at_op: float | None = None
    difference_at_output: float | None = None


@dataclass
class Fix(_Fields):
    command: list[str] | None
    python: str | None
    verified: bool


@dataclass
class GpuHazard(_Fields):
    op: str
    file: str | None
    line: int | None
    calls: int
    varies: Varies
    under_framework_flag: UnderFlag
    replaced: bool
    varies_when: str


@dataclass
class EnvironmentChange(_Fields):
    name: str
    a: str | None
    b: str | None


@dataclass
class DifferingOperation(_Fields):
    op: str
    file: str | None
    line: int | None
    calls: int


@dataclass
class Repro(_Fields):
    script: str | None
    command: list[str] | None


@dataclass(frozen=True)
class Display:
    """What the terminal and the page need to know beyond the JSON."""

    outdated: Set[tuple[str | None, int | None]] = frozenset()  # lines not on disk as they ran
    has_ranks: bool = False
    has_one_sided_reads: bool = False
    has_ignored_outcomes: bool = False


@dataclass
class Report:
    """What a check or a comparison found."""

    schema: int = SCHEMA
    verdict: Literal["identical", "diverged", "inconclusive"] = "inconclusive"
    reason: str | None = None
    complete: bool = False
    simulated: bool = False
    runs_launched: int = 0
    compared: Compared = field(default_factory=Compared)
    first_difference: FirstDifference | None = None
    findings: list[Finding] = field(default_factory=list)
    fix: Fix | None = None
    cleared: dict[str, int] = field(default_factory=dict)
    gpu_hazards: list[GpuHazard] = field(default_factory=list)
    environment_changes: list[EnvironmentChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    also_differing: list[DifferingOperation] = field(default_factory=list)
    resumed_at: int | None = None
    repro: Repro | None = None

    def __post_init__(self) -> None:
        self._display = Display()
        # What writes a script into a folder, or why nothing can.
        self._repro: Callable[[str], None] | str = "only a report of check_batch() holds one"

    def save_repro(self, folder: str | os.PathLike[str]) -> Path:
        """Write a script that shows the guilty operation on its real inputs. Returns its path."""
        if isinstance(self._repro, str):
            raise SamebitsError(f"there is no script to save: {self._repro}")
        self._repro(check_repro_folder(os.fspath(folder)))
        self.repro = Repro(str(script := Path(folder, SCRIPT)), None)
        return script

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        from samebits.report.terminal import render

        return render(self).plain

    def _repr_html_(self) -> str:
        from samebits.report.inline import as_html

        return as_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
