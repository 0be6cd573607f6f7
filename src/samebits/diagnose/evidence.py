"""Gathers from a finished check all that a patch needs, so that its traces can go."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from samebits.causes.clock.inside import CAUSE as CLOCK
from samebits.causes.unseeded_rng import CAUSE as UNSEEDED
from samebits.compare.alignment import SiteKey
from samebits.compare.losses import first_nan
from samebits.diagnose.levels import recording_of_fix
from samebits.diagnose.planner import MANY_RUNS, Planner
from samebits.edits.faults import Fault, Use
from samebits.edits.syntax.program import Facts
from samebits.probe.places import Place
from samebits.probe.settings import Ignored
from samebits.probe.sites import is_installed
from samebits.report.model import Report
from samebits.report.phrases import reach_of
from samebits.trace.events import Launched, Level, Readings, Sighting
from samebits.trace.reader import Trace
from samebits.trace.sources import NOTEBOOK, file_of

# In an editable installation, the probe's own modules look like the user's.
_OUR_FOLDER = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep


class Conditions(NamedTuple):
    """How runs of the patched program are made and judged."""

    runs: int = 2
    level: Level = "steps"
    excused: tuple[SiteKey, ...] = ()
    ignored: Ignored = Ignored()
    steps: tuple[int, ...] = ()  # that each plain run took, if it went to its end
    has_nan: bool = False  # in a plain run's losses


class Evidence(NamedTuple):
    """The faults of a check, in the order of its findings, and what goes with them."""

    faults: tuple[Fault, ...] = ()
    facts: Facts = Facts()
    conditions: Conditions = Conditions()
    inputs: tuple[tuple[str, int], ...] = ()  # the files that the runs read, and their fingerprints


def evidence_of(planner: Planner, report: Report) -> Evidence:
    """Read it off the check's first runs."""
    runs = (planner.first.a, planner.first.b) if planner.first else ()
    faults: list[Fault] = []
    for finding in report.findings:
        uses = tuple(uses_of(finding.cause, finding._clues.source, runs[0])) if runs else ()
        file = finding.file and os.path.join(os.path.realpath("."), finding.file)
        place = Place(file, finding.line) if file and finding.line else None
        faults.append(
            Fault(finding.cause, place, finding._clues, uses, number_after(faults, finding.cause))
        )
    level, excused = recording_of_fix(planner)
    causes = (planner.testable.get(fault.cause) for fault in faults)
    is_chancy = any(cause is None or cause.is_up_to_scheduler for cause in causes)
    conditions = Conditions(
        max(planner.options.runs, MANY_RUNS if is_chancy else planner.proposal.runs),
        level,
        tuple(excused),
        planner.ignored,
        tuple(run.steps for run in planner.whole_runs),
        any(first_nan(run) is not None for run in runs),
    )
    inputs = tuple(planner.inputs.files.items())
    return Evidence(tuple(faults), _facts(planner, report, faults), conditions, inputs)


def number_after(earlier: Iterable[Fault], cause: str) -> int:
    """Number a new fault. Clocks and generators count together, since both are given seeds."""
    alike = (CLOCK, UNSEEDED) if cause in (CLOCK, UNSEEDED) else (cause,)
    # Each line of a clock's fault takes a number.
    return sum(1 + len(f.clues.also) * (f.cause == CLOCK) for f in earlier if f.cause in alike)


def _facts(planner: Planner, report: Report, faults: list[Fault]) -> Facts:
    run = planner.first.a if planner.first else None
    processes = run.processes if run else []
    launches = [launch for process in processes for launch in process.all(Launched)]
    scripts = [launch.script for launch in launches if launch.script]
    named = [site.file for p in processes for site in p.sites if site.file]
    named += [fault.place.file for fault in faults if fault.place]
    files = dict.fromkeys(map(file_of, [*scripts, *named]))
    read = (path for path in planner.inputs.files if path.endswith(".py"))
    files |= dict.fromkeys(path for path in read if not path.startswith(_OUR_FOLDER))
    own = tuple(path for path in files if os.path.isabs(path) and not is_installed(path))
    scripts += [path for path in own if path.endswith(NOTEBOOK)]
    return Facts(
        own,
        tuple(dict.fromkeys(scripts)),
        any(word.rpartition("=")[2] == "0" for each in launches for word in each.arguments),
        len(run.ranks) if run else 1,
        run.steps if run else 0,
        reach_of(report)[1],
        tuple(report.gpu_hazards),
    )


def uses_of(cause: str, source: str, run: Trace) -> Iterator[Use]:
    """Yield how each process of a run used a source at each line."""
    for process in run.processes:
        seen = Counter(
            sighting.site
            for sighting in process.all(Sighting)
            if (sighting.cause, sighting.source) == (cause, source)
        )
        exact = dict(process.all(Readings))
        for number, times in seen.items():
            site, times = process.sites[number], exact.get(number, min(times, 2))
            if site.file and site.line:
                place = Place(site.file, site.line)
                yield Use(place, process.name, process.role, process.rank, times, site.main_thread)
