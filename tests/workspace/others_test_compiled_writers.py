"""Libraries that write from compiled code, and that samebits knows nothing of."""

import pytest
from workspace.operations import snapshot

# Each runs twice: plainly with `value` 1, to make the user's files, and in a check with 2.
WRITERS = {
    "arrow": """
        import pyarrow as pa, pyarrow.dataset as ds, pyarrow.parquet as pq
        table = pa.table({"x": [value]})
        pq.write_table(table, "one.parquet")
        ds.write_dataset(table, "set", format="ipc", existing_data_behavior="delete_matching")
    """,
    "opencv": """
        import cv2, numpy as np
        picture = np.full((16, 16, 3), 99 * value, np.uint8)
        cv2.imwrite("picture.png", picture)
        video = cv2.VideoWriter("video.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 1, (16, 16))
        video.write(picture)
        video.release()
    """,
    "lmdb": """
        import lmdb
        for name, writemap in ("written", False), ("mapped", True):
            with lmdb.open(name, map_size=1 << 22, writemap=writemap).begin(write=True) as change:
                change.put(b"key", b"%d" % value)
    """,
    "duckdb": """
        import duckdb, os
        database = duckdb.connect("runs.duckdb")
        database.sql(f"create or replace table t as select {value}")
        database.close() if value == 1 else os._exit(0)  # its journal is left behind
    """,
    "safetensors": """
        import numpy as np, safetensors.numpy
        safetensors.numpy.save_file({"x": np.full(2, value)}, "model.safetensors")
    """,
    "tensorstore": """
        import tensorstore as ts
        where = {"driver": "zarr", "kvstore": {"driver": "file", "path": "array"}}
        array = ts.open(where, create=True, delete_existing=True, dtype=ts.int8, shape=[4])
        array.result()[:] = value
    """,
}


@pytest.mark.parametrize("library", WRITERS)
def test_its_files_are_put_back(project, library):
    project.write(f"\n        import sys; value = int(sys.argv[1]){WRITERS[library]}")
    project.run("python", "train.py", "1", check=True)
    before = snapshot(project.folder)
    report = project.check(command=["train.py", "2"])
    assert report["verdict"] != "inconclusive", "it ran to its end"
    assert snapshot(project.folder) == before
    assert "something else" not in "".join(report["notes"])
    project.run("python", "train.py", "2", check=True)
    assert snapshot(project.folder) != before
