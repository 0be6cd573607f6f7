"""Traces that are cut or changed. Nothing of the kind may pass, or raise."""

import re
import shutil
from pathlib import Path

import pytest
from damage import SAMPLES, try_to_read, with_sound_checksums
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import samebits

WHOLE = Path(__file__).parents[1] / "format_2" / "plain"


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return shutil.copytree(WHOLE, tmp_path_factory.mktemp("damaged") / "copy")


def files_of(trace):
    return sorted(path for path in trace.rglob("*") if path.is_file())


def verdict_with(copy, file, content):
    whole = file.read_bytes()
    try:
        file.write_bytes(content)
        return samebits.diff(WHOLE, copy).verdict
    finally:
        file.write_bytes(whole)


def test_a_cut_at_every_byte(copy):
    assert samebits.diff(WHOLE, copy).verdict == "identical"
    files = files_of(min(copy.iterdir()))  # of one machine
    assert len(files) == 4
    for file in files:
        whole = file.read_bytes()
        for size in range(len(whole)):
            assert verdict_with(copy, file, whole[:size]) == "inconclusive", (file, size)


@seed(0)
@settings(max_examples=500, deadline=None, database=None)
@given(st.data())
def test_flipped_bytes(copy, data):
    file = data.draw(st.sampled_from(files_of(copy)))
    content = bytearray(file.read_bytes())
    flips = st.dictionaries(st.integers(0, len(content) - 1), st.integers(1, 255), min_size=1)
    for position, bits in data.draw(flips).items():
        content[position] ^= bits
    assert verdict_with(copy, file, content) == "inconclusive"


@seed(0)
@settings(max_examples=500, deadline=None, database=None)
@given(st.sampled_from(SAMPLES), st.binary(min_size=4, max_size=16))
def test_nonsense_under_sound_checksums(tmp_path_factory, sample, edits):
    folder = tmp_path_factory.getbasetemp() / "nonsense"
    report = try_to_read(sample, with_sound_checksums(sample, edits), folder)
    if report.verdict == "diverged":  # in the part that could be read
        assert report.first_difference and not report.complete
    else:
        assert report.verdict == "inconclusive"
        assert re.search(
            "is damaged: |never finished|their tensors in|hash functions", report.reason
        )
