import hashlib
import pathlib
import tempfile

import torch

with tempfile.TemporaryDirectory() as folder:
    for index in range(6):
        pathlib.Path(folder, f"{index}.txt").write_text(str(index))
    print(len(list(pathlib.Path(folder).iterdir())), "shards")
    values = [int(path.read_text()) for path in pathlib.Path(folder).glob("*.txt")]
result = torch.tensor(values)

print("final", hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
