"""Runs small programs in one process, and prints a line of JSON for each."""

import json
import sys
import traceback
import warnings

import numpy as np
import torch

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def exactly(value):
    """Return a value as plain data that keeps every bit of its tensors."""
    if isinstance(value, dict):
        return exactly(list(value.items()))
    if isinstance(value, (list, tuple)):
        return [exactly(part) for part in value]
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if not isinstance(value, torch.Tensor):
        return repr(value)
    value = value.detach()
    if value.is_nested:
        return exactly(value.unbind())
    dense = value.dequantize() if value.is_quantized else value.to_dense()
    return f"{value.dtype} {value.layout} {dense.stride()} {dense.tolist()}"


def main():
    """Run the programs that the command line names, or all."""
    torch.set_num_threads(1)
    for name in sys.argv[1:] or PROGRAMS:
        torch.manual_seed(0)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                shown = {"result": exactly(PROGRAMS[name]())}
            except Exception as error:
                shown = {"error": repr(error)}
                traceback.print_exc()
        warned = sorted({str(warning.message) for warning in caught})
        print(json.dumps({"name": name, **shown, "warnings": warned}), flush=True)
