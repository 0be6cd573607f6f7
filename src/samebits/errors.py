"""The errors that samebits raises on purpose."""


class SamebitsError(Exception):
    """A problem whose message is written for the user."""


class TraceError(SamebitsError):
    """A trace is missing, cut, corrupt or of a newer format."""


class DamageError(TraceError):
    """What came before the damage may still be sound."""


class BadValueError(SamebitsError, ValueError):
    """An argument or an option has a value that cannot be used."""


def origin_of(error: Exception) -> str:
    """Name an unexpected error and the line that raised it, for a bug report."""
    import traceback

    last = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {last.filename}:{last.lineno}"
