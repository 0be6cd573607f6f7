"""The zoom on the user's lines, with the program run in this process."""

import runpy
import sys
import textwrap
from contextlib import nullcontext

import pytest
import unsteady

from samebits.compare import compare
from samebits.compare.line_origin import line_origin
from samebits.diagnose.lines import summary_of
from samebits.frameworks.python import lines
from samebits.probe.settings import Steering
from samebits.run.experiment import Experiment
from samebits.run.function import FunctionRunner
from samebits.trace.events import LineRun

START = "import numpy as np, wobbly; x = np.arange(1.0, 101.0)\n"


@pytest.fixture(scope="module", autouse=True)
def library(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(unsteady.install(tmp_path_factory.mktemp("library")))
        __import__("wobbly")
        yield
    del sys.modules["wobbly"]


class Zoom:
    def __init__(self, folder, source, effort="brief"):
        self.source = START + textwrap.dedent(source)
        (script := folder / "job.py").write_text(self.source)

        def program():
            runpy.run_path(str(script))

        runner = FunctionRunner(program, (), {}, folder, nullcontext)
        self.a, b = (runner.run(Experiment("", steering=Steering(lines=effort))) for _ in "ab")
        difference = compare(self.a, b).difference
        self.origin = line_origin(self.a, b, difference, lambda found: found.is_library_call)

    @property
    def line(self):
        return self.source.splitlines()[self.origin.at.site.line - 1]


@pytest.fixture
def zoom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: Zoom(tmp_path, *args)


LIBRARY_CALLS = {
    "over several lines": """
        y = wobbly.steady(  # here
            wobbly.noisy(x),
        )
        z = wobbly.steady(y)
        print(z.sum())
    """,
    "in place": """
        wobbly.nudge(x)  # here
        print(x.tolist())
    """,
    "in place, through a view": """
        part = x[10:]
        wobbly.nudge(part)  # here
        print(x.tolist())
    """,
    "in the statement that prints": """
        print(wobbly.noisy(1))  # here
    """,
    "returned": """
        def inner(v):
            return wobbly.noisy(v)  # here
        def outer(v):
            return wobbly.steady(inner(v)) + 1
        print(np.sum(outer(x)))
    """,
    "among the arguments of the user's function": """
        def report(v):
            total = np.sum(v)
            print(total)
        report(wobbly.noisy(x))  # here
    """,
    "handed to a callback": """
        def show(v):
            print(wobbly.steady(v))
        wobbly.call(show, 1)  # here
    """,
    "into an attribute": """
        class Job:
            def prepare(self):
                self.rows = wobbly.shuffled(x)  # here
            def run(self):
                return np.cumsum(self.rows)
        job = Job()
        job.prepare()
        print(job.run().sum())
    """,
    "read in part": """
        found = wobbly.call(lambda y: {"rows": [y]}, x)  # here
        alias = found
        print(np.sum(alias["rows"][0]))
    """,
    "into a global": """
        def prepare():
            global y
            y = wobbly.noisy(x)  # here
        prepare()
        print(np.sum(y))
    """,
    "into a nested dictionary": """
        found = {"scores": {}}
        for fold in range(3):
            found["scores"][fold] = wobbly.noisy_above(fold, 1)  # here
        print(wobbly.steady(str(found)))
    """,
    "appended late in a loop": """
        scores = []
        for n in range(500):
            scores.append(wobbly.noisy_above(n, 400))  # here
        print(np.mean(scores))
    """,
    "in a comprehension": """
        n = object()
        scores = [wobbly.noisy(x[n]) for n in range(5)]  # here
        print(np.mean(scores))
    """,
    "in the head of a loop": """
        total = 0
        for row in wobbly.lazily(x):  # here
            total = wobbly.steady(total) + row
        print(total)
    """,
    "in a generator of the user's": """
        def batches():
            for start in (0, 50):
                yield wobbly.shuffled(x[start:])  # here
        for batch in batches():
            print(np.cumsum(batch).sum())
    """,
    "deciding a branch": """
        heads = 0
        for _ in range(60):
            if wobbly.noisy(0) > 0.5:  # here
                heads = 2 * heads + 1
            else:
                heads = 2 * heads
        print(np.float64(heads))
    """,
    "in a fitted model": """
        model = wobbly.Model()
        model.fit(x)  # here
        print(model.predict(x).sum())
    """,
    "after a difference that is sorted away": """
        harmless = wobbly.shuffled(x)
        rows = np.sort(harmless)
        y = wobbly.noisy(rows)  # here
        print(y.sum())
    """,
    "after a difference that is never used": """
        unused, address = wobbly.noisy(x), id(object())
        y = wobbly.noisy(x)  # here
        print(y.sum())
    """,
    "by way of a file": """
        import os, tempfile
        with tempfile.TemporaryDirectory() as folder:
            wobbly.write(os.path.join(folder, "value.txt"))  # here
            y = np.loadtxt(f"{folder}/value.txt")
        print(y)
    """,
    "by way of a file that the user writes": """
        y = wobbly.noisy(1)  # here
        with open("value.txt", "w") as file:
            file.write(str(y))
        z = np.loadtxt("value.txt")
        __import__("os").remove("value.txt")
        print(z)
    """,
    "only into a file": """
        import csv
        y = wobbly.noisy(x)  # here
        with open("rows.csv", "w") as file:
            writer = csv.writer(file)
            writer.writerow(y)
    """,
    "by way of a global generator": """
        np.random.seed(int(wobbly.noisy(0) * 1e9))  # here
        y = np.random.rand(3)
        print(y)
    """,
    "by way of a lazy value": """
        y = wobbly.noisy(x)  # here
        rows = (wobbly.steady(v) for v in y)
        print(np.fromiter(rows, float).sum())
    """,
    "in threads": """
        from concurrent.futures import ThreadPoolExecutor
        def task(n):
            y = wobbly.steady(n)
            z = wobbly.noisy_above(y, 10)  # here
            return wobbly.steady(z)
        with ThreadPoolExecutor(3) as pool:
            futures = [pool.submit(task, n) for n in range(9)]
        print(np.sum([future.result() for future in futures]))
    """,
    "after an error that is caught": """
        def fail():
            raise ValueError
        try:
            fail()
        except ValueError:
            y = wobbly.noisy(1)  # here
        print(y)
    """,
    "before a hot loop": """
        y = wobbly.noisy(1)  # here
        total = 0.0
        for n in range(30_000):
            step = y if n > 20_000 else 0
            total += step
        print(np.float64(total))
    """,
}


@pytest.mark.parametrize("name", LIBRARY_CALLS)
def test_the_line_that_turns_equal_values_into_different_ones(zoom, name):
    found = zoom(LIBRARY_CALLS[name])
    assert found.line.endswith("# here")
    assert found.origin.is_library_call and found.origin.is_sure
    assert "wobbly" in found.origin.packages


OTHERS = {
    "another program": """
        import subprocess
        y = np.array([int(subprocess.check_output(["sh", "-c", "echo $$"]))])  # here
        print(wobbly.steady(y))
    """,
    "a device": """
        y = np.frombuffer(open("/dev/urandom", "rb").read(8), np.uint8)  # here
        print(wobbly.steady(y))
    """,
    "the standard library": """
        import _random
        y = np.array([_random.Random().random()])  # here
        print(wobbly.steady(y))
    """,
    "a value that differed all along": """
        wobbly.calls = getattr(wobbly, "calls", 0) + 1  # here
        print(wobbly.steady(wobbly.calls))
    """,
}


@pytest.mark.parametrize("name", OTHERS)
def test_a_library_is_not_blamed_for_what_it_is_given(zoom, name):
    found = zoom(OTHERS[name])
    assert found.line.endswith("# here")
    assert not found.origin.is_library_call


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("y = wobbly.shuffled(x)", "`y` differ: the same 100"),
        ("y = x.copy()\nwobbly.nudge(y)", "`y` differ: the last bits of"),
        ("y = wobbly.keys()", "`y` differ: other keys"),
        ("y = wobbly.Model().fit(x)\ny = y.weights_", "`y` differ: in `weights_`, other values"),
    ],
)
def test_it_says_how_the_values_differ(zoom, statement, words):
    assert words in summary_of(zoom(f"{statement}\nprint(list(y))").origin)


