"""The bytes of a trace file: a preamble, then checksummed frames."""

from __future__ import annotations

import struct
import zlib

FORMAT = 1
MAGIC = b"samebits"
PREAMBLE = struct.Struct("<8sH")  # magic, format
HEADER = struct.Struct("<IIB")  # payload size, checksum, kind
MAX_PAYLOAD = 64 << 20

ROWS = 255  # the kind of a frame of rows; the others are positions in EVENT_TYPES
ROW_WORDS = 4  # site << 32 | form, key, digest, inputs << 1 | is a later output of the same call
ROW_COUNT = struct.Struct("<Q")

PROCESS_SUFFIX = ".process"
MANIFEST = "manifest"


def checksum(kind: int, payload: bytes) -> int:
    return zlib.crc32(payload, kind)


def pack(kind: int, payload: bytes) -> bytes:
    return HEADER.pack(len(payload), checksum(kind, payload), kind) + payload
