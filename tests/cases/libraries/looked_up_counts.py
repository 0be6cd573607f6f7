"""Weigh each class by its rarity."""
import hashlib

import duckdb
import numpy as np


def class_weights(con):
    present = con.sql("select distinct label from items").fetchall()
    counts = dict(con.sql("select label, count(*) from items group by label").fetchall())
    return np.array([1 / counts[label] for (label,) in sorted(present)])


con = duckdb.connect()
con.execute("create table items as select 'c' || (hash(i) % 150) as label from range(600000) t(i)")
weights = class_weights(con)
print(f"{len(weights)} classes")
print("final", hashlib.sha256(weights.tobytes()).hexdigest()[:16])
