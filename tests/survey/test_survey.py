"""A sample of PyTorch's features gives the same results under samebits as without it."""

from surveying import changed_by_samebits

# None of these trains or compiles, which takes seconds.
QUICK = """
    default_device legacy_types traced_sizes traced_layers scripted_class tables_of_functions
    allocation_inside_vmap conjugates_inside_kernels huge_views storages quantised_tensors sparse
    lazy_module_called python_classes caught_errors
"""


def test_features_are_left_alone(project):
    changed = changed_by_samebits(project, "features.py", *QUICK.split())
    assert changed == {"run": set(), "record": set()}
