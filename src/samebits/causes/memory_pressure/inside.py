"""Nothing to watch: every trace already holds the errors that operations raise."""

from samebits.probe.session import Session


class Inside:
    """An empty stand-in, since the session starts an `Inside` for every cause."""

    def __init__(self, session: Session) -> None:
        pass
