"""Records a function in the test's own process, as `samebits record` does a command."""

import tempfile
from pathlib import Path

import torch

from samebits.probe.patches import Patches
from samebits.probe.session import FIRST_NAME, Session
from samebits.probe.settings import Recording, Settings, Sizing
from samebits.run import launch
from samebits.trace.reader import Trace


def record(function, parent, level="ops", steps=None, sizing=Sizing(), **settings):  # noqa: B008
    control = tempfile.mkdtemp(dir=parent)
    (folder := Path(control, "trace")).mkdir()
    settings = Settings(
        control, recording=Recording(str(folder), level, steps, sizing=sizing), **settings
    )
    session = Session(settings, FIRST_NAME, began_with_process=False)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, tiny operations wait long for other threads
    try:
        session.install()
        # Called from a frame of samebits, so that pytest's own variables are not searched.
        (caller := Patches()).on_close(function)
        caller.close()
    finally:
        session.recorder.finish()
        session.patches.close()
        torch.set_num_threads(threads)
    launch.seal([], settings, 0)
    trace = Trace(folder)
    assert not trace.manifest.problems
    return trace
