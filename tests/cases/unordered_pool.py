import hashlib
import multiprocessing

import torch


def embed(index):
    return [index, index**2]


with multiprocessing.get_context("fork").Pool(3) as pool:
    result = torch.tensor(list(pool.imap_unordered(embed, range(12))))

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
