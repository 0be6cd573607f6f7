"""Lists what a run printed and wrote, and which of that another run ought to have too."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from samebits.compare.alignment import Alignment, site_key
from samebits.trace.events import PRINTED, SAVE, Output, Piece, Site
from samebits.trace.process import Process
from samebits.trace.reader import Trace

T = TypeVar("T")

FIRST_FORMAT = 3  # of traces that hold outputs


class Written(NamedTuple):
    """One run's output, with its pieces."""

    output: Output
    name: str  # relative to the folder in which the run began
    site: Site
    process: Process  # that wrote it, or else the run's first
    pieces: list[Piece]
    order: list[int]  # of the pieces, among all that the run printed


def outputs_of(trace: Trace) -> list[Written]:
    """List a run's outputs, in the order in which its processes began."""
    found = []
    for file in trace.outputs:
        processes = {p.start.name: p for p in trace.processes if p.node == file.node}
        pieces = grouped(list(enumerate(file.all(Piece))), lambda each: each[1].output)
        for number, output in enumerate(file.all(Output)):
            if process := processes.get(output.process or next(iter(processes), "")):
                own = pieces.get(number, [])
                name = output.name.removeprefix(trace.manifest.folder + os.sep)
                place = file.sites[output.site], process
                found.append(
                    Written(output, name, *place, [p for _, p in own], [n for n, _ in own])
                )
    births = {process: n for n, process in enumerate(trace.processes)}
    return sorted(found, key=lambda written: births[written.process])


def comparable_outputs(a: Trace, b: Trace, alignment: Alignment) -> list[list[Written]]:
    """List the outputs of each run that the other ought to have too."""
    if min(a.format, b.format) < FIRST_FORMAT or (alignment.origins and not alignment.has_outputs):
        return [[], []]
    if not alignment.origins:
        return [outputs_of(a), outputs_of(b)]
    first, sides = alignment.resumed_at or 0, list[list[Written]]([[], []])
    ours, theirs = (_of_the_training(trace, alignment) for trace in (a, b))
    for pair in ((ours[key], theirs[key]) for key in ours if key in theirs):
        last = max(written.output.steps for written in pair)
        for side, written in zip(sides, pair, strict=True):
            if written.output.form == "stream":
                later = [n for n, piece in enumerate(written.pieces) if piece.key > first]
                pieces, order = (
                    [written.pieces[n] for n in later],
                    [written.order[n] for n in later],
                )
                side.append(written._replace(pieces=pieces, order=order))
            elif last > first:  # it counts as it is at the end, whenever either run wrote it
                side.append(written._replace(output=written.output._replace(steps=last, reads=0)))
    # What the whole run alone puts out later is lost, unless another script does the resuming.
    files = {site.file for process in b.processes for site in process.sites}
    places = {key[1:] for key in theirs}
    sides[0] += [
        written
        for key, written in ours.items()
        if key[1:] not in places and written.site.file in files and _began(written) > first + 1
    ]
    return sides


def _began(written: Written) -> int:
    is_stream = written.output.form == "stream" and written.pieces
    return written.pieces[0].key if is_stream else written.output.steps


def _of_the_training(trace: Trace, alignment: Alignment) -> dict[tuple[Hashable, ...], Written]:
    """Return what the user's lines put out around a resume, with the steps of a whole run.

    A file that is added to has the killed run's lines, so it is left out. A checkpoint often holds
    the arguments and its tensors are outcomes, so it counts only by the step at which it was saved.
    """
    saving = {site[2:4] for p in trace.processes for site in p.sites if site.op == SAVE}
    found: dict[tuple[Hashable, ...], Written] = {}
    for written in outputs_of(trace):
        output, origin = written.output, alignment.origin_of(written.process)
        is_steady = is_sure(written) and is_ordered(written) and not output.is_appended
        if not is_steady or is_variable(written) or written.process not in alignment.shared:
            continue
        output, pieces = output._replace(steps=output.steps + origin), written.pieces
        if output.form == "stream":
            pieces = [piece._replace(key=piece.key + origin) for piece in pieces]
        elif written.site[2:4] in saving:
            step, output = output.steps, output._replace(form="keys")
            pieces = [Piece(0, 0, step + 1, step + 1, 0, "its last save", f"after step {step}")]
        key = written.name, site_key(written.site), written.process.rank
        found[key] = written._replace(output=output, pieces=pieces)
    return found


def is_of_a_function(trace: Trace) -> bool:
    """Tell whether a run was one call of a checked function."""
    return not trace.manifest.command


def is_variable(written: Written) -> bool:
    """Tell whether an output is something that the script held at its end."""
    return written.output.form == "variable"


def is_result(written: Written) -> bool:
    """Tell whether an output is the program's own, and holds more than bookkeeping."""
    return written.output.author != "library" and any(piece.content for piece in written.pieces)


def matches(written: Written, globs: Collection[str]) -> bool:
    """Tell whether any glob names an output, the end of its path, or a folder around it."""
    if written.name == PRINTED:
        return PRINTED in globs
    shapes = "{}", "*/{}", "{}/*", "*/{}/*"
    return any(
        fnmatchcase(name, shape.format(os.path.normpath(glob)))
        for glob in globs
        for shape in shapes
        for name in (written.name, *[written.output.name] * os.path.isabs(glob))
    )


def is_ordered(written: Written) -> bool:
    """Tell whether a main thread wrote it, so that its pieces come in the program's own order."""
    return written.output.is_on_main_thread and written.process.role == "main"


def is_sure(written: Written) -> bool:
    """Tell whether each run ought to write this file at the same point."""
    output = written.output
    return output.author == "user" and not output.is_on_a_timer and written.process.role != "loader"


def grouped(items: Sequence[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    """Group items by a key, in their order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
