"""The patches for a clock that seeds a generator or steers the work."""

import pytest
from editing import SCRIPT, changed_lines, patches, text_of, use

from samebits.probe.places import Place

IMPORTS = "import os, random, time, torch, numpy as np; from datetime import datetime\n"


def found(source, readings=None, uses=None, **more):
    """`readings` has the count for each line, numbered from the first after the imports."""
    lines = (readings or {}).items()
    uses = uses or [use(Place(SCRIPT, line + 1), times=times) for line, times in lines]
    return patches(IMPORTS + source, "clock", uses, **more)


def added(patch):
    return [line[1:] for line in changed_lines(patch) if line[0] == "+" and "import" not in line]


def passes_of(patch):
    done = []
    text = "import time\n" + text_of(patch).partition("\n")[2]
    exec(text, {"work": lambda: done.append("work"), "check": lambda: done.append("check")})
    return done.count("work"), done.count("check")


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("random.seed(datetime.now().microsecond)  # <-", ["random.seed(0)"]),
        ("seed = int(datetime.now().strftime('%H%M%S'))  # <-", ["seed = 0"]),
        ("seed = os.getpid() * int(time.time()) % 999  # <-", ["seed = 0"]),
        ("def f(seed=time.time_ns()):  # <-\n    pass", ["def f(seed=0):"]),
        ("random.seed(args.seed + int(time.time()))  # <-", ["random.seed(args.seed)"]),
        (
            "random.seed(int(time.time()) + torch.distributed.get_rank())  # <-",
            ["random.seed(torch.distributed.get_rank())"],
        ),
        ("t = int(time.time())  # <-\nrandom.seed(t)\nnp.random.seed(t % 2**32)", ["t = 0"]),
        ("t = int(time.time())  # <-\nname = f'run{t}'\nrandom.seed(t)", ["random.seed(0)"]),
        (
            "t = time.time_ns()  # <-\nf(t)\na = random.Random(t)\nb = random.Random(t + 1)",
            ["seed = 0", "a = random.Random(seed)", "b = random.Random(seed + 1)"],
        ),
    ],
)
def test_a_seed_takes_the_place_of_the_time(source, lines):
    assert added(found(source)[0]) == lines


def test_a_variable_that_served_only_the_seed_goes():
    patch = found("now = datetime.now()  # <-\nrandom.seed(now.microsecond + now.second)")[0]
    assert "now" not in text_of(patch)


@pytest.mark.parametrize(
    ("rest", "seed"),
    [
        ("worker", "torch.initial_seed() % 2**32"),
        ("9 * rank", "(torch.initial_seed() + 9 * rank) % 2**32"),
    ],
)
def test_workers_and_ranks_keep_streams_of_their_own(rest, seed):
    source = f"def init(worker):\n    np.random.seed(int(time.time()) + {rest})  # <-"
    workers = [use(process=name, role="loader") for name in "ab"]
    assert added(found(source, uses=workers)[0]) == [f"np.random.seed({seed})"]


@pytest.mark.parametrize(
    "loop",
    [
        "while time.time() - start < 3:  # <-\n    work()",
        "while (start + 3 - time.time() > 0):  # <-\n    work()",
        "while work and time.time() - start < 3:  # <-\n    work()",
        "for n in range(10**9):\n    if time.time() - start > 3:  # <-\n        break\n    work()",
        "while True:\n    t = time.time() - start  # <-\n    if t > 3:\n        break\n    work()",
    ],
)
def test_a_budget_has_no_edit_since_a_recorded_run_does_less_in_it(loop):
    assert not found(f"start = time.time()\n{loop}", {1: 1, 2: 1234, 3: 1234})


def test_work_on_a_timer_is_done_at_least_as_often():
    source = (
        "step, last = 0, time.time()\nfor batch in [0] * 96:\n    work()\n    step += 1\n"
        "    if time.time() - last > 2:  # <-\n        check()\n        last = time.time()"
    )
    counted, forked = found(source.replace("work()", "work(); torch.x"), {1: 1, 5: 96, 7: 20})
    assert added(counted) == ["step = 0", "if step % 4 == 0:"]
    assert added(forked) == ["with torch.random.fork_rng():", "check()"]
    assert passes_of(found(source, {1: 1, 5: 96, 7: 20})[0]) == (96, 24)


def test_a_timer_that_starts_again_in_each_epoch_still_fires():
    source = (
        "for epoch in range(4):\n    last = time.time()\n    for n in range(10):\n"
        "        if time.time() - last > 2:  # <-\n            check()\n"
        "            last = time.time()"
    )
    assert passes_of(found(source, {2: 4, 4: 40, 6: 3})[0]) == (0, 4)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("LOG_EVERY", ["LOG_EVERY = 10", "if (n + 1) % LOG_EVERY == 0:"]),
        ("LOG_SECONDS", ["if (n + 1) % 10 == 0:"]),
    ],
)
def test_the_interval_stays_in_its_constant_unless_that_names_a_unit(name, lines):
    source = (
        f"{name} = 0.5\nlast = time.time()\nfor n in range(100):\n"
        f"    if time.time() - last > {name}:  # <-\n        check()\n        last = time.time()"
    )
    assert added(found(source, {2: 1, 4: 100, 6: 10})[0]) == lines


def test_a_callback_counts_its_calls():
    source = (
        "class Log:\n    def __init__(self):\n        self.last = time.time()\n"
        "    def step(self):\n        if time.time() - self.last > 2:  # <-\n            check()\n"
        "            self.last = time.time()\nlog = Log()\nfor n in range(100):\n    log.step()"
    )
    assert passes_of(found(source, {3: 1, 5: 100, 7: 10})[0]) == (0, 10)


@pytest.mark.parametrize(
    "rest",
    [
        "x = weights * time.time()  # <-",
        "while time.time() - start < 3:  # <-\n    time.sleep(1)",
        "for n in data:\n    if n % 9 == 0 and time.time() - start > 3:  # <-\n        break",
        "for n in data:\n    if time.time() - start < 3:  # <-\n        break",
    ],
)
def test_data_waiting_and_uncounted_passes_have_no_edit(rest):
    assert not found(f"start = time.time()\n{rest}", {1: 1, 2: 50, 3: 50})
