"""The patches for sets and for `hash()`."""

import pytest
from editing import changed_lines, patches, text_of


def for_set(source, detail="salted", **more):
    return patches(source, "hash-order", source="a set", detail=detail, **more)


def for_hash(source, detail="salted"):
    return patches(source, "hash-order", source="hash()", detail=detail)


def added(patch):
    return [line[1:] for line in changed_lines(patch) if line[0] == "+" and line[1:]]


def run(patch, **names):
    exec(text_of(patch), names)
    return names


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("s = set(a)\nn = len(s)\nv = dict(enumerate(s))  # <-", ["s = sorted(set(a))"]),
        ("s = set(a)\nok = x in s\nv = list(s)  # <-", ["v = sorted(s)"]),
        ("s = set(a)\ns |= b\nv = [*s]  # <-", ["v = sorted(s)"]),
        ("s = a.keys() & b.keys()\nf(*s)  # <-", ["s = sorted(a.keys() & b.keys())"]),
        ("v += set(a).difference(v)  # <-", ["v += sorted(set(a).difference(v))"]),
        ("x = next(iter(set(a)))  # <-", ["x = min(set(a))"]),
        ("x = max(set(a), key=a.count)  # <-", ["x = max(sorted(set(a)), key=a.count)"]),
        (
            "v = sorted(set(a), key=lambda w: -n[w])  # <-",
            ["v = sorted(set(a), key=lambda w: (-n[w], w))"],
        ),
        ("s = set(a)\ns.add(None)\nv = list(s)  # <-", ["v = sorted(s, key=repr)"]),
        ("s = set(a)\ns -= b\nx = s.pop()  # <-", ["x = min(s)", "s.remove(x)"]),
        ("for k, s in d.items():\n    t = ''.join(s)  # <-", ["t = ''.join(sorted(s))"]),
        ("t = dumps(groups, default=list)  # <-", ["t = dumps(groups, default=sorted)"]),
        (
            "def f(names):\n    return list(names)  # <-\nf(set(a))\nf([3, 1])",
            ["f(sorted(set(a)))"],
        ),
    ],
)
def test_a_set_is_sorted_where_that_changes_nothing_else(source, lines):
    assert added(for_set(source)[0]) == lines


def test_a_set_that_another_file_searches_stays_a_set():
    other = {"other.py": "from train import KNOWN\nok = 'a' in KNOWN"}
    patch = for_set("KNOWN = set(a)\nv = list(KNOWN)  # <-", modules=other)[0]
    assert added(patch) == ["v = sorted(KNOWN)"]


def test_a_set_is_sorted_in_the_file_that_makes_it():
    other = {"data.py": "def classes(rows):\n    return {row.label for row in rows}"}
    patch = for_set("import data\nfor c in data.classes(r):  # <-\n    pass", modules=other)[0]
    assert added(patch) == ["return sorted({row.label for row in rows})"]


def test_no_guess_undoes_a_shuffle():
    source = "def f(tags):\n    return list(rng.permutation(list(tags)))  # <-"
    assert all("list(rng.permutation(sorted(tags" in text_of(each) for each in for_set(source))
    assert for_set(source)


def test_sorting_a_parameter_that_is_also_given_lists_is_warned_of():
    source = "def f(x):\n    ok = 1 in x\n    return list(x)  # <-\nf({'a'})\nf([3, 1])"
    assert for_set(source)[0].notes[0].startswith("warning: ")


def test_frozensets_get_a_total_order():
    patch = for_set("pairs = {frozenset(p) for p in given}\nv = list(pairs)  # <-")[0]
    found = run(patch, given=["cd", "ba", "ab", "ca"])["v"]
    assert found == [frozenset("ab"), frozenset("ac"), frozenset("cd")]


def test_objects_keep_their_order_of_arrival_and_lose_their_duplicates():
    source = """
        class World:
            def __init__(self):
                self.live: set[object] = set()
            def add(self, first, others):
                if first not in self.live:
                    self.live.add(first)
                self.live.update(others)
                self.live.discard(gone)
            def all(self):
                return list(self.live)  # <-
        world = World()
        world.add(things[0], things + things)
    """
    things, patch = [object() for _ in range(30)], for_set(source, "address")[0]
    assert added(patch) == [
        "self.live: dict[object, None] = {}",
        "self.live[first] = None",
        "self.live.update(dict.fromkeys(others))",
        "self.live.pop(gone, None)",
    ]
    assert run(patch, things=things, gone=things[-1])["world"].all() == things[:-1]


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("s = set(iter(a)) - set(iter(a[:5]))\nv = list(s)  # <-", slice(5, None)),
        ("s = set(a[:9]) | {x for x in a}\nv = [*s]  # <-", slice(None)),
        ("s = set(a)\nv = []\nwhile s:\n    v.append(s.pop())  # <-", slice(None, None, -1)),
        (
            "from collections import defaultdict\ng = defaultdict(set)\nfor x in a + a:\n"
            "    g[0].add(x)\nfor k, s in g.items():\n    v = list(s)  # <-",
            slice(None),
        ),
    ],
)
def test_a_dict_has_the_items_that_the_set_had(source, wanted):
    things = [object() for _ in range(30)]
    assert run(for_set(source, "address")[0], a=things)["v"] == things[wanted]


def test_objects_are_never_sorted_by_their_addresses():
    found = for_set("s = set(a)\nok = s <= t\nv = list(s)  # <-\nself.name = 1", "address")
    assert [added(each) for each in found] == [
        ["v = sorted(s, key=lambda item: item.name)"],
        ["v = sorted(s)"],
    ]
    assert not for_hash("x = hash(model) % 7  # <-", "address")


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("x = hash(word) % n  # <-", "x = zlib.crc32(word.encode()) % n"),
        ("x = hash(b'a') & 255  # <-", "x = zlib.crc32(b'a') & 255"),
        ("r = Random(hash((s, 1)))  # <-", "r = Random(zlib.crc32(repr((s, 1)).encode()))"),
        ("seed(hash(a + b))  # <-", "seed(zlib.crc32((a + b).encode()))"),
    ],
)
def test_a_bucket_or_a_seed_takes_a_crc(source, line):
    assert added(for_hash(source)[0]) == ["import zlib", line]


@pytest.mark.parametrize("use", ["hash(w) > 0", "hash(w) >> 40 & 1", "hash(w) % 2**62 > 2**61"])
def test_high_bits_and_the_sign_stay_even(use):
    patch = for_hash(f"v = [{use} for w in words]  # <-")[0]
    assert 400 < sum(run(patch, words=[f"w{n}" for n in range(1000)])["v"]) < 600


def test_salted_hashes_stay_independent():
    patch = for_hash("v = [hash('a' + w) % 2 == hash('b' + w) % 2 for w in words]  # <-")[0]
    assert 400 < sum(run(patch, words=[f"{n:04}" for n in range(1000)])["v"]) < 600


def test_a_split_by_position_still_mixes_like_items():
    paths = [f"{kind}/{n}" for kind in ("cat", "fox") for n in range(20)]
    source = "items = list(set(paths))  # <-\ntest = items[:10]"
    assert {path[:3] for path in run(for_set(source)[0], paths=paths)["test"]} == {"cat", "fox"}
    assert added(for_set(f"{source}\nshuffle(items)")[0]) == ["items = sorted(set(paths))"]
