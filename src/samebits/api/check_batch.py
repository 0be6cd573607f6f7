"""`samebits.check_batch`."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping
from contextlib import closing
from importlib import import_module
from typing import Any

from samebits.diagnose.batch_findings import add_findings
from samebits.errors import BadValueError, SamebitsError
from samebits.probe.session import FIRST_NAME, Session
from samebits.probe.settings import Settings
from samebits.report.fields import Fix
from samebits.report.model import Report


def check_batch(
    model: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    batch_dim: int = 0,
) -> Report:
    """Find what makes a sample's result depend on the batch that it is in.

    `args` is a tensor or a tuple of positional arguments. The model and the random state are left
    as they were.
    """
    if not callable(model):
        raise BadValueError(
            f"check_batch() needs a model or a function, not a {type(model).__name__}"
        )
    if type(batch_dim) is not int:
        raise BadValueError(f"batch_dim must be a whole number, not {batch_dim!r}")
    session = Session(Settings(), FIRST_NAME, began_with_process=False)
    with closing(session.patches):
        session.install()  # tries the private names, and keeps compilers out of our own functions
        # Only now, since importing samebits imports no framework.
        diagnosis = import_module("samebits.frameworks.torch.batch.diagnosis")
        inputs = diagnosis.Inputs(args if type(args) is tuple else (args,), kwargs or {}, batch_dim)
        try:
            test, repro = diagnosis.diagnose(model, inputs)
        except SamebitsError as error:
            return Report(reason=str(error))
        except Exception as error:
            return Report(reason=f"the model raised {error!r}\n{traceback.format_exc().strip()}")
    report = Report(verdict="identical", complete=True, runs_launched=test.calls)
    report.compared.processes, report.simulated = 1, diagnosis.rehearsal.is_on()
    report.compared.devices = sorted({str(row.device) for row in inputs.samples[0].values()})
    add_findings(report, [test])
    report.fix = Fix(None, "; ".join(test.fix), test.is_verified) if test.fix else None
    report._repro = repro if isinstance(repro, str) else repro.save
    return report
