"""Changes that put zeros in memory which is read before it is written."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import combinations

from samebits.causes.uninitialized_memory.inside import NUMPY, SKIPPED
from samebits.causes.uninitialized_memory.ufunc_edits import with_out
from samebits.edits.change import Change, imported
from samebits.edits.editing import (
    add_arguments,
    argument,
    indent,
    insert_after,
    replace,
    splice,
    wrap,
)
from samebits.edits.faults import Fault
from samebits.edits.syntax.names import last_name, qualified, unused_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import parent, source_of, span, statement_of, text_of

_WARNING = (
    "warning: the memory allocated at {} now holds zeros. The runs repeat, but the program is "
    "still wrong if those values need a real initialiser"
)
_ZEROS = {
    "numpy.empty": "numpy.zeros",
    "numpy.empty_like": "numpy.zeros_like",
    "torch.empty": "torch.zeros",
    "torch.empty_like": "torch.zeros_like",
}
_WITHOUT_ZEROS = "empty_strided", "empty_permuted", "new_empty_strided"
_DTYPES = {
    "FloatTensor": "float32",
    "DoubleTensor": "float64",
    "HalfTensor": "float16",
    "BFloat16Tensor": "bfloat16",
    "LongTensor": "long",
    "IntTensor": "int32",
    "ShortTensor": "int16",
    "CharTensor": "int8",
    "ByteTensor": "uint8",
    "BoolTensor": "bool",
}
_FILLS = "fill_", "zero_", "copy_", "normal_", "uniform_", "bernoulli_", "random_", "exponential_"
_DATA = ast.List | ast.Tuple | ast.ListComp
_MOST_ALLOCATIONS = 5  # of one line, whose combinations are tried


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield a change for each of the line's allocations alone, and then for more of them."""
    calls, source = program.calls_at(fault.place), fault.clues.source
    ways = [way for call in calls if (way := _ways(call, source, program))][:_MOST_ALLOCATIONS]
    warning = Change().noting(_WARNING.format(fault.where))
    for size in range(1, len(ways) + 1):
        for chosen in combinations(ways, size):
            for n in range(max(map(len, chosen))):
                yield sum((way[min(n, len(way) - 1)] for way in chosen), warning)


def _ways(call: ast.Call, source: str, program: Program) -> list[Change]:
    # What NumPy allocates in C is found under its own name, wherever a `where=` left it unwritten.
    ways = with_out(call, program) if source in (SKIPPED, NUMPY) else []
    if source != SKIPPED and not _is_filled_at_once(call):
        change = _in_numpy(call) if source == NUMPY else _in_torch(call, program)
        ways += [change] if change else []
    return ways


def _is_filled_at_once(call: ast.Call) -> bool:
    above = parent(call) or call
    return last_name(above) in _FILLS or qualified(above).startswith("torch.nn.init.")


def _in_numpy(call: ast.Call) -> Change | None:
    name = qualified(call)
    if name.startswith("numpy.") and name in _ZEROS:
        return _renamed(call, _ZEROS[name])
    if name == "numpy.ndarray" and len(call.args) < 3 and not argument(call, "buffer"):
        return _renamed(call, "numpy.zeros")
    if name == "numpy.ma.masked_all":
        masked = wrap(call, f"{imported('numpy.ma.array')}(", ", mask=True)")
        return replace(call.func, imported("numpy.zeros")) + masked
    return None


def _in_torch(call: ast.Call, program: Program) -> Change | None:
    name, last = qualified(call), last_name(call)
    if last in _WITHOUT_ZEROS or (name == "torch.empty" and argument(call, "memory_format")):
        return wrap(call, "", ".zero_()")
    if name.startswith("torch.") and name in _ZEROS:
        return _renamed(call, _ZEROS[name])
    if last == "to_empty":
        return _zeroed_module(call, program)
    if last == "new_empty" or (last == "new" and not name and _takes_sizes(call, program)):
        return _renamed(call, "new_zeros")
    if not (name.startswith("torch.") and _takes_sizes(call, program)):
        return None
    if name == "torch.Tensor":
        return _renamed(call, "torch.zeros")
    if dtype := _DTYPES.get(name.rpartition(".")[2]):
        is_cuda = name.startswith("torch.cuda.") and not argument(call, "device")
        kept = [f"dtype={imported(f'torch.{dtype}')}", *['device="cuda"'] * is_cuda]
        return replace(call.func, imported("torch.zeros")) + add_arguments(call, *kept)
    return None


def _renamed(call: ast.Call, name: str) -> Change:
    if not isinstance(call.func, ast.Attribute):
        return replace(call.func, imported(name))
    end = span(call.func)[1]
    return splice(source_of(call), end - len(call.func.attr), end, name.rpartition(".")[2])


def _takes_sizes(call: ast.Call, program: Program) -> bool:
    """Whether a call such as `torch.Tensor(n)` may be given sizes rather than data."""
    if len(call.args) != 1:
        return bool(call.args)
    return not any(
        isinstance(each, _DATA)
        or qualified(each).startswith("numpy.")
        or last_name(each) in ("list", "tolist", "values", "to_numpy")
        for each in program.origins_of(call.args[0])
    )


def _zeroed_module(call: ast.Call, program: Program) -> Change | None:
    """Zero a module after `to_empty`. If nothing ever fills it, that would be no model at all."""
    words = "load", "init", "reset_parameters", "copy_"
    names = (qualified(each) or last_name(each) for each in program.calls)
    if not any(word in name for name in names if name != "__init__" for word in words):
        return None
    match statement := statement_of(call):
        case ast.Assign([module], value) if value is call:
            pass
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() | ast.Attribute() as module))):
            pass
        case _:
            return None
    owner, tensor = text_of(module), unused_name(source_of(call), "tensor", "unfilled")
    every = f"[*{owner}.parameters(), *{owner}.buffers()]"
    return insert_after(
        statement, f"for {tensor} in {every}:\n{indent(source_of(call))}{tensor}.detach().zero_()"
    )
