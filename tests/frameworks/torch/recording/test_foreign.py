"""Kernels that write through a pointer, with the C library's functions for stand-ins."""

import ctypes
import os

import numpy as np
import pytest
import torch
from helpers import train

import samebits

LIBC = ctypes.CDLL(None)


def fill_by_chance(tensor):
    LIBC.getrandom(ctypes.c_void_p(tensor.data_ptr()), tensor.numel(), 0)  # racy


@pytest.mark.parametrize("allocate", [torch.empty, torch.zeros])
def test_a_kernel_that_varies_is_repeated_and_named(line_of, allocate):
    def noisy(step, x, model):
        fill_by_chance(noise := allocate(8, 4, dtype=torch.uint8))
        return x + noise / 255

    report = samebits.check(lambda: train(noisy))
    (finding,) = report.findings
    assert (finding.cause, finding.op) == ("racy-kernel", "ctypes::getrandom")
    assert (finding.line, finding.confidence) == (line_of("racy"), "confirmed")
    assert report.fix is None


def test_a_kernel_hands_on_the_difference_of_its_input(line_of):
    def copied(step, x, model):
        source, target = x * (1 + ord(os.urandom(1)) / 7 + next(turns)), torch.empty_like(x)  # odd
        LIBC.memcpy(*(ctypes.c_void_p(t.data_ptr()) for t in (target, source)), x.nbytes)
        return target

    turns = iter(range(999))
    assert samebits.check(lambda: train(copied)).first_difference.line == line_of("odd")


def test_a_kernel_that_repeats_changes_nothing():
    def copied(step, x, model):
        target = torch.empty_like(x)
        LIBC.memcpy(*(ctypes.c_void_p(t.data_ptr()) for t in (target, x)), x.nbytes)
        assert torch.equal(target, x)
        return target

    assert samebits.check(lambda: train(copied)).verdict == "identical"


def test_memory_that_is_filled_out_of_sight_is_not_called_uninitialized():
    def noisy(step, x, model):
        noise = torch.empty(8, 4, dtype=torch.uint8)
        LIBC.getrandom(ctypes.cast(noise.data_ptr(), ctypes.c_char_p), 32, 0)
        return x + noise / 255

    report = samebits.check(lambda: train(noisy))
    assert report.verdict == "diverged"
    assert "uninitialized-memory" not in [finding.cause for finding in report.findings]


def test_memory_that_a_kernel_leaves_unwritten_is_still_found(line_of):
    def padded(step, x, model):
        target = torch.empty_like(x)  # half
        LIBC.memcpy(*(ctypes.c_void_p(t.data_ptr()) for t in (target, x)), x.nbytes // 2)
        return target

    findings = samebits.check(lambda: train(padded)).findings
    assert [(f.cause, f.line) for f in findings] == [("uninitialized-memory", line_of("half"))]


def test_a_pointer_keeps_its_address_when_its_tensor_gets_other_memory():
    def swapped(step, x, model):
        a, b = torch.zeros(4, dtype=torch.uint8), torch.zeros(4, dtype=torch.uint8)
        pointer = ctypes.c_void_p(a.data_ptr())
        a.data, b.data = b.data, a.data
        LIBC.memset(pointer, 7, 4)
        assert (a.sum(), b.sum()) == (0, 28)
        return x

    assert samebits.check(lambda: train(swapped)).verdict == "identical"


def test_a_pointer_from_a_temporary_is_followed():
    def noisy(step, x, model):
        noise = torch.zeros(8, 4, dtype=torch.uint8)
        LIBC.getrandom(ctypes.c_void_p(noise.data.data_ptr()), 32, 0)
        return x + noise / 255

    assert [f.op for f in samebits.check(lambda: train(noisy)).findings] == ["ctypes::getrandom"]


def test_a_kernel_that_reads_beyond_its_view_is_not_called_racy():
    def copied(step, x, model):
        source, target = torch.zeros(256, 4), torch.zeros(256, 4)
        source[1:] = torch.from_numpy(np.random.default_rng().random((255, 4)))
        LIBC.memcpy(*(ctypes.c_void_p(t.data_ptr()) for t in (target, source[0])), source.nbytes)
        return x + target[:8]

    assert [f.cause for f in samebits.check(lambda: train(copied)).findings] == ["unseeded-rng"]


def test_memory_that_numpy_fills_is_not_called_uninitialized():
    def noisy(step, x, model):
        noise = torch.empty(8, 4)
        noise.numpy()[:] = np.random.default_rng().random((8, 4))
        return x + noise

    assert [f.cause for f in samebits.check(lambda: train(noisy)).findings] == ["unseeded-rng"]
