"""The report's fields. Their names and meanings are the JSON schema; see docs/report.md."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from samebits.probe.places import Place
from samebits.trace.events import UnderFlag, Varies

SCHEMA = 1
UNKNOWN = "unknown"  # the cause of a finding that nothing explains

Confidence = Literal["confirmed", "likely"]


class _Fields:
    """Lets `report.fix["verified"]` work as it does on the JSON."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass
class Compared(_Fields):
    """How much was compared: operations, steps, processes and outputs, and on which devices."""

    ops: int = 0
    steps: int = 0
    processes: int = 0
    devices: list[str] = field(default_factory=list)
    printed: int = 0  # lines
    files: int = 0
    variables: int = 0


@dataclass
class OtherRun(_Fields):
    """The operation with which the other run went on, where the runs part."""

    op: str
    file: str | None
    line: int | None


@dataclass
class LossDrift(_Fields):
    """A step at which the loss differs, with its value in each run. A report gives the last."""

    step: int
    a: float
    b: float


@dataclass
class Gradient(_Fields):
    """A variable whose gradient differs in a zoom: in how many elements, and by how much."""

    variable: str
    differing: int
    elements: int
    largest: float
    ulps: int | None


@dataclass
class OutputDifference(_Fields):
    """Where printed text or a written file differs, and what each run has there."""

    name: str  # "-" for the printed text
    place: str | None  # in a file: a line, a key or an array
    a: str | None  # None where the text is not known, or the run has none
    b: str | None


@dataclass
class ValueDifference(_Fields):
    """The value that a line made different, and how it differs, as far as that is known."""

    name: str  # as the line writes it; empty for what it returns
    kind: str | None
    how: str | None


@dataclass
class Reached(_Fields):
    """Where a difference that began on a line of plain Python first shows."""

    file: str | None
    line: int | None
    summary: str


@dataclass
class FirstDifference(_Fields):
    """The first operation at which the runs differ in a way that changes an outcome."""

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
    output: OutputDifference | None = None
    value: ValueDifference | None = None
    reaches: Reached | None = None


@dataclass
class Magnitude(_Fields):
    """Whether a difference is more than rounding, and where it then leaves the noise."""

    kind: Literal["rounding", "real", "unclear"]
    step: int
    phase: str
    module: str | None
    file: str | None
    line: int | None
    gap: float | None  # relative
    noise: float | None  # the gap that rounding alone gives there
    summary: str
    evidence: str
    judged_until: int | None = None  # the step from which a change could go unseen


class Clues(NamedTuple):
    """What a patch needs to know of a finding beyond the JSON."""

    source: str = ""  # which generator, clock or operation
    detail: str = ""  # of its sighting
    packages: tuple[str, ...] = ()  # the libraries that the line called, the likeliest first
    code: str = ""  # against which the rows of the libraries' table are matched
    also: tuple[Place, ...] = ()  # other lines that have a part in it
    cost: str | None = None  # the note that goes with its pin


@dataclass
class Finding(_Fields):
    """One thing that made the runs differ: its cause, its line of origin, evidence and advice."""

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
    _clues = Clues()  # no field, so the JSON leaves it out


@dataclass
class Fix(_Fields):
    """What makes the runs agree, as a command, as code and as a patch.

    `verified` speaks of the first of these that there is. A patch is there only if it was proved.
    """

    command: list[str] | None
    python: str | None
    verified: bool
    patch: str | None = None


@dataclass
class GpuHazard(_Fields):
    """An operation at one line that would vary or raise on a GPU."""

    op: str
    file: str | None
    line: int | None
    calls: int
    varies: Varies
    under_framework_flag: UnderFlag
    replaced: bool
    varies_when: str
    modules: list[str] = field(default_factory=list)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"modules": []} | state)  # an older pickle lacks it


@dataclass
class EnvironmentChange(_Fields):
    """Something that differed around two recordings, with its value in each."""

    name: str
    a: str | None
    b: str | None


@dataclass
class DifferingOperation(_Fields):
    """Another line at which equal inputs gave different outputs, even if no outcome differed."""

    op: str
    file: str | None
    line: int | None
    calls: int


@dataclass
class Repro(_Fields):
    """The script that was saved to show the difference, or the command that would save one."""

    script: str | None
    command: list[str] | None


@dataclass(frozen=True)
class Display:
    """What the terminal and the page need to know beyond the JSON."""

    outdated: Set[tuple[str | None, int | None]] = frozenset()  # lines not on disk as they ran
    has_ranks: bool = False
    has_one_sided_reads: bool = False
    has_ignored_outcomes: bool = False
    leads_with_magnitude: bool = False
    reach: tuple[int, bool] | None = None  # a fix's steps, and if all, where not as compared
    verifying_runs: int = 2
    proving_runs: int = 2  # of the patch
    cell_diffs: str = ""  # the patch as it changes a notebook's cells
    originals: str | None = None  # where the files are kept that the patch has replaced
    fix_command: tuple[str, ...] = ()  # that makes or writes a patch
    short_fix_command: tuple[str, ...] = ()  # that does the same by going on from this check


@dataclass
class Results:
    """The fields of a report, which is all that its forms need to show it."""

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
    magnitude: Magnitude | None = None

    def __post_init__(self) -> None:
        self._display = Display()
