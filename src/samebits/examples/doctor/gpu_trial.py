"""Prints a line of JSON for each thing that was tried on the GPU, or in the rehearsal."""

import json
import sys

import torch

from samebits.frameworks.torch.examination import examine

if (device := sys.argv[1]) == "cuda" and not torch.cuda.is_available():
    sys.exit()
name = torch.cuda.get_device_name() if device == "cuda" else "none: this is the rehearsal, on a CPU"
print(json.dumps(["device", name, False]))
print(json.dumps(["torch", f"{torch.__version__}, for CUDA {torch.version.cuda}", False]))
for result in examine(device):
    print(json.dumps(result), flush=True)
