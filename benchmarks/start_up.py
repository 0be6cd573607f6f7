"""How soon `--help` answers, and what the probe adds to a Python that loads no framework.

Also what the `hash-order` pin adds to the first hashing of a million objects.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SAMEBITS = Path(sys.executable).with_name("samebits")
# It runs under samebits, and starts Pythons with the probe and without it in turn. `posix_spawn`
# does not put the probe back, as `subprocess` would.
TIMER = """
import os, statistics, sys, time
bare = {k: v for k, v in os.environ.items() if k != "PYTHONPATH" and "SAMEBITS" not in k}
def seconds(environment):
    began = time.perf_counter()
    os.waitpid(os.posix_spawn(sys.executable, [sys.executable, "-c", "pass"], environment), 0)
    return time.perf_counter() - began
added = statistics.median(seconds(os.environ) - seconds(bare) for _ in range(40))
open("added", "w").write(str(added))
"""
HASHING = """
import resource, time
class Node: pass
nodes = [Node() for _ in range(10**6)]
began = time.perf_counter()
set(nodes)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
"""


def hashing(*launcher):
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "nodes.py")).write_text(HASHING)
        return map(float, subprocess.check_output([*launcher, sys.executable, script]).split())


def seconds(*command, folder=None):
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, capture_output=True)
    return time.perf_counter() - began


print(f"{'--help':24}{statistics.median(seconds(SAMEBITS, '--help') for _ in range(20)):.3f} s")
for words in ["run"], ["record", "-o", "trace"], ["check", "--quick"]:
    with tempfile.TemporaryDirectory() as folder:
        seconds(SAMEBITS, *words, "--", sys.executable, "-c", TIMER, folder=folder)
        print(f"{'the probe of ' + words[0]:24}{float(Path(folder, 'added').read_text()):.3f} s")
turns = [(*hashing(), *hashing(SAMEBITS, "run")) for _ in range(15)]
plain, plain_peak, pinned, pinned_peak = map(statistics.median, zip(*turns, strict=True))
print(
    f"{'the hash-order pin':24}{pinned / plain:.1f} times, {pinned_peak - plain_peak:.0f} MB more"
)
