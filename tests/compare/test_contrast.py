"""The words for how two values differ."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sample_values import Record

from samebits.compare.contrast import describe
from samebits.frameworks.python.values import snapshot

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 1.5, (400, 10))
ORDER = RNG.permutation(400)
COLUMNS = {"user": np.array([f"u{n}" for n in range(400)]), "spend": X[:, 0]}
WORDS = {f"w{n}": n for n in range(90)}


def contrast(a, b):
    return describe(snapshot(a), snapshot(b))


def nudged(values, count, ulps=2):
    values = values.copy()
    values.reshape(-1).view(f"i{values.itemsize}")[:count] += ulps
    return values


def changed(values, where, to):
    values = values.copy()
    values[where] = to
    return values


# fmt: off
CASES = [
    (X, X[ORDER], "order", "the same 400 rows in another order"),
    (X, X[:, ::-1], "order", "the same columns in another order"),
    (X, nudged(X, 40), "last bits", "the last bits of 40 of 4,000 values, by at most 2 ulp"),
    (X, nudged(X, 40)[ORDER], "order",
     "the same rows in another order, and the last bits of 40 of 4,000 values, by at most 2 ulp"),
    (np.array([2, 1e-17]), np.array([2, -1e-17]), "last bits",
     "the last bits of 1 of 2 values, by at most 2e-17 among values of up to 2"),
    (np.array([[1e18, 0.5]] * 2), np.array([[1e18, 0.7]] * 2), "values",
     "other values: 2 of 4, by up to 0.2"),
    (X, X + 0.41 * (np.arange(10) == 3), "values", "other values: 400 of 4,000, by up to 0.41"),
    (X, changed(X, 0, np.nan), "values", "other values: 10 of 4,000, with 10 NaN in one run only"),
    (X, changed(X, (0, 0), np.inf), "values", "other values: 1 of 4,000, by up to inf"),
    (np.zeros(2), -np.zeros(2), "last bits",
     "the signs of zeros or the bits of NaNs: 2 of 2 values"),
    (X[:, :5], X[:, :5] * [1, -1, 1, -1, 1], "values",
     "the same values with other signs in 2 of 5 columns"),
    (X[:3], nudged(X[:3], 1) * [[1], [-1], [1]], "values",
     "the same values with other signs in 1 of 3 rows, but for their last bits"),
    (X[:294], X[6:300], "rows", "other rows: 12 of 300 are in one run only"),
    (X[:299], X[:300], "rows", "other rows: 1 of 300 is in one run only"),
    (np.array([0, 1, 1, 0]), np.array([0, 1, 1, 1]), "values", "other values: 1 of 4, by up to 1"),
    (X, X.T, "shape", "another shape: (400, 10) and (10, 400)"),
    (X[:0], X, "shape", "another shape: (0, 10) and (400, 10)"),
    (X, X.astype("f4"), "type", "another dtype: float64 and float32"),
    (np.array(["a", "b"]), np.array(["a", "long"]), "values", "other values: 1 of 2"),
    (X, [1], "type", "another type: ndarray and list"),
    (0.1 + 0.2, 0.3, "last bits", "the last bits, by 1 ulp"),
    (np.float32(1), np.float32(1.5), "values", "another value: 1.0 and 1.5"),
    (float(np.float32(0.1)), float(np.float32(0.10000001)), "last bits", "the last bits, by 1 ulp"),
    (np.random.default_rng(0), np.random.default_rng(1), "values",
     "another state of the generator"),
    (pd.Timestamp(0), pd.Timestamp(1), "values", "another value"),
    (3, 4, "values", "another value: 3 and 4"),
    (1, 1.0, "type", "another type: int and float"),
    ("a b c", "c a b", "order", "the same 3 words in another order"),
    ("abc", "abd", "values", "other text, from character 3 on"),
    (list("abc"), list("cab"), "order", "the same 3 items in another order"),
    ([("a", 1), ("b", 2)], [("b", 2), ("a", 1)], "order", "the same 2 items in another order"),
    ([], [1], "shape", "another length: 0 and 1"),
    (list(X[0]), list(nudged(X[0], 3)), "last bits",
     "the last bits of 3 of 10 values, by at most 2 ulp"),
    ({"a", "b"}, {"a"}, "keys", "other members: 1 of 2 is in one run only, such as 'b'"),
    (WORDS, dict(reversed(WORDS.items())), "order", "the same keys in another order"),
    (WORDS, {**WORDS, "w1": 2, "w2": 1}, "values", "the same keys with other values: 2 of 90"),
    (WORDS, {**WORDS, "##ing": 0}, "keys",
     "other keys: 1 of 91 is in one run only, such as '##ing'"),
    ({"a": 0.1 + 0.2, "b": 0.3}, {"b": 0.1 + 0.2, "a": 0.3}, "order",
     "the same keys in another order, and the last bits of 2 of 2 values, by at most 1 ulp"),
    (Record("a", {"k": [0, X]}), Record("a", {"k": [0, X[ORDER]]}), "order",
     "in `value['k'][1]`, the same 400 rows in another order"),
    (nx.Graph([(1, 2)]), nx.Graph([(2, 1)]), "order", "in `nodes`, the same keys in another order"),
    (pd.Series([1, 2]), pd.Series([1, 2], [3, 4]), "keys", "the same values with another index"),
    (pd.DataFrame(COLUMNS), pd.DataFrame(COLUMNS).iloc[ORDER], "order",
     "the same 400 rows in another order"),
    (pd.Series([1, 2], ["a", "b"]), pd.Series([2, 1], ["a", "b"]), "values",
     "other values: 2 of 2, by up to 1"),
    (pl.Series([1, None]), pl.Series([1, 0]), "values",
     "other values: 1 of 2, with 1 missing in one run only"),
]
TABLE_CASES = [
    ({name: x[ORDER] for name, x in COLUMNS.items()}, "order",
     "the same 400 rows in another order"),
    (dict(reversed(COLUMNS.items())), "order", "the same columns in another order"),
    ({**COLUMNS, "spend": nudged(X[:, 0], 7)}, "last bits",
     "in column `spend`, the last bits of 7 of 400 values, by at most 2 ulp"),
    ({"user": COLUMNS["user"][ORDER], "spend": nudged(X[:, 0], 7)[ORDER]}, "order",
     "the same rows in another order, and the last bits of column `spend`"),
    ({"user": COLUMNS["user"][ORDER], "spend": X[ORDER, 0] + 3}, "values",
     "rows in another order, and in column `spend`, other values: 400 of 400, by up to 3"),
    ({**COLUMNS, "spend": X[:, 0] + 3}, "values",
     "in column `spend`, other values: 400 of 400, by up to 3"),
    ({name: x[5:] for name, x in COLUMNS.items()}, "rows",
     "other rows: 5 of 400 are in one run only"),
    ({**COLUMNS, "age": ORDER}, "keys", "other columns: 1 of 3 is in one run only, such as `age`"),
]
# fmt: on


@pytest.mark.parametrize(("a", "b", "kind", "words"), CASES, ids=[case[3] for case in CASES])
def test_words(a, b, kind, words):
    assert contrast(a, b) == (kind, words)
    assert contrast(b, a).kind == kind
    assert contrast(a, a) is None


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(("other", "kind", "words"), TABLE_CASES, ids=[x[2] for x in TABLE_CASES])
def test_words_for_tables(table, other, kind, words):
    assert contrast(table(COLUMNS), table(other)) == (kind, words)


def test_a_large_array_is_described_by_what_was_kept():
    rows = np.random.default_rng(0).uniform(1, 1.5, (300_000, 8))
    kept = snapshot(rows)
    assert len(kept) < 16 << 20

    def words(other):
        return describe(kept, snapshot(other)).words

    assert words(rows[::-1]) == "the same 300,000 rows in another order"
    assert words(rows[3:]) == "other rows: 3 of 300,000 are in one run only"
    assert words(nudged(rows, rows.size)).startswith("in a sample of ")
    found = {words(changed(rows, row, 0)) for row in (0, 100_000, 200_000)}
    assert "other values in 1 of 300,000 rows" in found
    assert all(text.startswith(("in a sample of ", "other values in 1 of")) for text in found)


def test_secrets_and_control_characters_are_not_quoted(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "opensesame" * 30)
    for secret in ("hf_" + "a" * 30, "opensesame" * 30, "\x1b[2J"):
        pairs = [({}, {secret: 1}), ({secret: 1}, {secret: 2}), ("", secret), ({0}, {(secret, 0)})]
        assert not any(secret[:8] in contrast(*pair).words for pair in pairs)
