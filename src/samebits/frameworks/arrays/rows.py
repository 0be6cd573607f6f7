"""Records a framework's calls and outcomes, and notes on each array the row that made it."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samebits.frameworks.arrays.content import Content, Host
from samebits.frameworks.arrays.sketches import Sketches
from samebits.probe import sites
from samebits.probe.recorder import Author, Recorder
from samebits.probe.session import Session
from samebits.probe.sites import Where
from samebits.trace import digest, events
from samebits.trace.events import Phase, RowKind
from samebits.trace.sketch import HALVES


class Origin(NamedTuple):
    """An operation's name, with the line, phase and module in which it was called."""

    op: str
    where: Where
    phase: Phase
    module: str | None = None


class Value(NamedTuple):
    """What is noted on an array: the row that holds it, and its digest."""

    row: int
    digest: int
    learned: bool  # derives from a parameter, or might
    where: Where
    owner: Recorder  # whose row it is


class Call:
    """One call of an operation, with its sites in the trace.

    It is made in the calling thread, though it may be written later and by another.
    """

    __slots__ = "arrivals", "key", "origin", "recorder", "site"

    def __init__(
        self, recorder: Recorder, origin: Origin, key: int = 0, kind: RowKind = "op"
    ) -> None:
        op, where, phase, module = origin
        self.recorder, self.origin = recorder, origin
        self.key = key  # digest of the operation and its arguments other than arrays
        self.site = recorder.site(op, kind, where, module, phase)
        self.arrivals = recorder.site(op, "arrival", where, module, phase)


class Quiet(threading.local):
    """A context for our own work: the thread is not recorded, and the program sees no error."""

    depth = 0

    def __init__(self, session: Session) -> None:
        self._session = session

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self.depth -= 1
        if isinstance(error, Exception):
            self._session.fail(error)
        return isinstance(error, Exception)