HOT_LOOP = """
    total = 0.0
    for n in range(6000):
        y = wobbly.noisy_above(n, 5900)  # here
        total += y
    print(np.float64(total))
"""


def test_a_call_through_ctypes_is_blamed_and_not_the_addresses_before_it(zoom):
    found = zoom("""
        import ctypes
        libc, noise = ctypes.CDLL(None), np.zeros(16, np.uint8)
        pointer = noise.ctypes.data_as(ctypes.POINTER(ctypes.c_ubyte))
        libc.getentropy(pointer, 16)  # here
        print(noise.tolist())
    """)
    assert found.line.endswith("# here") and found.origin.is_library_call and found.origin.is_sure


def test_a_database_is_blamed_and_not_the_array_around_its_rows(zoom):
    found = zoom("""
        import sqlite3
        database = sqlite3.connect(":memory:")
        print(np.array(database.execute("select random()").fetchall()))
    """)
    assert found.origin.packages == ["sqlite3"]


def test_a_hot_loop_is_left_after_a_while_and_nothing_is_claimed_of_it(zoom):
    found = zoom(HOT_LOOP)
    assert len(found.a.processes[0].all(LineRun)) < 3 * 2100
    assert not (found.origin and found.origin.is_sure)


def test_a_long_zoom_follows_the_library_calls_of_a_hot_loop(zoom):
    found = zoom(HOT_LOOP, "long")
    assert found.line.endswith("# here") and found.origin.is_sure


def test_the_lines_after_a_loop_that_was_not_even_followed_are_found(zoom, monkeypatch):
    monkeypatch.setattr(lines, "_IDLE_LINES", 100)
    found = zoom("""
        total = 0
        for n in range(5000):
            total += n
        y = wobbly.noisy(total)  # here
        print(y)
    """)
    assert found.line.endswith("# here") and found.origin.is_sure


def test_looking_runs_none_of_the_programs_code_and_uses_nothing_up(zoom, capsys):
    zoom("""
        import collections
        class Touchy:
            touched = 0
            @property
            def size(self):
                Touchy.touched += 1
            def __getattr__(self, name):
                Touchy.touched += 1
            def __getitem__(self, index):
                Touchy.touched += 1
        touchy, counts, numbers = Touchy(), collections.defaultdict(int), iter(range(5))
        if len(counts):
            pass
        y = len(counts) and (touchy.size, touchy.other, touchy[0], counts["key"], next(numbers))
        print("seen", Touchy.touched, len(counts), list(numbers))
        print(wobbly.noisy(1))
    """)
    assert capsys.readouterr().out.count("seen 0 0 [0, 1, 2, 3, 4]") == 2


def test_the_trace_function_is_put_back(zoom):
    before = sys.gettrace()
    zoom("print(wobbly.noisy(1))")
    assert sys.gettrace() is before
