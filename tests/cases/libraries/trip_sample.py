"""Fit fares to distances on a sample of the trips."""
import hashlib

import duckdb
import numpy as np

np.random.seed(0)
con = duckdb.connect()
con.execute("create table trips as select i % 97 / 4 as km, 3 + i % 97 / 2 + sin(i) as fare from range(50000) t(i)")

sample = con.execute("select km, fare from trips using sample 500").fetchnumpy()
line = np.polyfit(sample["km"], sample["fare"], 1)
print(f"{line[0]:.2f} a kilometre")
print("final", hashlib.sha256(line.tobytes()).hexdigest()[:16])
