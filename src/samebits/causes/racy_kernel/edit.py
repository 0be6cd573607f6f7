"""Changes that turn on a framework's own switch, or samebits's kernels where that falls short."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from samebits.edits.change import Change, imported, together
from samebits.edits.editing import argument, replace, set_keywords, wrap
from samebits.edits.environment import ENVIRON, assigned_to, before_libraries, set_variables
from samebits.edits.faults import Editor, Fault
from samebits.edits.seeding import seedings_of, usual_number
from samebits.edits.start import after_imports, at_start
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import parent
from samebits.registry import framework_of, is_compiled
from samebits.report.fields import GpuHazard
from samebits.report.words import at, short_op, some

_FLAG = "torch.use_deterministic_algorithms"
_XLA_FLAG = "--xla_gpu_deterministic_ops=true"
_RECURRENT = "rnn", "lstm", "gru"
_NEEDS_US = "the program now needs samebits installed, since PyTorch's own flag does not cure {}"
_LEFT = "warning: on a GPU, {} may still vary"
_REFUSED = "warning: on a GPU, TensorFlow's switch may refuse {}"
_SLOWER = "deterministic kernels can be slower"
_CUBLAS = "on a GPU, PyTorch before 2.10 also needs `CUBLAS_WORKSPACE_CONFIG=:4096:8`"
_BENCHMARK = "warning: on a GPU, turn `cudnn.benchmark` off too: the flag does not"
_WITHOUT_CUDNN = "cuDNN is now off, which is slower: PyTorch's flag does not reach its RNNs"
_IN_TURN = "{} now runs one operation at a time, which is slower"


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates, the best first. An extension's kernel has none unless it is replaced."""
    op, framework = fault.clues.source, framework_of(fault.clues.source)
    if framework:
        yield from _EDITORS.get(framework.namespace or "", _in_torch)(fault, program)
    elif any(h.op == op and (h.replaced or _is_fixed(h)) for h in program.facts.hazards):
        yield from _in_torch(fault, program)


def _in_torch(fault: Fault, program: Program) -> Iterator[Change]:
    """The forecast decides, since the patch has to be right on a GPU too."""
    beyond = [hazard for hazard in program.facts.hazards if not _is_fixed(hazard)]
    if any(kind in fault.clues.source for kind in _RECURRENT) and beyond:
        statement = f"{imported('torch.backends.cudnn.enabled')} = False"
        yield from (c.noting(_WITHOUT_CUDNN) for c in _everywhere(statement, fault, program))
        return
    if replaced := [hazard for hazard in beyond if hazard.replaced]:
        notes = _noting(_NEEDS_US, replaced) + _noting(_LEFT, (h for h in beyond if not h.replaced))
        statement = f"{imported('samebits.deterministic')}()"
        yield from (change + notes for change in _everywhere(statement, fault, program))
    notes = _noting(_LEFT, beyond).noting(_SLOWER).noting(_CUBLAS)
    if _times_convolutions(program):
        notes = notes.noting(_BENCHMARK)
    yield from (change + notes for change in _with_flag(fault, program))


def _with_flag(fault: Fault, program: Program) -> Iterator[Change]:
    # A fix must not crash the program, but under `warn_only` attention keeps its racing kernel.
    ops = [fault.clues.source, *(hazard.op for hazard in program.facts.hazards)]
    is_strict = any("attention" in op for op in ops)
    turned_on = Change()
    for call in program.calls:
        mode, option = argument(call, "mode", 0), argument(call, "deterministic")
        if qualified(call) == _FLAG and mode and getattr(mode, "value", None) is not True:
            off = [o for o in program.origins_of(mode) if getattr(o, "value", None) is False]
            turned_on += replace(off[0] if off else mode, "True")
            turned_on += Change() if is_strict else set_keywords(call, warn_only="True")
        elif last_name(call) == "Trainer" and option and getattr(option, "value", None) is False:
            turned_on += replace(option, "True" if is_strict else '"warn"')  # Lightning's own
    yield turned_on
    statement = f"{imported(_FLAG)}(True{', warn_only=True' * (not is_strict)})"
    yield from (turned_on + change for change in _everywhere(statement, fault, program))


def _in_tensorflow(fault: Fault, program: Program) -> Iterator[Change]:
    statement = f"{imported('tensorflow.config.experimental.enable_op_determinism')}()"
    notes = _noting(_REFUSED, program.facts.hazards).noting(_SLOWER)
    found = list(_everywhere(statement, fault, program))
    has_seed = any("tensorflow" in seeding.packages for seeding in seedings_of(program))
    if not has_seed and program.facts.ranks == 1:  # under the switch, an unseeded draw raises
        seed = f"{imported('tensorflow.random.set_seed')}({usual_number(program)})"
        found += [after_imports(script, f"{seed}\n{statement}") for script in program.scripts[:1]]
    yield from (change + notes for change in found)
    if is_compiled(fault.clues.source):  # whose operations may race with each other
        one = f"{imported('tensorflow.config.threading.set_inter_op_parallelism_threads')}(1)"
        for script in program.scripts[:1]:
            change = after_imports(script, f"{one}\n{statement}")
            yield (change + notes).noting(_IN_TURN.format("TensorFlow"))


def _in_jax(fault: Fault, program: Program) -> Iterator[Change]:
    """XLA reads its flags once. Those that the user sets are kept."""
    if isinstance(old := assigned_to("XLA_FLAGS", program), ast.expr):
        needs_brackets = isinstance(old, ast.IfExp | ast.BoolOp)
        change = wrap(old, "(" * needs_brackets, ")" * needs_brackets + f' + " {_XLA_FLAG}"')
    else:
        line = f'{ENVIRON}["XLA_FLAGS"] = {ENVIRON}.get("XLA_FLAGS", "") + " {_XLA_FLAG}"'
        change = together(before_libraries(script, line) for script in program.scripts)
    yield change.noting(_SLOWER)
    yield (change + set_variables(program, PJRT_NPROC="1")).noting(_IN_TURN.format("JAX on a CPU"))


def _everywhere(statement: str, fault: Fault, program: Program) -> Iterator[Change]:
    """A spawned rank runs the top of the script again, but not what its `main` does."""
    if program.facts.ranks > 1:
        yield from (after_imports(script, statement) for script in program.scripts)
    yield from at_start(statement, fault, program)


def _times_convolutions(program: Program) -> bool:
    return any(
        qualified(node) == "torch.backends.cudnn.benchmark"
        and isinstance(statement := parent(node), ast.Assign)
        and getattr(statement.value, "value", True)
        for source in program.sources.values()
        for node in source.nodes
        if isinstance(node, ast.Attribute)
    )


def _is_fixed(hazard: GpuHazard) -> bool:
    return hazard.under_framework_flag == "fixed"


def _noting(note: str, hazards: Iterable[GpuHazard]) -> Change:
    names = [f"`{short_op(hazard.op)}` at {at(hazard.file, hazard.line)}" for hazard in hazards]
    return Change().noting(note.format(some(names))) if names else Change()


_EDITORS: dict[str, Editor] = {"tf": _in_tensorflow, "jax": _in_jax}
