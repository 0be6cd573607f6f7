"""Splits a file into lines, keys and arrays, by what it holds rather than by its bytes."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import sqlite3
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from importlib import import_module, util
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, NamedTuple

from samebits.outputs import patterns, pickles, tensorboard
from samebits.outputs.masks import MASK, Columns, Masks
from samebits.outputs.notes import Writer
from samebits.outputs.origins import Origin
from samebits.outputs.templates import Template
from samebits.trace import digest

Key = tuple[str, ...]
Opener = Callable[[], IO[bytes]]

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_OF_THE_WRITING = re.compile(r"(^|/)(serialization_id|docProps/.*)$|\.debug_pkl$")
# What plotting libraries stamp into a figure.
_STAMPS = {
    b"%PDF": re.compile(rb"/(Creation|Mod)Date \([^)]*\)|/ID \[[^\]]*\]"),
    b"<?xml": re.compile(rb"(?<=[\"#])[a-zA-Z]+[0-9a-f]{10}(?=[\")])|<dc:date>[^<]*"),
}
_TABLES = "select name from sqlite_master where type = 'table' and name != 'sqlite_sequence'"
_KEYS = "select name from pragma_table_info(?) where pk and name = 'id'"
_PIECE = 1 << 20
_MOST_PARSED = 32 << 20  # bytes of JSON or of a binary table
_DEEPEST = 4  # archives inside each other
_SAMPLE = 2000  # lines that show whether a long file has any bookkeeping
_BLOCK = 1000  # lines that are digested as one, after those
_LONGEST_LINE = 4000


class Part(NamedTuple):
    """A line, a key or an array."""

    label: str
    exact: int
    content: int
    text: str = ""
    line: int = 0  # its number, in a file that is nothing but lines


class Contents:
    """Reads one file of a run."""

    def __init__(self, masks: Masks, writer: Writer, shown: Mapping[str, str | None]) -> None:
        """`shown` has the masked form of the lines that the run printed, or None to drop one."""
        self.is_opaque = False
        self._masks, self._shown = masks, shown
        self._templates, self._is_users = writer.templates, writer.is_users
        self._columns = Columns(masks)
        self._visited: dict[int, object] = {}  # objects may refer to each other, many times over

    def of(self, path: Path, skipped: int = 0) -> list[Part]:
        """Return a file's parts, less the bytes at its start that an earlier run wrote."""
        with path.open("rb") as file:
            try:
                return list(self._of_whole(file, path, skipped))
            except Exception:  # it only looks like that format, or was cut in the middle
                file.seek(0)
                return [self._of_bytes(file, ())]

    def _of_whole(self, file: IO[bytes], path: Path, skipped: int) -> Iterable[Part]:
        start = _peek(file)
        is_small = path.stat().st_size < _MOST_PARSED
        if start.startswith(b"SQLite format 3") and is_small:
            return self._of_database(path)
        if start.startswith(b"PAR1") and is_small and util.find_spec("pyarrow"):
            return self._of_value(import_module("pyarrow.parquet").read_table(path).to_pydict(), ())
        if "tfevents" in path.name:
            scalars = (s for s in tensorboard.scalars(file) if not self._masks.is_bookkeeping(s[0]))
            texts = (f"{tag} at step {step}: {value}" for tag, step, value in scalars)
            return (_part((), text, text)._replace(line=n) for n, text in enumerate(texts, 1))
        return self._of_stream(file, path.name, (), skipped)

    def _of_stream(self, file: IO[bytes], name: str, key: Key, skipped: int = 0) -> Iterable[Part]:
        start, suffix = _peek(file), Path(name).suffix.lower()
        if key and not suffix:  # such as a tensor's storage, which can begin like anything
            return [self._of_bytes(file, key)]
        if len(key) < _DEEPEST and (members := _members(file, start)) is not None:
            return self._of_archive(members, key)
        for magic, module in _COMPRESSED.items():
            if start.startswith(magic) and suffix:
                return self._of_stream(module.open(file), Path(name).stem, key)
        if pickles.is_old_checkpoint(start):
            return ()  # its tensors are outcomes of their own
        if pickles.is_pickle(start):
            return self._of_pickles(file, key)
        for magic, stamps in _STAMPS.items():
            if start.startswith(magic) and suffix in (".pdf", ".svg"):
                return [self._of_bytes(io.BytesIO(stamps.sub(b"", file.read())), key)]
        if b"\0" in start or "\ufffd" in start.decode(errors="replace")[:-1]:
            self.is_opaque |= suffix not in (".npy", ".safetensors") and not key
            return [self._of_bytes(file, key)]
        if suffix == ".json" and not skipped:
            try:
                value = json.loads(text := file.read(_MOST_PARSED))
                return () if b'"traceEvents"' in text else self._of_value(value, key)  # a profile
            except ValueError:  # one value a line, most likely
                file.seek(0)
        return self._of_text(file, key, _DELIMITERS.get(suffix), skipped)

    def _of_archive(self, members: dict[str, Opener], key: Key) -> Iterator[Part]:
        if "data.pkl" in members:  # PyTorch's, whose pickle says what each storage is
            names = [name for name in members if name.startswith("data/")]
            storages = {
                n.removeprefix("data/"): self._of_bytes(members.pop(n)(), ()) for n in names
            }
            digests = {name: part.exact for name, part in storages.items()}
            yield from self._of_value(pickles.load(members.pop("data.pkl")(), digests), key)
        for name, open_member in members.items():
            yield from self._of_stream(open_member(), name, (*key, name))

    def _of_bytes(self, file: IO[bytes], key: Key) -> Part:
        hasher = digest.Hasher()
        while piece := file.read(_PIECE):
            hasher.update(piece)
        is_array = key and key[-1].endswith(".npy")
        is_masked = is_array and self._masks.is_bookkeeping(key[-1].removesuffix(".npy"))
        return Part(_label(key), hasher.intdigest(), 0 if is_masked else hasher.intdigest())

    def _of_pickles(self, file: IO[bytes], key: Key) -> Iterator[Part]:
        number = 0
        while _peek(file):
            yield from self._of_value(pickles.load(file), (*key, f"#{number}") if number else key)
            number += 1

    def _of_database(self, path: Path) -> Iterator[Part]:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            tables = database.execute(_TABLES)
            for (table,) in tables.fetchall():
                quoted = table.replace('"', '""')
                cursor = database.execute(f'select * from "{quoted}"')
                names = [column[0] for column in cursor.description]
                has_counter = len(names) > 1 and database.execute(_KEYS, [table]).fetchall() == [
                    (names[0],)
                ]
                # Counted from the end, and without their counter, since runs add to what is there.
                for n, row in enumerate(reversed(cursor.fetchall()), 1):
                    cells = dict(list(zip(names, row, strict=True))[has_counter:])
                    yield from self._of_value(cells, (table, f"row {n} from the end"))

    def _of_value(self, value: Any, key: Key) -> Iterator[Part]:
        if id(value) in self._visited:
            return
        parts = _parts_of(value)
        last = next((name for name in reversed(key) if not name.startswith("#")), "")
        # A part of a model may be called `memory`, too.
        is_nest = isinstance(value, dict) and not set(map(type, value.values())) <= {int, float}
        if self._masks.is_measured(last) or (self._masks.is_bookkeeping(last) and not is_nest):
            yield Part(_label(key), 0, 0)
        elif parts is not None:
            if not isinstance(value, tuple):
                self._visited[id(value)] = value
            for name, part in parts:
                inner = (*key, self._masks.of_value(name)) if name else key
                yield from self._of_value(part, inner)
        elif isinstance(value, (bytes, bytearray, memoryview)):
            yield self._of_bytes(_without_addresses(bytes(value)), key)
        else:
            text = value if isinstance(value, str) else getattr(value, "name", None) or repr(value)
            yield _part(
                key, text, text if isinstance(value, (list, tuple)) else self._masks.of_value(text)
            )

    def _of_text(
        self, file: IO[bytes], key: Key, delimiter: str | None, skipped: int
    ) -> Iterator[Part]:
        first = file.readline().decode("utf-8-sig", "replace")
        file.seek(skipped)
        mask = self._row_mask(first, delimiter) if delimiter else self._mask_line
        texts = (line.decode(errors="surrogateescape").rstrip("\r\n") for line in file)
        lines, has_bookkeeping = enumerate(texts, 1), False
        for number, text in islice(lines, _SAMPLE):
            masked = mask(text)
            has_bookkeeping |= masked is None or MASK in masked
            if masked is not None:
                part = _part((*key, f"line {number}"), text, masked)
                yield part if key else part._replace(line=number)
        while block := list(islice(lines, _BLOCK)):
            exact = digest.of_values([text for _, text in block])
            content = digest.of_values([mask(t) for _, t in block]) if has_bookkeeping else exact
            label = _label((*key, f"lines {block[0][0]} to {block[-1][0]}"))
            yield Part(label, exact, content, line=0 if key else block[0][0])

    def _mask_line(self, text: str) -> str | None:
        if text in self._shown:
            return self._shown[text]
        if len(text) > _LONGEST_LINE:
            return text
        if patterns.is_progress(text, self._is_users):
            return None
        return self._masks.of_line(self._columns.of_line(text), self._templates)

    def _row_mask(self, first: str, delimiter: str) -> Any:
        """Make a function that masks a row by its columns, whatever their order."""
        names = next(csv.reader([first], delimiter=delimiter), [])
        has_header = not any(re.fullmatch(patterns.NUMBER, name) for name in names)
        order = sorted(range(len(names)), key=names.__getitem__ if has_header else int)
        masked = [has_header and self._masks.is_bookkeeping(name) for name in names]
        rows = (_row_of(template, delimiter) for template in self._templates)
        start = int(names[:1] == [""])  # after the index of a data frame
        origins = next((row for row in rows if len(row) == len(names) - start), [])
        for n, origin in enumerate(origins, start):
            is_doubtful = masked[n] and (not origin.is_data or self._masks.is_measured(names[n]))
            masked[n] = origin.is_bookkeeping or is_doubtful

        def mask(text: str) -> str:
            cells = next(csv.reader([text.replace("\0", "")], delimiter=delimiter), [])
            if len(cells) != len(names):
                return self._masks.of_line(text, self._templates)
            if len(cells) == 2 and self._masks.is_bookkeeping(cells[0]):  # a name and its value
                return cells[0] + MASK
            return self._masks.of_value(",".join(MASK if masked[n] else cells[n] for n in order))

        return mask


