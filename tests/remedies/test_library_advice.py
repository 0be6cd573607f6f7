"""Each row of the table of advice is proved, and fits only where it is right."""

import time

import pytest
from library_proofs import CALL, QUICK, RNG, SLOW, prove
from manual import ROOT

from samebits.remedies.libraries import ROWS, advice_for


def advice_of(proof):
    return advice_for(proof.cause, [proof.package], proof.blamed)


@pytest.mark.parametrize("proof", QUICK, ids=lambda proof: proof.name)
def test_the_fault_differs_and_the_advised_change_repeats(proof, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prove(proof)


def test_each_proof_gets_the_advice_that_it_follows():
    assert [p.code for p in QUICK + SLOW if p.words not in (advice_of(p) or "")] == []


def test_no_row_lacks_a_proof():
    proved = {(proof.cause, proof.package, advice_of(proof)) for proof in QUICK + SLOW}
    assert {(row.cause, row.package, row.advice) for row in ROWS} == proved


def test_the_manual_has_each_row():
    page = (ROOT / "docs/libraries.md").read_text()
    lines = [f"| `{row.package}` | {row.cause} | {row.advice} |" for row in ROWS]
    assert [line for line in page.splitlines() if line.startswith("| `")] == lines


@pytest.mark.parametrize(
    ("cause", "package", "code"),
    [
        (RNG, "umap", "umap.umap_.fit sklearn.utils.validation.check_random_state"),
        (RNG, "scipy", "scipy.stats._kde.resample"),
        (RNG, "sklearn", "sklearn.manifold._isomap.fit"),
        (RNG, "networkx", "nx.spectral_layout scipy.sparse.linalg._eigen.arpack.arpack.eigsh"),
        (RNG, "pandas", "pandas.core.frame.apply faker.providers.name"),
        (RNG, "polars", "df.group_by('k').len()"),
        (CALL, "polars", "df.group_by(pl.col('a').cast(str), maintain_order=True).len()"),
        (CALL, "polars", "df.group_by('a', 'b').len().sort('a', 'b')"),
        (CALL, "polars", "df.sample(5, seed=1).select(pl.col('a').unique().sort())"),
        (CALL, "polars", "pl.read_csv(os.path.join(a, ','.join(np.unique(b))))"),
        (CALL, "duckdb", "con.sql('from t limit 5').df().x.sum() + np.random.random()"),
        (CALL, "pyarrow", "t.group_by('k', use_threads=False).aggregate([])"),
        (CALL, "xgboost", "m.fit(X, y)\nm = XGBRegressor(tree_method='hist')"),
        (CALL, "xgboost", "m.fit(X, y)\nm = M(booster='gblinear', updater='coord_descent')"),
        (CALL, "lightgbm", "train(p)\np = {'deterministic': True, 'force_col_wise': True}"),
        (CALL, "lightgbm", "train(p)\np = {'device_type': 'cuda'}"),
        (CALL, "sklearn", "RandomForestRegressor(n_jobs=4).fit(X, y)"),
    ],
)
def test_no_row_fits_where_its_advice_would_be_wrong(cause, package, code):
    assert advice_for(cause, [package], code) is None


@pytest.mark.parametrize(
    ("package", "code", "right", "wrong"),
    [
        ("polars", "a.unique(\n'k')\na = b.group_by('k').len()", "unique", "group_by"),
        ("polars", "q.collect()\nq = (\nb.group_by('k')\n.len())", "group_by", "Decimal"),
        ("polars", "a.group_by('k').len().sort('len')", "group_by", "Decimal"),
        ("polars", "a.group_by('k', maintain_order=False).len()", "group_by", "Decimal"),
        ("polars", "a.group_by('k', maintain_order=True).sum()", "Decimal", "maintain_order"),
        ("polars", "a.unique(maintain_order=True).join(b, on='k')", "join", "unique"),
        ("duckdb", "sql('SELECT avg(x) FROM t GROUP BY k ORDER BY k')", "sum(x", "end the query"),
        ("duckdb", "sql('select sum(x order by x) from t group by k')", "end the query", "sum(x"),
        ("duckdb", "list(sql(Q).fetchall())\nQ = 'select distinct k from t'", "end the", "first"),
        ("tokenizers", "t.train(files)\nt = Tokenizer(BPE(dropout=0.1))", "save", "dropout"),
    ],
)
def test_the_row_is_that_of_the_call_which_is_still_at_fault(package, code, right, wrong):
    advice = advice_for(CALL, [package], code)
    assert right in advice
    assert wrong not in advice


def test_the_likeliest_package_comes_first():
    code = "t.group_by('k')"
    assert "use_threads" in advice_for(CALL, ["numpy", "pyarrow", "polars"], code)
    assert "maintain_order" in advice_for(CALL, ["polars", "pyarrow"], code)


def test_long_and_unbalanced_code_is_matched_quickly():
    code = "x.group_by((a, (b.join(select sum( order by " * 100
    start = time.process_time()
    advice_for(CALL, {row.package for row in ROWS}, code)
    assert time.process_time() - start < 2
