"""Prints a hash of what each of the hardware-invariant kernels makes of fixed numbers."""

import hashlib

import torch

import samebits

samebits.hardware_invariant()
torch.manual_seed(0)
results = []
for dtype in torch.float32, torch.float64:
    x, weight = torch.randn(70, 300, dtype=dtype), torch.randn(300, 90, dtype=dtype)
    y = torch.nn.functional.gelu(x @ weight).softmax(1).tanh()
    results += y.flatten().tolist() + y.sum(0).log().tolist()
print(hashlib.sha256(repr(results).encode()).hexdigest()[:16])
