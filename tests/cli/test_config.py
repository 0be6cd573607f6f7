"""Options in `[tool.samebits]` of pyproject.toml."""

import json
import sys

import pytest

from samebits.cli import samebits
from samebits.cli.checking import request_of
from samebits.errors import SamebitsError


@pytest.fixture
def parsed(tmp_path, monkeypatch):
    (folder := tmp_path / "repository" / "experiments").mkdir(parents=True)
    (folder.parent / ".git").mkdir()
    (folder / "pyproject.toml").write_text("[project]\ndependencies = ['samebits']")
    monkeypatch.chdir(folder)

    def parse(table, name, *words, where=folder.parent, encoding="utf-8"):
        (where / "pyproject.toml").write_text(f"[tool.samebits]\n{table}", encoding, newline="\r\n")
        return samebits.commands[name].make_context(name, list(words)).params

    return parse


def test_each_command_takes_the_options_that_it_has(parsed, capsys):
    table = 'runs = 3\nignore-output = "logs"\nvary = ["fs-order", "batch"]\nallow_rounding = true'
    check = parsed(table, "check", "train.py", encoding="utf-8-sig")
    assert (check["runs"], check["vary"]) == (3, ("fs-order", "batch"))
    assert capsys.readouterr().err.endswith("pyproject.toml: runs, vary, ignore-output\n")
    compare = parsed(table, "compare", "a", "b")
    assert (compare["allow_rounding"], compare["ignore_output"]) == (True, ("logs",))
    assert parsed("steps = 5", "record", "-o", "trace", "train.py")["steps"] is None


def test_the_command_line_wins(parsed):
    given = parsed('runs = 3\nsteps = 5\nvary = "batch"', "fix", "--full", "--vary", "fs-order")
    assert [given[key] for key in ("runs", "steps", "full", "vary")] == [
        3,
        None,
        True,
        ("fs-order",),
    ]


def test_an_empty_vary_switches_that_of_the_file_off(parsed):
    given = parsed('vary = "batch"', "check", "--vary", "", "--", sys.executable)
    assert request_of(given, None).options.vary == ()


def test_a_file_above_the_repository_is_not_read(parsed, tmp_path):
    assert parsed("runs = 3", "check", where=tmp_path)["runs"] == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("step = 5", "`step` is no option: use runs, seconds, steps"),
        ("write = true", "`write` is no option"),
        ("quick = true", "`quick` is no option"),
        ("runs = 1", "`runs` is wrong: 1 is not in the range"),
        ("steps = 2.5", "`steps` is wrong"),
        ('full = "yes"', "`full` must be true or false"),
        ("steps = [1, 2]", "`steps` must be as the value of --steps"),
        ("steps = ", "cannot read .*pyproject.toml"),
    ],
)
def test_a_mistake_is_named_with_its_file(parsed, table, message):
    with pytest.raises(SamebitsError, match=message) as error:
        parsed(table, "check")
    assert "pyproject.toml" in str(error.value)


def test_a_check_follows_the_file_and_never_leaves_an_old_report(project):
    project.write("import os\nprint('loss', os.urandom(8))\nopen('out.txt', 'w').write('1')")
    project.write('[tool.samebits]\nignore-output = "-"\njson = "report.json"', "pyproject.toml")
    for script, verdict in ("train.py", "identical"), ("absent.py", "inconclusive"):
        project.run("samebits", "check", script)
        assert json.loads((project.folder / "report.json").read_text())["verdict"] == verdict


def test_fix_never_runs_the_last_checks_before_in_place_of_the_files(project):
    project.write("print('loss', 0.5)")
    project.run("samebits", "check", "--before", "echo old >> ran", "train.py")
    project.write('[tool.samebits]\nbefore = "echo new >> ran"', "pyproject.toml")
    project.run("samebits", "fix")
    assert (project.folder / "ran").read_text().split() == ["old", "old", "new", "new"]
