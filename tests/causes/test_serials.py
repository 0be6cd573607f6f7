"""Objects that hash by serial number, with the C library and without."""

import gc
import weakref

import pytest

from samebits.causes.hash_order import c, serials
from samebits.probe.patches import Patches


@pytest.fixture(params=["C", "Python"])
def numbers(request, monkeypatch):
    if request.param == "Python":
        monkeypatch.setattr(c, "INSTALLED", None)
    yield serials.Serials(patches := Patches())
    patches.close()


def test_objects_are_numbered_in_the_order_of_their_first_hashing(numbers):
    class Node:
        pass

    class Leaf(Node):
        pass

    a, b, leaf = Node(), Node(), Leaf()
    assert [hash(b), hash(leaf), hash(a), hash(b), Node.__hash__(a)] == [1, 2, 3, 1, 3]
    assert weakref.WeakKeyDictionary({a: "found"})[a] == "found"
    assert numbers.is_numbered(leaf) and not vars(a)


def test_a_value_that_is_mixed_in_keeps_its_hash(numbers):
    class Tagged:
        pass

    class Name(Tagged, str):
        pass

    assert hash(Name("a")) == hash("a") and not numbers.is_numbered(Name("a"))


def test_a_number_outlasts_the_objects_that_are_forgotten_around_it(numbers):
    class Node:
        pass

    kept = {Node(): n for n in range(10)}
    for _ in range(100_000):
        hash(Node())
    gc.collect()
    assert [kept[node] for node in kept] == list(range(10))
    assert len(numbers._links) < 10_000


def test_the_c_library_is_built():
    import ctypes

    assert ctypes.PyDLL(c.INSTALLED).speed_up
