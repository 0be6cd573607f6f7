"""Runs samebits from a folder of scripts, in real processes."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent


def hear_signals():
    """A shell's background job ignores SIGINT, and one under nohup SIGHUP."""
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


class Project:
    """A user's folder, with samebits run from it as a user would."""

    def __init__(self, folder, home):
        self.folder = folder
        self.env = os.environ | {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "SAMEBITS_HOME": str(home),
            "IPYTHONDIR": f"{home}-ipython",  # or a machine's first notebook would get a note
        }
        self.env.pop("PYTHONHASHSEED", None)

    def write(self, source, name="train.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return path

    def line(self, marker, name="train.py"):
        lines = (self.folder / name).read_text().splitlines()
        (number,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"# {marker}"))
        return number

    def run(self, *command, env=None, **options):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=900,
            **options,
        )

    def start(self, *command):
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=hear_signals,
        )

    def report(self, *arguments, env=None):
        done = self.run("samebits", arguments[0], "--json", "-", *arguments[1:], env=env)
        report = json.loads(done.stdout)
        assert done.returncode == ["identical", "diverged", "inconclusive"].index(report["verdict"])
        assert "an error inside samebits" not in (report["reason"] or "")
        return report

    def check(self, *options, command=("python", "train.py"), env=None):
        return self.report("check", *options, "--", *command, env=env)

    def record(self, trace, *words, env=None):
        done = self.run("samebits", "record", "-o", trace, *words, env=env)
        assert done.returncode == 0, done.stderr
        assert "samebits: warning" not in done.stderr
        return self.folder / trace

    def wait_for(self, name):
        deadline = time.monotonic() + 120
        while not (self.folder / name).exists():
            assert time.monotonic() < deadline, f"{name} never appeared"
            time.sleep(0.05)

    def survivors(self):
        found = []
        for process in psutil.process_iter(["cwd", "status"]):
            if process.info["cwd"] == str(self.folder) and process.info["status"] != "zombie":
                found.append(process)
        return found
