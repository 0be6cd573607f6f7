import shlex

import pytest

from samebits.diagnose.command_parts import Parts
from samebits.run.experiment import CommandLine


def command(text, **variables):
    return CommandLine(tuple(shlex.split(text)), tuple(variables.items()))


@pytest.mark.parametrize(
    ("a", "b", "parts"),
    [
        ("t.py --lr 1 --x", "t.py --lr 2", ["`--lr 2` in place of `--lr 1`", "leaving out `--x`"]),
        ("t.py --a --n -1", "t.py --b --n -1", ["leaving out `--a`", "`--b`"]),
        ("t.py a=1 b=1", "t.py a=2 b=1 c=3", ["`a=2` in place of `a=1`", "`c=3`"]),
        ("python t.py", "torchrun -n 2 t.py x", ["`torchrun -n 2` in place of `python`", "`x`"]),
        ("python -u a.py", "python -u b.py", ["`b.py` in place of `a.py`"]),
    ],
)
def test_an_option_goes_with_its_value(a, b, parts):
    found = Parts(command(a), command(b))
    assert list(map(str, found.differing)) == parts
    assert (found.mixed([]), found.mixed(found.differing)) == (command(a), command(b))


def test_variables_are_mixed_too():
    parts = Parts(command("t.py", A="1", B=""), command("t.py x", A="2", C="3"))
    assert parts.mixed(parts.differing[:2]) == command("t.py", A="2")
