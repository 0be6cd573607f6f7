"""Code whose sets can be steered still means what it did."""

import builtins

import pytest

from samebits.causes.hash_order import rewrite
from samebits.probe import rewriting
from samebits.probe.bytecode import compiled_once


@pytest.fixture
def load(tmp_path, monkeypatch):
    for helper in rewrite.MADE, rewrite.ITERATED, rewrite.HASH:
        monkeypatch.setattr(builtins, helper, lambda value: value, raising=False)
    monkeypatch.setattr(rewriting, "_rules", [rewriting.Rule(bool, rewrite.rewritten)])

    def load(source):
        (path := tmp_path / "module.py").write_text(source)
        exec(rewriting._compile(str(path)), names := {})
        return names

    return load


def test_an_expression_too_deep_to_rewrite_runs_as_it_is(load):
    assert load("one = 1\ntotal = " + " - ".join(["one"] * 900))["total"] == -898


def test_a_compiler_of_bytecode_can_have_a_function_as_it_was_written(load):
    source = "def outer(n):\n    def inner():\n        return len({n})\n    return inner\n"
    inner = load(source)["outer"](1).__code__
    assert rewrite.MADE in inner.co_names
    plain = rewriting._as_written(inner)
    assert (plain.co_name, plain.co_names, plain.co_freevars) == ("inner", ("len",), ("n",))


def test_a_function_is_never_taken_for_its_neighbour(load):
    _, second = load("pair = lambda x: abs(x), lambda x: len(x)")["pair"]
    assert "len" in rewriting._as_written(second.__code__).co_names


def test_a_library_is_compiled_once_for_each_text_and_silently(tmp_path, recwarn):
    library, compiled = tmp_path / "library.py", []

    def compile_file(path):
        compiled.append(path)
        return rewriting._compile(path)

    for value in 1, 1, 2:
        library.write_text(f"value = {value}\nvalue is 1")
        exec(compiled_once(str(library), compile_file, str(tmp_path / "kept")), names := {})
        assert names["value"] == value
    assert (len(compiled), len(recwarn)) == (2, 0)
