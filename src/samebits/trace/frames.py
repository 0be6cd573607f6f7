"""The bytes of a trace file: a preamble, then checksummed frames."""

from __future__ import annotations

import struct
import zlib

FORMAT = 3
MAGIC = b"samebits"
PREAMBLE = struct.Struct("<8sH")  # magic, format
# Payload size, kind, checksum of those two, checksum of the payload. The size has a checksum of its
# own, or a flipped bit in it would pass for a cut.
HEADER = struct.Struct("<IBHI")
MAX_PAYLOAD = 64 << 20

ROWS = 255  # the kind of a frame of rows; the others are positions in EVENT_TYPES
ROW_WORDS = 4  # site << 32 | form, key, digest, inputs << 1 | is a later output of the same call
ROW_COUNT = struct.Struct("<Q")
MAX_ROWS = 4096  # in one frame

PROCESS_SUFFIX = ".process"
ZOOMED = ".npz"  # beside the file of a process that zoomed: gradients, and how exact it was
VALUES = ".values"  # beside the file of a process that zoomed on its lines: copies of values
SNAPSHOT = struct.Struct("<QQ")  # before each of them: its digest and size
OUTPUTS = "outputs"  # what the launcher made of the printed text and the written files
MANIFEST = "manifest"
NODE = "node"  # marks a folder as one of several that make up a job


def header_checksum(size: int, kind: int) -> int:
    """Return the 16-bit checksum of a frame's size and kind."""
    return zlib.crc32(size.to_bytes(4, "little"), kind) & 0xFFFF


def pack(kind: int, payload: bytes) -> bytes:
    """Return a whole frame: its header and then the payload."""
    size = len(payload)
    return HEADER.pack(size, kind, header_checksum(size, kind), zlib.crc32(payload)) + payload
