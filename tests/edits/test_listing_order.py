"""The patches for directory listings."""

import os

import pytest
from editing import changed_lines, patches, text_of


def added(source):
    patch = patches(f"import os\n{source}", "fs-order")[0]
    return [line[1:] for line in changed_lines(patch) if line[0] == "+"]


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("v = os.listdir(d)  # <-\nshuffle(v)", ["v = sorted(os.listdir(d))"]),
        ("v = list(d.rglob('*'))  # <-", ["v = sorted(d.rglob('*'))"]),
        ("x = next(d.iterdir())  # <-", ["x = min(d.iterdir())"]),
        ("v = d.glob('*')\nfor x in v:  # <-\n    pass", ["v = sorted(d.glob('*'))"]),
        ("from glob import iglob as g\nv = g(p)\nx = next(v)  # <-", ["v = iter(sorted(g(p)))"]),
        (
            "v = f(len(os.listdir(d)), tf.io.gfile.glob(p))  # <-",
            ["v = f(len(os.listdir(d)), sorted(tf.io.gfile.glob(p)))"],
        ),
        (
            "with os.scandir(d) as it:  # <-\n    v = list(it)",
            ["v = sorted(it, key=lambda entry: entry.name)"],
        ),
        (
            "for r, _, names in os.walk(d):  # <-\n    f(names)",
            ["for r, dirs, names in os.walk(d):", "dirs.sort()", "names.sort()"],
        ),
        ("for r, ds, fs in os.walk(d):  # <-\n    f(sorted(fs))", ["ds.sort()"]),
        ("v = next(os.walk(d))[1]  # <-", ["v = sorted(next(os.walk(d))[1])"]),
    ],
)
def test_a_listing_is_sorted(source, lines):
    assert added(source) == lines


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("v = [f for r, _, fs in os.walk(d) for f in fs]  # <-", "1 2 a1 a2 b1 b2 c1 c2"),
        (
            "for r, ds, fs in os.walk(d):  # <-\n    ds[1:2] = []\n    v += fs",
            "1 2 a1 a2 c1 c2",
        ),
        ("for r, _, fs in os.walk(d, topdown=False):  # <-\n    v += fs", "c1 c2 b1 b2 a1 a2 1 2"),
    ],
)
def test_a_walk_keeps_its_files_its_pruning_and_its_direction(tmp_path, source, wanted):
    for folder in "b", "", "c", "a":
        (tmp_path / folder).mkdir(exist_ok=True)
        for name in "21":
            (tmp_path / folder / f"{folder}{name}").touch()
    names = {"d": os.fspath(tmp_path), "v": []}
    exec(text_of(patches(f"import os\n{source}", "fs-order")[0]), names)
    assert names["v"] == wanted.split()


def test_what_a_library_lists_has_no_edit():
    assert not patches("from lib import load\nv = list(load(folder))  # <-", "fs-order")


def test_a_split_by_position_gets_a_warning():
    (patch,) = patches("import os\nv = os.listdir(d)  # <-\ntest = v[:10]", "fs-order")
    assert "shuffle it first" in patch.notes[0]
