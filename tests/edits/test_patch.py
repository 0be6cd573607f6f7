"""A patch changes what it must and nothing else, and git takes it."""

import ast
import json
import os
import subprocess

import pytest

from samebits.edits import editing
from samebits.edits.change import Change, as_seed, imported
from samebits.edits.patch.applying import BadChangeError, Patch
from samebits.edits.patch.diffs import as_diff, cell_diffs, root_of
from samebits.edits.syntax.source import Source, statement_of
from samebits.probe.places import Place

PATH = "/project/train.py"


def patch_of(data, edit, path=PATH):
    """Edit the call of `f`."""
    source = Source(path, data)
    calls = (
        n for n in source.nodes if isinstance(n, ast.Call) and getattr(n.func, "id", "") == "f"
    )
    return Patch(edit(next(calls)), {path: source})


def edited(text, edit):
    return patch_of(text.encode(), edit).new[PATH].decode()


def with_checksum(call):
    wrapped = editing.wrap(call, f"{imported('zlib.crc32')}(", ")")
    return wrapped + editing.insert_after(statement_of(call), "done = 1")


BEFORE = "import os\n\nif os:\n    café = 'é', f(1)  # été\nend = 2\n"
AFTER = "import os\nimport zlib\n\nif os:\n    café = 'é', zlib.crc32(f(1))  # été\n    done = 1\nend = 2\n"
SAVED_AS = {
    "utf-8": lambda text: text.encode(),
    "with a BOM": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "mixed line ends": lambda text: text.replace("end = 2\n", "end = 2\r\n").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no last line end": lambda text: text.removesuffix("end = 2\n").rstrip().encode(),
    "odd separators": lambda text: ("'\u2028\x0c\x85'\n" + text).encode(),
}


def applied(folder, old, new):
    diff = as_diff(old, new, str(folder))
    subprocess.run(["git", "apply", "--whitespace=nowarn"], cwd=folder, input=diff, check=True)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_keeps_the_form_in_which_it_was_saved(save, tmp_path):
    (path := tmp_path / "train.py").write_bytes(save(BEFORE))
    patch = patch_of(save(BEFORE), with_checksum, str(path))
    applied(tmp_path, patch.old, patch.new)
    assert path.read_bytes() == save(AFTER)


@pytest.mark.parametrize(
    "name", ["a b.py", "é.py", 'say "x".py', "tab\t.py", "-dir/x.py", os.fsdecode(b"\xff.py")]
)
def test_git_takes_any_name_in_a_folder_of_a_repository(name, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (path := tmp_path / "sub" / name).parent.mkdir(parents=True)
    path.write_bytes(b"a\n")
    applied(tmp_path / "sub", {str(path): b"a\n"}, {str(path): b"b\n"})
    assert path.read_bytes() == b"b\n"


def test_a_diff_begins_above_a_file_that_lies_outside_the_folder():
    assert root_of({"/p/run/a.py": b""}, "/p/run") == "/p/run"
    assert root_of({"/p/lib/a.py": b""}, "/p/run") == "/p"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(seed=1)"),
        ("f(a, seed=None)", "f(a, seed=1)"),
        ("f((a))", "f((a), seed=1)"),
        ("f(a,)", "f(a, seed=1,)"),
        ("f(x for x in y)", "f((x for x in y), seed=1)"),
        ("f(\n  a,  # one, (two\n)", "f(\n  a,  # one, (two\n  seed=1,\n)"),
        ("f(\n  a  # one\n)", "f(\n  a, seed=1  # one\n)"),
        ("f(**k)", "f(**k, seed=1)"),
        ("f'{f(a)}'", "f'{f(a, seed=1)}'"),
    ],
)
def test_a_keyword_follows_the_calls_layout(before, after):
    assert edited(before, lambda call: editing.set_keywords(call, seed="1")) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(x=1)", "f()"),
        ("f(a, x=1)", "f(a)"),
        ("f(x=1, y=2)", "f(y=2)"),
        ("f(a, x=1,\n  y=2)", "f(a,\n  y=2)"),
        ("f(\n  a,\n  x=1,\n)", "f(\n  a,\n)"),
    ],
)
def test_an_argument_goes_with_its_comma(before, after):
    assert (
        edited(before, lambda call: editing.remove_argument(call, editing.argument(call, "x")))
        == after
    )


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        (lambda s: editing.insert_before(s, "g()"), "a\n# why\nf()\n", "a\ng()\n# why\nf()\n"),
        (
            lambda s: editing.insert_before(s, "g()"),
            "#!/bin/python\nf()\n",
            "#!/bin/python\ng()\nf()\n",
        ),
        (lambda s: editing.insert_before(s, "g()"), "if a: f()\n", "if a: g(); f()\n"),
        (lambda s: editing.insert_after(s, "g()"), "f(); a\n", "f(); g(); a\n"),
        (editing.remove, "a\nf()  # why\nb\n", "a\nb\n"),
        (editing.remove, "a\nf()", "a"),
        (editing.remove, "if a:\n    f()\n", "if a:\n    pass\n"),
        (
            lambda s: editing.put_under([s], "with a:"),
            "f('''\n''',\n  1)\n",
            "with a:\n    f('''\n''',\n      1)\n",
        ),
    ],
)
def test_statements(edit, before, after):
    assert edited(before, lambda call: edit(statement_of(call))) == after


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("zlib.crc32", "from zlib import crc32 as c\nf()", "from zlib import crc32 as c\nc"),
        ("numpy.random.seed", "import numpy.random as r\nf()", "import numpy.random as r\nr.seed"),
        ("os.environ", "import os.path\nf()", "import os.path\nos.environ"),
        (
            "random.seed",
            "import os\nimport sys\nf()",
            "import os\nimport random\nimport sys\nrandom.seed",
        ),
        ("random.seed", "import torch\nf()", "import random\n\nimport torch\nrandom.seed"),
        (
            "numpy.zeros",
            "import os\n\nimport torch\nf()",
            "import os\n\nimport numpy as np\nimport torch\nnp.zeros",
        ),
        ("numpy.zeros", "import os\nf()", "import os\n\nimport numpy as np\nnp.zeros"),
        ("zlib.crc32", "'Doc.'\nf()", "'Doc.'\n\nimport zlib\nzlib.crc32"),
        ("zlib.crc32", "# Licence\nf()", "# Licence\nimport zlib\n\nzlib.crc32"),
        (
            "zlib.crc32",
            "from __future__ import annotations\nf()",
            "from __future__ import annotations\n\nimport zlib\nzlib.crc32",
        ),
        ("zlib.crc32", "f()\nimport zlib", "import zlib\n\nzlib.crc32\nimport zlib"),
        (
            "zlib.crc32",
            "def g():\n    import zlib\nf()",
            "import zlib\n\ndef g():\n    import zlib\nzlib.crc32",
        ),
        (
            "random.seed",
            "from random import random\nf()",
            "import random as random_module\nfrom random import random\nrandom_module.seed",
        ),
    ],
)
def test_a_name_is_written_as_the_file_imports_it(name, before, after):
    assert edited(before, lambda call: editing.replace(call, imported(name))) == after


