"""`samebits run` and `samebits.deterministic`: they repeat, and they keep the statistics."""

import json
import random
import time

import numpy as np
import pytest
import torch

import samebits

DRAWS = """
    import functools, json, multiprocessing, os, random, secrets, sys, tempfile, time, uuid
    import numpy as np

    def draw(*_):
        private = [np.random.default_rng().random() for _ in "ab"]
        return [random.random(), random.Random().random(), np.random.RandomState().rand(), *private]

    def send(queue):
        queue.put(draw())

    if __name__ == "__main__":
        pinned = [*draw(), np.random.rand()]
        for method in "fork", "fork", "spawn", "spawn":
            context = multiprocessing.get_context(method)
            queue = context.SimpleQueue()
            context.Process(target=send, args=(queue,)).start()
            pinned += queue.get()

        class Node:
            pass

        nodes = [Node() for _ in range(40)]
        order = [nodes.index(node) for node in set(nodes)], list(set("abcdefg"))
        random.seed(5)
        own = random.random(), np.random.default_rng(5).random()
        bits = functools.partial(secrets.randbits, 64)
        makers = secrets.token_hex, bits, tempfile.mktemp, uuid.uuid4
        secret = [str(make()) for make in makers]  # secret
        now = time.time()  # now
        print(json.dumps(dict(pinned=pinned, order=order, own=own, secret=secret, now=now)))
"""


def draws(project, *options):
    project.write(DRAWS)
    done = project.run("samebits", "run", *options, "--", "python", "train.py")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_the_safe_pins_repeat_with_a_stream_for_each_generator_and_process(project):
    first, second, reseeded = draws(project), draws(project), draws(project, "--seed", "1")
    assert (first["pinned"], first["order"]) == (second["pinned"], second["order"])
    assert len({*first["pinned"], *reseeded["pinned"]}) == 2 * len(first["pinned"])
    assert first["own"] == [random.Random(5).random(), np.random.default_rng(5).random()]
    assert not set(first["secret"]) & set(second["secret"])
    assert abs(first["now"] - time.time()) < 600


def test_a_pin_at_a_line_reaches_the_clock_and_uuids_but_never_secrets(project):
    project.write(DRAWS)
    pins = f"clock@train.py:{project.line('now')},unseeded-rng@train.py:{project.line('secret')}"
    first, second = draws(project, "--pin", pins), draws(project, "--pin", pins)
    assert first["now"] == second["now"]
    assert [a == b for a, b in zip(first["secret"], second["secret"], strict=True)] == [
        False,
        False,
        False,
        True,
    ]
    assert first["pinned"][0] != second["pinned"][0]


def test_each_rank_has_its_own_stream(project):
    command = "samebits", "run", "python", "-c", "import random; print(random.random())"
    assert len({project.run(*command, env={"RANK": rank}).stdout for rank in "012"}) == 3


def test_a_pin_that_is_never_reached_is_reported(project):
    done = project.run("samebits", "run", "--pin", "clock@train.py:3", "python", "-c", "pass")
    assert done.returncode == 0
    assert "clock@train.py:3 was never reached" in done.stderr


def test_pinned_code_means_what_it_did(project):
    project.write("""
        import dataclasses, enum, os, pickle, shutil, tempfile, torch, warnings
        warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")

        class Mixin:
            pass

        class Name(Mixin, str):
            pass

        @dataclasses.dataclass(frozen=True)
        class Key:
            number: int

        class Colour(enum.Enum):
            RED = 1

        class Holder:
            listing = os.listdir

        @torch.jit.script
        def scripted():
            return torch.empty(2).fill_(1)

        @torch.jit.script
        class Pair:
            def __init__(self, n: int):
                self.n = n

        torch.fx.symbolic_trace(lambda x: torch.empty_like(x))
        assert pickle.loads(pickle.dumps(vars(Holder)["__hash__"])) is object.__hash__
        assert Name("a") in {"a"} and Key(1) in {Key(1)} and Colour.RED in {Colour(1)}
        assert Holder().listing(".") == pickle.loads(pickle.dumps(os.listdir))(".")
        shutil.rmtree(tempfile.mkdtemp())
        assert scripted().sum() == 2
        x = torch.ones(2).type(torch.LongTensor)
        assert isinstance(x, torch.LongTensor) and torch.FloatTensor([3, 4]).tolist() == [3, 4]
        assert not any(t.any() for t in (torch.Tensor(999), torch.FloatTensor(999), x.new(999)))
        assert x.resize_(999).sum() == 2
        a, b = torch.ones(1), torch.zeros(1)
        table = {a: "a"}
        torch.utils.swap_tensors(a, b)
        assert table[a] == "a"
        print(torch.get_num_threads(), torch.are_deterministic_algorithms_enabled())
    """)
    done = project.run("samebits", "run", "train.py", env={"OMP_NUM_THREADS": "2"})
    plain = project.run(
        "python", "-c", "import torch; print(torch.get_num_threads())", env={"OMP_NUM_THREADS": "2"}
    )
    assert (done.stdout.split(), done.stderr) == ([plain.stdout.strip(), "True"], "")


def sample():
    return torch.rand(1).item(), np.random.rand(), random.random(), np.random.default_rng().random()


@pytest.fixture
def fixed_hash_seed(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")


def test_deterministic_seeds_nests_and_restores(fixed_hash_seed):
    with samebits.deterministic(7):
        expected = sample(), sample()
    state = torch.get_rng_state(), random.getstate(), torch.empty
    with samebits.deterministic(7):
        first = sample()
        with samebits.deterministic(8):
            assert not set(sample()) & {*expected[0], *expected[1]}
        assert torch.are_deterministic_algorithms_enabled()
        assert (first, sample()) == expected
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.equal(torch.get_rng_state(), state[0])
    assert (random.getstate(), torch.empty) == state[1:]


def test_deterministic_takes_effect_at_once_and_can_be_called_without_end(fixed_hash_seed):
    seen = set()
    with samebits.deterministic():
        for _ in range(1200):
            samebits.deterministic(3)
            seen.add(sample())
    assert len(seen) == 1
    assert not torch.are_deterministic_algorithms_enabled()


def test_deterministic_without_a_seed_seeds_nothing():
    state = torch.get_rng_state()
    with samebits.deterministic():
        assert torch.equal(torch.get_rng_state(), state)


def test_deterministic_says_what_it_cannot_do(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    with pytest.warns(UserWarning, match="order of sets"), samebits.deterministic(0):
        pass
    with pytest.raises(ValueError, match="from 0 to"):
        samebits.deterministic(-1)


def test_deterministic_at_the_top_gives_each_spawned_worker_its_own_stream(project):
    project.write("""
        import multiprocessing, random, samebits
        samebits.deterministic(1)
        def work():
            print(random.random(), random.Random().random(), flush=True)
        if __name__ == "__main__":
            work()
            for _ in range(2):
                (worker := multiprocessing.get_context("spawn").Process(target=work)).start()
                worker.join()
    """)
    first, second = (project.run("python", "train.py").stdout.split() for _ in "ab")
    assert first == second
    assert len(set(first)) == 6
