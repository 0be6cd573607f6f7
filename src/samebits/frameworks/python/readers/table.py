"""Chooses the reader for a value by its class. A new library's reader is one row of `READERS`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from samebits.frameworks.python.forms import Fields, Form, Opaque
from samebits.frameworks.python.readers import (
    arrow_tables,
    libraries,
    ndarrays,
    pandas_tables,
    polars_tables,
    standard,
)
from samebits.frameworks.python.readers.classes import (
    Layout,
    is_users,
    module_of,
    name_of,
    of_class,
)

Reader = Callable[[Any], Form]

# By package, and then by the names of classes. The nearest base class that is here decides.
READERS: dict[str, dict[str, Reader]] = {
    "builtins": {
        "list": partial(standard.sequence, list),
        "tuple": partial(standard.sequence, tuple),
        "dict": standard.mapping,
        "set": partial(standard.members, set),
        "frozenset": partial(standard.members, frozenset),
        "dict_keys dict_values dict_items": standard.view,
        "NoneType bool": partial(standard.scalar, lambda value: value),
        "int": partial(standard.scalar, int.__int__),
        "float": partial(standard.scalar, float.__float__),
        "complex": partial(standard.scalar, complex.__pos__),
        "str": partial(standard.scalar, str.__str__),
        "bytes": partial(standard.scalar, lambda value: bytes.__getitem__(value, slice(None))),
        "range ellipsis NotImplementedType": partial(standard.scalar, repr),
        "slice": lambda value: standard.listed("slice", (value.start, value.stop, value.step)),
        "type module function method builtin_function_or_method": standard.named,
        "method_descriptor wrapper_descriptor method-wrapper": standard.named,
        "property staticmethod classmethod code": standard.nothing,
        "BaseException": standard.error,
    },
    "_cython": {"cython_function_or_method fused_cython_function": standard.named},
    "_thread": {"lock RLock": standard.nothing},
    "collections": {"OrderedDict": standard.ordered_mapping, "deque": standard.queue},
    "datetime": {
        "datetime": partial(standard.moment, "datetime"),
        "time": partial(standard.moment, "time"),
        "date": partial(standard.by_method, "datetime", "date", "isoformat"),
        "timedelta": partial(standard.by_method, "datetime", "timedelta", "__str__"),
        "timezone": partial(standard.scalar, repr),
    },
    "ctypes": {"CDLL": standard.nothing, "c_void_p c_char_p": ndarrays.pointed_at},
    "_ctypes": {"_Pointer": ndarrays.pointed_at, "CFuncPtr PyCFuncPtr": standard.nothing},
    "decimal": {"Decimal": partial(standard.by_method, "decimal", "Decimal", "__str__")},
    "enum": {"Enum": standard.enumerated},
    "functools": {"partial": standard.bound_call, "_lru_cache_wrapper": standard.named},
    "logging": {"Logger LoggerAdapter Handler": standard.nothing},
    "pathlib": {"PurePath": standard.path},
    "random": {"Random": standard.generator, "SystemRandom": standard.opaque},
    "re": {"Pattern": lambda value: standard.listed("Pattern", (value.pattern, value.flags))},
    "threading": {"Condition Event Semaphore Barrier": standard.nothing},
    "zoneinfo": {"ZoneInfo": partial(standard.by_method, "zoneinfo", "ZoneInfo", "__str__")},
    "datasets": {"Dataset": libraries.dataset, "IterableDataset": standard.opaque},
    "lightgbm": {"Booster": libraries.lightgbm_model},
    "networkx": {"Graph": libraries.graph},
    "numba": {"Dispatcher": standard.nothing},
    "numpy": {
        "ndarray": ndarrays.array,
        "MaskedArray": ndarrays.masked,
        "generic str_ bytes_": ndarrays.scalar,
        "dtype": partial(standard.scalar, str),
        "ufunc _ArrayFunctionDispatcher": standard.named,
        "BitGenerator SeedSequence": ndarrays.bits,
        "Generator": ndarrays.generator,
        "RandomState": ndarrays.legacy_generator,
    },
    "optuna": {"Study": libraries.study, "FrozenTrial": libraries.trial, "Trial": standard.opaque},
    "pandas": {
        "DataFrame": pandas_tables.frame,
        "Series": pandas_tables.series,
        "Index": pandas_tables.index,
        "ExtensionArray": pandas_tables.array,
        "GroupBy": pandas_tables.grouped,
        "BaseWindow Resampler": pandas_tables.window,
        "Timestamp Timedelta Period Interval NaTType NAType": partial(standard.scalar, repr),
        "BaseOffset ExtensionDtype": partial(standard.scalar, repr),
    },
    "polars": {
        "DataFrame": polars_tables.frame,
        "Series": polars_tables.series,
        "LazyFrame Expr": standard.opaque,
    },
    "pyarrow": {
        "Table RecordBatch": arrow_tables.table,
        "Array ChunkedArray": arrow_tables.array,
        "Scalar": arrow_tables.scalar,
        "DataType Field Schema": partial(standard.scalar, str),
    },
    "scipy": {"_spbase": libraries.sparse, "cKDTree": libraries.kd_tree},
    "sklearn": {
        "Tree": libraries.tree,
        "BinaryTree BinaryTree32 BinaryTree64": libraries.neighbours,
        "CyLossFunction": libraries.reduced,
    },
    "tokenizers": {"Tokenizer": libraries.tokenizer, "Encoding": libraries.encoding},
    "xgboost": {"Booster": libraries.xgboost_model},
}
_BY_CLASS = {
    (package, name): reader
    for package, readers in READERS.items()
    for names, reader in readers.items()
    for name in names.split()
}
# Any call on a framework's object would be recorded.
_FRAMEWORKS = {"jax", "jaxlib", "keras", "tensorflow", "tf_keras", "torch"}
# Their objects are lazy, or hold little but the process's own state.
_MACHINERY = {
    *("_ctypes", "asyncio", "concurrent", "multiprocessing", "queue", "socket", "subprocess"),
    *("samebits", "tempfile", "threading", "unittest", "weakref", "_duckdb", "duckdb"),
    *("IPython", "dask", "joblib", "matplotlib", "pyspark", "rich", "sqlalchemy", "tqdm"),
}
_MODELS = {"scipy", "sklearn"}
_RESULTS = {
    *("datasets", "lightgbm", "networkx", "optuna", "pandas", "polars", "pyarrow", "tokenizers"),
    *("xgboost", *_MODELS),
}
_MOST_CLASSES = 4096

# By the class's id, since a metaclass may define `__hash__`. The entry keeps the class alive.
_chosen: dict[int, tuple[Reader, type]] = {}


def form_of(value: object) -> Form:
    """Present any value in one of the forms. What cannot be read is opaque."""
    cls = type(value)
    try:
        if (entry := _chosen.get(id(cls))) is None:
            if len(_chosen) > _MOST_CLASSES:
                _chosen.clear()
            entry = _chosen[id(cls)] = _reader_for(cls), cls
        return entry[0](value)
    except Exception:  # half built, or changed by another thread
        return Opaque(name_of(cls))


def is_librarys_result(value: object) -> bool:
    """Tell whether a value is a library's table, sparse matrix, graph, tokenizer or model."""
    bases = [base for base in of_class(type(value), "__mro__") if not is_users(base)]
    packages = set(map(_package, bases))
    if packages & _FRAMEWORKS or isinstance(form := form_of(value), Opaque):
        return False
    if isinstance(form, Fields) and not form.unordered and is_users(type(value)):
        return False
    if issubclass(type(value), dict):  # such as SciPy's results, which are read key by key
        return "_spbase" in map(name_of, bases)
    is_model = any("fit" in of_class(x, "__dict__") for x in bases)
    return is_model or bool(packages & _RESULTS)


