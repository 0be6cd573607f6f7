"""A library gets a seed under its own keyword, and its calls keep streams of their own."""

import pytest
from editing import changed_lines, program_of, text_of, use

from samebits.causes import unseeded_rng
from samebits.causes.unseeded_rng.inside import SECRETS
from samebits.edits.faults import Fault
from samebits.edits.patch.applying import Patch
from samebits.remedies.library_edits import library_changes, seed_keywords
from samebits.report.fields import Clues

NUMPY, PRIVATE = "the global generator of numpy", "a NumPy generator"


def offered(source, package, code="", generator=PRIVATE, lines=(), cause="unseeded-rng", **used):
    """The library's own candidates. `lines` are others that draw from the same source."""
    program, place = program_of(source)
    uses = tuple(use(place._replace(line=line), **used) for line in (place.line, *lines))
    fault = Fault(cause, place, Clues(generator, "", (package,), code), uses)
    changes = (change for change in library_changes(fault, program) if change.splices)
    return [Patch(change, program.sources) for change in changes]


def added(patches):
    return [line[1:] for line in changed_lines(patches[0]) if line[0] == "+"]


def run(patch):
    exec(text_of(patch), names := {})
    return names


@pytest.mark.parametrize(
    ("package", "imports", "call", "keyword"),
    [
        ("pandas", "import pandas", "df.groupby('k').sample(9)", "random_state=0"),
        ("sklearn", "from sklearn.utils import shuffle as mix", "mix(X)", "random_state=0"),
        ("datasets", "import datasets", "rows.train_test_split(0.1)", "seed=0"),
        ("networkx", "import networkx as nx", "nx.gnp_random_graph(9, 0.3)", "seed=0"),
        ("scipy", "from scipy import stats", "stats.norm.rvs(size=3)", "random_state=0"),
        ("scipy", "from scipy.sparse.linalg import svds as svd", "svd(A, k=6)", "rng=0"),
        ("scipy", "from scipy.stats import qmc", "qmc.Sobol(2)", "rng=0"),
        ("stable_baselines3", "from stable_baselines3 import PPO", "PPO(policy, env)", "seed=0"),
        ("gymnasium", "import gymnasium", "env.reset(options=None)", "seed=0"),
        ("optuna", "from optuna.samplers import GridSampler", "GridSampler(grid)", "seed=0"),
    ],
)
def test_each_library_gets_its_own_keyword(package, imports, call, keyword):
    patches = offered(f"{imports}\nx = {call}  # <-", package)
    assert added(patches) == [f"x = {call[:-1]}, {keyword})"]


def test_samples_in_a_loop_still_differ():
    source = """
        import pandas as pd
        SEED = 7
        rows, found = pd.Series(range(99)), []
        for epoch in range(3):
            found.append(tuple(rows.sample(5)))  # <-
    """
    patches = offered(source, "pandas", generator=NUMPY, times=2)
    assert added(patches) == ["found.append(tuple(rows.sample(5, random_state=SEED + epoch)))"]
    assert len(set(run(patches[0])["found"])) == 3


def test_a_sample_does_not_take_the_seed_of_another():
    source = "a = df.sample(9, random_state=4)\nb = df.sample(9)  # <-"
    assert added(offered(source, "pandas")) == ["b = df.sample(9, random_state=5)"]


SEARCH = """
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV, KFold, train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    X, rest = train_test_split(data)
    def build():
        return make_pipeline(StandardScaler(), Ridge(), RandomForestClassifier(5))
    search = GridSearchCV(build(), grid, cv=KFold(3))
    search.fit(X, y)  # <-
    noise = draw()
"""
FOREST = (
    "return make_pipeline(StandardScaler(), Ridge(), RandomForestClassifier(5, random_state=0))"
)


def test_only_the_estimator_that_draws_is_seeded_inside_a_search():
    assert added(offered(SEARCH, "sklearn", generator=NUMPY, times=2)) == [FOREST]


def test_all_lines_that_share_the_global_generator_are_seeded_or_none():
    split = "X, rest = train_test_split(data, random_state=0)"
    assert added(offered(SEARCH, "sklearn", generator=NUMPY, lines=[6])) == [split, FOREST]
    assert offered(SEARCH, "sklearn", generator=NUMPY, lines=[11]) == []
    assert seed_keywords.GLOBAL == unseeded_rng.GLOBAL


