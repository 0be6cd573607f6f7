"""Runs PyTorch's own samples of every operation. As a script, prints digests of the results."""

import hashlib
import json
import sys
import warnings

import torch
from comparing import values_and_gradients
from torch.utils._pytree import tree_leaves, tree_map_only

import samebits

with torch.backends.__allow_nonbracketed_mutation():  # or the import would freeze the settings
    from torch.testing._internal.common_methods_invocations import op_db

MOST_SAMPLES = 24
# Their results are whatever the memory held.
UNWRITTEN = "empty", "new_empty", "resize_", "resize_as_", "as_strided", "jiterator"
ILL_DEFINED = "linalg.eig", "linalg.svd", "svd", "pca"  # their gradients, for complex numbers
INFOS = {
    f"{info.name}.{info.variant_test_name}".rstrip("."): info
    for info in op_db
    if not info.name.startswith(UNWRITTEN + ILL_DEFINED)
}


def samples_of(info, dtype):
    if dtype not in info.supported_dtypes("cpu"):
        return []
    torch.manual_seed(0)
    wants_grad = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    wants_grad &= dtype.is_floating_point
    samples = list(info.sample_inputs("cpu", dtype, requires_grad=wants_grad))
    return samples[:: len(samples) // MOST_SAMPLES + 1]


def run(info, sample):
    torch.manual_seed(0)
    args = sample.args
    if "norm" in info.name:  # running averages are updated in place
        args = tree_map_only(torch.Tensor, lambda x: x if x.requires_grad else x.clone(), args)

    def function(*args, **kwargs):
        """A further use of each input makes the order in which its gradients are added show."""
        inputs = [x for x in tree_leaves((args, kwargs)) if getattr(x, "requires_grad", False)]
        return info.op(*args, **kwargs), [x.clone() for x in inputs if x.layout == torch.strided]

    return values_and_gradients(function, sample.input, *args, draw=torch.rand, **sample.kwargs)


def with_gaps(function, *args):
    """The function's result, and the operations that samebits warned of meanwhile."""
    sys.modules["samebits.frameworks.torch.arithmetic.dispatch"].named.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args)
    return result, {str(w.message).split("`")[1] for w in caught if "vouch" in str(w.message)}


def digest_of(info, dtype):
    digest = hashlib.sha256()
    for sample in samples_of(info, dtype):
        for x in run(info, sample):
            x = x.to_dense().resolve_conj().resolve_neg()
            x = torch.view_as_real(x) if x.is_complex() else x
            x = x.double().nan_to_num(7, torch.inf, -torch.inf)  # a NaN's bits are not promised
            digest.update(x.numpy().tobytes())
    return digest.hexdigest()[:12]


if __name__ == "__main__":
    samebits.hardware_invariant()
    digests = {}
    for dtype in sys.argv[1:]:
        for name, info in INFOS.items():
            digest, gaps = with_gaps(digest_of, info, getattr(torch, dtype))
            digests[f"{name} {dtype}"] = None if gaps else digest
    print(json.dumps(digests))
