"""A report is never written over a file of the user's."""

import json

import pytest

FLAGS = pytest.mark.parametrize("flag", ["--json", "--html"])
LEAVES_A_MARK = "touch", "ran"


@FLAGS
@pytest.mark.parametrize(
    "words",
    [
        ["check", "{}", "train.py"],
        ["check", "{}=train.py", *LEAVES_A_MARK],
        ["check", "--steps=none", "{}", "train.py", *LEAVES_A_MARK],
        ["check", "{}", "link.json", *LEAVES_A_MARK],
        ["diff", "{}", "train.py", "a", "b"],
    ],
)
def test_a_script_is_refused_before_anything_runs(project, flag, words):
    script = project.write("print('precious')")
    (project.folder / "link.json").symlink_to("train.py")
    done = project.run("samebits", *(word.format(flag) for word in words))
    assert (done.returncode, script.read_text()) == (2, "print('precious')")
    assert not (project.folder / "ran").exists()
    if "--steps=none" not in words:
        assert "is not a report, so samebits will not write over it" in done.stderr


@FLAGS
def test_an_empty_file_an_earlier_report_or_a_fitting_name_is_written_over(project, flag):
    project.write("", "empty")
    project.write("anything", fitting := f"other.{flag[2:]}")
    for name, word in ("empty", "aardvark"), ("empty", "badger"), (fitting, "capybara"):
        project.run("samebits", "check", flag, name, "echo", word)
        assert word in (project.folder / name).read_text()


@FLAGS
def test_a_usage_error_overwrites_only_an_empty_file_or_a_report(project, flag):
    settings = project.write('{"verdict": "identical"}', "settings.json")
    assert project.run("samebits", "check", flag, "settings.json").returncode == 2
    assert json.loads(settings.read_text()) == {"verdict": "identical"}

    report = project.write("", "report")
    for mistake in "--first-mistake", "--second-mistake":
        project.run("samebits", "check", flag, "report", mistake)
        assert mistake in report.read_text()


def test_a_log_behind_standard_output_keeps_its_lines(project):
    log = project.write("earlier\n", "log")
    project.run("sh", "-c", "samebits check --json /dev/stdout true >> log")
    assert log.read_text().startswith("earlier\n")
    assert '"verdict": "inconclusive"' in log.read_text()
