"""Whole runs of `samebits fix` on programs whose fault is in a library."""

import inspect
import re
import shutil

import pytest
from scoring import FOLDER
from sklearn import model_selection
from sklearn.utils import discovery

from samebits.remedies.library_edits import sklearn_names


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("friend_circles.py", "louvain_communities(friends, seed=5)"),
        ("meter_totals.py", "SUM(kwh ORDER BY kwh)"),
        ("pole_evaluation.py", "eval_env.reset(seed=seed + 2)"),
        ("tag_numbers.py", "value_counts(sort=True)"),
        ("trip_sample.py", "using sample 500 (reservoir, 0)"),
    ],
)
def test_the_librarys_own_cure_is_proved(script, words, project):
    shutil.copy(FOLDER / "libraries" / script, project.folder)
    done = project.run("samebits", "fix", "--", "python", script)
    assert done.returncode == 0, done.stderr
    assert words in done.stdout


def test_every_name_in_the_table_takes_random_state():
    known = [*discovery.all_estimators(), *discovery.all_functions()]
    known += vars(model_selection).items()
    pattern = f"{sklearn_names.DRAWING}|{sklearn_names.SELDOM}"
    listed = {n: each for n, each in known if re.fullmatch(pattern, n)}
    assert len(listed) > 100
    assert [
        n for n in listed if "random_state" not in inspect.signature(listed[n]).parameters
    ] == []
