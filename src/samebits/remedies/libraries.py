"""What to tell the users of each library. A test proves each row against the real library."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

RNG, CALL, ORDER = "unseeded-rng", "library-call", "scheduling-order"


class Row(NamedTuple):
    """Advice for a cause in a package, where the code has `pattern` and does not have `unless`."""

    cause: str
    package: str
    pattern: str
    advice: str
    unless: str | None = None


# The text up to the end of a call, over brackets that are up to three deep.
_ARGUMENTS = r"(?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*?"


def _without(argument: str, call: str) -> str:
    return rf"{call}\((?!{_ARGUMENTS}{argument})"


_ARPACK = r"\barpack\b"  # a library that calls it has no argument that reaches its generator
_SCIPY_RNG = (
    r"\b(svds|qmc|_qmc|Sobol|Halton|LatinHypercube|differential_evolution|dual_annealing"
    r"|basinhopping|bootstrap|permutation_test|kmeans2?|random_array)\b"
)

_IN_ORDER = r"maintain_order\s*=\s*(?!False|None|.none)"
_GROUPS = _without(_IN_ORDER, r"\.group_by") + r"(?!([^()]*)\).*\.sort\(\1\))"  # nor sorted by key
_ADDS = r".*\.(sum|mean)\("
_KEEP_GROUPS = "pass `maintain_order=True` to `group_by`"
_AS_DECIMAL = "cast the column before it is added up, as in `.cast(pl.Decimal(38, 12))`"

_SQL_GROUPS = r"(?i:\bgroup\s+by\b|\bdistinct\s|\sjoin\s|\sunion\s)"
_SQL_SORTED = rf"(?i:\border\s+by\b{_ARGUMENTS}[\"';])|\.order\("  # and not only inside brackets
_SQL_ADDS = "(?i:" + _without(r"order\s+by|decimal", r"(?<![.\w])(sum|avg|mean)") + ")"
_SQL_PICKS = r"(?<![.\w])(first|last|any_value|list|array_agg|string_agg)"
_SORT_ROWS = "end the query with `order by`, on columns that leave no ties, or `order by all`"
_SORT_TERMS = "give the sum an order, as in `sum(x order by x)`"
_IF_FLOATS = ". If a sum or mean of floats still varies in its last bits, "

_FOREST = "call `set_params(n_jobs=1)` on the forest before it predicts; it can still fit with more"
_ONE_TRIAL = (
    "pass `n_jobs=1` to `optimize`: trials that run side by side reseed the sampler, and learn "
    "from whichever finished first"
)

# fmt: off
ROWS = (
    Row(RNG, "sklearn", "",
        "pass `random_state=0` to this function, or where the estimator or splitter is made",
        unless=rf"{_ARPACK}|(?i:isomap)"),
    Row(ORDER, "sklearn", r"_forest\.\S*predict", _FOREST),
    Row(CALL, "sklearn", r"\A(?=.*predict).*(RandomForest|ExtraTrees|\b_forest\b)", _FOREST),
    Row(CALL, "sklearn", r"\bKMeans\b",
        "fit it inside `with threadpoolctl.threadpool_limits(1):`, since its threads add up the "
        "centres in no fixed order"),
    Row(RNG, "pandas", r"\bsample\b", "pass `random_state=0` to this call"),
    Row(RNG, "datasets", r"\b(shuffle|train_test_split)\b", "pass `seed=0` to this call"),
    Row(RNG, "networkx", "", "pass `seed=0` to this call", unless=_ARPACK),

    Row(RNG, "scipy", r"\brvs\b", "pass `random_state=0` to `rvs`", unless=_SCIPY_RNG),
    Row(RNG, "scipy", _SCIPY_RNG, "pass `rng=0` to this call (SciPy 1.15 or later)"),
    Row(RNG, "scipy", r"\beigsh?\b",
        "pass `rng=0` to this call (SciPy 1.17 or later), or a fixed start vector as `v0=`"),

    Row(RNG, "optuna", r"\bcreate_new_study\b",
        "pass a fixed `study_name=` to `create_study`: without one the name is random, and "
        "`HyperbandPruner` picks each trial's bracket from a hash of it"),
    Row(RNG, "optuna", r"\breseed_rng\b", _ONE_TRIAL),
    Row(RNG, "optuna", r"\bsamplers\b",
        "give the study's sampler a seed, as in "
        "`create_study(sampler=optuna.samplers.TPESampler(seed=0))`",
        unless=r"\b(importance|create_new_study|reseed_rng)\b"),
    Row(ORDER, "optuna", r"\boptimize\b", _ONE_TRIAL),
    Row("clock", "optuna", r"\b_optimize\b",
        "end the search by `n_trials=` rather than by `timeout=`"),

    Row(RNG, "gymnasium", r"\bspaces\b|_space\.sample\b",
        "seed the space before it is sampled, as in `env.action_space.seed(0)`: it has a "
        "generator of its own, which `reset` does not seed"),
    Row(RNG, "gymnasium", "",
        "call `env.reset(seed=0)` the first time. Each environment has a generator of its own, so "
        "one for evaluation needs a seed too, and a class of yours must pass it on with "
        "`super().reset(seed=seed)`"),
    Row(RNG, "stable_baselines3", r"\bevaluate_policy\b",
        "seed the evaluation environment before its first use, with `eval_env.reset(seed=1)`, or "
        "`eval_env.seed(1)` for a `VecEnv`: the model's `seed` reaches only the one it trains in",
        unless=r"\bpredict\b"),
    Row(RNG, "stable_baselines3", r"\b(learn|_setup_model)\b",
        "pass `seed=0` where the model is made", unless=r"\bevaluate_policy\b"),

    Row(RNG, "numba", "",
        "call `np.random.seed(0)` inside a jitted function: numba has generators of its own, which "
        "a seed set from Python does not reach. In a `prange` loop, seed each turn from its index"),
    Row(CALL, "numba", "",
        "if the function has `parallel=True`, remove that, or let no two turns of its `prange` "
        "loop write to the same element"),

    Row(CALL, "polars", _without("seed", r"\.(sample|shuffle)"),
        "pass `seed=0` to `sample` or `shuffle`, or call `pl.set_random_seed(0)` in each process",
        unless="set_random_seed"),
    Row(CALL, "polars", _GROUPS + _ADDS, _KEEP_GROUPS + _IF_FLOATS + _AS_DECIMAL),
    Row(CALL, "polars", _GROUPS, _KEEP_GROUPS),
    Row(CALL, "polars", _without(_IN_ORDER, r"(?<!\bnp)\.(unique|mode)") + r"(?!\)\s*\.sort\(\))",
        "pass `maintain_order=True` to `.unique` or `.mode`"),
    Row(CALL, "polars", _without(r"sort\s*=\s*True", r"\.value_counts"),
        "pass `sort=True` to `value_counts`"),
    Row(CALL, "polars", _without("left_right|right_left", r"(?<![\"'])(?<!path)\.join"),
        'pass `maintain_order="left_right"` to `join`'),
    Row(CALL, "polars", r"\.group_by\(" + _ADDS,
        "it adds up each group's floats in no fixed order: " + _AS_DECIMAL, unless="Decimal"),

    Row(CALL, "duckdb", r"(?i)\busing\s+sample\b|\btablesample\b",
        "seed the sample, as in `using sample reservoir(100 rows) repeatable (0)`, and run "
        "`set threads = 1` first if it samples a join or groups"),
    Row(CALL, "duckdb", r"(?i)(?<![.\w])random\(\)",
        "run `set threads = 1` and `select setseed(0)` first, on the same connection"),
    Row(CALL, "duckdb", r"(?i)select\b[^\"']*" + _without(r"order\s+by", _SQL_PICKS),
        "give the aggregate an order that leaves no ties, as in `first(x order by id)`"),
    Row(CALL, "duckdb", r"(?i)row_number\(\)\s*" + _without(r"order\s+by", r"over\s*"),
        "give the window an order that leaves no ties, as in `over (partition by k order by id)`"),
    Row(CALL, "duckdb", f"{_SQL_ADDS}.*{_SQL_GROUPS}", _SORT_ROWS + _IF_FLOATS + _SORT_TERMS,
        unless=_SQL_SORTED),
    Row(CALL, "duckdb", _SQL_GROUPS, _SORT_ROWS, unless=_SQL_SORTED),
    Row(CALL, "duckdb", _SQL_ADDS,
        f"threads add up floats in no fixed order: {_SORT_TERMS}. If it is the rows' order that "
        "varies, add columns to the last `order by` until no rows tie"),
    Row(CALL, "duckdb", _SQL_SORTED, "add columns to the `order by` until no rows tie"),

    Row(CALL, "pyarrow", _without(r"use_threads\s*=\s*False", r"\.group_by"),
        "pass `use_threads=False` to `group_by`"),
    Row(CALL, "pyarrow", _without(r"use_threads\s*=\s*False", r"(?<![\"'])(?<!path)\.join"),
        "pass `use_threads=False` to `join`"),

    Row(CALL, "xgboost", r"\bgblinear\b",
        'pass `updater="coord_descent"`: the default for `gblinear` lets its threads race',
        unless="coord_descent"),
    Row(CALL, "lightgbm", "",
        "pass `deterministic=True` and `force_row_wise=True` among its parameters",
        unless=r"\A(?=.*deterministic\W+True).*force_(row|col)_wise|device\w*\W+(gpu|cuda)"),

    Row(CALL, "tokenizers", r"\bget_vocab\(",
        "sort the vocabulary by id, as in `sorted(vocab, key=vocab.get)`: `get_vocab` gives it in "
        "no fixed order"),
    Row(CALL, "tokenizers", r"\bencode\w*\(.*\bdropout\s*=(?!\s*None)",
        "pass `dropout=None` to `BPE`: its dropout takes no seed"),
    Row(CALL, "tokenizers", r"\.train(_from_iterator)?\(",
        "train it once, keep it with `tokenizer.save(path)`, and load it with "
        "`Tokenizer.from_file(path)`: the trainer takes no seed"),
)
# fmt: on


def advice_for(cause: str, packages: Collection[str], code: str) -> str | None:
    """Return the advice of the first row that fits, or None.

    `packages` are those that the user's line called, the likeliest first. `code` begins with the
    user's statement. It may go on with the statements that made its arguments, and the names of
    the functions that it entered. A row that fits the statement itself comes before the others.
    """
    rows = [
        row
        for package in packages
        for row in ROWS
        if (row.cause, row.package) == (cause, package)
        and not (row.unless and re.search(row.unless, code, re.DOTALL))
    ]
    for text in _first_statement(code), code:
        for row in rows:
            if re.search(row.pattern, text, re.DOTALL):
                return row.advice
    return None


def _first_statement(code: str) -> str:
    statement = ""
    for line in code.splitlines(keepends=True):
        statement += line
        if statement.count("(") <= statement.count(")"):
            break
    return statement
