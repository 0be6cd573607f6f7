"""Small faulty programs for the table of advice, each with the change that its row advises."""

import sys
import textwrap
from typing import NamedTuple

import numpy as np

RNG, CALL, ORDER = "unseeded-rng", "library-call", "scheduling-order"
REPEATS = 6
MOST_TRIES = 3000  # a race is repeated until it shows


class Proof(NamedTuple):
    """`code` sets `result`. Each `[[old|new]]` is the fault and the cure that `words` advise."""

    cause: str
    package: str
    code: str
    words: str
    entered: str = ""  # of the functions that lead to the fault, those that the row looks for

    def version(self, is_cured):
        first, *rest = textwrap.dedent(self.code).strip().split("[[")
        for part in rest:
            choice, _, after = part.partition("]]")
            first += choice.split("|")[is_cured] + after
        return first

    @property
    def blamed(self):
        """The faulty statement, those before it and the functions, as a cause hands them over."""
        return "\n".join([*reversed(self.version(False).split("\n")), self.entered])

    @property
    def name(self):
        return f"{self.package}: {self.words}"


COMMON = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 8))
y = X @ rng.normal(size=8)
"""
SETUPS = {
    "sklearn": """
        import threadpoolctl
        from sklearn.cluster import KMeans
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.model_selection import train_test_split
    """,
    "pandas": "import pandas as pd",
    "datasets": "import datasets; rows = datasets.Dataset.from_dict({'y': y[:50]})",
    "networkx": "import networkx as nx",
    "scipy": """
        from scipy import optimize, sparse, stats
        from scipy.cluster.vq import kmeans2
        from scipy.sparse.linalg import eigs, eigsh, svds
        from scipy.stats import qmc
        A, box = X[:40] @ X[:40].T, [(-2, 2)] * 2
        def f(x): return float(np.sum(x * x + np.sin(9 * x)))
    """,
    "optuna": """
        import optuna
        from optuna.samplers import TPESampler
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            for step in range(9):
                trial.report(x + 1 / (step + 1), step)
                if trial.should_prune():
                    raise optuna.TrialPruned
            return x
        def search(study, **options):
            study.optimize(objective, **options)
            return [(trial.params, trial.state) for trial in study.trials]
    """,
    "gymnasium": "import gymnasium as gym",
    "stable_baselines3": """
        import gymnasium as gym
        from stable_baselines3 import A2C
        from stable_baselines3.common.env_util import make_vec_env
        from stable_baselines3.common.evaluation import evaluate_policy
        model = A2C("MlpPolicy", "Pendulum-v1", seed=0, device="cpu")
        short = {"max_episode_steps": 3}
    """,
    "numba": """
        from numba import njit, prange
        @njit
        def draw(seed=-1):
            if seed >= 0:
                np.random.seed(seed)
            return np.random.random(3)
        @njit(parallel=True)
        def draws(seed_each_turn=False):
            np.random.seed(0)
            out = np.zeros(64)
            for i in prange(64):
                if seed_each_turn:
                    np.random.seed(i)
                out[i] = np.random.random()
            return out
        def add_up(values):
            sums = np.zeros(4)
            for i in prange(len(values)):
                sums[i % 4] += values[i]
            return sums
        racing, serial, values = njit(parallel=True)(add_up), njit(add_up), np.tile(y, 500)
    """,
    "polars": """
        import polars as pl
        names = [f"s{n}" for n in range(300)]
        df = pl.DataFrame({"k": rng.choice(names[:200], 2000), "c": np.arange(2000) % 4, "x": y})
        right = pl.DataFrame({"k": names})
    """,
    "duckdb": """
        import duckdb
        con = duckdb.connect()
        con.sql("create table t as select id, hash(id) % 200 k, sin(id) x from range(400000) r(id)")
        def run(*queries):
            return [con.execute(query).fetchall() for query in ("set threads = 4", *queries)][-1]
    """,
    "pyarrow": """
        import pyarrow as pa
        part = pa.table({"k": np.arange(2000) % 50, "x": y})
        table, right = pa.concat_tables([part] * 50), pa.table({"k": range(50), "w": range(50)})
        table = table.append_column("id", [np.arange(len(table))])
    """,
    "xgboost": "from xgboost import XGBRegressor; X, y = np.tile(X, (10, 1)), np.tile(y, 10)",
    "lightgbm": """
        import lightgbm as lgb
        X = rng.normal(size=(20000, 8))
        y = X[:, 1] * 1e3 ** X[:, 0]
    """,
    "tokenizers": """
        import os
        from tokenizers import Tokenizer, models, trainers
        words = "quickly tomorrow tickets jazz dinner flights evening window nearby".split()
        def trainer(kind): return kind(vocab_size=60, show_progress=False)
        def bpe(**options):
            tokenizer = Tokenizer(models.BPE(**options))
            tokenizer.train_from_iterator(words, trainer(trainers.BpeTrainer))
            return tokenizer
        def once(path, tokenizer, train):
            if not os.path.exists(path):
                train()
                tokenizer.save(path)
            return Tokenizer.from_file(path)
    """,
}


def scipy_rng(call):
    return Proof(RNG, "scipy", f"result = {call.replace('...', '[[|rng=0]]')}", "rng=0")


def polars(expression, words):
    return Proof(CALL, "polars", f"result = {expression}.rows()", words)


def duckdb(query, words, first=""):
    return Proof(CALL, "duckdb", f'result = run([[|{first}]]"{query}")', words)


def trained_once(model, trainer):
    code = f"""
        t = Tokenizer(models.{model}())
        [[|t = once("t.json", t, lambda: ]]t.train_from_iterator(words, trainer({trainer}))[[|)]]
        result = t.to_str()
    """
    return Proof(CALL, "tokenizers", code, "Tokenizer.from_file(path)")


FOREST = """
    forest = RandomForestRegressor(20, max_depth=6, n_jobs=4, random_state=0).fit(X[:200], y[:200])
    result = forest[[|.set_params(n_jobs=1)]].predict(X)
