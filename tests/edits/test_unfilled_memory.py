"""The patches for memory that is read before it is written."""

import numpy as np
import pytest
from editing import changed_lines, patches, text_of


def found(line, source):
    text = f"import numpy as np\nimport torch\ny = None\n{line}  # <-\n"
    return patches(text, "uninitialized-memory", source=source)


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("torch", "torch.empty(3, dtype=t)", "torch.zeros(3, dtype=t)"),
        ("torch", "torch.empty_like(y)", "torch.zeros_like(y)"),
        ("torch", "y.new_empty(3)", "y.new_zeros(3)"),
        ("torch", "y.new(n, m)", "y.new_zeros(n, m)"),
        ("torch", "torch.Tensor(n)", "torch.zeros(n)"),
        ("torch", "torch.LongTensor(n, m)", "torch.zeros(n, m, dtype=torch.long)"),
        ("torch", "torch.empty_strided(a, b)", "torch.empty_strided(a, b).zero_()"),
        ("torch", "np.empty(2), torch.empty(2)", "np.empty(2), torch.zeros(2)"),
        ("numpy", "np.ndarray((2, 3), int)", "np.zeros((2, 3), int)"),
        ("numpy", "np.ma.masked_all(3)", "np.ma.array(np.zeros(3), mask=True)"),
    ],
)
def test_an_allocation_gets_zeros_and_a_warning(source, old, new):
    (patch,) = found(f"x = {old}", source)
    assert changed_lines(patch) == [f"-x = {old}", f"+x = {new}"]
    assert patch.notes[0].startswith("warning: ")


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("torch", "x = torch.Tensor([1, 2])"),
        ("torch", "x = torch.FloatTensor(np.arange(3))"),
        ("torch", "x = torch.empty(3).normal_()"),
        ("torch", "x.resize_(9)"),
        ("torch", "model.to_empty(device='cpu')"),
        ("numpy", "x = np.ndarray(3, buffer=b)"),
        ("where=", "x = np.sum(a, where=m)"),
    ],
)
def test_data_is_never_zeroed(source, line):
    assert not found(line, source)


def test_each_allocation_of_a_line_is_tried_alone_first():
    tried = [changed_lines(each)[1] for each in found("f(np.empty(1), np.empty(2))", "numpy")]
    assert tried == [
        "+f(np.zeros(1), np.empty(2))",
        "+f(np.empty(1), np.zeros(2))",
        "+f(np.zeros(1), np.zeros(2))",
    ]


def test_a_module_is_zeroed_before_it_is_loaded():
    source = "m.to_empty(device='cpu')  # <-\nm.load_state_dict(state, strict=False)"
    (patch,) = patches(source, "uninitialized-memory", source="torch")
    assert changed_lines(patch) == [
        "+for tensor in [*m.parameters(), *m.buffers()]:",
        "+tensor.detach().zero_()",
    ]


@pytest.mark.parametrize("name", ["divide", "multiply", "greater"])
@pytest.mark.parametrize("types", [("i8", "i8"), ("f4", "f4"), ("f4", "f8")])
@pytest.mark.parametrize("shape", [(2, 3), (3,)])
def test_a_ufunc_keeps_its_shape_and_type(name, types, shape):
    a, b = np.full(shape, 6, types[0]), np.arange(6, dtype=types[1]).reshape(2, 3)
    whole = getattr(np, name)(a, np.maximum(b, 1))
    results = []
    for patch in found(f"x = np.{name}(a, b, where=b > 0)", "where=")[:2]:
        try:
            exec(text_of(patch).replace("import torch", ""), names := {"a": a, "b": b})
        except ValueError:  # as the search does, go on to the next
            continue
        results.append(names["x"])
    assert results[0].dtype == whole.dtype
    assert np.array_equal(results[0], np.where(b > 0, whole, 0))


def test_an_argument_that_draws_is_not_written_twice():
    (patch,) = found("x = np.divide(rng.random(3), b, where=m)", "where=")
    assert changed_lines(patch)[1] == "+x = np.where(m, np.divide(rng.random(3), b, where=m), 0)"
