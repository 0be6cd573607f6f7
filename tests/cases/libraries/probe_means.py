"""Average each probe's readings over many batches."""
import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

rng = np.random.default_rng(14)
batches = [
    pa.record_batch({"probe": rng.integers(0, 300, 10_000), "level": rng.normal(5, 2, 10_000)})
    for _ in range(200)
]
readings = pa.Table.from_batches(batches)

means = readings.group_by("probe").aggregate([("level", "mean")])
means = means.sort_by("probe")

pq.write_table(means, "means.parquet")
print("final", hashlib.sha256(means["level_mean"].to_numpy().tobytes()).hexdigest()[:16])
