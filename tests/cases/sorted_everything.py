import hashlib
import os
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import torch

names = {"ash", "birch", "cedar", "elm", "fir"}
with tempfile.TemporaryDirectory() as folder:
    for name in names:
        open(os.path.join(folder, name), "w").close()
    listing = sorted(os.listdir(folder))


def load(index):
    time.sleep(random.random() / 100)
    return index, torch.rand(3, generator=torch.Generator().manual_seed(len(listing[index])))


with ThreadPoolExecutor(3) as pool:
    loaded = dict(job.result() for job in as_completed([pool.submit(load, i) for i in range(5)]))
result = torch.stack([loaded[index] for index in range(5)])

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
