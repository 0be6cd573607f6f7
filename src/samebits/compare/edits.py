"""Lines up two runs' source files, although paths differ and lines have moved."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache
from itertools import product, takewhile

from samebits.compare.environment import Change
from samebits.compare.footing import Footing, Station, place_of, with_alias
from samebits.trace import digest, sources
from samebits.trace.events import SAVE, Site, Source
from samebits.trace.reader import Trace

Line = tuple[str | None, int | None]
_MOST_PAIRS = 10_000  # of files that are compared by their content
_FIRST_READS = 8
_MOST_TWINS = 50_000  # pairs of equal lines; above it, difflib takes minutes over common ones


class _Files:
    """The files of one run."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.marks: dict[str, list[int]] = {
            site.file: [] for p in trace.processes for site in p.sites if site.file
        }
        self.marks |= {file: lines for p in trace.processes for file, lines in p.all(Source)}
        self.on_disk = {file: self._find(file) for file in self.marks}

    def relative(self, file: str) -> str:
        folder = self.trace.manifest.folder
        return file[len(folder) + 1 :] if folder and file.startswith(folder + os.sep) else file

    def code(self, file: str) -> list[int]:
        return list(filter(None, self.marks[file]))

    def texts(self, file: str) -> list[tuple[int, int]]:
        """Each line of code's number and mark, whatever its indentation."""
        return [(n, mark & sources.TEXT) for n, mark in enumerate(self.marks[file], 1) if mark]

    def change_sites(self, change: Callable[[Site], Site]) -> None:
        change = cache(change)  # so that the ranks go on sharing their sites
        for process in self.trace.processes:
            process.sites[:] = map(change, process.sites)

    def _find(self, file: str) -> str | None:
        relative = self.relative(file)
        for path in relative, file, os.path.join(self.trace.folder.parent, relative):
            text = sources.read(path) if self.marks[file] else None
            if text is not None and sources.marks_of(text) == self.marks[file]:
                return os.path.realpath(path)
        return None


def line_up(a: Trace, b: Trace) -> tuple[Footing, list[Change]]:
    """Points each site at its file on this disk, and gives corresponding sites one alias."""
    one, other = _Files(a), _Files(b)
    # Places are named as the run whose source is at hand has them.
    if sum(map(bool, other.on_disk.values())) > sum(map(bool, one.on_disk.values())):
        one, other = other, one
    pairs = _pair_files(one, other)
    lines: dict[Line, Line] = {}
    # A file that only one run has is never among these: that run alone may have come to it.
    edited: set[Line] = set()
    for theirs, ours in pairs.items():
        matched, home = _pair_lines(one.texts(ours), other.texts(theirs)), one.on_disk[ours] or ours
        lines |= {(theirs, x): (home, y) for x, y in matched.items()}
        kept = {
            y for x, y in matched.items() if other.marks[theirs][x - 1] == one.marks[ours][y - 1]
        }
        edited |= {(home, n) for n, _ in one.texts(ours) if n not in kept}

    def localised(files: _Files, site: Site) -> Site:
        return site._replace(file=files.on_disk.get(site.file or "") or site.file)

    def aliased(site: Site) -> Site:
        file = site.file or ""
        if not other.marks.get(file):  # typed in, or in a notebook: it can only be taken as it is
            return with_alias(site, (site.op, pairs.get(file, site.file), site.line))
        if (line := lines.get((file, site.line))) is None:
            run = "first" if other.trace is a else "second"
            line = f"the {run} run's {other.relative(file)}", site.line
            edited.update([line] if file in pairs else [])
        return with_alias(localised(other, site), (site.op, *line))

    one.change_sites(lambda site: localised(one, site))
    other.change_sites(aliased)
    changes = [_change(a, one, ours, other, theirs) for theirs, ours in pairs.items()]
    for files, paired in (one, set(pairs.values())), (other, set(pairs)):
        for file in filter(files.code, sorted(set(files.marks) - paired)):
            versions = (_version(files, file), None)[:: 1 if files.trace is a else -1]
            changes.append(Change(files.relative(file), versions[0], versions[1], "background"))
    outdated = {
        (process, file)
        for files in (one, other)
        for process in files.trace.processes
        for file, found in files.on_disk.items()
        if not found
    }
    footing = Footing(edited=frozenset(edited), outdated=frozenset(outdated))
    one_sided = _pair_reads(one, other, edited)
    return replace(footing, one_sided=one_sided), [c for c in changes if c.a != c.b]


