"""The small files, in a run's control folder, through which the probe and its launcher signal."""

import os

STOP = "stop"  # from the launcher: halt at the next good moment

# The rest come from the probe, and are the ends of names.
TRACED = ".traced"  # after the pid of a process in which the probe runs
COMPUTING = ".computing"  # from a process that has begun its tensor work
WORKING = ".working"  # from a process that has had an outcome
STEPPED = ".stepped"  # from a process that has taken a step
OPTIMIZER = ".optimizer"  # from a process that has made one
HALTED = ".halted"  # from a process that waits to be killed
RANK = ".rank"  # after the pid of one of several ranks; holds which
FINISHED = ".finished"  # after the pid of a process whose recording ended without an error
FAILED = ".failed"  # from a process in which the probe broke; holds the reason
WARNED = ".warned"  # from a process that has something to tell the user; holds it
UNLOADED = ".unloaded"  # from a Python in which the probe could not start; holds the reason
SUBSTITUTED = ".substituted"  # after the position of a patched file whose code was loaded
REACHED = ".reached"  # after the position of a pin whose place was reached


def send(folder: str, name: str, text: str = "") -> None:
    """Leave a file for the other side. Its absence is noticed there, so failing is silent."""
    if not folder:  # a mode that the program switched on itself has no launcher
        return
    try:
        with open(os.path.join(folder, name), "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError:
        pass


def for_all_runs(control: str) -> str:
    """Name a control folder that a check's runs share. It is removed along with their own."""
    return os.path.join(os.path.dirname(control), "control-shared")
