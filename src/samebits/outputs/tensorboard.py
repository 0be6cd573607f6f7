"""Reads the scalars of a TensorBoard file, without the time that each of its records holds."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import IO, Any

_LENGTH = struct.Struct("<Q4x")  # and a checksum, as there is after the record
_STEP, _SUMMARY = 2, 5  # fields of an event
_VALUE, _TAG, _NUMBER = 1, 1, 2  # of a summary, and of its value


def scalars(file: IO[bytes]) -> Iterator[tuple[str, int, float]]:
    """Yield the tag, the step and the value of each, as far as the file is whole."""
    while len(header := file.read(_LENGTH.size)) == _LENGTH.size:
        (size,) = _LENGTH.unpack(header)
        if len(record := file.read(min(size + 4, 1 << 28))) < size + 4:
            return
        event = _fields(record[:size])
        value = _fields(_fields(event.get(_SUMMARY, b"")).get(_VALUE, b""))
        if _NUMBER in value:
            yield value[_TAG].decode(), event.get(_STEP, 0), struct.unpack("<f", value[_NUMBER])[0]


def _fields(message: bytes) -> dict[int, Any]:
    """Split a protocol buffer into its fields, by their numbers."""
    fields: dict[int, Any] = {}
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        number, kind = divmod(tag, 8)
        size, position = _varint(message, position) if kind in (0, 2) else (0, position)
        end = position + {0: 0, 1: 8, 2: size, 5: 4}[kind]
        fields[number], position = message[position:end] if kind else size, end
    return fields


def _varint(message: bytes, start: int) -> tuple[int, int]:
    end = next(n for n in range(start, len(message)) if message[n] < 128) + 1
    return sum((byte & 127) << 7 * n for n, byte in enumerate(message[start:end])), end
