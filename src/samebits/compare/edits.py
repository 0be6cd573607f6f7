"""Lines up two runs' call sites, although paths differ and lines have moved."""

from __future__ import annotations

from collections import defaultdict

from samebits.compare.alignment import Alignment, SiteKey, site_key, with_alias
from samebits.compare.environment import Change
from samebits.compare.files import Files, pair_files, pair_lines
from samebits.trace import digest
from samebits.trace.events import SAVE, Site
from samebits.trace.reader import Trace

Line = tuple[str | None, int | None]
_FIRST_READS = 8


def line_up(a: Trace, b: Trace) -> tuple[Alignment, list[Change]]:
    """Match two runs' sites across edits. Return the alignment, and the files that changed.

    This changes the traces: each site comes to point at its file on this disk, and corresponding
    sites get one alias.
    """
    one, other = Files(a), Files(b)
    # Places are named as the run whose source is at hand has them.
    if sum(map(bool, other.on_disk.values())) > sum(map(bool, one.on_disk.values())):
        one, other = other, one
    pairs = pair_files(one, other)
    edited = _alias_sites(one, other, pairs, "first" if other.trace is a else "second")
    outdated = {
        (process, file)
        for files in (one, other)
        for process in files.trace.processes
        for file, found in files.on_disk.items()
        if not found
    }
    one_sided = _pair_reads(one, other, edited)
    alignment = Alignment(
        edited=frozenset(edited), outdated=frozenset(outdated), one_sided=one_sided
    )
    return alignment, _changes(a, one, other, pairs)


def _alias_sites(one: Files, other: Files, pairs: dict[str, str], other_run: str) -> set[Line]:
    """Give the other run's sites the keys of this one's, and return the edited lines."""
    lines: dict[Line, Line] = {}
    # A file that only one run has is never among these: that run alone may have come to it.
    edited: set[Line] = set()
    for theirs, ours in pairs.items():
        matched, home = pair_lines(one.texts(ours), other.texts(theirs)), one.on_disk[ours] or ours
        lines |= {(theirs, x): (home, y) for x, y in matched.items()}
        kept = {
            y for x, y in matched.items() if other.marks[theirs][x - 1] == one.marks[ours][y - 1]
        }
        edited |= {(home, n) for n, _ in one.texts(ours) if n not in kept}

    def aliased(site: Site) -> Site:
        file = site.file or ""
        if not other.marks.get(file):  # typed in, or in a notebook: it can only be taken as it is
            return with_alias(site, (site.op, pairs.get(file, site.file), site.line))
        if (line := lines.get((file, site.line))) is None:
            line = f"the {other_run} run's {other.relative(file)}", site.line
            edited.update([line] if file in pairs else [])
        return with_alias(other.localised(site), (site.op, *line))

    one.change_sites(one.localised)
    other.change_sites(aliased)
    return edited


def _pair_reads(one: Files, other: Files, edited: set[Line]) -> frozenset[SiteKey]:
    """Pair the remaining reads by their first values. Return those that only one run added."""
    ours, theirs = _first_reads(one.trace), _first_reads(other.trace)
    spare = [place for place in ours if place not in theirs]
    renamed: dict[SiteKey, SiteKey] = {}
    for place in (place for place in theirs if place not in ours):
        values = theirs[place]  # either line may read more than the other
        twins = (own for own in spare if ours[own][0] in values or values[0] in ours[own])
        if twin := next(twins, None):
            spare.remove(renamed.setdefault(place, twin))

    def aliased(site: Site) -> Site:
        alias = renamed.get(site_key(site)) if site.kind == "outcome" else None
        return with_alias(site, alias) if alias else site

    other.change_sites(aliased)
    added = [place for place in theirs if place not in ours and place not in renamed]
    if spare and added:  # one may have taken the other's place, and that is a difference
        return frozenset()
    # Where no parameters vouch for a run, what it saves is its result.
    trains = any(process.steps for process in one.trace.processes)
    return frozenset(p for p in spare + added if p[1:] in edited and (trains or p[0] != SAVE))


def _first_reads(trace: Trace) -> dict[SiteKey, list[int]]:
    reads: dict[SiteKey, list[int]] = defaultdict(list)
    for process in sorted(trace.processes, key=lambda process: process.rank):
        for outcome in process.outcomes:
            if outcome.optimizer is None:
                digests = reads[site_key(process.sites[outcome.site])]
                digests += [outcome.digest] * (len(digests) < _FIRST_READS)
    return dict(reads)


def _changes(a: Trace, one: Files, other: Files, pairs: dict[str, str]) -> list[Change]:
    changes = [_change(a, one, ours, other, theirs) for theirs, ours in pairs.items()]
    for files, paired in (one, set(pairs.values())), (other, set(pairs)):
        for file in filter(files.code, sorted(set(files.marks) - paired)):
            versions = (_version(files, file), None)[:: 1 if files.trace is a else -1]
            changes.append(Change(files.relative(file), versions[0], versions[1], "background"))
    return [change for change in changes if change.a != change.b]


def _change(a: Trace, one: Files, ours: str, other: Files, theirs: str) -> Change:
    x, y = _version(one, ours), _version(other, theirs)
    return Change(one.relative(ours), *((x, y) if one.trace is a else (y, x)), "program")


def _version(files: Files, file: str) -> str:
    code = files.code(file)
    return f"{len(code)} lines of code, {digest.of_values(code) & 0xFFFFFF:06x}"
