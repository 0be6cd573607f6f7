"""A device named `sim`, on PyTorch's PrivateUse1, that a test's program gets by importing this.

It computes on the CPU, but as a GPU does: each stream has a queue, which runs some time later, so
a program that forgets to wait reads stale memory. With SIMULATED_LAG=1 every queue runs at once.
"""

import ctypes
import os
import sys
from collections import defaultdict, deque
from contextlib import nullcontext
from functools import partial

import torch
import torch.cuda._gpu_trace
from torch.utils._pytree import tree_leaves, tree_map_only

LAG = int(os.environ.get("SIMULATED_LAG", "150"))  # launches for which a queue waits, on average
CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
OTHER_KERNELS = "PrivateUse1", "CompositeImplicitAutograd", "CompositeExplicitAutograd"

queues, launched, marks = defaultdict(deque), defaultdict(int), {}


def run(stream, until=None):
    until = launched[stream] if until is None else until
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        while launched[stream] - len(queues[stream]) < until:
            queues[stream].popleft()()


def launch(work, stream=None):
    stream = current_stream().stream_id if stream is None else stream
    queues[stream].append(work)
    launched[stream] += 1
    for other in list(queues):
        if native.one_in(LAG):
            run(other)


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_long, ctypes.c_long)
def answer(request, event, stream):
    if request == 0:
        marks[event] = stream, launched[stream]
    elif request == 1:
        launch(partial(run, *marks[event]), stream)
    else:
        for target in {2: [[stream]], 3: [marks.get(event, [0, 0])], 4: [*zip(queues)]}[request]:
            run(*target)


def on_host(tensor):
    """The same memory as a tensor on the CPU, which does not keep it from being freed."""
    storage = tensor.untyped_storage()
    address = torch._C.StorageBase.data_ptr(storage)
    alias = torch._C._construct_storage_from_data_pointer(
        address, torch.device("cpu"), storage.nbytes()
    )
    blank = torch._C._VariableFunctions.empty(0, dtype=tensor.dtype)
    return blank.set_(alias, tensor.storage_offset(), tensor.shape, tensor.stride())


def as_argument(tensor):
    return tensor.clone() if tensor.is_cpu else on_host(tensor)


def compute(op, *args, **kwargs):
    if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*op.tags}:
        current_stream().synchronize()
    if not torch._C._should_allow_numbers_as_tensors(op._opname):  # Python was given them as such
        kinds = (str(argument.type) for argument in op._schema.arguments)
        args = [torch.as_tensor(a) if next(kinds) == "Tensor" else a for a in args]
    if "device" in kwargs:
        kwargs["device"] = "cpu"
    # A trial on copies gives the results' shapes, and shows which of them are arguments.
    copies = tree_map_only(torch.Tensor, lambda t: as_argument(t).clone(), (args, kwargs))
    given = dict(zip(map(id, tree_leaves(copies)), tree_leaves((args, kwargs)), strict=True))
    trial = op(*copies[0], **copies[1])

    def result_for(tensor):
        if id(tensor) not in given:
            return torch._C._VariableFunctions.empty_like(tensor, device="sim")
        return given[id(tensor)].resize_(tensor.shape)

    def work(args, kwargs, results):
        for into, value in zip(results, tree_leaves(op(*args, **kwargs)), strict=False):
            if isinstance(into, torch.Tensor):
                into.copy_(value)

    result = tree_map_only(torch.Tensor, result_for, trial)
    fresh = tree_map_only(torch.Tensor, on_host, tree_leaves(result))
    launch(partial(work, *tree_map_only(torch.Tensor, as_argument, (args, kwargs)), fresh))
    return result


def copy(source, target, non_blocking=False):
    launch(partial(on_host(target).copy_, on_host(source)))
    if any(t.is_cpu and not (non_blocking and t.is_pinned()) for t in (source, target)):
        current_stream().synchronize()
    return target


def unseen(kernel, /, *args, **kwargs):
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        return kernel(*args, **kwargs)


# From here on, what `torch.cuda` has, for `torch.sim`.
class Stream(torch.Stream):
    pass


class Event(torch.Event):
    pass


def current_stream(device=None):
    return torch.accelerator.current_stream(0)


def synchronize(device=None):
    torch.accelerator.synchronize(0)


def stream(chosen):
    return chosen


def device(chosen):
    return nullcontext()


def manual_seed_all(seed):
    pass


is_available = is_initialized = partial(bool, True)
device_count, current_device, _is_in_bad_fork = partial(int, 1), int, bool
_gpu_trace = sys.modules["torch.sim._gpu_trace"] = torch.cuda._gpu_trace

native = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "device.so"))
native.start(answer)
torch.utils.rename_privateuse1_backend("sim")
torch._register_device_module("sim", sys.modules[__name__])
aten = torch.library.Library("aten", "IMPL")
aten.impl("_copy_from", partial(unseen, copy), "PrivateUse1")
# One by one, since a fallback in Python fails under a dispatch mode.
for name in torch._C._dispatch_get_all_op_names():
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    if name.startswith("aten::") and has("CPU") and not any(map(has, OTHER_KERNELS)):
        packet, _, overload = name[6:].partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        is_at_once = op.is_view or packet in ("resize_", "set_")
        kernel = partial(op.redispatch, CPU) if is_at_once else partial(unseen, compute, op)
        aten.impl(op, kernel, "PrivateUse1")
