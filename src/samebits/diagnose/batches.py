"""`check --vary batch`: one more run, in which each model is tried on other batches."""

from __future__ import annotations

from samebits.causes.lab import Lab, RunError
from samebits.diagnose.fix import Prescription
from samebits.probe.settings import Pin
from samebits.report.batch import add_findings
from samebits.report.model import Report
from samebits.trace.events import EVAL, INVARIANT, BatchTest, Note

_DROPOUT = "the program trains, so its models were tried on other batches with dropout off"


def vary_batches(report: Report, lab: Lab, prescription: Prescription, quick: bool) -> None:
    trains = report.compared.steps > 0
    purpose = {"batch_test": "training" if trains else "inference"}
    try:
        run = lab.run("trying other batches", lab.settings._replace(level="steps", **purpose))  # type: ignore[arg-type]
    except RunError as error:
        tests = [BatchTest([], [], False, str(error).splitlines()[0], 0, [])]
    else:
        tests = [test for process in run.processes for test in process.all(BatchTest)]
        notes = (note.text for process in run.processes for note in process.all(Note))
        report.notes += [note for note in dict.fromkeys(notes) if note not in report.notes]
    is_open = bool(report.findings) and report.fix is None  # another cause has no fix
    report.notes += [_DROPOUT] * trains
    add_findings(report, tests)
    failed = [test for test in tests if test.findings]
    if not failed or quick:
        return
    statements = {statement for test in failed for statement in test.fix}
    # No command can put a model into evaluation mode.
    if is_open or EVAL in statements or not all(test.is_verified for test in failed):
        if report.fix:
            report.fix.verified = False
            report.notes.append("the fix is not verified: it leaves the dependence on the batch")
        return
    prescription.is_batch_invariant = INVARIANT in statements
    prescription.add([Pin("racy-kernel")] * bool(statements - {INVARIANT}))
    prescription.conditions |= purpose
    prescription.failed_models = {test.model for test in failed}
    prescription.propose(report)
