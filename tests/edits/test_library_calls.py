"""A call that differs from equal arguments gets its library's own cure, or else one thread."""

import pytest
from editing import changed_lines, patches, text_of

from samebits.causes.library_call.explain import ONE_THREAD_CURES


def offered(source, package, detail="", code=""):
    return patches(source, "library-call", packages=(package,), detail=detail, code=code)


def added(patch):
    return [line[1:] for line in changed_lines(patch) if line[0] == "+"]


def cured(template):
    """The two versions of a text in which each `[[new]]` is what a patch adds."""
    parts = template.replace("]]", "[[").split("[[")
    return "".join(parts[::2]), "".join(parts)


@pytest.mark.parametrize(
    ("package", "detail", "template"),
    [
        ("polars", "order", "df.group_by('k'[[, maintain_order=True]]).agg(pl.col('x').sum())"),
        ("polars", "order", "df.filter(sep.join(a)).unique([[maintain_order=True]])"),
        ("polars", "order", "df['k'].value_counts([[sort=True]])"),
        ("polars", "order", """df.join(b, on='k'[[, maintain_order="left_right"]])"""),
        ("polars", "rows", "df.sample(9[[, seed=0]])"),
        (
            "polars",
            "last bits",
            "df.group_by('k').agg(pl.col('x').[[implode().list.]]mean()).sum()",
        ),
        ("pyarrow", "", "t.group_by('k'[[, use_threads=False]]).aggregate(how)"),
        ("pyarrow", "", "t.join(right, 'k'[[, use_threads=False]])"),
        (
            "tokenizers",
            "",
            "[[dict(sorted(]]t.get_vocab()[[.items(), key=lambda item: item[1] ))]]",
        ),
        ("xgboost", "", """xgb.XGBRegressor(booster='gblinear'[[, updater="coord_descent"]])"""),
        ("lightgbm", "", "lgb.LGBMRanker([[deterministic=True, force_row_wise=True]]).fit(X)"),
        ("lightgbm", "", 'lgb.train({"force_col_wise": True[[, "deterministic": True]]}, rows)'),
        (
            "lightgbm",
            "",
            'lgb.cv([[{**]]given[[, "deterministic": True, "force_row_wise": True}]])',
        ),
    ],
)
def test_the_call_gets_its_librarys_option(package, detail, template):
    old, new = cured(template)
    source = f"import lightgbm as lgb, xgboost as xgb\nx = {old}  # <-"
    assert added(offered(source, package, detail)[0]) == [f"x = {new}".replace("] )", "])")]


def test_a_lazy_query_is_edited_where_it_is_built():
    source = """
        import numpy as np
        def query():
            return (
                visits.filter(np.unique(days))
                .unique()
            )
        rows = query().collect()  # <-
    """
    assert list(map(added, offered(source, "polars", "order"))) == [
        [".unique(maintain_order=True)"]
    ]


def test_parameters_on_lines_of_their_own_get_another():
    source = """
        import xgboost
        PARAMS = {
            "booster": "gblinear",  # linear
        }
        xgboost.train(PARAMS, rows)  # <-
    """
    text = text_of(offered(source, "xgboost")[0])
    assert '  # linear\n    "updater": "coord_descent",\n}' in text


@pytest.mark.parametrize(
    ("detail", "template"),
    [
        ("rows", "from t using sample 100[[ (reservoir, 0)]]"),
        ("rows", "from t using sample 10%[[ (system, 0)]]"),
        ("rows", "from t using sample 10 percent (bernoulli[[, 0]])"),
        ("rows", "FROM t TABLESAMPLE reservoir(9 ROWS)[[ REPEATABLE (0)]]"),
        ("order", "select distinct k from t where 'order by' > 'a'[[ order by all]];"),
        ("order", "select k, sum(x) from (from t order by x) group by k[[ order by all]]"),
        ("order", "select id, k, x + 1 from t order by k[[, id, 3]] limit 9"),
        ("order", "from t order by k[[, columns(*)]]"),
        ("last bits", "select k, avg(abs(x)[[ order by abs(x)]]) from t group by k order by k"),
    ],
)
def test_a_query_is_edited_and_still_runs(detail, template):
    import duckdb

    old, new = cured(template)
    source = f'QUERY = "{old}"\nrows = con.sql(QUERY).fetchall()  # <-'
    assert added(offered(source, "duckdb", detail)[0]) == [f'QUERY = "{new}"']
    with duckdb.connect() as con:
        con.sql("create table t as select id, id % 3 k, sin(id) x from range(200) r(id)")
        rows = con.sql(new).fetchall()
        assert "sample" in new.lower() or len(rows) == len(con.sql(old).fetchall())


