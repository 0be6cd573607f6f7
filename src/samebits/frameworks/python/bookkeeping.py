"""What differs between any two runs and is no result: timings and temporary names."""

from __future__ import annotations

import os
import re
import sys

_WHAT = r"fit|refit|score|start|started|end|stop|finish|train|training|eval|run|wall|cpu|total|init"
_TIMING = re.compile(
    rf"(?:.*_)?(?:(?:{_WHAT}|creation|execution)_?times?|elapsed(?:_\w+)?|timestamp|duration|pid"
    r"|(?:date)?time_(?:start|started|complete|end|taken)|(?:created|updated|started)_at)_?"
)
_RANDOM_NAME = re.compile(r"(?<![^/\\])tmp[a-z0-9_]{8}(?![^/\\.])")
_COMPONENT = re.compile(r"[^/\\]*")
_VARIABLES = ("TMPDIR", "TEMP", "TMP")
_AT_START = next(filter(None, map(os.environ.get, _VARIABLES)), "/tmp")


def is_timing(name: object) -> bool:
    """Tell whether a library's attribute or key of this name holds a timing or a timestamp."""
    return type(name) is str and _TIMING.fullmatch(name) is not None


def temporary_folder() -> str:
    """Return the system's temporary folder, with a separator at its end."""
    # `gettempdir` would write a file, and draw a random name for it.
    chosen = getattr(sys.modules.get("tempfile"), "tempdir", None)
    return (chosen if type(chosen) is str else _AT_START).rstrip(os.sep) + os.sep


def may_name_temporary(data: bytes) -> bool:
    """Tell quickly whether any of the strings that were encoded in `data` may need masking."""
    folder = temporary_folder()
    return b"tmp" in data or ("tmp" not in folder and os.fsencode(folder) in data)


def without_temporary_names(text: str) -> str:
    """Mask the parts of a path that are new in each run."""
    if os.sep in text and text.startswith(folder := temporary_folder()):
        text = folder + _COMPONENT.sub("*", text[len(folder) :], count=1)
    return _RANDOM_NAME.sub("*", text) if "tmp" in text else text
