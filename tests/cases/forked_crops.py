import hashlib
import multiprocessing
import random

import torch

random.seed(3)


def crop(queue):
    queue.put([random.randrange(90) for _ in range(8)])


context = multiprocessing.get_context("fork")
queue = context.SimpleQueue()
context.Process(target=crop, args=(queue,)).start()
result = torch.stack([torch.arange(100.0)[start : start + 10] for start in queue.get()])

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
