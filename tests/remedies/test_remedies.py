"""Remedies as advice, as modes, as options and as Python."""

import pytest

from samebits.errors import SamebitsError
from samebits.probe.places import Pin, Place
from samebits.probe.settings import Modes
from samebits.remedies import CUDNN, EVAL, INVARIANT, Call, Edit, advice_of
from samebits.remedies.modes import applied, as_options, as_python, effect_of
from samebits.remedies.pins import parse_pins

RACE, SEED, SETS = Pin("racy-kernel"), Pin("unseeded-rng"), Pin("hash-order")


def test_advice_lists_the_alternatives_and_leaves_pins_to_the_fix():
    remedies = [Edit("sort it"), SETS, Call("seed(0)", "before this line")]
    assert advice_of(remedies) == "sort it, or call `seed(0)` before this line"


def test_only_pins_and_calls_with_a_mode_apply_from_outside():
    assert effect_of(Edit("sort it")) is effect_of(Call(EVAL)) is None
    modes = applied([SETS, Call(CUDNN), Edit("sort it"), RACE, Call(INVARIANT)], Modes(seed=3))
    assert modes == Modes(3, (SETS, RACE), is_batch_invariant=True)


def test_options_read_back_as_the_same_pins():
    pins = SETS, Pin("clock", Place("a, b.py", 7)), RACE
    flag, text, *rest = as_options(Modes(3, pins, True, True))
    assert (flag, parse_pins([text])) == ("--pin", pins)
    assert rest == ["--seed", "3", "--batch-invariant", "--rehearse-cuda"]


@pytest.mark.parametrize(
    ("modes", "python"),
    [
        (Modes(pins=(RACE,)), "samebits.deterministic()"),
        (Modes(pins=(SEED, RACE)), "samebits.deterministic(seed=0)"),
        (Modes(pins=(RACE,), is_batch_invariant=True), f"samebits.deterministic(); {INVARIANT}"),
        (Modes(is_batch_invariant=True), INVARIANT),
        (Modes(pins=(RACE, SETS)), None),
        (Modes(pins=(SEED._replace(place=Place("a.py", 1)),)), None),
    ],
)
def test_python_is_offered_only_where_it_gives_every_pin(modes, python):
    assert as_python(modes) == python


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("memory-pressure", "unknown pin"),
        ("clock", "only at a named line"),
        ("hash-order@a.py:1", "only be pinned for the whole program"),
        ("clock@a.py", "is not a place"),
    ],
)
def test_a_pin_that_cannot_work_is_refused(text, message):
    with pytest.raises(SamebitsError, match=message):
        parse_pins([text])
