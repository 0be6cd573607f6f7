"""Every machine gets the same number of threads."""

import pytest
from editing import changed_lines, patches, text_of


def offered(source, op="aten::sum"):
    return patches(source, "thread-count", detail=op)


@pytest.mark.parametrize(
    ("line", "old", "new"),
    [
        ("torch.set_num_threads({})", 'int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))', 4),
        ("torch.set_num_threads({})", "min(2, len(os.sched_getaffinity(0)))", 2),
        ("DataLoader(rows, num_workers={})", "max(1, (os.cpu_count() or 1) // 2)", 2),
        ("size = len(rows) // {}", "mp.cpu_count()", 4),
        ("print(train({}))", "os.cpu_count()", 4),
        ("size = {}", "1000 // mp.cpu_count()", 250),
        ('os.environ["OMP_NUM_THREADS"] = {}', "str(os.cpu_count())", '"4"'),
        ("LGBMRegressor(n_jobs={})", "-1", 4),
    ],
)
def test_a_fixed_number_takes_the_place_of_the_machines(line, old, new):
    source = f"import os, torch, multiprocessing as mp\n{line.format(old)}\nwork()  # <-\n"
    patch = offered(source)[0]
    changed = [each for each in changed_lines(patch) if "import" not in each]
    assert changed == [f"-{line.format(old)}", f"+{line.format(new)}"]
    assert "any fixed number" in patch.notes[0]


def test_an_import_that_is_no_longer_used_goes():
    source = "import os\nimport torch\ntorch.set_num_threads(os.cpu_count())  # <-\n"
    assert text_of(offered(source)[0]) == "import torch\ntorch.set_num_threads(4)\n"


@pytest.mark.parametrize(
    ("imports", "op", "line"),
    [
        ("torch", "aten::sum", "torch.set_num_threads(4)"),
        ("tensorflow as tf", "tf::Sum", "tf.config.threading.set_intra_op_parallelism_threads(4)"),
        ("torch, jax", "jax::reduce_sum", 'os.environ["PJRT_NPROC"] = "4"'),
        ("numba", "print", 'os.environ["NUMBA_NUM_THREADS"] = "4"'),
    ],
)
def test_a_count_that_is_only_shown_stays_and_the_pool_is_sized(imports, op, line):
    source = f"import os\nimport {imports}\n\nprint(os.cpu_count())  # <-\n"
    assert set(changed_lines(offered(source, op)[0])) == {"+", f"+{line}"}


def test_the_variables_are_set_before_numpy_loads():
    text = text_of(offered('"""Sums."""\n\nimport numpy as np\n\nprint(x @ x)  # <-\n', "print")[0])
    assert text.index("import os") < text.index('"OPENBLAS_NUM_THREADS"') < text.index("numpy")
