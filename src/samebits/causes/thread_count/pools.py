"""How the pool of threads of each library for data is sized."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import partial
from typing import Any

from samebits.probe import sites
from samebits.probe.patches import Function, Patches

# Libraries read these as they start.
VARIABLES = (
    "OMP_NUM_THREADS",  # also Arrow
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",  # tokenizers, and other extensions in Rust
)
# These are ceilings: they would also overrule a number that the program chose.
LIMITS = (
    "OMP_THREAD_LIMIT",  # XGBoost, and any other code that names a number to OpenMP
    "NUMBA_NUM_THREADS",
)
_SETTERS = {"pyarrow": "set_cpu_count", "numexpr": "set_num_threads", "cv2": "setNumThreads"}
_DUCKDB_OPTIONS = "threads", "worker_threads"
_DUCKDB_SETTING = (
    r"(?i)((?:^|;)\s*(?:set|pragma)\s+(?:global\s+)?(?:worker_)?threads\s*(?:=|to)\s*'?)\d+"
)
_CALL = "__samebits_call__()"


def use_by_default(count: int, patches: Patches) -> None:
    """Size the pools that no variable reaches. A number that the program chooses still wins."""
    patches.on_import("duckdb", partial(_size_duckdb, count, patches))
    patches.on_import("numba", partial(_size_numba, count, patches))


def use_one_thread(patches: Patches) -> None:
    """Give every pool one thread, whatever the environment or the program asks for."""

    def set_variable(original: Function, environ: Any, name: Any, value: Any, /) -> None:
        original(environ, name, "1" if name in VARIABLES + LIMITS else value)

    def hook_setter(name: str, module: Any) -> None:
        patches.wrap_if_present(module, name, lambda original, /, *_, **__: original(1))

    for name in VARIABLES + LIMITS:
        patches.set_variable(name, "1")
    patches.wrap(type(os.environ), "__setitem__", set_variable)
    for package, setter in _SETTERS.items():
        patches.on_import(package, partial(hook_setter, setter))
    for package, hold in _HOLDERS.items():
        patches.on_import(package, partial(hold, patches))


def _size_duckdb(count: int, patches: Patches, duckdb: Any) -> None:
    def size(connection: Any) -> Any:
        # The setting is the database's. A cursor keeps its answer off the program's connection.
        with suppress(duckdb.Error), connection.cursor() as cursor:  # it may be locked
            cursor.execute(f"set threads = {count}")
        return connection

    def connect(
        original: Function, /, database: Any = ":memory:", read_only: bool = False, config: Any = ()
    ) -> Any:
        if config:
            is_chosen = any(option in config for option in _DUCKDB_OPTIONS)
            return original(database, read_only, config | ({} if is_chosen else {"threads": count}))
        return size(original(database, read_only))

    size(duckdb)  # the default connection
    patches.stand_in(duckdb, "connect", connect)


def _hold_duckdb(patches: Patches, duckdb: Any) -> None:
    def connect(
        original: Function, /, database: Any = ":memory:", read_only: bool = False, config: Any = ()
    ) -> Any:
        others = {key: value for key, value in dict(config).items() if key not in _DUCKDB_OPTIONS}
        return original(database, read_only, others | {"threads": 1} if config else {})

    _size_duckdb(1, patches, duckdb)
    patches.stand_in(duckdb, "connect", connect)
    for name in "execute", "sql", "query":
        for owner, position in (duckdb, 0), (duckdb.DuckDBPyConnection, 1):
            patches.wrap(owner, name, partial(_run_sql, position))


def _run_sql(position: int, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Put one thread in a `set threads`, and keep the caller's tables within the query's reach."""
    if len(args) > position and isinstance(args[position], str):
        query = re.sub(_DUCKDB_SETTING, r"\g<1>1", args[position])
        args = (*args[:position], query, *args[position + 1 :])
    # DuckDB looks for a table's name among the variables of the frame that calls it.
    caller = sites.caller()
    call = {"__samebits_call__": partial(original, *args, **kwargs)}
    return eval(_CALL, caller.f_globals, {**caller.f_locals, **call})


def _size_numba(count: int, patches: Patches, numba: Any) -> None:
    """Leave some of the pool idle, since `set_num_threads` fails above the pool's size."""
    parallel = numba.np.ufunc.parallel

    def started(original: Function, library: object) -> None:
        original(library)
        if "NUMBA_NUM_THREADS" not in os.environ:
            parallel._set_num_threads(min(count, parallel.NUM_THREADS))

    patches.wrap(parallel, "_load_threading_functions", started)


def _hold_numba(patches: Patches, numba: Any) -> None:
    """Make `set_num_threads` do nothing, in Python and in compiled code."""
    parallel = numba.np.ufunc.parallel
    ignore = numba.extending.register_jitable(lambda count: None)

    def started(original: Function, library: object) -> None:
        original(library)
        parallel._set_num_threads = ignore

    patches.set(parallel, "snt_check", ignore)
    patches.wrap(parallel, "_load_threading_functions", started)


def _hold_lightgbm(patches: Patches, basic: Any) -> None:
    """It splits its sums by the number that it was given, whatever OpenMP then grants."""
    if limit := getattr(basic._LIB, "LGBM_SetMaxThreads", None):
        limit(1)


def _hold_joblib(patches: Patches, parallel: Any) -> None:
    patches.set(parallel.ThreadingBackend, "effective_n_jobs", lambda backend, n_jobs: 1)


def _hold_threadpoolctl(patches: Patches, threadpoolctl: Any) -> None:
    for controller in threadpoolctl.LibController.__subclasses__():
        patches.wrap(controller, "set_num_threads", lambda original, pool, _: original(pool, 1))


_HOLDERS = {
    "duckdb": _hold_duckdb,
    "numba": _hold_numba,
    "lightgbm.basic": _hold_lightgbm,
    "joblib.parallel": _hold_joblib,
    "threadpoolctl": _hold_threadpoolctl,
}