@pytest.mark.parametrize(
    ("before", "new", "after"),
    [
        ("import os\nimport time\nf(time.time(), os)", "0", "import os\nf(0, os)"),
        ("import time\n\nimport torch\nf(time.time())", "0", "import torch\nf(0)"),
        ("import os, time, sys\nf(time.time(), os)", "0", "import os, sys\nf(0, os)"),
        (
            "from time import sleep, time\nf(time(), sleep)",
            "0",
            "from time import sleep\nf(0, sleep)",
        ),
        (
            "import os\nimport time\n\nf(time.time(), os)",
            imported("zlib.crc32"),
            "import os\nimport zlib\n\nf(zlib.crc32, os)",
        ),
        ("import time\nf(time.time(), time.time())", "0", "import time\nf(0, time.time())"),
        ("import time  # noqa\nf(time.time())", "0", "import time  # noqa\nf(0)"),
    ],
)
def test_an_import_goes_with_its_last_use(before, new, after):
    assert edited(before, lambda call: editing.replace(call.args[0], new)) == after


def test_an_import_stays_if_another_file_takes_it_from_there():
    source, other = (
        Source(PATH, b"import time\ntime\n"),
        Source("/project/b.py", b"from train import *"),
    )
    patch = Patch(editing.replace(source.tree.body[1], "0"), {PATH: source, other.path: other})
    assert patch.new[PATH] == b"import time\n0\n"


def test_a_seed_is_watched_only_in_a_copy():
    patch = patch_of(b"f()", lambda call: editing.add_arguments(call, as_seed("1 + i", "a")))
    assert patch.new[PATH] == b"f(1 + i)"
    assert patch.watched[PATH] == b"f(__samebits_seed__('a', (1 + i)))"


@pytest.mark.parametrize(
    "edit",
    [
        lambda call: editing.replace(call, "1") + editing.replace(call.args[0], "2"),
        lambda call: editing.replace(call, "("),
        lambda call: editing.replace(call, "'λ'"),
    ],
    ids=["overlap", "syntax", "encoding"],
)
def test_a_change_that_gives_no_python_is_refused(edit):
    with pytest.raises(BadChangeError):
        patch_of(b"# coding: ascii\nf(a)\n", edit)


def test_lines_are_followed_both_ways():
    patch = patch_of(BEFORE.encode(), with_checksum)
    assert [patch.moved(Place(PATH, line)).line for line in (1, 3, 4, 5)] == [1, 4, 5, 7]
    assert [patch.original(Place(PATH, line)).line for line in (1, 4, 5, 7)] == [1, 3, 4, 5]
    assert patch.moved(Place("/project/other.py", 4)).line == 4
    assert Patch(Change(), {}).new == {}


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {}])
@pytest.mark.parametrize("split", [lambda text: text.splitlines(keepends=True), str])
def test_only_the_edited_cells_of_a_notebook_change(layout, split):
    def notebook(*cells):
        kinds = ["code", "markdown", "code", "code"]
        listed = [
            {"cell_type": kind, "metadata": {"source": "é"}, "source": split(cell)}
            for kind, cell in zip(kinds, cells, strict=True)
        ]
        return json.dumps({"cells": listed}, **layout).encode()

    path, others = "/project/a.ipynb", ("f(1)", "%%bash\nls -l |")
    old = notebook("%matplotlib inline\nimport os", *others, "!ls\nx = 'é'\n%time f(1)")
    new = notebook(
        "%matplotlib inline\nimport os\nimport zlib",
        *others,
        "!ls\nx = 'é'\n%time zlib.crc32(f(1))",
    )
    patch = patch_of(old, lambda call: editing.wrap(call, f"{imported('zlib.crc32')}(", ")"), path)
    assert patch.new[path] == new
    assert patch.moved(Place(f"{path}:cell 4", 3)) == Place(f"{path}:cell 4", 3)
    shown = list(cell_diffs(patch.old, patch.new, "/project"))
    assert {"--- a.ipynb, cell 1", "+import zlib", "+++ a.ipynb, cell 4"} <= set(shown)