class Provenance:
    """The writer of rows and outcomes, which links each input to the row that made it."""

    def __init__(
        self, session: Session, content_of: Callable[[Any], Content], on_host: Callable[[Any], Host]
    ) -> None:
        self.session = session
        self.content_of = content_of
        self.has_rows = session.recording.level == "ops"
        self.quiet = Quiet(session)
        self.sketches = Sketches(session, on_host, self._row_of)
        self._learned_outcomes: deque[int] = deque(maxlen=256)
        self._numpy_has_learned = False
        self._optimizers: dict[object, str] = {}
        self._steps: Counter[str] = Counter()

    def recorder(self) -> Recorder | None:
        """Return the recorder, if what this thread does now is the program's work and is wanted."""
        recorder = self.session.recorder
        is_wanted = recorder is not None and recorder.active and not self.quiet.depth
        return recorder if is_wanted and not sites.is_called_back() else None

    def unwatched(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Make a call of the program's without recording the operations inside it."""
        self.quiet.depth += 1
        try:
            return function(*args, **kwargs)
        finally:
            self.quiet.depth -= 1

    def known(self, array: Any) -> Value | None:
        """Return what the present recorder has noted on the array, if anything."""
        value: Value | None = getattr(array, "_samebits", None)
        return value if value and value.owner is self.session.recorder else None

    def _row_of(self, array: Any) -> int | None:
        return value.row if self.has_rows and (value := self.known(array)) else None

    def read(self, call: Call, array: Any) -> Value:
        """Return the value of an input, and write its row now if no recorded call made it."""
        if (value := self.known(array)) is None:
            value = array._samebits = self.arrive(call, self.content_of(array))
        return value

    def reread(self, call: Call, array: Any) -> Value:
        """Digest an array afresh for an outcome, and write a new row unless its own matches."""
        content, value = self.content_of(array), self.known(array)
        if value and content.digest in (value.digest, None):
            return value
        is_constant = value is None and self.has_rows and not content.shape
        return self.arrive(call, content, learned=value.learned if value else not is_constant)

    def arrive(self, call: Call, content: Content, learned: bool = False) -> Value:
        """Record a value that no recorded call made, and guess whether it derives from a parameter.

        Only a number or a list of numbers, such as timings, is taken to be no parameter.
        """
        axes, found = len(content.shape), content.digest or 0
        learned |= (
            axes > 1 or (axes == 1 and self._numpy_has_learned) or found in self._learned_outcomes
        )
        learned |= content.digest is None or (axes > 0 and not call.recorder.mark.steps)
        row = 0
        form = call.recorder.form(*content[1:])
        if self.has_rows:
            row = call.recorder.row(call.arrivals, form, 0, found, ())
        return Value(row, found, learned, call.origin.where, call.recorder)

    def write(
        self,
        call: Call,
        inputs: Sequence[Value],
        outputs: Sequence[Any],
        learned: bool = False,
        draws: bool = False,
    ) -> None:
        """Write a row for each output of a call, and note it on that output.

        `learned` marks the outputs as derived from a parameter, and `draws` the call as random.
        """
        recorder, (op, where, phase, module) = call.recorder, call.origin
        rows = [value.row for value in inputs]
        learned = learned or phase == "backward" or any(value.learned for value in inputs)
        contents = [self.content_of(output) for output in outputs]
        if draws and contents:  # the generator cannot be read, so what it gave stands for it
            site = recorder.site(op, "generator", where, module, phase)
            rows.append(recorder.row(site, recorder.form("generator"), 0, contents[0][0] or 0, ()))
        for position, (output, content) in enumerate(zip(outputs, contents, strict=True)):
            key, found = call.key ^ position, content.digest
            if found is None:
                found = digest.of_call(key, [value.digest for value in inputs])
            if content.dtype in HALVES:
                self.sketches.computes_in([content.dtype])
            form = recorder.form(*content[1:])
            row = recorder.row(call.site, form, key, found, rows, position > 0)
            output._samebits = Value(row, found, learned, where, recorder)

    def outcome(self, origin: Origin, arrays: Sequence[Any], stand_in: int | None = None) -> None:
        """Record arrays that the program reads out of the framework, saves or returns.

        A data worker's are skipped, since they count where they arrive. A `stand_in` is a digest
        for what is out of sight, such as that of a compiled program that prints.
        """
        if (recorder := self.recorder()) is None or recorder.role.role == "loader":
            return
        with self.quiet:
            call = Call(recorder, origin, kind="outcome")
            values = [self.reread(call, array) for array in arrays]
            if stand_in is not None:
                values.append(self.arrive(call, Content(stand_in, "program"), learned=True))
            learned = origin.op == "return" or any(value.learned for value in values)
            if learned:
                self._learned_outcomes.extend(value.digest for value in values)
                self._numpy_has_learned |= any(len(getattr(a, "shape", ())) for a in arrays)
            found = digest.of_values([value.digest for value in values])
            recorder.outcome(call.site, found, [value[:2] for value in values], learned=learned)
            if learned and stand_in is None:
                self.sketches.read(origin.op, call.site, arrays)
        if origin.op != events.SAVE:
            recorder.stop_after_read()

    def step(
        self,
        call: Call,
        optimizer: object,
        parameters: Sequence[Value],
        author: Author | None = None,
        is_ordered: bool = True,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """Record the parameters after an optimizer's step, and stop the run if that is due.

        `optimizer` is anything that tells this series of steps from the others. `then` is called
        between the outcome and the stop.
        """
        name = self._optimizers.setdefault(optimizer, f"optimizer #{len(self._optimizers) + 1}")
        self._steps[name] += 1
        digests = [value.digest for value in parameters]
        call.recorder.outcome(
            call.site,
            digest.of_values(digests if is_ordered else sorted(digests)),
            [value[:2] for value in parameters],
            optimizer=name,
            nth_step=self._steps[name] - 1,
            author=author,
        )
        then()
        call.recorder.stop_if_due()


def step_call(recorder: Recorder, where: Where) -> Call:
    """Return the call under which an optimizer's step at this line is recorded."""
    return Call(recorder, Origin(events.STEP, where, "optimizer"), kind="outcome")
