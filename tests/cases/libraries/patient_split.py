"""Hold out a fifth of the patients, with all of their visits."""
import hashlib

import numpy as np
import polars as pl

rng = np.random.default_rng(12)
visits = pl.LazyFrame({
    "patient": [f"p{n}" for n in rng.integers(0, 500, 4000)],
    "pressure": rng.integers(90, 180, 4000),
})

patients = (
    visits
    .filter(pl.col("pressure") > 95)
    .select("patient")
    .unique()
)
everyone = patients.collect()
held_out = everyone.sample(fraction=0.2, seed=12)["patient"].to_list()

test = visits.filter(pl.col("patient").is_in(held_out)).collect()
test.write_csv("test.csv")
print("final", hashlib.sha256(test.write_csv().encode()).hexdigest()[:16])
