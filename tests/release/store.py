"""Stores what a release does, in a new folder named after its version, for the tests to hold.

    mkdir /tmp/release && git archive COMMIT | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release/src .venv/bin/python tests/release/store.py

0.1.0 is commit d7e9946. A stored folder is never edited or made again: if a test fails, the code
has broken something that users have. The programs end in `.txt` to keep formatters away. This
script needs Python 3.11 or later.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import types
import typing
from pathlib import Path

import observations
import pytest
import tomllib
from observations import HERE, launch

import samebits

PROJECT = Path("/tmp/project")  # traces hold the paths of the program
RECORDINGS = {
    "ops": "--level ops --steps 1 -- python train.py",
    "rehearsed": "--level ops --steps 1 --rehearse-cuda -- python train.py",
    "crashed": "--level steps -- python train.py --crash",
    "steps": "--level steps -- python train.py",
    "resumed": "--level steps -- python train.py --resume",
    "edited": "--level steps -- python train.py",
}
PAIRS = [
    ("ops", "ops"),
    ("ops", "rehearsed"),
    ("ops", "steps"),
    ("steps", "steps"),
    ("steps", "crashed"),
    ("steps", "resumed"),
    ("steps", "edited"),
]

BATCH_CHECK = """\
import pickle, sys, torch, samebits
report = samebits.check_batch(lambda x: x - x.mean(0), torch.arange(12.0).view(4, 3))
sys.stdout.buffer.write(pickle.dumps(report, protocol=4))
"""


@contextlib.contextmanager
def in_project():
    """Work in the neutral folder, and leave no source behind for a report to read."""
    PROJECT.mkdir()
    try:
        with contextlib.chdir(PROJECT):
            yield
    finally:
        shutil.rmtree(PROJECT)


def record(traces):
    """Record the training program in each way."""
    source = (HERE / "train.py.txt").read_text()
    edited = source.replace("\nimport torch", "\n\nimport torch").replace("lr=0.1", "lr=0.2")
    with in_project():
        for name, words in RECORDINGS.items():
            Path("train.py").write_text(edited if name == "edited" else source)
            done = launch("record", "-o", name, *words.split())
            assert done.returncode == (name == "crashed"), done.stderr
            shutil.copytree(name, traces / name)


def pickled_batch_report():
    """Return the pickle of a report in which `check_batch` found a cause."""
    with in_project():
        Path("batch.py").write_text(BATCH_CHECK)
        return subprocess.check_output([sys.executable, "batch.py"])


def filled(hint, name, numbers):
    """Make a value of this type in which nothing is empty or None."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return hint(**{field: filled(hints[field], field, numbers) for field in hints})
    if origin is typing.Literal:
        return arguments[1]  # for the verdict, "diverged"
    if origin in (typing.Union, types.UnionType):
        return filled(arguments[0], name, numbers)
    if origin is list:
        return [filled(arguments[0], name, numbers)]
    if origin is dict:
        return {name: filled(arguments[1], name, numbers)}
    return f"{name}-{next(numbers)}" if hint is str else hint(next(numbers))


def markers(root):
    """List the markers that the release's own plugin adds, whichever one is installed."""
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    (plugin,) = project["entry-points"]["pytest11"].values()
    found = []

    class Listener:
        def pytest_sessionstart(self, session):
            found.append(observations.markers(session.config))

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for options in [], ["-p", plugin]:
        pytest.main(["-qq", *options], plugins=[Listener()])
    without, with_plugin = found
    return dict(with_plugin.items() - without.items())


def store(root, folder):
    """Fill the folder of the release whose source lies under `root`."""

    def write(name, data):
        (folder / f"{name}.json").write_text(json.dumps(data, indent=1) + "\n")

    traces = folder / "traces"
    record(traces)
    diffs = {f"{a} {b}": samebits.diff(traces / a, traces / b).to_dict() for a, b in PAIRS}
    write("diffs", diffs)

    report = filled(samebits.Report, "report", itertools.count(1))
    (folder / "report.pickle").write_bytes(pickle.dumps(report, protocol=4))
    write("report", {"to_dict": report.to_dict(), "printed": str(report).splitlines()})
    (folder / "batch_report.pickle").write_bytes(pickled := pickled_batch_report())
    write("batch_report", pickle.loads(pickled).to_dict())

    write("commands", observations.commands())
    write("names", observations.names())
    write("markers", markers(root))
    write("python_names", observations.python_names())
    write("json_fields", observations.json_fields())
    write("exit_codes", observations.exit_codes(traces))
    write("bits", {"--seed 3": observations.bits(), "no seed": observations.default_seed()})


def main():
    source = Path(samebits.__file__).resolve().parents[1]
    if os.environ.get("PYTHONPATH") != str(source):
        sys.exit(f"samebits was imported from {source}: set PYTHONPATH to the release's src")
    folder = HERE / samebits.__version__
    folder.mkdir()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as scratch:
        os.environ["SAMEBITS_HOME"] = home
        with contextlib.chdir(scratch):
            store(source.parent, folder)
    for file in filter(Path.is_file, folder.rglob("*")):
        for path in sys.prefix, f"{sys.base_prefix}/lib", source, HERE:
            assert os.fsencode(path) not in file.read_bytes(), f"{file} holds {path}"


if __name__ == "__main__":
    main()
