"""What to tell the users of each library. A test proves each row against the real library."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple


class Row(NamedTuple):
    """Advice for a cause in a package, where the code matches a pattern."""

    cause: str
    package: str
    pattern: str
    advice: str


ROWS = (
    Row("library-call", "polars", r"\.group_by\(", "pass `maintain_order=True` to `group_by`"),
    Row("library-call", "duckdb", r"(?i)group by", "end the query with `order by`"),
    Row("library-call", "xgboost", "gblinear", 'pass `updater="coord_descent"`'),
)


def advice_for(cause: str, packages: Collection[str], code: str) -> str | None:
    """Return the advice of the first row that fits, or None. The likeliest package comes first."""
    rows = (row for package in packages for row in ROWS if row[:2] == (cause, package))
    return next((row.advice for row in rows if re.search(row.pattern, code)), None)
