"""Fuzzes the reader and the comparison with atheris: python damage.py -max_total_time=600

Checksums would turn nearly every input away, so frames are changed and then packed anew.
"""

import re
import shutil
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import samebits
from samebits.trace import frames

TESTS = Path(__file__).parents[1] / "tests"
_ODD = b"-1", b"0", b"1", b"2", b"7", b"99999", b"18446744073709551616", b"null", b"true", b'""'
_VALUE = re.compile(rb'"[^"]*"|[\w.-]+')


class Sample(NamedTuple):
    trace: Path
    other: Path  # which it differs from
    file: Path


SAMPLES = [
    Sample(TESTS / trace, TESTS / other, max((TESTS / trace).rglob("*.process"), key=str))
    for trace, other in [
        ("format_1/one_thread", "format_1/two_threads"),
        ("format_1/steps", "format_1/two_threads"),
        ("format_2/scaled", "format_2/plain"),
    ]
]


def with_sound_checksums(sample, edits):
    """Each four bytes name a frame, a place in it, and what to put there."""
    content, parts, start = sample.file.read_bytes(), [], frames.PREAMBLE.size
    while start < len(content):
        size, kind, _, _ = frames.HEADER.unpack_from(content, start)
        start += frames.HEADER.size + size
        parts.append([kind, content[start - size : start]])
    for frame, high, low, new in zip(*[iter(edits)] * 4, strict=False):
        part = parts[frame % len(parts)]
        part[1] = (_in_rows if part[0] == frames.ROWS else _in_events)(
            part[1], high << 8 | low, new
        )
    return content[: frames.PREAMBLE.size] + b"".join(frames.pack(*part) for part in parts)


def _in_rows(payload, place, new):
    body = bytearray(zlib.decompress(payload[8:]))
    body[place % len(body)] = new
    return payload[:8] + zlib.compress(body)


def _in_events(payload, place, new):
    values = list(_VALUE.finditer(payload))
    old, choices = values[place % len(values)], [*_ODD, *(value[0] for value in values)]
    return payload[: old.start()] + choices[new % len(choices)] + payload[old.end() :]


def try_to_read(sample, content, folder):
    shutil.rmtree(folder, ignore_errors=True)
    file = shutil.copytree(sample.trace, folder) / sample.file.relative_to(sample.trace)
    file.write_bytes(content)
    file.with_name(frames.MANIFEST).unlink()  # its sizes no longer hold
    str(samebits.diff(sample.other, folder))
    str(report := samebits.diff(folder, sample.other))
    return report


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["samebits"]):
        import samebits.api.diff

    def attempt(data):
        sample = SAMPLES[len(data) % 4 % len(SAMPLES)]
        try_to_read(sample, with_sound_checksums(sample, data), Path(scratch, "trace"))

    with tempfile.TemporaryDirectory() as scratch:
        atheris.Setup([*sys.argv, "-max_len=32", "-len_control=0"], attempt)
        atheris.Fuzz()
