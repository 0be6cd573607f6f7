"""Whole runs of `samebits fix` on sets, listings, unfilled memory and clocks."""

import textwrap

import pytest

PROGRAMS = {
    "order = sorted(keys, key=repr)": """
        rows = [{"key": word} for word in "a b c d e f g h i".split()] + [{"key": None}]
        keys = {row["key"] for row in rows}
        order = list(keys)
        print([str(key) for key in order], "a" in keys)
    """,
    "files.sort()": """
        import os
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            for name in "xyz":
                open(f"{folder}/{name}", "w").close()
            for root, _, files in os.walk(folder):
                print(files)
    """,
    "table = np.zeros(6)": """
        import numpy as np

        table = np.empty(6)
        table[:3] = 1
        print(table.sum())
    """,
    "random.seed(0)": """
        import random
        import time

        stamp = time.time_ns()
        name = f"run-{stamp}"
        random.seed(stamp)
        print(random.random())
    """,
}


@pytest.mark.parametrize("line", PROGRAMS)
def test_the_patch_is_proved(project, line):
    project.write(textwrap.dedent(PROGRAMS[line]))
    done = project.run("samebits", "fix", "--vary", "fs-order", "--", "python", "train.py")
    assert done.returncode == 0, done.stderr
    assert line in [each[1:].strip() for each in done.stdout.splitlines() if each.startswith("+")]


SLOW_SEED = """
    import random
    import sys
    import time

    seed = int(time.time()) // 3600
    random.seed(int(sys.argv[1]) if sys.argv[1:] else seed)
    print(list(set("abcdefghijkl")), random.random())
"""


@pytest.mark.parametrize("arguments", [[], ["7"]])
def test_a_seed_from_a_slow_clock_is_mended_too_if_it_reaches_the_results(project, arguments):
    project.write(textwrap.dedent(SLOW_SEED))
    done = project.run("samebits", "fix", "--", "python", "train.py", *arguments)
    assert done.returncode == 0, done.stderr
    assert "sorted(" in done.stdout
    assert ("-seed = int(time.time())" in done.stdout) == (not arguments)
    assert ("[clock]" in done.stderr) == (not arguments)
