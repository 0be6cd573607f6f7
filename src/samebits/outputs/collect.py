"""Adds a finished run's printed text and written files to its trace."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from samebits.causes.clock import inside as clock
from samebits.outputs import patterns
from samebits.outputs.contents import Contents, Part
from samebits.outputs.masks import Columns, Masks
from samebits.outputs.notes import Notes, Writer
from samebits.outputs.variables import VariableRules
from samebits.outputs.written import File, results_of
from samebits.probe.outputs import Printed, Variable
from samebits.probe.settings import Settings
from samebits.trace import digest, events, frames, sources, writer

_NEVER_RESULTS = {"warnings", "traceback", "pstats"}  # the packages that write them
_MOST_PARTS = 5000  # of one file; the rest are digested as one
_MOST_CLOCKS = 8  # each process's made-up one begins on a day of its own
_LONGEST_TEXT = 2000


def collect(
    settings: Settings, began: float, is_cut: bool, written: Collection[str] = (), scratch: str = ""
) -> list[str]:
    """Write the trace's file of outputs, and return what went wrong, for its manifest.

    The run's files must still be as it left them. `began` is when it started, and `written` lists
    files that the probe may not have seen. What trackers log into `scratch` is no output.
    """
    try:
        _collect(settings, began, is_cut, written, scratch)
    except Exception as error:  # the rest of the trace may have taken days
        return [f"what the program printed and wrote could not be recorded: {error!r}"]
    return []


def _collect(
    settings: Settings, began: float, is_cut: bool, written: Collection[str], scratch: str
) -> None:
    notes = Notes(settings.control)
    files = results_of(notes, written, began, is_cut)
    folders = _only_children(files)
    folders.add(os.path.basename(settings.control))  # a program may store its variables
    masks = Masks(notes.statements, _present(settings, notes, began), folders)
    collector = _Collector(settings, notes, masks)
    for process, entries in notes.of.items():
        for entry in entries:
            if isinstance(entry, Printed) and not (
                scratch and entry.to.startswith(scratch + os.sep)
            ):
                collector.add_printed(process, entry)
            elif isinstance(entry, Variable):
                collector.add_variable(process, entry)
    for path, file in files.items():
        collector.add_file(path, file)
    collector.close()


def _only_children(files: Collection[str]) -> set[str]:
    """Name the folders that may be the run's own. One of several is a class's or a fold's."""
    project = os.path.realpath(".") + os.sep
    folders = {each for path in files for each in Path(path.removeprefix(project)).parents}
    children = Counter(folder.parent for folder in folders if folder.name)
    return {f.name for f in folders if children[f.parent] == 1 or re.search("[0-9a-f]{6}", f.name)}


def _present(settings: Settings, notes: Notes, began: float) -> patterns.Present:
    causes = [
        cause
        for cause, _ in (
            *settings.steering.held,
            *settings.steering.ignored.sources,
            *settings.modes.pins,
        )
    ]
    names = [name for name in notes.of if ".fork" not in name] if clock.CAUSE in causes else []
    starts = [clock.made_up_start(settings.modes.seed, name) for name in names[:_MOST_CLOCKS]]
    return patterns.Present((began, time.time()), *((start, start + 36_000) for start in starts))


