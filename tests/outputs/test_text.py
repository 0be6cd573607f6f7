"""What is bookkeeping in printed text, and what is a result."""

import pytest

import samebits
from samebits.diagnose.outputs import field_of
from samebits.outputs import notes
from samebits.outputs.statements import Statements

TIMED = "t = time.perf_counter(); work(); dt = time.perf_counter() - t\n"
METER = """
class Meter:
    def __init__(self, name): self.name, self.sum, self.n = name, 0, 0
    def update(self, value, n=1): self.sum += value * n; self.n += n
    def __str__(self): return self.name + " " + str(self.sum / self.n)
data, score = Meter("Data"), Meter("Score")
meters = [data, score]
data.update(dt, 4)
"""
TIMER = """
class Timer:
    def __enter__(self): self.a = time.monotonic(); return self
    def __exit__(self, *_): self.b = time.monotonic() - self.a
with Timer() as timer: work()
"""
LOG = (
    "import logging; logging.basicConfig(level=1, format='%(asctime)s %(process)d %(message)s'%s)\n"
)

# In each, `V` is a result. It is the same in both runs, or it is `R`.
SHAPES = {
    "no unit": "print(V, dt)",
    "rate": "print(f'{V} {1000 / dt:.3f}')",
    "percent": "print('%s|%9.5f' % (V, dt * 1e3))",
    "format": "print('{x} {0}'.format(dt, x=V))",
    "concatenation": "print(str(V) + ' in ' + str(round(dt, 6)))",
    "built earlier": "line = f'{dt} {V}'\nprint(line)",
    "built in pieces": "line = f'a {V}'\nline += f' b {dt}'\nprint(line)",
    "two prints": "print('a', V, end=' ')\nprint('b', dt)",
    "helper": "def say(text): print(text)\nsay(f'{V} {dt}')",
    "returned": "def f():\n    return V, dt\nx, y = f()\nprint(x, y)",
    "statistics": "import statistics\nall = []\nall.append(dt)\nprint(V, statistics.mean(all))",
    "sum": "total = 0\nfor _ in 1, 2: total += dt\nprint(V, total)",
    "dict": "print({'x': V, 'y': dt})",
    "dict filled later": "d = {}\nd['x'] = V\nd['y'] = dt\nprint(d)",
    "json": "import json; print(json.dumps(dict(x=V, y=dt), indent=1))",
    "meter": METER + "score.update(V)\nprint(*map(str, meters))",
    "timer": TIMER + "print(V, timer.b)",
    "alias": "from time import time as now\nt0 = now(); work(); print(now() - t0, V)",
    "hours": "m, s = divmod(dt * 1e4, 60)\nprint(f'{m:.0f}:{s:.2f} {V}')",
    "date": "import datetime; print(datetime.datetime.now(), V)",
    "pid": "print(os.getpid(), V)",
    "address": "print([object(), V])",
    "run name": "import uuid; name = uuid.uuid4().hex[:8]; print('run', name, V)",
    "drawn name": "import random\nrun_name = str(random.random())\nprint(run_name, V)",
    "name from the system": "import secrets, string\n"
    "word = ''.join(secrets.choice(string.ascii_letters) for _ in range(9))\nprint(word, V)",
    "word from the system": "import random\nrng, words = random.SystemRandom(), 'abcdefghijk'\n"
    "print(rng.choice(words), rng.choice(['q', 'r', 's', 't']), V)",
    "temporary": "import tempfile\nwith tempfile.TemporaryDirectory() as d: print(d, V)",
    "memory": "import resource; print(V, resource.getrusage(0).ru_minflt * R)",
    "logging": LOG.replace("%s)", ")") + "logging.info('%s %s', V, dt)",
    "log file": LOG.replace("%s)", ", filename='log')") + "logging.info(f'{V} {dt}')",
    "thread": "import threading; threading.Thread(target=lambda: print(V, dt)).start()",
    "child": "if not os.fork():\n    print(V, dt, flush=True); os._exit(0)\nos.wait()",
    "wrapped anew": "import io; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('x', V)",
    "stderr": "sys.stderr.write(f'{V} {dt}')",
    "redrawn": "for n in range(int(R * 9)): print(f'\\r{n} {dt}', end='')\nprint(f'\\rend {V}')",
    "progress bar": "from tqdm import tqdm\nfor _ in tqdm('ab', mininterval=0): work()\nprint(V)",
    "on a timer": "for n in 1, 2:\n    if dt * n > 0.014: print('slow', n)\nprint(V)",
    "made once": "if not os.path.isdir('d'): os.mkdir('d'); print('made')\nprint(V)",
    "warning": "import warnings; warnings.warn(f'at {R}'); print(V)",
    "from a queue": "import queue; q = queue.Queue(); q.put(dt); print(f'{q.get()} s, {V}')",
    "arguments": "import argparse; p = argparse.ArgumentParser(); p.add_argument('--out')\n"
    "args = p.parse_args([f'--out={R}'])\nprint(args, V, args.out + '/x')",
    "timer that formats itself": TIMER.replace(
        "with", "    def __str__(self): return str(self.b)\nwith"
    )
    + "print(V, timer)",
    "through a pool": "from concurrent.futures import ThreadPoolExecutor\ndef f(x): return x, dt\n"
    "for a, b in ThreadPoolExecutor().map(f, [V]): print(a, b)",
    "drawn table": "from rich.table import Table\n"
    "table = Table('score', 'time (s)'); table.add_row(str(V), str(dt)[: int(R * 9)])\n"
    "import rich; rich.print(table)",
    "tee": "class Tee:\n    def write(self, text):\n        file.write(text)\n"
    "        sys.__stdout__.write(text)\n    def flush(self): pass\n"
    "file = open(os.devnull, 'w'); sys.stdout = Tee()\n"
    "for _ in range(1 if V == R else 30): print(V, '|', dt)",
    "opened anew": "sys.stdout = os.fdopen(1, 'w', 1)\nprint(V, dt)",
    "from a cache": "if os.path.exists('c'): source = 'the cache'\n"
    "else: source = 'scratch'; os.mkdir('c')\nprint(V, 'from', source)",
    "within a time limit": "if dt < 3600: print(V)",
    "set": "print({*'abcdefgh', V})",
    "data frame": "import pandas\nrows = [(V, dt)]\n"
    "print(pandas.DataFrame(rows, columns=['x', 'y']))",
    "own bar": "print(f'100%|####| {V}')",
    "looks like a time": "print(f'mean waiting time {V} s, took {dt}')",
    "looks like memory": "print({'memory': V, 'y': dt})",
    "counter": "n = 0\nfor _ in range(int(V * 10)): n += 1\nprint(n, dt)",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_bookkeeping_is_no_difference_and_a_result_beside_it_is(programs, shape):
    assert programs.mismatches(TIMED + "V = float('0.5')\n" + SHAPES[shape]) == []
    (found,) = programs.mismatches(TIMED + "V = R\n" + SHAPES[shape])
    output = field_of(found)
    assert ("72" in output.a and "1.5" in output.b) or shape == "counter"


@pytest.mark.parametrize(
    "source",
    [
        "import random; random.seed(time.time_ns()); print(random.random())",
        "import random; print(random.Random(time.time()).random())",
        "import random; r = random.Random(); r.seed(os.getpid()); print(r.random())",
        "print(time.time_ns() // 1000 % 999983)",
        "print(range(10**19)[time.time_ns()] % 999983)",
        "n, end = 0, time.time() + R / 50\nwhile time.time() < end: n += 1\nprint(n)",
        "import math; print(math.sin(time.time()))",
        "import secrets; print(secrets.choice(range(10**15)))",
        "print('pass' if R > 1 else 'fail')",
        "if R > 1: print('pass')",
        "import threading\nfor n in range(int(R) + 1): "
        "threading.Thread(target=lambda n=n: print(n)).start()",
        "for c in 'a_0', 'a_1': os.makedirs(c, exist_ok=True); open(f'{c}/f', 'w')\n"
        "print(f'a_{int(R)}')",
        "print(R" + " + 1" * 600 + ")",
        "print((sys.argv + ['b'])[int(R)])",
        "best = None\nfor word in sys.argv:\n    if R > 1: best = word\nprint(best)",
        "for word in sorted('abc', reverse=R > 1): print(word)",
        "print(f'2001-02-{int(R * 10):02} 10:00:00')",
    ],
)
def test_what_a_clock_or_data_decides_is_a_result(programs, source):
    assert programs.mismatches(source)


def test_a_library_counts_by_its_decimals(programs, project, monkeypatch):
    project.write("def fit(*words): print('fit', *words)", "../site-packages/chatty.py")
    monkeypatch.setenv("PYTHONPATH", str(project.folder.parent / "site-packages"))
    source = "import chatty\nchatty.fit('port', int(R * 100), 'in', R, 'ms', 'loss', {})\n"
    assert not programs.mismatches(source.format(0.5) + "if R > 1: chatty.fit('cached')")
    assert programs.mismatches(source.format("R"))


def test_a_print_that_one_version_lacks_is_a_note(programs):
    assert not programs.mismatches("print('a')\nprint('b')", "print('a')\nprint(R)\nprint('b')")
    assert "one version" in str(programs.matcher.harmless)
    assert programs.mismatches("print('a')\nprint(R)", "\nprint('b')\n\nprint('a')\nprint(R)")


def test_the_printed_text_can_be_ignored(programs):
    assert not programs.mismatches("print(R)", ignored=["-"])
    assert programs.mismatches("print(R)", ignored=["*"])


def test_a_trace_holds_no_text_unless_it_is_asked_to(programs):
    source = (
        "import json; print('Jo Smith'); json.dump({'Jo Smith': 'Jo Smith'}, open('a.json', 'w'))"
    )
    for keeps_text in False, True:
        folder = programs.record(source, keeps_text=keeps_text).folder
        assert any(b"Smith" in file.read_bytes() for file in folder.iterdir()) == keeps_text


def test_diff_reports_a_difference_in_text_alone(programs):
    report = samebits.diff(*(programs.record("print(R)", result).folder for result in "12"))
    assert (report.verdict, report.first_difference.output.b) == ("diverged", "2.0")
    assert "first run:  1.0" in str(report)


def test_only_so_much_of_a_large_code_base_is_read(programs, project, monkeypatch):
    read = []
    monkeypatch.setattr(notes, "_statements_of", lambda files: read.append(files) or Statements({}))
    for number in range(30):
        project.write("#" * 100_000, f"part{number}.py")
    programs.record("for n in range(30): __import__(f'part{n}')\nprint(R)")
    assert len(read[0]) == 11
