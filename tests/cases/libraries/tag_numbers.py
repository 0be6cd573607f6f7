"""Number the tags of a catalogue, and encode each product."""
import hashlib

import numpy as np
import polars as pl


class TagEncoder:
    def fit(self, tags):
        counts = tags.value_counts()
        common = counts.filter(pl.col("count") >= 3)
        self.numbers = {tag: n for n, tag in enumerate(common["tag"], 1)}
        return self

    def transform(self, tags):
        return np.array([self.numbers.get(tag, 0) for tag in tags])


rng = np.random.default_rng(3)
tags = pl.Series("tag", [f"tag{n}" for n in rng.zipf(1.4, 3000) % 200])
encoded = TagEncoder().fit(tags).transform(tags)
print(f"{(encoded == 0).sum()} rare tags")
print("final", hashlib.sha256(encoded.tobytes()).hexdigest()[:16])
