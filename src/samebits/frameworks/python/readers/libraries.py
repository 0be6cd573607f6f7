"""Reads the objects of other libraries whose attributes say too little or too much."""

from __future__ import annotations

import json
from typing import Any

from samebits.frameworks.python.forms import Fields, Form, Members, Opaque, Priced
from samebits.frameworks.python.readers.classes import name_of, state_of
from samebits.frameworks.python.rows import sparse_rows

_SPARSE = (
    "data",
    "indices",
    "indptr",
    "coords",
    "row",
    "col",
    "offsets",
    "rows",
    "_dict",
)
_ENCODING = ("ids", "tokens", "type_ids", "offsets", "attention_mask", "word_ids", "overflowing")
_TRIAL = ("number", "state", "values", "params", "intermediate_values", "user_attrs")


def sparse(value: Any) -> Form:
    """Read a sparse matrix as it is stored, since the order of its entries decides their sum."""
    state = state_of(value)
    fields = {"shape": state["_shape"]} | {name: state[name] for name in _SPARSE if name in state}
    if "indptr" in fields:  # there may be spare room after the last entry
        used = slice(fields["indptr"][-1])
        fields.update(data=fields["data"][used], indices=fields["indices"][used])
    by_rows = type(value)._format == "csr"
    return Fields(
        name_of(type(value)), fields, unordered=lambda: sparse_rows(fields) if by_rows else fields
    )


def graph(value: Any) -> Form:
    """Read one of networkx's graphs."""
    state = state_of(value)
    nodes, edges = state["_node"], state["_adj"]
    if type(edges) is not dict and "_graph" in state:  # a view, which filters by any function
        shown = getattr(nodes, "NODE_OK", None)
        fields = {"graph": state["_graph"], "nodes": shown, "edges": type(edges)}
        return Fields(name_of(type(value)), {**fields, "rest": Opaque("view")}, is_machinery=True)

    def unordered() -> object:
        size = sum(map(len, edges.values()))
        return (
            Members("nodes", len(nodes), lambda: list(nodes.items())),
            Members(
                "edges", size, lambda: [(a, *to) for a, b in edges.items() for to in b.items()]
            ),
        )

    fields = {"nodes": nodes, "edges": edges, "graph": state["graph"]}
    return Fields(name_of(type(value)), fields, unordered=unordered)


def _as_one(kind: str, fields: dict[str, Any]) -> Fields:
    return Fields(kind, fields, unordered=lambda: fields)


def tree(value: Any) -> Form:
    """Read one of scikit-learn's decision trees."""
    return _as_one("Tree", value.__getstate__())


def neighbours(value: Any) -> Form:
    """Read a k-d tree or a ball tree, without its counts of queries."""
    names = ("data", "order", "nodes", "bounds")
    return _as_one(name_of(type(value)), dict(zip(names, value.get_arrays(), strict=True)))


def reduced(value: Any) -> Form:
    """Read a compiled object that is known to be pickled cheaply, by what would be pickled."""
    return Fields(name_of(type(value)), {"": value.__reduce__()[1:3]}, is_machinery=True)


def xgboost_model(value: Any) -> Form:
    """Read one of XGBoost's boosters."""
    if not (rounds := value.num_boosted_rounds()):  # saving would configure it
        return _as_one("Booster", {})
    model = bytes(value.save_raw("ubj"))
    return _as_one("Booster", {"rounds": rounds, "model": Priced(model, 8 * len(model))})


def lightgbm_model(value: Any) -> Form:
    """Read one of LightGBM's boosters, without its options, such as the number of threads."""
    text = value.model_to_string(num_iteration=-1).partition("\nparameters:")[0]
    return _as_one("Booster", {"model": Priced(text, 25 * len(text))})


def tokenizer(value: Any) -> Form:
    """Read a Tokenizer by what it would save, where the vocabulary is in the order of its ids."""
    text = value.to_str()
    saved = json.loads(text)
    vocabulary = saved["model"].pop("vocab", None)
    return _as_one("Tokenizer", {"vocab": Priced(vocabulary, 30 * len(text)), **saved})


def encoding(value: Any) -> Form:
    """Read a tokenizer's Encoding."""
    return Fields("Encoding", {name: getattr(value, name) for name in _ENCODING})


def dataset(value: Any) -> Form:
    """Read one of Hugging Face's datasets, without its fingerprint and its cache's files."""
    state = state_of(value)
    tables = {name: state[f"_{name}"] for name in ("data", "indices")}
    return Fields("Dataset", {name: getattr(x, "table", None) for name, x in tables.items()})


def study(value: Any) -> Form:
    """Read the trials of an Optuna study that is kept in memory."""
    state = state_of(value)
    if name_of(type(state["_storage"])) != "InMemoryStorage":
        return Opaque("Study")
    return Fields("Study", {"trials": state["_storage"]._studies[state["_study_id"]].trials})


def trial(value: Any) -> Form:
    """Read a finished trial of Optuna's."""
    state = state_of(value)
    return Fields("Trial", {name: state.get(name, state.get(f"_{name}")) for name in _TRIAL})


def kd_tree(value: Any) -> Form:
    """Read one of SciPy's k-d trees, whose nodes hold addresses."""
    return _as_one("KDTree", {"data": value.data, "order": value.indices})
