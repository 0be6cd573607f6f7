"""Runs the replacements on any device, and measures the memory that they take."""

from contextlib import ExitStack, contextmanager
from itertools import accumulate
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

import samebits
from samebits.frameworks.torch import kernels
from samebits.frameworks.torch.kernels import overrides
from samebits.frameworks.torch.kernels.catalogue import REPLACEMENTS
from samebits.probe.patches import Patches


@contextmanager
def replacements(device):
    with ExitStack() as stack:
        stack.enter_context(samebits.deterministic())
        patches = Patches()
        stack.callback(patches.close)
        for family, replacement in REPLACEMENTS.items() if device == "cpu" else ():
            for op in overrides.overloads_of(family):
                for key in replacement.keys:
                    overrides.add(op, key.replace("CUDA", "CPU"), kernels.replace, patches)
        yield


def size_of(values):
    tensors = [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]
    return sum(t.nbytes if t.layout == torch.strided else t._nnz() * 12 for t in tensors)


def extra_memory(device, function, *args):
    """The worst, among the replacements that a forward and backward pass calls."""
    calls = []

    def spy(kernel):
        return lambda *given: (kernel(*given), calls.append((kernel, given)))[0]

    spies = {name: found._replace(kernel=spy(found.kernel)) for name, found in REPLACEMENTS.items()}
    with replacements(device):
        with mock.patch.dict(REPLACEMENTS, spies):
            output = tree_leaves(function(*args))[0]
            if output.requires_grad:
                torch.autograd.grad(
                    output, [a for a in args if a.requires_grad], torch.rand_like(output)
                )
        return max(ratio_of(kernel, given, device) for kernel, given in calls)


def ratio_of(kernel, given, device):
    results = []
    peak = peak_bytes(lambda: results.append(kernel(*given)), device)
    return (peak - size_of(results)) / size_of([given, results])


def peak_bytes(work, device):
    with torch.no_grad(), torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    changes = [
        e.nbytes()
        for e in events
        if e.name() == "[memory]" and e.device_type().name.lower() == device
    ]
    return max(accumulate(changes))
