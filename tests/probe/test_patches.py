"""A hook is either in force or an error, and never skipped in silence."""

import importlib
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from samebits.probe.patches import Patches


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module that can be imported, and is forgotten afterwards."""
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda name, text: (tmp_path / f"{name}.py").write_text(text)
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_a_missing_function_is_an_error_unless_it_is_optional():
    owner = SimpleNamespace()
    with pytest.raises(AttributeError, match="renamed"):
        Patches().wrap(owner, "renamed", print)
    Patches().wrap_if_present(owner, "renamed", print)
    assert not vars(owner)


def test_a_hook_that_fails_is_reported_and_the_import_goes_on(module):
    module("some_library", "value = 1")
    errors = []
    with closing(Patches(errors.append)) as patches:
        patches.on_import("some_library", lambda found: patches.wrap(found, "renamed", print))
        assert importlib.import_module("some_library").value == 1
    assert [type(error) for error in errors] == [AttributeError]


def test_a_library_that_imports_the_framework_is_hooked_once_it_is_whole(module):
    module("some_framework", "")
    module("some_library", "import some_framework\ndef save(): return 'saved'")
    with closing(Patches()) as patches:

        def attach(framework):
            for mark in "!?":
                patches.on_import(
                    "some_library",
                    lambda found, mark=mark: patches.wrap(found, "save", lambda f: f() + mark),
                )

        patches.on_import("some_framework", attach)
        library = importlib.import_module("some_library")
        assert library.save() == "saved!?"
    assert library.save() == "saved"
    assert type(library.__spec__) is importlib.machinery.ModuleSpec
