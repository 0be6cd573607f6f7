"""Changes that stop kernels being chosen by timing them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.causes.autotuning.explain import SLOWER
from samebits.causes.autotuning.inside import CUDNN, INDUCTOR
from samebits.edits.change import Change, imported
from samebits.edits.editing import argument, insert_before, operand, replace, set_keywords
from samebits.edits.faults import Fault
from samebits.edits.start import at_start
from samebits.edits.syntax.names import last_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import source_of
from samebits.remedies import KERNELS

_NEEDS_US = "the program now needs samebits installed, which gives each tuned kernel one form"
_FIRST = "the kernel now has its first configuration only: put the fastest there"


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates: the tuner's own switch, and then samebits's kernels."""
    editor = {CUDNN: _for_cudnn, INDUCTOR: _for_inductor}.get(fault.clues.source, _for_triton)
    yield from (change.noting(SLOWER) for change in editor(fault, program))
    statement = imported(KERNELS.removesuffix("()")) + "()"
    yield from (change.noting(_NEEDS_US) for change in at_start(statement, fault, program))


def _for_cudnn(fault: Fault, program: Program) -> Iterator[Change]:
    for statement in program.statements_at(fault.place):
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        if [getattr(target, "attr", "") for target in targets] == ["benchmark"]:
            yield replace(statement.value, "False")  # type: ignore[attr-defined]
    for call in program.calls_at(fault.place):
        if argument(call, "benchmark"):  # of Lightning's Trainer, or of `cudnn.flags`
            yield set_keywords(call, benchmark="False")


def _for_inductor(fault: Fault, program: Program) -> Iterator[Change]:
    setting = f"{imported('torch._inductor.config')}.deterministic = True"
    yield from (insert_before(each, setting) for each in program.statements_at(fault.place)[:1])
    yield from at_start(setting, fault, program)


def _for_triton(fault: Fault, program: Program) -> Iterator[Change]:
    kernels = (
        node
        for source in program.sources.values()
        for node in source.nodes
        if isinstance(node, ast.FunctionDef) and node.decorator_list
    )
    for kernel in kernels:
        if (source_of(kernel).path, kernel.decorator_list[0].lineno) != fault.place:
            continue
        for call in kernel.decorator_list:
            is_tuner = isinstance(call, ast.Call) and last_name(call) == "autotune"
            if is_tuner and (configs := argument(call, "configs", 0)):  # type: ignore[arg-type]
                yield replace(configs, f"{operand(configs)}[:1]").noting(_FIRST)
