"""Pretrained models' outputs have the stored hashes, whatever the instruction set."""

import json
import os
import subprocess
import sys

import pytest
import stored_bits
from stored_bits import MACHINES, PRETRAINED


@pytest.mark.parametrize("machine", MACHINES)
def test_four_models(machine):
    command = [sys.executable, stored_bits.__file__, *PRETRAINED]
    printed = subprocess.check_output(command, env=os.environ | MACHINES[machine])
    assert json.loads(printed) == PRETRAINED
