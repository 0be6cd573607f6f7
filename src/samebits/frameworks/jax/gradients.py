"""In a run that zooms, gives each gradient the name of its parameter."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import jax
from jax._src import api
from jax.ad_checkpoint import checkpoint_name

from samebits.frameworks.arrays.rows import Call, Origin, Provenance
from samebits.frameworks.arrays.zoom import Zoomer
from samebits.frameworks.jax.arrays import is_array, plain
from samebits.frameworks.jax.backlog import Backlog
from samebits.probe import sites
from samebits.probe.patches import Function

_MARK = "samebits gradient of "


def parameter_of(name: str) -> str | None:
    """Return the parameter whose gradient was given this name, or None if the name is not ours."""
    return name.removeprefix(_MARK) if name.startswith(_MARK) else None


def attach(provenance: Provenance, backlog: Backlog, zoomer: Zoomer) -> None:
    """Hook `jax.grad`: give concrete gradients to the zoomer, and name traced ones for a replay."""

    def transform(original: Function, fun: Function, argnums: Any = 0, *a: Any, **k: Any) -> Any:
        differentiated, prefix = original(fun, argnums, *a, **k), argument_of(fun, argnums)

        @functools.wraps(differentiated)
        def run(*args: Any, **kwargs: Any) -> Any:
            value, gradients = differentiated(*args, **kwargs)
            leaves, tree = jax.tree.flatten_with_path(gradients)
            named = [(prefix + jax.tree_util.keystr(path), leaf) for path, leaf in leaves]
            if not any(isinstance(leaf, jax.core.Tracer) for _, leaf in named):
                finish_zoom([(name, leaf) for name, leaf in named if is_array(leaf)])
                return value, gradients
            return value, tree.unflatten(marked(name, leaf) for name, leaf in named)

        return run

    def marked(name: str, leaf: Any) -> Any:
        """Name a traced gradient. The name compiles to nothing, and a replay reads it."""
        return checkpoint_name(leaf, _MARK + name) if isinstance(leaf, jax.core.Tracer) else leaf

    def finish_zoom(named: list[tuple[str, Any]]) -> None:
        if zoomer.is_armed and (recorder := provenance.recorder()):
            backlog.write_out()
            with provenance.quiet:
                origin = Origin("grad", sites.locate(), "backward")
                call = Call(recorder, origin, kind="outcome")
                values = [provenance.read(call, plain(leaf)) for _, leaf in named]
                zoomer.close(origin, values, named)

    provenance.session.patches.wrap(api, "value_and_grad", transform)  # which `jax.grad` calls
    provenance.session.patches.set(jax, "value_and_grad", api.value_and_grad)


def argument_of(function: Function, position: object) -> str:
    """Return the name of a function's argument."""
    try:
        return list(inspect.signature(function).parameters)[position]  # type: ignore[call-overload]
    except (TypeError, ValueError, IndexError):
        return "arguments"
