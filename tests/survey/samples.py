"""PyTorch's own test inputs for its operators and modules: python samples.py STRIDE DTYPE,...

It takes one in STRIDE of them, and prints a line for each with digests of results and gradients.
"""

import sys
import zlib
from functools import partial
from itertools import islice

import torch
from showing import PROGRAMS, exactly, main
from torch.utils._pytree import tree_leaves

with torch.backends.__allow_nonbracketed_mutation():  # or the import would freeze the settings
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

SAMPLES = 4
UNUSABLE = "jiterator", "sgn"  # one needs a GPU, and the gradient of the other cannot be read


def spread(samples):
    samples = list(islice(samples, 40))
    return samples[:: len(samples) // SAMPLES + 1]


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def with_gradients(result, inputs):
    outputs = [t for t in tensors_in(result) if t.requires_grad and t.layout == torch.strided]
    leaves = [t for t in tensors_in(inputs) if t.requires_grad]
    gradients = ()
    if outputs and leaves:
        gradients = torch.autograd.grad([t.abs().sum() for t in outputs], leaves, allow_unused=True)
    return [zlib.crc32(repr(exactly(part)).encode()) for part in (result, gradients)]


def operator(info, dtype):
    learns = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    results = []
    for sample in spread(info.sample_inputs("cpu", dtype, requires_grad=learns)):
        call = partial(info.op, sample.input, *sample.args, **sample.kwargs)
        results.append(with_gradients(call(), [sample.input, sample.args]))
        with torch.inference_mode():
            results.append(with_gradients(call(), []))
    return results


def traced(layer, given):
    """Return what the layer gives once it is traced, or None if it cannot be."""
    try:
        layer = torch.jit.trace(layer, tuple(given.args), check_trace=False)
    except (RuntimeError, TypeError):
        return None
    return layer(*given.args)


def module(info):
    results = []
    for training in True, False:
        options = {"device": "cpu", "dtype": torch.float32, "requires_grad": training}
        for sample in spread(info.module_inputs_func(info, training=training, **options)):
            built, given = sample.constructor_input, sample.forward_input
            layer = info.module_cls(*built.args, **built.kwargs).train(training)
            with torch.set_grad_enabled(training):
                result = layer(*given.args, **given.kwargs)
            results.append(with_gradients(result, [given.args, *layer.parameters()]))
        results.append(with_gradients(traced(layer, given), []))
    return results


if __name__ == "__main__":
    stride, dtypes = int(sys.argv.pop(1)), [getattr(torch, n) for n in sys.argv.pop(1).split(",")]
    for info in op_db[::stride]:
        if not (info.has_nondeterministic_output or info.name.startswith(UNUSABLE)):
            for dtype in filter(info.supported_dtypes("cpu").__contains__, dtypes):
                PROGRAMS[f"{info.full_name} {dtype}"] = partial(operator, info, dtype)
    for info in module_db[::stride]:
        if "Fractional" not in info.name:  # whose samples are only of doubles
            PROGRAMS[f"module {info.name}"] = partial(module, info)
    main()