def _row_of(template: Template, delimiter: str) -> list[Origin]:
    """Return the origin of each cell, if the template is a row of values."""
    is_row = all(part in (",", delimiter) for part in template.parts[1::2])
    return [part for part in template.parts[::2] if isinstance(part, Origin)] if is_row else []


def _members(file: IO[bytes], start: bytes) -> dict[str, Opener] | None:
    """List the files in an archive. A folder that holds them all is often named after the run."""
    archive: Any
    if start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        names, read = [i.filename for i in archive.infolist() if not i.is_dir()], archive.open
    elif start[257:262] == b"ustar":
        archive = tarfile.open(fileobj=file)  # noqa: SIM115
        names, read = [m.name for m in archive if m.isfile()], archive.extractfile
    else:
        return None
    tops = {name.removeprefix("./").partition("/")[0] for name in names}
    has_top = len(tops) == 1 and tops.isdisjoint(names)
    kept = (name for name in names if not _OF_THE_WRITING.search(name))
    return {
        n.removeprefix("./").partition("/")[2] if has_top else n: partial(read, n) for n in kept
    }


def _parts_of(value: Any) -> Iterable[tuple[str, Any]] | None:
    """Return the named parts of a value, or None if it is to be taken as a whole."""
    if isinstance(value, dict):
        return sorted(((str(key), part) for key, part in value.items()), key=itemgetter(0))
    if isinstance(value, (set, frozenset)):
        return [("", sorted(map(repr, value)))]
    if isinstance(value, pickles.Object):
        if value.name in ("datetime", "timedelta", "PosixPath", "UUID") and len(value.args) < 9:
            return [("", _as_text(value))]
        state = value.state if isinstance(value.state, tuple) else [value.state]
        unnamed = [part for part in (*value.args, *state, value.elements) if part not in (None, [])]
        return [*(("", part) for part in [value.name, *unnamed]), *(_parts_of(value.items) or ())]
    if isinstance(value, (list, tuple)) and not set(map(type, value)) <= {int, float, bool}:
        return ((f"#{n}", part) for n, part in enumerate(value))
    return None


def _as_text(value: pickles.Object) -> str:
    """Write a date or a path in the form in which the masks know it."""
    if value.name == "datetime" and isinstance(packed := value.args[0], bytes):
        year, (month, day, *clock) = int.from_bytes(packed[:2], "big"), packed[2:7]
        return f"{year}-{month % 128:02}-{day:02} " + ":".join(f"{part:02}" for part in clock)
    return "/".join(map(str, [*value.args, value.state or ""]))


def _without_addresses(data: bytes) -> IO[bytes]:
    """Skip to the values of a tensor in a plain pickle."""
    file = io.BytesIO(data)
    for _ in range(5 * pickles.is_old_checkpoint(data)):
        pickles.load(file)
    return file


def _peek(file: IO[bytes]) -> bytes:
    position = file.tell()
    start = file.read(512)
    file.seek(position)
    return start


def _part(key: Key, text: str, masked: str) -> Part:
    return Part(_label(key), digest.of_values(text), digest.of_values(masked), text)


def _label(key: Key) -> str:
    return "/".join(key).replace("/#", "/").replace(MASK, "*").lstrip("#")
