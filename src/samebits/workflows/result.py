"""What a workflow hands to the command or the function that called it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from samebits.compare import Comparison
from samebits.compare.figures import figures_of
from samebits.diagnose.evidence import Evidence
from samebits.report.figures import Figures, RunEntry, Sizes
from samebits.report.model import Report


class Result(NamedTuple):
    """A report, and what its page shows besides."""

    report: Report
    comparison: Comparison | None = None  # that the report describes
    runs: Sequence[RunEntry] = ()
    evidence: Evidence = Evidence()  # for a patch
    sizes: Sizes | None = None
    is_interrupted: bool = False

    def page(self) -> str:
        """Render the HTML page. The traces must still be there."""
        from samebits.report.page import render  # which few need, and is slow to import

        figures = figures_of(self.comparison) if self.comparison else Figures()
        return render(self.report, figures._replace(sizes=self.sizes), self.runs)
