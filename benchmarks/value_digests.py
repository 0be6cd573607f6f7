"""What it costs to digest large and small values, beside the estimates that the digester uses."""

import time
import timeit

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.ensemble import RandomForestClassifier

from samebits.frameworks.python.values import arrays_in, look, snapshot

GIGABYTE = 10**9
RNG = np.random.default_rng(0)


def columns(texts):
    """A gigabyte: floats, and perhaps a column of strings that takes as much as three of them."""
    rows = GIGABYTE // 8 // 16
    found = {f"x{number}": RNG.random(rows) for number in range(13 if texts else 16)}
    if texts:
        found["text"] = pa.array(RNG.integers(10**15, 10**16, rows)).cast(pa.large_string())
    return pa.table(found)


def forest():
    rows = RNG.random((2000, 10))
    return RandomForestClassifier(100).fit(rows, rows.sum(axis=1) > 5)


SMALL = {
    "int": 7,
    "float": 0.5,
    "str": "a word",
    "NumPy float": np.float64(0.5),
    "array of 16": np.ones(16),
    "list of 16": [0.5] * 16,
    "dict of 4": dict.fromkeys("abcd", 0.5),
    "pandas, 100 x 4": pd.DataFrame(np.ones((100, 4))),
    "polars, 100 x 4": pl.DataFrame(np.ones((100, 4))),
}
LARGE = {
    "NumPy, 1 GB": lambda: RNG.random((GIGABYTE // 8 // 16, 16)),
    "NumPy, 1 GB, transposed": lambda: RNG.random((16, GIGABYTE // 8 // 16)).T,
    "pandas, 1 GB with strings": lambda: columns(True).to_pandas(),
    "polars, 1 GB": lambda: pl.from_arrow(columns(False)),
    "polars, 1 GB with strings": lambda: pl.from_arrow(columns(True)),
    "Arrow, 1 GB with strings": lambda: columns(True),
    "list of 10 million floats": lambda: RNG.random(10**7).tolist(),
    "list of a million strings": lambda: [f"word {n}" for n in range(10**6)],
    "list of a million dicts": lambda: [{"id": n, "text": "word"} for n in range(10**6)],
    "dict of 5 million": lambda: dict.fromkeys(range(5 * 10**6), 0.5),
    "forest of 100 trees": forest,
}


def timed(work, value):
    began = time.perf_counter()
    return work(value), time.perf_counter() - began


def main():
    for name, value in SMALL.items():
        seconds = min(timeit.repeat(lambda value=value: look(value), number=200, repeat=20)) / 200
        print(f"{name:28} look {seconds * 1e6:6.1f} us (estimate {look(value).cost / 1e3:.1f})")
    for name, make in LARGE.items():
        value = make()
        seen, looking = timed(look, value)
        _, finding = timed(lambda value: list(arrays_in(value)), value)
        kept, keeping = timed(snapshot, value)
        print(
            f"{name:28} look {looking:.2f} s (estimate {seen.cost / 1e9:.2f},"
            f" {'whole' if seen.is_whole else 'sampled'}), arrays_in {finding:.2f} s,"
            f" snapshot {keeping:.2f} s ({len(kept) / 1e6:.1f} MB)"
        )
        del value


if __name__ == "__main__":
    main()
