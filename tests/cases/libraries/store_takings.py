"""Add up each store's takings."""
import numpy as np
import polars as pl

rng = np.random.default_rng(9)
sales = pl.DataFrame({"store": rng.integers(0, 60, 2_000_000), "amount": rng.gamma(2, 17, 2_000_000)})

query = sales.lazy().group_by("store").agg(pl.col("amount").sum()).sort("store")
takings = query.collect()

shares = takings["amount"].cast(pl.Float64).to_numpy() / 1e6
print(f"{len(shares)} stores, the largest took {shares.max():.2f} million")
