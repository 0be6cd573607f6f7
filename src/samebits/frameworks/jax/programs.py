"""What a compiled function is, worked out once from its jaxpr."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakKeyDictionary, proxy

import jax
from jax._src import core
from jax._src.source_info_util import Transform

from samebits.frameworks.arrays import content
from samebits.frameworks.jax.arrays import is_array, on_host
from samebits.probe import sites
from samebits.probe.sites import Where
from samebits.trace import digest

_BACKWARD = Transform("transpose")
_UPDATE = "apply_updates"  # the function's name in Optax, and in the libraries that copy it
_HOLD_USERS_CODE = "scan", "while", "cond"
JAX_FOLDER = os.path.dirname(os.path.realpath(jax.__file__)) + os.sep
_ADDRESS = re.compile(r"0x[0-9a-f]+")


class Program:
    """The facts about one compiled function. Use it under `quiet`, since it reads arrays."""

    def __init__(self, closed: Any, name: str) -> None:
        self.closed = proxy(closed)
        # JAX compiles each primitive, and most of `jax.numpy`, as a function of its own.
        self.is_operation = is_jax_code(closed.jaxpr) and name not in _HOLD_USERS_CODE
        self.op = f"jax::{name}" if self.is_operation else f"jax.jit::{name}"

    @cached_property
    def key(self) -> int:
        """The digest of its equations and constants."""
        return _digest_of(self.closed.jaxpr, self.closed.consts)

    @cached_property
    def calls_back(self) -> bool:
        """Whether it prints, or runs Python code."""
        return any(is_callback(part) for e in self.closed.eqns for part in equations_in(e))

    @property
    def is_repeatable(self) -> bool:
        """Whether it can be run again without any effect."""
        return not (self.closed.effects or self.calls_back)

    @cached_property
    def updates(self) -> list[int]:
        """The positions of the results that are arguments changed by an optimizer."""
        jaxpr = self.closed.jaxpr
        if self.is_operation:
            return []
        gradients: set[Any] = set()
        updated: set[Any] = set()
        for equation in jaxpr.eqns:
            inputs = {atom for atom in equation.invars if isinstance(atom, core.Var)}
            if is_backward(equation.source_info):
                gradients.update(equation.outvars)
            elif _trains(equation) or inputs & gradients or inputs & updated:
                updated.update(equation.outvars)
        forms = {form_of(variable) for variable in jaxpr.invars}
        return [
            position
            for position, atom in enumerate(jaxpr.outvars)
            if isinstance(atom, core.Var) and atom in updated and form_of(atom) in forms
        ]


_programs: WeakKeyDictionary[Any, Program] = WeakKeyDictionary()


def program_of(closed: Any, name: str) -> Program:
    """Return the `Program` of a closed jaxpr, which is made only once."""
    return _programs.get(closed) or _programs.setdefault(closed, Program(closed, name))


@lru_cache(maxsize=1024)
def key_with(key: int, numbers: tuple[str, ...]) -> int:
    """Combine a program's key with the Python numbers among a call's arguments."""
    return digest.of_values((key, list(numbers)))


def is_jax_code(jaxpr: Any) -> bool:
    """Tell whether a jaxpr was traced from one of JAX's own functions."""
    file = jaxpr.debug_info.func_filename
    return bool(file) and sites.owners[file][1].startswith(JAX_FOLDER)


def is_callback(equation: Any) -> bool:
    """Tell whether an equation prints or calls Python."""
    return equation.primitive.name.endswith(("callback", "debug_print"))


def is_backward(source: Any) -> bool:
    """Tell whether the operation with this source information belongs to a backward pass."""
    return _BACKWARD in source.name_stack.stack


def where_of(source: Any) -> Where:
    """Return the user's line for an operation. In a backward pass it is that of the forward one."""
    if source.traceback is None:
        return Where()
    codes, offsets = source.traceback.raw_frames()
    return sites.locate_among(
        (code.co_filename, source.traceback.code_addr2line(code, offset))
        for code, offset in zip(codes, offsets, strict=True)
        if sites.owners[code.co_filename][0] in (sites.USER, sites.LIBRARY)
    )


def module_of(source: Any) -> str | None:
    """Return the named scopes around an operation, joined by slashes, or None without any."""
    scopes = [part.name for part in source.name_stack.stack if type(part) is not Transform]
    return "/".join(scopes) or None


def equations_in(equation: Any) -> Iterator[Any]:
    """Yield an equation, and all those inside it."""
    yield equation
    for inner in core.jaxprs_in_params(equation.params):
        for part in inner.eqns:
            yield from equations_in(part)


def _trains(equation: Any) -> bool:
    for part in equations_in(equation):
        traceback = part.source_info.traceback
        codes = traceback.raw_frames()[0] if traceback else ()
        if is_backward(part.source_info) or any(code.co_name == _UPDATE for code in codes):
            return True
    return False


def form_of(variable: Any) -> tuple[object, object]:
    """Return the shape and dtype of a variable or a literal."""
    return getattr(variable.aval, "shape", None), getattr(variable.aval, "dtype", None)


def _digest_of(jaxpr: Any, constants: Any = ()) -> int:
    numbers: dict[Any, int] = {}

    def name(atom: Any) -> object:
        if isinstance(atom, core.Literal):
            return _constant(atom.val)
        return numbers.setdefault(atom, len(numbers))

    return digest.of_values(
        [
            [(name(variable), form_of(variable)) for variable in (*jaxpr.constvars, *jaxpr.invars)],
            [_constant(constant) for constant in constants],
            [(key_of(e), [name(atom) for atom in (*e.invars, *e.outvars)]) for e in jaxpr.eqns],
            [name(atom) for atom in jaxpr.outvars],
        ]
    )


def key_of(equation: Any) -> int:
    """Return a digest of an equation's primitive and parameters that is alike in every run."""
    parameters = [(name, _parameter(value)) for name, value in sorted(equation.params.items())]
    return digest.of_values((equation.primitive.name, parameters))


def _parameter(value: Any) -> object:
    if isinstance(value, core.ClosedJaxpr):
        return _digest_of(value.jaxpr, value.consts)
    if isinstance(value, core.Jaxpr):
        return _digest_of(value)
    if type(value) is tuple:
        return [_parameter(item) for item in value]
    return type(value).__name__ if callable(value) else _ADDRESS.sub("", repr(value))


def _constant(value: Any) -> object:
    is_readable = is_array(value) or hasattr(value, "__array__") or isinstance(value, (int, float))
    return content.content_of(on_host(value)).digest if is_readable else type(value).__name__