"""
SIDE_BY_SIDE = """
    study = optuna.create_study(sampler=TPESampler(seed=0))
    result = search(study, n_trials=4, [[n_jobs=2|n_jobs=1]])
"""
DECIMAL = ".cast(pl.Decimal(38, 12))"
THREAD = '"set threads = 1", '

# fmt: off
QUICK = [
    Proof(RNG, "sklearn", "result = train_test_split(y, [[|random_state=0]])", "random_state=0"),
    Proof(RNG, "sklearn", "result = KMeans(3, [[|random_state=0]]).fit(X[:99]).labels_",
          "random_state=0"),
    Proof(ORDER, "sklearn", FOREST, "set_params(n_jobs=1)", "sklearn.ensemble._forest.predict"),
    Proof(CALL, "sklearn", FOREST, "set_params(n_jobs=1)"),
    Proof(RNG, "pandas", "result = pd.Series(y).sample(9, [[|random_state=0]]).tolist()",
          "random_state=0"),
    Proof(RNG, "networkx", "result = nx.spring_layout(nx.path_graph(5), [[|seed=0]])", "seed=0"),
    Proof(RNG, "networkx", "result = list(nx.gnp_random_graph(20, 0.3, [[|seed=0]]).edges)",
          "seed=0"),

    Proof(RNG, "scipy", "result = stats.norm.rvs(size=3, [[|random_state=0]])", "random_state=0"),
    Proof(RNG, "scipy", "result = eigsh(A, 2, [[|v0=y[:40], ]])", "v0="),
    *map(scipy_rng, [
        "eigsh(A, 2, ...)", "eigs(A, 2, ...)", "svds(A, 2, ...)",
        "qmc.Sobol(2, ...).random(4)", "qmc.Halton(2, ...).random(4)",
        "qmc.LatinHypercube(2, ...).random(4)",
        "optimize.differential_evolution(f, box, maxiter=2, ...).x",
        "optimize.dual_annealing(f, box, maxiter=2, ...).x",
        "optimize.basinhopping(f, [1, 1], niter=4, ...).x",
        "stats.bootstrap([y[:30] ], np.mean, n_resamples=50, ...).standard_error",
        "stats.permutation_test([y[:30] ], np.mean, n_resamples=50, permutation_type='samples', "
        "...).null_distribution",
        "kmeans2(X, 3, ...)", "sparse.random_array((9, 9), density=0.5, ...).toarray()",
    ]),

    Proof(RNG, "optuna", """
        options = {"sampler": TPESampler(seed=0), "pruner": optuna.pruners.HyperbandPruner(1, 9)}
        result = search(optuna.create_study([[|study_name="a", ]]**options), n_trials=10)
    """, "study_name=", "optuna.storages._in_memory.create_new_study"),
    Proof(RNG, "optuna", """
        study = optuna.create_study([[|sampler=optuna.samplers.TPESampler(seed=0)]])
        result = search(study, n_trials=2)
    """, "sampler=optuna.samplers.TPESampler(seed=0)", "optuna.samplers._lazy_random_state.rng"),
    Proof(RNG, "optuna", SIDE_BY_SIDE, "n_jobs=1", "optuna.samplers._tpe.sampler.reseed_rng"),
    Proof(ORDER, "optuna", SIDE_BY_SIDE, "n_jobs=1", "optuna.study.study.optimize"),
    Proof("clock", "optuna", """
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
        result = search(study, [[timeout=0.03|n_trials=9]])
    """, "n_trials=", "optuna.study._optimize._optimize_sequential"),

    Proof(RNG, "gymnasium", """
        env = gym.make("Pendulum-v1"); env.reset(seed=0)[[|; env.action_space.seed(0)]]
        result = env.action_space.sample()
    """, "env.action_space.seed(0)"),
    Proof(RNG, "gymnasium", """
        gym.make("CartPole-v1").reset(seed=0); env = gym.make("CartPole-v1")
        result = [[env.reset()|env.reset(seed=0)]], env.reset()
    """, "env.reset(seed=0)"),
    Proof(RNG, "gymnasium", """
        class Walk(gym.Env):
            def reset(self, seed=None):
                [[pass|super().reset(seed=seed)]]
                return self.np_random.random()
        result = Walk().reset(seed=0)
    """, "super().reset(seed=seed)"),

    polars("df.sample(9, [[|seed=0]])", "seed=0"),
    polars("df.select(pl.col('x').shuffle([[|seed=0]]))", "seed=0"),
    polars("df.group_by('k', [[|maintain_order=True]]).len()", "maintain_order=True"),
    polars("df.group_by('k', [[|maintain_order=True]]).agg(pl.col('c').sum())",
           "maintain_order=True"),
    polars("df.lazy().group_by('k', [[|maintain_order=True]])"
           f".agg(pl.col('x')[[|{DECIMAL}]].mean()).collect()", DECIMAL),
    polars("df.unique('k', [[|maintain_order=True]])", "maintain_order=True"),
    polars("right.select(pl.col('k').mode([[|maintain_order=True]]))", "maintain_order=True"),
    polars("df['k'].value_counts([[|sort=True]])", "sort=True"),
    polars("""df.join(right, on='k', how='full', [[|maintain_order="left_right"]])""",
           'maintain_order="left_right"'),

    duckdb("from t using sample [[100|reservoir(100 rows) repeatable (0)]]",
           "using sample reservoir(100 rows) repeatable (0)"),
    duckdb("select id from t order by random() limit 9", "select setseed(0)",
           THREAD + '"select setseed(0)", '),

    Proof(CALL, "tokenizers", """
        vocab = bpe().get_vocab(); result = [[list(vocab)|sorted(vocab, key=vocab.get)]]
    """, "sorted(vocab, key=vocab.get)"),
    Proof(CALL, "tokenizers", """
        tokenizer = bpe([[dropout=0.3|dropout=None]])
        result = [tokenizer.encode(word).ids for word in words]
    """, "dropout=None"),
    trained_once("WordPiece", "trainers.WordPieceTrainer"),
    trained_once("Unigram", "trainers.UnigramTrainer"),
]

# These compile, import much, or wait for threads to race.
SLOW = [
    Proof(CALL, "sklearn", """
        with threadpoolctl.threadpool_limits([[4|1]]):
            result = KMeans(5, max_iter=3, random_state=0).fit(X).cluster_centers_
    """, "threadpoolctl.threadpool_limits(1)"),
    Proof(RNG, "datasets", "result = rows.shuffle([[|seed=0]]).to_dict()", "seed=0"),
    Proof(RNG, "datasets", "result = rows.train_test_split([[|seed=0]])['test'].to_dict()",
          "seed=0"),

    Proof(RNG, "stable_baselines3", """
        eval_env = gym.make("Pendulum-v1", **short)[[|; eval_env.reset(seed=1)]]
        result = evaluate_policy(model, eval_env, 2, warn=False)
    """, "eval_env.reset(seed=1)"),
    Proof(RNG, "stable_baselines3", """
        eval_env = make_vec_env("Pendulum-v1", env_kwargs=short)[[|; eval_env.seed(1)]]
        result = evaluate_policy(model, eval_env, 2)
    """, "eval_env.seed(1)"),
    Proof(RNG, "stable_baselines3", """
        agent = A2C("MlpPolicy", "CartPole-v1", device="cpu", [[|seed=0]]).learn(10)
        result = agent.policy.parameters_to_vector()
    """, "seed=0"),

    Proof(RNG, "numba", "np.random.seed(0); result = draw([[|seed=0]])", "np.random.seed(0)"),
    Proof(RNG, "numba", "result = draws([[|seed_each_turn=True]])", "prange"),
    Proof(CALL, "numba", "result = [[racing|serial]](values)", "parallel=True"),

    polars(f"df.lazy().group_by('c').agg(pl.col('x')[[|{DECIMAL}]].sum()).sort('c').collect()",
           DECIMAL),
    polars("df.lazy().group_by('c', maintain_order=True)"
           f".agg(pl.col('x')[[|{DECIMAL}]].mean()).collect()", DECIMAL),

    duckdb("from (select distinct k from t) using sample reservoir(100 rows) repeatable (0)",
           "set threads = 1", THREAD),
    duckdb("select k, first(x[[| order by id]]) from t group by k order by k",
           "first(x order by id)"),
    duckdb("select id from t qualify row_number() over (partition by k[[| order by id]]) = 1 "
           "order by id", "over (partition by k order by id)"),
    duckdb("select k, sum(x[[| order by x]]) from t group by k[[| order by all]]",
           "sum(x order by x)"),
    duckdb("select distinct k from t[[| order by all]]", "order by all"),
    duckdb("select a.id from t a join t b on a.id = b.id * 1000[[| order by all]]", "order by all"),
    duckdb("select k, sum(x[[| order by x]]) from t group by k order by k", "sum(x order by x)"),
    duckdb("select id from t order by k[[|, id]] limit 50", "order by"),

    Proof(CALL, "pyarrow", """
        result = table.group_by("k", [[|use_threads=False]]).aggregate([("x", "sum")]).to_pydict()
    """, "use_threads=False"),
    Proof(CALL, "pyarrow", """
        result = table.join(right, "k", [[|use_threads=False]])["id"].to_numpy()
    """, "use_threads=False"),
    Proof(CALL, "xgboost", """
        model = XGBRegressor(n_estimators=2, booster="gblinear", [[|updater="coord_descent"]])
        result = model.set_params(n_jobs=4).fit(X, y).coef_
    """, 'updater="coord_descent"'),
    Proof(CALL, "lightgbm", """
        options = dict(num_threads=4, verbose=-1, [[|deterministic=True, force_row_wise=True]])
        result = lgb.train(options, lgb.Dataset(X, y), 3).predict(X[:500])
    """, "deterministic=True"),
]
# fmt: on


def prove(proof):
    """Assert that the program differs from itself, and that with the cure it repeats."""
    names = {}
    exec(COMMON + textwrap.dedent(SETUPS[proof.package]), names)

    def results(is_cured, times):
        code = compile(proof.version(is_cured), proof.name, "exec")
        for _ in range(times):
            exec(code, names)
            with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
                text = repr(names["result"])
            yield text

    faulty = results(False, MOST_TRIES)
    first = next(faulty)
    tries = next((n for n, result in enumerate(faulty, 1) if result != first), None)
    assert tries, "the fault never showed"
    # The rarer the fault, the longer the cure has to hold.
    assert len(set(results(True, REPEATS + min(3 * tries, 100)))) == 1
