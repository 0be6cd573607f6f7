"""Finds a run's source files, and pairs them and their lines with another run's."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from functools import cache
from itertools import product, takewhile

from samebits.trace import sources
from samebits.trace.events import Site, Source
from samebits.trace.reader import Trace

_MOST_PAIRS = 10_000  # of files that are compared by their content
_MOST_TWINS = 50_000  # pairs of equal lines; above it, difflib takes minutes over common ones


class Files:
    """One run's source files: the marks of their lines, and where unchanged copies lie on disk."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._with_sites = trace.processes + trace.outputs
        self.marks: dict[str, list[int]] = {
            site.file: [] for p in self._with_sites for site in p.sites if site.file
        }
        self.marks |= {file: lines for p in self._with_sites for file, lines in p.all(Source)}
        self.on_disk = {file: self._find(file) for file in self.marks}

    def relative(self, file: str) -> str:
        """Make a path relative to the folder in which the run began, if it lies inside."""
        folder = self.trace.manifest.folder
        return file[len(folder) + 1 :] if folder and file.startswith(folder + os.sep) else file

    def code(self, file: str) -> list[int]:
        """Return the marks of a file's lines, leaving out blank lines and comments."""
        return list(filter(None, self.marks[file]))

    def texts(self, file: str) -> list[tuple[int, int]]:
        """Return the number and mark of each line of code, whatever its indentation."""
        return [(n, mark & sources.TEXT) for n, mark in enumerate(self.marks[file], 1) if mark]

    def localised(self, site: Site) -> Site:
        """Return the site with the path that its file has on this disk, if that was found."""
        return site._replace(file=self.on_disk.get(site.file or "") or site.file)

    def change_sites(self, change: Callable[[Site], Site]) -> None:
        """Replace every site of the trace with what `change` makes of it."""
        change = cache(change)  # so that the ranks go on sharing their sites
        for process in self._with_sites:
            process.sites[:] = map(change, process.sites)

    def _find(self, file: str) -> str | None:
        relative = self.relative(file)
        for path in relative, file, os.path.join(self.trace.folder.parent, relative):
            text = sources.read(path) if self.marks[file] else None
            if text is not None and sources.marks_of(text) == self.marks[file]:
                return os.path.realpath(path)
        return None


def pair_files(one: Files, other: Files) -> dict[str, str]:
    """Map the other run's files to this one's, by path and then by likeness, the surest first."""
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


def pair_lines(x: list[tuple[int, int]], y: list[tuple[int, int]]) -> dict[int, int]:
    """Map the line numbers of `y` to those of `x`. Both are what `Files.texts` returns."""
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
