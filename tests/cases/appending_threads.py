import hashlib
import threading

import torch

shards = []
threads = [threading.Thread(target=lambda i=i: shards.append(torch.full((2,), i))) for i in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
result = torch.cat(shards)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
