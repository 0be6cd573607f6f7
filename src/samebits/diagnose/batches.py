"""`check --vary batch`: one more run, in which each model is tried on other batches."""

from __future__ import annotations

from samebits.diagnose.batch_findings import add_findings
from samebits.diagnose.fix import add_fix, verify
from samebits.diagnose.planner import Plan, Planner, Proposal
from samebits.remedies import Call
from samebits.remedies.modes import applied, effect_of
from samebits.report.model import Report
from samebits.run.experiment import Experiment, RunError
from samebits.trace.events import BatchTest, Note

_DROPOUT = "the program trains, so its models were tried on other batches with dropout off"


def vary_batches(planner: Planner, report: Report) -> Plan[None]:
    """Add to the report what depends on the batch, and to its fix what cures that."""
    trains = report.compared.steps > 0
    steering = planner.steering._replace(batch_test="training" if trains else "inference")
    experiment = Experiment("trying other batches", planner.modes, steering, "steps")
    try:
        run = yield from planner.carry_out(experiment, "--vary batch asks for it")
    except RunError as error:
        tests = [BatchTest([], [], False, str(error), 0, [])]
    else:
        tests = [test for process in run.processes for test in process.all(BatchTest)]
        notes = (note.text for process in run.processes for note in process.all(Note))
        report.notes += [note for note in dict.fromkeys(notes) if note not in report.notes]
    is_open = bool(report.findings) and report.fix is None  # another cause has no fix
    report.notes += [_DROPOUT] * trains
    add_findings(report, tests)
    failed = [test for test in tests if test.findings]
    planner.journal.remark("showed", f"{len(failed)} of {len(tests)} models depend on the batch")
    if not failed or planner.options.quick:
        return
    calls = [Call(statement) for test in failed for statement in test.fix]
    if is_open or not all(map(effect_of, calls)) or not all(test.is_verified for test in failed):
        if report.fix:
            report.fix.verified = False
            report.notes.append("the fix is not verified: it leaves the dependence on the batch")
        return
    planner.proposal = Proposal(
        applied(calls, planner.proposal.modes),
        planner.proposal.steering._replace(batch_test=steering.batch_test),
        frozenset(test.model for test in failed),
    )
    add_fix(report, planner, (yield from verify(planner)))