def test_a_splitter_that_is_used_again_gives_other_splits():
    source = """
        from sklearn.model_selection import ShuffleSplit
        splitter, found = ShuffleSplit(1), []
        for epoch in range(3):
            found += [tuple(test) for _, test in splitter.split(range(99))]  # <-
    """
    patch = offered(source, "sklearn", generator=NUMPY, times=2)[0]
    assert "ShuffleSplit(1, random_state=np.random.RandomState(0))" in text_of(patch)
    assert len(set(run(patch)["found"])) == 3


def test_a_seed_that_is_none_gets_a_default():
    source = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--seed", type=int)
        args = parser.parse_args()
        rows = df.sample(9, random_state=args.seed)  # <-
    """
    assert added(offered(source, "pandas")) == [
        'parser.add_argument("--seed", type=int, default=0)'
    ]


def test_a_library_with_no_row_is_tried_with_the_usual_keywords():
    source = "from umap import UMAP\nmodel = UMAP(5)\nmodel.fit(X)  # <-"
    assert [added([patch]) for patch in offered(source, "umap")] == [
        [f"model = UMAP(5, {keyword}=0)"] for keyword in ("seed", "random_state", "rng")
    ]
    assert offered(source, "umap", generator=SECRETS) == []


STUDY = """
    import optuna
    def objective(trial):
        return trial.suggest_float("x", 0, 1)  # <-
    study = optuna.create_study({})
    study.optimize(objective, n_trials=9, n_jobs=2)
"""


def test_a_study_keeps_its_kind_of_sampler():
    default = "study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))"
    assert added(offered(STUDY.format(""), "optuna", times=2)) == [default]
    chosen = STUDY.format("sampler=optuna.samplers.RandomSampler()")
    assert added(offered(chosen, "optuna", times=2)) == [default.replace("TPE", "Random")]


def test_trials_side_by_side_run_in_turn_with_a_note():
    (patch,) = offered(STUDY.format(""), "optuna", "optuna.samplers._tpe.sampler.reseed_rng")
    assert added([patch]) == ["study.optimize(objective, n_trials=9, n_jobs=1)"]
    assert "slower" in patch.notes[0]


def test_a_stored_study_gets_no_fixed_name_and_a_time_limit_stays():
    source, code = "import optuna\noptuna.create_study({})  # <-", "optuna.create_new_study"
    assert added(offered(source.format(""), "optuna", code)) == [
        'optuna.create_study(study_name="study")'
    ]
    assert offered(source.format("storage=url"), "optuna", code) == []
    assert offered("study.optimize(f, timeout=9)  # <-", "optuna", cause="clock") == []


def test_only_the_first_reset_is_seeded():
    source = """
        import gymnasium as gym
        def play(env):
            return tuple(env.reset()[0])  # <-
        env = gym.make("CartPole-v1")
        env.reset(seed=3)
        other = gym.make("CartPole-v1")
        other = gym.wrappers.TimeLimit(other, 9)
        starts = [play(env), play(other)]
        starts += [play(other) for _ in range(2)]
    """
    patch = offered(source, "gymnasium")[0]
    assert "TimeLimit(other, 9)\nother.reset(seed=4)\n" in text_of(patch)
    assert len(set(run(patch)["starts"])) == 4


def test_a_space_is_seeded_where_its_environment_is_made():
    source = """
        import gymnasium as gym
        class Agent:
            def __init__(self, seed):
                self.env = gym.make("CartPole-v1")
            def act(self):
                return self.env.action_space.sample()  # <-
        Agent(1).act()
    """
    assert added(offered(source, "gymnasium")) == ["self.env.action_space.seed(seed)"]
    assert offered(source, "gymnasium", role="loader") == []


def test_an_environment_of_the_users_passes_its_seed_on():
    source = """
        import gymnasium as gym
        class Walk(gym.Env):
            def reset(self, seed=None):
                return self.np_random.random()  # <-
        start = Walk().reset(seed=0)
    """
    patches = offered(source, "gymnasium")
    assert added(patches) == ["super().reset(seed=seed)"]
    assert run(patches[0])["start"] == run(patches[0])["start"]


@pytest.mark.parametrize(
    ("maker", "line"), [("gym.make", "env.reset(seed=0)"), ("make_vec_env", "env.seed(0)")]
)
def test_the_environment_for_evaluation_is_seeded(maker, line):
    source = f"env = {maker}(name)\nscore = evaluate_policy(model, env)  # <-"
    assert added(offered(source, "stable_baselines3", "evaluation.evaluate_policy")) == [line]
