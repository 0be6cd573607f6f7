"""Nothing to watch: every trace already holds the errors that operations raise."""

from samebits.probe.session import Session


class Inside:
    def __init__(self, session: Session) -> None:
        pass