def _pair_files(one: _Files, other: _Files) -> dict[str, str]:
    """From the other run's files to this one's, the surest pairs first."""
    by_path = {one.relative(file): file for file in one.marks}
    pairs = {f: by_path[other.relative(f)] for f in other.marks if other.relative(f) in by_path}
    ours = [file for file in one.marks if file not in pairs.values()]
    theirs = [file for file in other.marks if file not in pairs]

    def likeness(pair: tuple[str, str]) -> tuple[bool, int, float]:
        x, y = {mark for _, mark in one.texts(pair[0])}, {mark for _, mark in other.texts(pair[1])}
        overlap = len(x & y) / max(len(x | y), 1)
        ends = zip(*(file.replace("\\", "/").split("/")[::-1] for file in pair), strict=False)
        return overlap == 1, len(list(takewhile(lambda e: e[0] == e[1], ends))), overlap

    candidates = list(product(ours, theirs)) if len(ours) * len(theirs) <= _MOST_PAIRS else []
    for (_, named, overlap), (x, y) in sorted(((likeness(p), p) for p in candidates), reverse=True):
        is_plausible = named or overlap > 0.3 or len(candidates) == 1
        if is_plausible and y not in pairs and x not in pairs.values():
            pairs[y] = x
    return pairs


def _pair_lines(x: list[tuple[int, int]], y: list[tuple[int, int]]) -> dict[int, int]:
    """From the line numbers of `y` to those of `x`."""
    ours, theirs = [mark for _, mark in x], [mark for _, mark in y]
    if ours == theirs:
        return {their: our for (our, _), (their, _) in zip(x, y, strict=True)}
    twins = sum(map(Counter(ours).__getitem__, theirs))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=twins > _MOST_TWINS).get_opcodes()
    matched: dict[int, int] = {}
    for kind, i, end, j, _ in blocks:
        if kind == "equal":
            matched |= {y[j + n][0]: x[i + n][0] for n in range(end - i)}
    kept = set(matched.values())
    spare = [(n, mark) for n, mark in x if n not in kept]
    counts = Counter(mark for _, mark in spare)
    moved = {mark: n for n, mark in spare if counts[mark] == 1}
    matched |= {n: moved.pop(mark) for n, mark in y if n not in matched and mark in moved}
    kept = set(matched.values())
    for _, i, i_end, j, j_end in blocks:  # lines that were rewritten, one for one
        left = [n for n, _ in x[i:i_end] if n not in kept]
        right = [n for n, _ in y[j:j_end] if n not in matched]
        if len(left) == len(right):
            matched |= zip(right, left, strict=True)
    return matched


def _pair_reads(one: _Files, other: _Files, edited: set[Line]) -> frozenset[Station]:
    """Pairs the remaining reads by their first values. Returns those that only one run added."""
    ours, theirs = _first_reads(one.trace), _first_reads(other.trace)
    spare = [place for place in ours if place not in theirs]
    renamed: dict[Station, Station] = {}
    for place in (place for place in theirs if place not in ours):
        values = theirs[place]  # either line may read more than the other
        twins = (own for own in spare if ours[own][0] in values or values[0] in ours[own])
        if twin := next(twins, None):
            spare.remove(renamed.setdefault(place, twin))
    other.change_sites(
        lambda site: (
            with_alias(site, renamed[place_of(site)])
            if site.kind == "outcome" and place_of(site) in renamed
            else site
        )
    )
    added = [place for place in theirs if place not in ours and place not in renamed]
    if spare and added:  # one may have taken the other's place, and that is a difference
        return frozenset()
    # Where no parameters vouch for a run, what it saves is its result.
    trains = any(process.steps for process in one.trace.processes)
    return frozenset(p for p in spare + added if p[1:] in edited and (trains or p[0] != SAVE))


def _first_reads(trace: Trace) -> dict[Station, list[int]]:
    reads: dict[Station, list[int]] = defaultdict(list)
    for process in sorted(trace.processes, key=lambda process: process.rank):
        for outcome in process.outcomes:
            if outcome.optimizer is None:
                digests = reads[place_of(process.sites[outcome.site])]
                digests += [outcome.digest] * (len(digests) < _FIRST_READS)
    return dict(reads)


def _change(a: Trace, one: _Files, ours: str, other: _Files, theirs: str) -> Change:
    x, y = _version(one, ours), _version(other, theirs)
    return Change(one.relative(ours), *((x, y) if one.trace is a else (y, x)), "program")


def _version(files: _Files, file: str) -> str:
    code = files.code(file)
    return f"{len(code)} lines of code, {digest.of_values(code) & 0xFFFFFF:06x}"
