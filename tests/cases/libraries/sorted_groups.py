"""Summarise each author's loans."""
import hashlib

import numpy as np
import polars as pl

rng = np.random.default_rng(4)
loans = pl.DataFrame({"author": [f"a{n}" for n in rng.integers(0, 300, 5000)], "days": rng.integers(1, 40, 5000)})

groups = loans.group_by("author").agg(pl.col("days").sum(), pl.len())
authors = loans["author"].unique().sort()
summary = groups.sort("author")

summary.write_csv("summary.csv")
print(f"{len(authors)} authors")
print("final", hashlib.sha256(summary.write_csv().encode()).hexdigest()[:16])