def test_a_query_over_several_lines_keeps_its_layout():
    source = '''
        rows = con.sql(f"""
            SELECT k FROM {table}
            GROUP BY k  -- order by nothing
        """).fetchall()  # <-
    '''
    assert "GROUP BY k  -- order by nothing\n    ORDER BY ALL\n" in text_of(
        offered(source, "duckdb", "order")[0]
    )


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("duckdb", "for n in range(3):\n    con.sql('from t using sample 9').df()"),
        ("duckdb", "con.sql('select k from t group by k limit 9').df()"),
        ("duckdb", "con.sql('select sum(x * ?) from t').df()"),
        ("duckdb", "con.sql('select sum(x) over (partition by k) from t').df()"),
        ("tokenizers", "t = Tokenizer(BPE(dropout=0.1))\nt.encode(text)"),
        ("tokenizers", "t.train_from_iterator(texts, trainer)"),
        ("xgboost", "import xgboost\nxgboost.train({'booster': 'gbtree'}, rows)"),
        ("lightgbm", "import lightgbm\nlightgbm.train({'device': 'cuda'}, rows)"),
    ],
)
def test_nothing_is_offered_that_would_change_the_work(package, source):
    assert offered(f"{source}  # <-", package) == []


def test_random_numbers_in_a_query_are_seeded_on_one_thread():
    source = "rows = con.sql('from t order by random()').fetchall()  # <-"
    assert added(offered(source, "duckdb")[0]) == [
        'con.execute("set threads = 1; select setseed(0)")',
        'con.execute("reset threads")',
    ]


def test_a_forest_predicts_on_one_thread_and_still_fits_on_several():
    once = "forest = RandomForestRegressor(n_jobs=4)\nforest.fit(X, y)\nforest.predict(X)  # <-"
    assert added(offered(once, "sklearn", code=once)[0]) == [
        "forest.set_params(n_jobs=1).predict(X)"
    ]
    again = """
        forest = RandomForestRegressor(n_jobs=4)
        for X, y in folds:
            forest.fit(X, y)
            forest.predict(X)  # <-
    """
    (patch,) = offered(again, "sklearn", code=again)
    block = '    with joblib.parallel_config(backend="sequential"):\n        forest.predict(X)\n'
    assert f"    forest.fit(X, y)\n{block}" in text_of(patch)


@pytest.mark.parametrize(
    ("package", "detail", "call", "line"),
    [
        ("sklearn", "", "KMeans(3).fit(X)", "with threadpoolctl.threadpool_limits(1):"),
        ("faiss", ONE_THREAD_CURES, "index.add(X)", "with threadpoolctl.threadpool_limits(1):"),
        ("gensim", ONE_THREAD_CURES, "Word2Vec(texts, workers=8)", "Word2Vec(texts, workers=1)"),
        ("xgboost", ONE_THREAD_CURES, "xgb.XGBRanker().fit(X)", "xgb.XGBRanker(n_jobs=1).fit(X)"),
        ("duckdb", ONE_THREAD_CURES, "con.sql(query).df()", 'con.execute("reset threads")'),
    ],
)
def test_one_thread_is_for_that_call_only_and_has_a_note(package, detail, call, line):
    patch = offered(f"import xgboost as xgb\n{call}  # <-", package, detail, call)[0]
    assert line in added(patch)
    assert "one thread" in patch.notes[0]


def test_a_pool_for_the_whole_process_is_left_alone():
    assert offered("df.pivot('k')  # <-", "polars", ONE_THREAD_CURES) == []
