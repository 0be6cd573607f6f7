"""Objects that hash by serial number, with the C library and without."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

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


def test_a_hash_that_builds_on_the_number_works_in_weak_containers(numbers):
    class Node:
        pass

    class Salted(Node):
        def __hash__(self):
            return hash((super().__hash__(), 1))

    assert (node := Salted()) in weakref.WeakSet([node])
    assert hash(node) == hash((1, 1))


def test_threads_that_hash_at_once_lose_no_object(numbers):
    class Node:
        pass

    def fill(_):
        found = set()
        for _ in range(30_000):
            found.add(Node()), hash(Node())
        return found

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            sets = list(pool.map(fill, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert all(node in found for found in sets for node in found)