def _package(cls: type) -> str:
    package = module_of(cls).partition(".")[0]
    return "_cython" if package.startswith("_cython_") else package


def _reader_for(cls: type) -> Reader:
    if any(cls is form for form in get_args(Form)):
        return lambda form: form
    bases = of_class(cls, "__mro__")
    own = is_users(cls) or name_of(cls) in ("SimpleNamespace", "Namespace", "UserDict", "UserList")
    packages = {_package(base) for base in bases if not is_users(base)}
    rows = (_BY_CLASS.get((_package(base), name_of(base))) for base in bases if not is_users(base))
    reader = next(filter(None, rows), None)
    if packages & _FRAMEWORKS and reader is not standard.named:
        return partial(_frameworks_subclass, Layout(cls)) if own else standard.opaque
    if reader is None:
        return standard.opaque if packages & _MACHINERY else _object_reader(cls, own, packages)
    if issubclass(cls, tuple) and (names := _tuple_names(bases)):
        return lambda value: Fields(
            name_of(cls), dict(zip(names, tuple.__iter__(value), strict=True))
        )
    if own and packages <= {"builtins", "collections", "numpy"} and reader is not standard.named:
        return partial(_extended, reader, Layout(cls))
    return reader


def _tuple_names(bases: tuple[type, ...]) -> tuple[str, ...]:
    found = (of_class(base, "__dict__").get("_fields") for base in bases)
    return next((names for names in found if type(names) is tuple), ())


def _extended(reader: Reader, layout: Layout, value: Any) -> Form:
    attributes = layout.attributes(value)
    form = reader(value)
    return Fields(name_of(type(value)), {"": form, **attributes}) if attributes else form


def _frameworks_subclass(layout: Layout, value: Any) -> Form:
    if layout.has_hidden_state:  # a tensor
        return standard.opaque(value)
    # The keys of a module's hooks count those of the whole process, samebits's too.
    fields = {name: x for name, x in layout.attributes(value).items() if "hook" not in name}
    return Fields(name_of(type(value)), fields)


def _object_reader(cls: type, own: bool, packages: set[str]) -> Reader:
    layout, kind = Layout(cls), name_of(cls)
    is_result = own or packages & _MODELS or layout.names & {"fit", "__dataclass_fields__"}
    is_compiled = layout.has_hidden_state and kind != "SimpleNamespace"
    if is_compiled and not own:
        return standard.opaque if "__next__" in layout.names else standard.buffer

    def read(value: Any) -> Form:
        fields = layout.attributes(value)
        if not own:
            fields.pop("_cache", None)
        if is_compiled:
            fields[""] = Opaque(kind)
        return Fields(kind, fields, is_librarys=not own, is_machinery=not is_result)

    return read
