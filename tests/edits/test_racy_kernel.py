"""A race gets the framework's own switch, and samebits only where that falls short on a GPU."""

import pytest
from editing import changed_lines, patches, text_of

from samebits.report.fields import GpuHazard

TORCH = "import torch\n\ntorch.manual_seed(0)\n{}\nloss.backward()  # <-\n"
FLAG = "torch.use_deterministic_algorithms(True, warn_only=True)"


def hazard(op, under_flag, replaced):
    return GpuHazard(f"aten::{op}", "train.py", 5, 1, "yes", under_flag, replaced, "")


def offered(source, op="aten::index_put", *hazards, ranks=1):
    return patches(source, "racy-kernel", source=op, facts={"hazards": hazards, "ranks": ranks})


def test_the_flag_is_enough_where_it_fixes_every_hazard():
    found = offered(TORCH.format(""), "aten::index_put", hazard("reflection_pad2d", "fixed", True))
    assert changed_lines(found[0]) == [f"+{FLAG}"]
    assert not any("samebits" in text_of(patch) for patch in found)


def test_samebits_replaces_what_the_flag_refuses_anywhere_in_the_program():
    patch = offered(TORCH.format(""), "aten::index_put", hazard("put", "raises", True))[0]
    assert changed_lines(patch) == ["+import samebits", "+samebits.deterministic()"]
    assert "needs samebits installed" in patch.notes[0]


def test_what_nothing_cures_is_a_warning():
    patch = offered(TORCH.format(""), "aten::index_put", hazard("lstm", "silent", False))[0]
    assert changed_lines(patch) == [f"+{FLAG}"]
    assert patch.notes[0] == "warning: on a GPU, `lstm` at train.py:5 may still vary"


def test_attention_needs_the_strict_flag():
    op = hazard("scaled_dot_product_attention", "fixed", True)
    patch = offered(TORCH.format(""), "aten::index_put", op)[0]
    assert changed_lines(patch) == ["+torch.use_deterministic_algorithms(True)"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("torch.use_deterministic_algorithms(False)", FLAG),
        ("L.Trainer(deterministic=False)", 'L.Trainer(deterministic="warn")'),
    ],
)
def test_a_switch_that_is_off_is_turned_on(old, new):
    assert changed_lines(offered(TORCH.format(old))[0]) == [f"-{old}", f"+{new}"]


def test_spawned_ranks_get_the_flag():
    source = """
        import torch

        def train(rank):
            loss.backward()  # <-

        if __name__ == "__main__":
            torch.manual_seed(0)
            torch.multiprocessing.spawn(train, nprocs=2)
    """
    assert text_of(offered(source, ranks=2)[0]).startswith(f"import torch\n\n{FLAG}\n")


def test_an_extensions_kernel_gets_no_patch():
    assert offered(TORCH.format(""), "mine::scatter") == []


def test_tensorflow_gets_a_seed_only_if_its_switch_alone_fails():
    first, second = offered("import tensorflow as tf\n\nv.scatter_add(x)  # <-\n", "tf::ScatterAdd")
    switch = "+tf.config.experimental.enable_op_determinism()"
    assert set(changed_lines(first)) == {"+", switch}
    assert set(changed_lines(second)) == {"+", "+tf.random.set_seed(0)", switch}


def test_jax_gets_its_flag_before_the_import_and_keeps_the_others():
    flag = ' + " --xla_gpu_deterministic_ops=true"'
    patch = offered("import sys\n\nimport jax\n\nstep()  # <-\n", "jax::scatter-add")[0]
    line = f'os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", ""){flag}'
    assert text_of(patch).startswith(f"import os\nimport sys\n\n{line}\n\nimport jax\n")
    source = 'import os\nos.environ["XLA_FLAGS"] = own\nimport jax\nstep()  # <-\n'
    patch = offered(source, "jax::scatter-add")[0]
    assert changed_lines(patch)[1] == f'+os.environ["XLA_FLAGS"] = own{flag}'


def test_the_programs_own_option_stays_an_option():
    source = TORCH.format("EXACT = False\ntorch.use_deterministic_algorithms(EXACT)")
    assert f"EXACT = True\n{FLAG.replace('True', 'EXACT', 1)}\n" in text_of(offered(source)[0])
