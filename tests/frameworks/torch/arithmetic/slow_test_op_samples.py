"""PyTorch's own samples of every operation: close to native, and equal on an old processor."""

import json
import os
import re
import subprocess
import sys

import op_samples
import pytest
import torch
from comparing import assert_alike
from op_samples import INFOS, run, samples_of, with_gaps
from stored_bits import MACHINES

import samebits

pytestmark = pytest.mark.filterwarnings("ignore")

# Here PyTorch's result is the less exact one, or it orders ties otherwise.
APART = {
    torch.float32: "layer_norm|cov",  # gradients in which nearly all cancels
    torch.float64: "hardsigmoid",  # whose slope PyTorch takes in float32
    torch.bfloat16: "histc|sort|trunc|fmod|cov|normalize|batch_norm|grid_sample",
    torch.int64: "sort",
}


@pytest.mark.parametrize("dtype", APART)
def test_values_and_gradients_are_close_to_native(dtype):
    names = [name for name in INFOS if not re.search(APART[dtype], name)]
    cases = [(name, sample) for name in names for sample in samples_of(INFOS[name], dtype)]
    native = [run(INFOS[name], sample) for name, sample in cases]
    assert len(cases) > 3000
    with samebits.hardware_invariant():
        for (name, sample), wanted in zip(cases, native, strict=True):
            assert_alike(with_gaps(run, INFOS[name], sample)[0], wanted, name)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16", "complex64"])
def test_what_is_not_warned_of_is_equal_on_an_old_processor(dtype):
    command = [sys.executable, op_samples.__file__, dtype]
    here, there = (
        json.loads(subprocess.check_output(command, env=os.environ | machine))
        for machine in MACHINES.values()
    )
    assert [name for name in here if here[name] != there[name]] == []
    assert sum(digest is not None for digest in here.values()) > 450