class _Collector:
    """Writes the file of outputs."""

    def __init__(self, settings: Settings, notes: Notes, masks: Masks) -> None:
        assert settings.recording.folder is not None
        self._notes, self._masks = notes, masks
        self._variables = VariableRules(notes.statements.origins.definitions)
        self._keeps_text = settings.recording.keeps_text
        self._file = writer.Writer(os.path.join(settings.recording.folder, frames.OUTPUTS))
        self._numbers: dict[type, dict[events.Event, int]] = {events.Site: {}, events.Output: {}}
        self._shown: dict[str, str | None] = {}  # for files that repeat what was printed
        self._columns: dict[events.Output, Columns] = {}
        self._pieces = 0

    def add_printed(self, process: str, printed: Printed) -> None:
        source = self._notes.writer(printed.stack)
        lines = printed.text.split("\n")
        self._shown |= dict.fromkeys(printed.formatted.split("\n"))
        if source.packages & _NEVER_RESULTS:
            self._shown |= dict.fromkeys(lines)
            return
        output = events.Output(
            printed.to,
            self._site(events.PRINT, source.file, source.line),
            process,
            "stream",
            "user" if source.is_users else "library",
            source.is_on_a_timer,
            source.is_on_a_file or source.statement.is_bookkeeping,
            printed.is_on_main_thread,
            is_literal=source.statement.is_literal,
        )
        for line in filter(str.strip, lines):
            self._shown[line] = None
            if not patterns.is_progress(line, source.is_users):
                self._add_line(output, printed.steps, line, source)

    def add_file(self, path: str, file: File) -> None:
        source = file.writer
        contents = Contents(self._masks, source, self._shown)
        try:
            parts = contents.of(Path(path), file.skipped)
        except OSError as error:
            self._file.event(events.Note(f"warning: {path} was not compared: {error.strerror}"))
            return
        if source.statement.is_bookkeeping:
            parts = [Part("", digest.of_values([part.exact for part in parts]), 0)]
        output = events.Output(
            path,
            self._site(events.WRITE, source.file, source.line),
            file.process,
            "lines" if all(part.line for part in parts) else "keys",
            "user" if source.is_users else "library" if file.process else "unknown",
            source.is_on_a_timer,
            source.is_on_a_file,
            file.is_on_main_thread,
            steps=file.steps,
            reads=file.reads,
            is_growing=file.is_growing,
            is_appended=file.skipped > 0,
            is_opaque=contents.is_opaque,
        )
        number = self._number(output)
        for part in _bounded(parts):
            key = part.line or digest.of_values(part.label)
            self._add(events.Piece(number, key, part.exact, part.content, 0, part.label, part.text))

    def add_variable(self, process: str, variable: Variable) -> None:
        if parts := list(self._variables.parts_of(variable)):
            site = self._site(events.HOLD, *self._variables.place_of(variable))
            output = events.Output(variable.name, site, process, "variable", steps=variable.steps)
            output = output._replace(is_optional=self._variables.is_shown(variable))
            for part in parts:
                key = digest.of_values(re.sub(r"#\d+", "#", part.label))  # at any position
                self._add(events.Piece(self._number(output), key, *part[1:3], 0, part.label))

    def close(self) -> None:
        statements = self._notes.statements
        for line in dict.fromkeys(statements.lines_with_measured_tensors()):
            self._file.event(events.Bookkeeping(self._site("", *line), "tensor"))
        for line in dict.fromkeys(statements.lines_fed_a_date()):
            self._file.event(events.Bookkeeping(self._site("", *line), "date"))
        for file in sorted(
            {getattr(site, "file", "") or "" for site in self._numbers[events.Site]}
        ):
            if file in self._notes.sources:
                self._file.event(events.Source(file, sources.marks_of(self._notes.sources[file])))
        self._file.flush()

    def _add_line(self, output: events.Output, steps: int, line: str, source: Writer) -> None:
        if output not in self._columns:
            self._columns[output] = Columns(self._masks)
        last_form = self._columns[output].of_line(line.rpartition("\r")[2] or line)
        masked = self._masks.of_line(last_form, source.templates)
        if source.is_users and source.statement.is_bookkeeping:
            content = words = ""
        elif source.is_users:
            self._shown[line] = None if source.is_on_a_timer or source.is_on_a_file else masked
            content, words = masked, str(sorted(re.findall(r"[\w.+-]+", masked)))
        else:  # a library's whole numbers are ports, versions and counts of this and that
            words = re.sub(r"[\d.]+", "", masked)
            content = str([words, *re.findall(patterns.DECIMAL, masked)])
        digests = (
            digest.of_values(line),
            digest.of_values(content) if content else 0,
            digest.of_values(words),
        )
        self._add(events.Piece(self._number(output), steps, *digests, text=line))

    def _add(self, piece: events.Piece) -> None:
        label, text = (t[:_LONGEST_TEXT] * self._keeps_text for t in (piece.label, piece.text))
        self._file.event(piece._replace(label=label, text=text))
        self._pieces += 1
        if not self._pieces % 1000:  # a frame's size is limited
            self._file.flush()

    def _site(self, op: str, file: str | None, line: int | None) -> int:
        return self._number(events.Site(op, "outcome", file, line, None, None, "data", True))

    def _number(self, event: events.Site | events.Output) -> int:
        known = self._numbers[type(event)]
        if event not in known:
            known[event] = len(known)
            self._file.event(event)
        return known[event]


def _bounded(parts: list[Part]) -> list[Part]:
    """Fold the parts of a file with very many keys, in a way that their order does not affect."""
    if len(parts) <= _MOST_PARTS or parts[0].line:
        return parts
    parts = sorted(parts, key=lambda part: part.label)
    rest = digest.of_values([(part.label, part.content) for part in parts[_MOST_PARTS:]])
    return [*parts[:_MOST_PARTS], Part("a later key", rest, rest)]
