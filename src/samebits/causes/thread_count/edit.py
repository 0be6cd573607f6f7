"""Changes that give every machine the same number of threads."""

from __future__ import annotations

from collections.abc import Iterator

from samebits.causes.thread_count.counts import fixed, machine_counts
from samebits.edits.change import Change, imported
from samebits.edits.environment import packages_imported_by, set_variables
from samebits.edits.faults import Fault
from samebits.edits.start import after_imports, at_start
from samebits.edits.syntax.names import qualified
from samebits.edits.syntax.program import Program

_NUMBER = 4
_MOST_ALONE = 2
_ANY_NUMBER = (
    "any fixed number will do in place of the machine's cores, and each gives its own last bits. "
    "A machine with more cores leaves some idle, and one with fewer may be slower"
)
_CAPPED = "warning: OpenBLAS and MKL use no more threads than there are cores, so stay within those"
_ONE = "one thread is the only number that every machine can give here, and it is slow"
_TORCH = "torch.set_num_threads"
_TENSORFLOW = "tensorflow.config.threading.set_intra_op_parallelism_threads"
_BLAS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
_VARIABLES = {"jax": "PJRT_NPROC", "numba": "NUMBA_NUM_THREADS", "polars": "POLARS_MAX_THREADS"}


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield candidates: a number where the program reads one, and else a setting at the start."""
    counts = machine_counts(program)
    groups = [[count] for count in counts[:_MOST_ALONE]] + [counts] * bool(counts)
    found = [fixed(group, _NUMBER) for group in groups]
    settings = list(_settings(_NUMBER, fault, program))
    found += settings
    if counts and settings:
        found.append(fixed(counts, _NUMBER) + settings[0])
    yield from (change.noting(_ANY_NUMBER) for change in found)
    # Some libraries refuse more threads than there are cores, or quietly use fewer.
    yield (fixed(counts, 1)).noting(_ONE)
    for change in _settings(1, fault, program):
        yield Change(change.splices).noting(_ONE)


def _settings(number: int, fault: Fault, program: Program) -> Iterator[Change]:
    """Yield the setting of each pool that the program may use, that of the operation first."""
    packages = {p for s in program.sources.values() for p in packages_imported_by(s.tree)}
    # A call that is given the machine's count is changed, and gets no second one beside it.
    called = set(map(qualified, program.calls)) if machine_counts(program) else set()
    op = fault.clues.detail
    found: list[tuple[bool, Change]] = []
    is_torchs, is_tensorflows = op.startswith(("aten", "torch")), op.startswith("tf")
    if (is_torchs or "torch" in packages) and _TORCH not in called:
        statement = f"{imported(_TORCH)}({number})"
        places = [] if program.facts.ranks > 1 else list(at_start(statement, fault, program))
        places += [after_imports(script, statement) for script in program.scripts]
        found += [(is_torchs, change) for change in places[:1]]
    if (is_tensorflows or "tensorflow" in packages) and _TENSORFLOW not in called:
        statement = f"{imported(_TENSORFLOW)}({number})"  # which fails once anything has run
        found += [(is_tensorflows, after_imports(s, statement)) for s in program.scripts[:1]]
    for package, name in _VARIABLES.items():
        if package in packages:
            found.append((op.startswith(package), set_variables(program, **{name: str(number)})))
    found.append(
        (False, set_variables(program, **dict.fromkeys(_BLAS, str(number))).noting(_CAPPED))
    )
    yield from (change for _, change in sorted(found, key=lambda each: not each[0]))
