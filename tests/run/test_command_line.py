import sys

import pytest

from samebits.errors import SamebitsError
from samebits.run.command_line import parse
from samebits.run.experiment import CommandLine


@pytest.mark.parametrize(
    ("text", "words", "variables"),
    [
        ("env --name 'a b; c'", ("env", "--name", "a b; c"), ()),
        ('A=1 B="x y" env c=2', ("env", "c=2"), (("A", "1"), ("B", "x y"))),
        ("env '$HOME' \"it's\"", ("env", "$HOME", "it's"), ()),
    ],
)
def test_quotes_and_variables_need_no_shell(text, words, variables):
    assert parse(text) == CommandLine(words, variables)
    assert parse(str(parse(text))) == parse(text)


@pytest.mark.parametrize("text", ["cd a && env", "env > log", 'env "$HOME"', "env *.csv", "a; b"])
def test_anything_more_goes_to_a_shell(text):
    assert parse(text) == CommandLine(("sh", "-c", text))


def test_a_bare_script_gets_a_python(tmp_path):
    (script := tmp_path / "train.py").touch()
    assert parse(f"A=1 {script}").words == (sys.executable, str(script))


@pytest.mark.parametrize(
    ("text", "why"),
    [("env 'a", "no closing quotation"), ("A=1", "no command"), ("nothing-so-named", "not found")],
)
def test_a_command_that_cannot_run_is_refused(text, why):
    with pytest.raises(SamebitsError, match=why):
        parse(text)
