"""The stored hashes hold on an emulated ARM64 processor. `make test-arm` sets that up."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import stored_bits
from stored_bits import PRETRAINED, TRAININGS

from samebits.frameworks.torch.arithmetic import c

PYTHON = Path(stored_bits.__file__).parents[1] / ".venv-arm/python"
ADDED_OTHERWISE = {"gradient", "trapezoid", "trapz"}  # the manual lists these


@pytest.fixture(scope="module", autouse=True)
def libraries():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", "aarch64-linux-gnu-gcc")
        c.build(c.SOURCES, "aarch64")


@pytest.mark.parametrize(
    ("stored", "processor", "instructions"),
    [
        (TRAININGS, "neoverse-n1", "neon"),
        (TRAININGS, "max,sve256=on", "scalar"),  # PyTorch then takes its SVE kernels
        (PRETRAINED, "neoverse-n1", "neon"),
    ],
    ids=["trainings", "trainings on SVE", "pretrained"],
)
def test_the_stored_hashes_hold(stored, processor, instructions):
    env = os.environ | {"QEMU_CPU": processor, "SAMEBITS_INSTRUCTIONS": instructions}
    printed = subprocess.check_output([PYTHON, stored_bits.__file__, *stored], env=env)
    assert json.loads(printed) == stored


@pytest.mark.exhaustive
def test_pytorchs_own_samples_have_the_bits_that_they_have_here():
    same_version = PYTHON.parents[1] / ".venv-torch-2.9.1/bin/python"
    script = Path(stored_bits.__file__).with_name("op_samples.py")
    here, there = (
        json.loads(subprocess.check_output([python, script, "float32"]))
        for python in (same_version, PYTHON)
    )
    assert {name.split()[0] for name in here if here[name] != there[name]} <= ADDED_OTHERWISE
