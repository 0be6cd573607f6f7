"""What users wrote or stored against a release keeps working: additions pass, and nothing else.

The expected values come from each release's own code; see `store.py`.
"""

import json
import pickle
import sys

import pytest
from release import observations

import samebits

RELEASES = sorted(path.parent for path in observations.HERE.glob("*/commands.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, home, tmp_path, monkeypatch):
    """The folder of a release's data. The test runs in an empty folder."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return request.param


@pytest.fixture(scope="module")
def bits(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMEBITS_HOME", str(tmp_path_factory.mktemp("home")))
        patch.delenv("PYTHONHASHSEED", raising=False)
        patch.chdir(tmp_path_factory.mktemp("project"))
        return observations.bits()


def stored(release, name):
    return json.loads((release / f"{name}.json").read_text())


def breaks(then, now, path=""):
    """Yield what was removed or changed. Only a dict may have gained something."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key in now:
                yield from breaks(value, now[key], f"{path}/{key}")
            else:
                yield f"{path}/{key} is gone"
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from breaks(*pair, f"{path}/{index}")
    elif type(then) is not type(now) or then != now:
        yield f"{path} was {then!r}, and is {now!r}"


def assert_kept(then, now):
    broken = list(breaks(then, now))
    assert then and not broken, "\n".join(broken)


def assert_readable_by_key(then, now):
    """Below the report itself, `part["name"]` works as `part.name` does."""
    if isinstance(then, list):
        for pair in zip(then, now, strict=True):
            assert_readable_by_key(*pair)
    elif isinstance(then, dict):
        for key, value in then.items():
            assert_readable_by_key(value, now[key])
    else:
        assert now == then


def test_a_release_is_stored():
    assert RELEASES


def test_commands_and_options(release):
    assert_kept(stored(release, "commands"), observations.commands())


def test_names_of_pins_and_variations(release):
    assert_kept(stored(release, "names"), observations.names())


def test_exit_codes(release):
    assert_kept(stored(release, "exit_codes"), observations.exit_codes(release / "traces"))


def test_pytest_marker(release, pytestconfig):
    assert_kept(stored(release, "markers"), observations.markers(pytestconfig))


def test_python_names(release):
    assert_kept(stored(release, "python_names"), observations.python_names())


def test_json_fields(release):
    assert_kept(stored(release, "json_fields"), observations.json_fields())


def test_pickled_report(release):
    then = stored(release, "report")
    report = pickle.loads((release / "report.pickle").read_bytes())
    assert isinstance(report, samebits.Report)
    assert_kept(then["to_dict"], report.to_dict())
    assert [line for line in then["printed"] if line not in str(report).splitlines()] == []
    assert report.first_difference.summary in report._repr_html_()


def test_pickled_report_of_a_batch_check(release):
    """It also holds what `save_repro` needs, and so names classes from outside `report`."""
    report = pickle.loads((release / "batch_report.pickle").read_bytes())
    assert_kept(stored(release, "batch_report"), report.to_dict())
    assert report.findings[0].summary in str(report)
    script = report.save_repro("repro")
    compile(script.read_text(), script, "exec")


def test_parts_of_a_report_are_readable_by_key(release):
    report = pickle.loads((release / "report.pickle").read_bytes())
    assert report.fix["verified"] is report.fix.verified is True
    for name, value in stored(release, "report")["to_dict"].items():
        assert_readable_by_key(value, getattr(report, name))


def test_stored_traces_give_the_same_reports(release):
    then = stored(release, "diffs")
    now = {
        pair: samebits.diff(*(release / "traces" / name for name in pair.split())).to_dict()
        for pair in then
    }
    for report in now.values():  # it is told what an older trace lacks
        report["notes"] = [note for note in report["notes"] if "by an older samebits" not in note]
    assert_kept(then, now)
    for pair in then:  # its keys are operations, not fields, so a new one is a change
        assert now[pair]["cleared"] == then[pair]["cleared"]


def test_bits_of_a_seed(release, bits):
    then = stored(release, "bits")["--seed 3"]
    del then["strings"]
    assert_kept(then, bits)


def test_hashes_of_strings(release, bits):
    then = stored(release, "bits")["--seed 3"]["strings"]
    if sys.hash_info.algorithm != then["algorithm"]:
        pytest.skip("this Python hashes strings with another algorithm")
    assert_kept(then, bits["strings"])


def test_default_seed(release):
    assert observations.default_seed() == stored(release, "bits")["no seed"]
