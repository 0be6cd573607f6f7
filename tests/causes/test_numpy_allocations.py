"""What NumPy allocates in C differs from run to run in a check, and is zero under the pin."""

import ast
import os
import threading
import warnings

import numpy as np
import pandas as pd
import pytest

from samebits.causes.uninitialized_memory import calls
from samebits.causes.uninitialized_memory.inside import CAUSE, Inside
from samebits.probe.places import Pin
from samebits.probe.session import Session
from samebits.probe.settings import Modes, Settings, Steering, Supervision

pytestmark = pytest.mark.filterwarnings("ignore:'where' used without")
X = np.arange(4.0)


def value_of(expression, variant):
    settings = Settings(steering=Steering(variant), supervision=Supervision(os.getpid()))
    session = Session(settings, "main-0", began_with_process=False)
    names = {calls.HELPER: Inside(session)._callee, "np": np, "pd": pd, "x": X}
    try:
        exec(compile(calls.rewritten(ast.parse(f"y = {expression}")), __file__, "exec"), names)
    finally:
        session.patches.close()
    return np.ravel(names["y"]).tolist()


@pytest.mark.parametrize(
    ("expression", "written"),
    [
        ("np.divide(x, 2, where=x > 1)", [None, None, 1, 1.5]),
        ("np.negative(x, out=None, where=[True, False, True, False])", [0, None, -2, None]),
        ("np.add(pd.Series(x), 1, where=x > 2)", [None, None, None, 4]),
        ("np.multiply.outer([1, 2], [3, 4], where=[True, False])", [3, None, 6, None]),
        ("np.divmod([7, 8], 2, where=[True, False])", [3, None, 1, None]),
        ("np.clip(x, 0, 2, where=x > 2)", [None, None, None, 2]),
        ("np.sqrt(4.0, where=False)", [None]),
        ("np.ndarray((2,))", [None, None]),
        ("np.ma.masked_all(2).data", [None, None]),
        ("np.add(x, 1, np.ones(4), where=x > 2)", [1, 1, 1, 4]),
        ("np.add.reduce(x, where=x > 1)", [5]),
        ("np.ndarray(4, buffer=x.copy())", [0, 1, 2, 3]),
        ("dict(where=3)['where']", [3]),
    ],
)
def test_a_check_fills_just_what_is_left_unwritten(expression, written):
    first, second = value_of(expression, 0), value_of(expression, 1)
    assert [a if a == b else None for a, b in zip(first, second, strict=True)] == written


def test_warnings_still_name_the_users_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        value_of("np.log(x, where=x < 2)", 0)
    assert {(warning.filename, warning.lineno) for warning in caught} == {(__file__, 1)}


def test_the_pin_gives_zeros_on_every_thread_until_it_ends():
    def leftovers():
        seen.append(0)
        for size in 9, 5000:
            for _ in range(20):
                block = np.positive(np.ones(size), where=False)
                seen[-1] += np.count_nonzero(block)
                block[:] = 7

    seen = []
    session = Session(Settings(modes=Modes(pins=(Pin(CAUSE),))), "main-0", began_with_process=False)
    Inside(session)
    (thread := threading.Thread(target=leftovers)).start()
    thread.join()
    session.patches.close()
    leftovers()
    assert seen[0] == 0 < seen[1]
