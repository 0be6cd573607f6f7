"""A cause's advice speaks of the library and the process that the line has to do with."""

import pytest
from built_traces import Run

from samebits.causes.clock.explain import Clock
from samebits.causes.suspects import Case, Suspect, sighted_in
from samebits.causes.thread_count.explain import ThreadCount
from samebits.causes.unseeded_rng.explain import UnseededRng
from samebits.compare import compare
from samebits.probe.places import Unit
from samebits.probe.settings import Steering
from samebits.remedies import advice_of
from samebits.trace.events import Role


def case_of(folder, cause="clock", source="time.time", role="main", is_kernel=False):
    def build(n):
        main = (run := Run(folder)).process()
        main.read(9, main.op("sum", 8, main.data(7, 0), race=n) if is_kernel else main.data(7, n))
        other = run.process("main-0.0")
        other.event(Role(role, 0))
        other.sight(cause, source, 5)
        return run.finish()

    comparison = compare(build(0), build(1))
    return Case(comparison, comparison.difference, Steering())


@pytest.mark.parametrize("role", ["main", "pool", "loader"])
@pytest.mark.parametrize(
    ("explainer", "source"), [(Clock(), "time.time"), (UnseededRng(), "random.seed()")]
)
def test_only_a_line_in_a_loaders_worker_hears_of_it(tmp_path, explainer, source, role):
    case = case_of(tmp_path, explainer.cause, source, role)
    (suspect,) = sighted_in(explainer.cause, case)
    advice = advice_of(explainer.word(suspect, case).remedies)
    assert ("DataLoader" in advice) == ("torch" in advice) == (role == "loader")
    assert ("task" in advice) == (role == "pool")


@pytest.mark.parametrize("is_kernel", [False, True])
def test_torchs_thread_setting_is_advised_only_for_its_own_operations(tmp_path, is_kernel):
    case, explainer = case_of(tmp_path, is_kernel=is_kernel), ThreadCount()
    (suspect,) = explainer.suspects(case, case.comparison.a)
    assert ("torch" in advice_of(explainer.word(suspect, case).remedies)) == is_kernel


@pytest.mark.parametrize(
    ("entered", "detail", "words"),
    [
        ("sklearn.cluster._kmeans.fit scipy._lib._util.check", "", "`random_state=0`"),
        ("joblib.parallel.__call__ sklearn.tree._classes.fit", "", "`random_state=0`"),
        ("umap.umap_.fit sklearn.cluster._kmeans.fit", "", "look for an argument such as"),
        ("optuna.storages._in_memory.create_new_study", "uuid", "`study_name=`"),
        ("tracker.runs.start", "uuid", "a fixed name or id"),
    ],
)
def test_the_library_is_the_one_that_the_user_called(tmp_path, entered, detail, words):
    unit = Unit("unseeded-rng", "a NumPy generator", "train.py", 5)
    suspect = Suspect(unit, "/site-packages/scipy/_lib/_util.py:1", detail, entered=entered)
    assert words in advice_of(UnseededRng().word(suspect, case_of(tmp_path)).remedies)
