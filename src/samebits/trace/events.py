"""What a trace holds, apart from the rows of operations.

Events are stored as arrays, so a new field goes last and has a default.

Annotations are not postponed here or in the probe's other named tuples: compiling them as strings
would add a fifth to the start of every probed Python.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from samebits.trace.sketch import Summary

STEP, SAVE = "step", "save"  # the operations of outcomes that mean the same in every framework
EXPORT = "export"  # the outcome of a model that is written as TorchScript or ONNX
KEPT = "kept"  # the operation of a `Kept` tensor's site
RESTORE = "restore"  # the operation of a site, without rows, that sets a global generator's state
BY_HAND = "by hand"  # in place of an optimizer's name
PASSES = "passes"  # the operation of a sketch that adds up raw gradients, not yet scaled or clipped
LOSS = "loss"  # the name of an output, where no module's is seen
ZOOM = "zoom"  # the outcome that gathers what a zoom saw
PRINT, WRITE = "print", "write"  # the operations of outputs
HOLD = "hold"  # the operation of a variable that a script holds at its end
RETURN = "return"  # the outcome of a checked function
LINE = "line"  # the operation of a `LineRun`
RETURNED, BRANCH = "<returned>", "<branch>"  # in place of the name of a `Value`
OUTSIDE = ""  # in place of the package that is `Called`
PRINTED = "-"  # the name of the printed text, among the files
LEARNED = "learned"  # in place of a dtype, for what is sent and derives from a parameter

Level = Literal["ops", "steps"]
Phase = Literal["setup", "data", "forward", "backward", "optimizer"]
Varies = Literal["no", "possibly", "yes"]
VARIES: tuple[Varies, ...] = "no", "possibly", "yes"
UnderFlag = Literal["raises", "fixed", "silent"]  # the framework's own switch for determinism
Scope = Literal[
    "framework",  # its version
    "setting",  # of the framework, on any device
    "cpu",  # bears on what a CPU computes
    "gpu",
    "program",  # its command and its source
    "library",
    "background",
]
# The parts of a `State`. All but the last are followed by a colon and a name.
GENERATOR, PARAMETERS, SAMPLE, OPTIMIZER, SCHEDULER, RATES, BATCH = (
    "generator",
    "parameters",  # all that an optimizer holds, before its first step only
    "sample",  # the smallest of them
    "optimizer",
    "scheduler",
    "rates",  # the learning rates of its groups, as text
    "batch",  # the indices that a loader last handed out
)
SketchKind = Literal[
    "initial",  # a parameter, when it was first seen
    "data",  # an argument of an outermost module
    "output",  # of a module
    "prediction",  # of an outermost module, without gradients
    "read",  # the values that one line read out or saved
    "gradient",  # as the optimizer found it
    "parameter",  # after the step
    "kept",  # see `Kept`
    "operation",  # one result
]
RowKind = Literal[
    "op",  # the result of a kernel
    "view",  # another look at existing memory
    "allocation",  # memory that nothing has written yet
    "arrival",  # values that no recorded operation wrote: from NumPy, a file, another process
    "inherited",  # values that a forked child got from its parent
    "generator",  # the state that a random operation drew from
    "patch",  # a block of memory after a write to part of it
    "sent",  # a rank's part in a collective; its key names the collective, its shape counts ranks
    "received",  # what the collective gave back
    "outcome",  # gathers the values behind an outcome
]


class Start(NamedTuple):
    """The first event of a process: which it is, and how it was recorded."""

    name: str  # the path of launches that led to this process; the same in every run
    pid: int
    born: int  # orders the processes of one machine
    level: Level
    digest: str  # the hash function
    python: str
    is_script: bool  # started on a file of the user's, rather than forked or a library's helper


class Role(NamedTuple):
    """What a process is for. The last one written holds, since ranks are set after start-up."""

    role: Literal["main", "loader", "pool"]
    rank: int


class World(NamedTuple):
    """A sign that the process has joined other ranks, which a whole trace must hold too."""

    ranks: int


class Worker(NamedTuple):
    """A sign that the process runs under an agent, which starts it anew if any rank fails."""

    slot: int  # its rank on its machine
    restart: int


class Node(NamedTuple):
    """The place of a recording among the several that make up a job."""

    job: str
    restart: int  # by the scheduler
    recordings: int = 1  # that the job has, at least
    rank: int | None = None  # if each of them is of one rank


class Site(NamedTuple):
    """A place where something happens. Other records refer to it by its position in the file."""

    op: str
    kind: RowKind
    file: str | None
    line: int | None
    library: str | None  # FILE:LINE, when the user's line reached the operation through a library
    module: str | None
    phase: Phase
    main_thread: bool


class Form(NamedTuple):
    """The dtype, shape and device of a value. Rows refer to it by its position in the file."""

    dtype: str
    shape: list[int]
    device: str


class Outcome(NamedTuple):
    """The parameters after a step, or a value that the program read or saved."""

    site: int
    digest: int
    at: int  # rows written so far; at the ops level the last of them is this outcome's own
    thread: int  # 0 is the main thread
    task: str | None  # which of a thread pool's tasks
    optimizer: str | None  # None for a value that the program read
    nth_step: int  # of this optimizer
    learned: bool  # derives from a parameter, or might
    steps: int  # finished in this process, this one included
    reads: int  # values read since the last step, as both levels count them
    lag: int = 0  # rows since a hand-written update, which is only noticed later

    @property
    def end(self) -> int:
        """The number of rows that belong to this step or to earlier ones."""
        return self.at - self.lag


class Kept(NamedTuple):
    """A buffer, an averaged weight or the like, which no step's outcome includes."""

    site: int  # whose `module` names the tensor
    digest: int
    at: int  # as of an outcome
    steps: int
    reads: int | None  # None at the program's end
    form: str
    has_changed: bool  # since it was first seen
    is_like_the_model: bool  # in its shape; else it may be a timer
    began: int | None  # its state when first seen, if part of it may never have been written


class Loss(NamedTuple):
    """The scalar from which a backward pass started."""

    step: int
    value: float


class Raised(NamedTuple):
    """An error that an operation raised, whether or not the program caught it."""

    site: int
    at: int
    error: str
    message: str


class Sighting(NamedTuple):
    """A use of something that can differ between runs, such as a clock or a generator."""

    cause: str
    source: str  # which generator, clock, file...; one source may be seen at many sites
    site: int
    step: int
    digest: int  # of everything seen from this source at this site so far
    detail: str
    is_early: bool = False  # the first came before the program's own first line
    entered: str = ""  # the libraries' functions between the user's line and the source


class ModelTensors(NamedTuple):
    """The rows that last wrote a model's parameters and buffers, by name, at its first call."""

    rows: dict[str, int]


class Repeat(NamedTuple):
    """What came of running an operation again and again on the same inputs."""

    site: int
    repeats: int
    distinct: int
    differing: int  # elements, in the result that differed most
    elements: int
    largest: float  # absolute difference
    ulps: int | None


class Hazard(NamedTuple):
    """Calls that would vary or raise on a GPU. Each event counts those since the last."""

    site: int
    calls: int
    varies: Varies
    under_flag: UnderFlag
    replaced: bool  # by the racy-kernel pin
    is_cured: bool  # by the settings that were in force
    when: str  # it varies


class Simulated(NamedTuple):
    """A sign that the CPU behaved as another device would."""

    device: str


class BatchFinding(NamedTuple):
    """One way in which a model's result for a sample depends on the rest of its batch."""

    cause: str
    op: str | None
    file: str | None
    line: int | None
    library: str | None
    module: str | None
    summary: str
    evidence: str
    advice: str
    at_op: float | None  # the largest absolute difference
    at_output: float
    is_located: bool


class BatchTest(NamedTuple):
    """What came of trying a model on other batches."""

    findings: list[BatchFinding]
    fix: list[str]  # statements
    is_verified: bool
    reason: str | None  # why it could not be told
    calls: int
    notes: list[str]
    model: str = ""


class Fact(NamedTuple):
    """Something about the environment that can affect numbers. Written again if it changes."""

    name: str
    value: str
    scope: Scope


class Source(NamedTuple):
    """Enough of a file of the user's to line it up with an edited copy, and not to read it."""

    file: str
    lines: list[int]  # see `sources.marks_of`


class State(NamedTuple):
    """What a checkpoint must restore, as a step found it: the parts that have changed."""

    step: int  # finished in this process before it; readers go by the order of the events
    parts: dict[str, int | str]


class Sketch(NamedTuple):
    """What one series of values came to in one step, in a few numbers: see `trace.sketch`."""

    kind: SketchKind
    name: str  # of the module or parameter; for a result, with its position after a colon
    step: int
    site: int
    shape: Sequence[int] = ()  # of a parameter, or of one of the rows that are summed
    eps: float = 0.0  # the spacing of its dtype at 1; 0 for integers
    is_part: bool = False  # the other ranks' are to be added to it
    rows: Sequence[int] = ()  # of the trace, which hold these values
    elements: int = 0
    squares: float = 0.0
    values: Sequence[float] = ()
    unbounded: int = 0
    settings: dict[str, float] | None = None  # of a gradient: its optimizer's, for this parameter

    @property
    def summary(self) -> Summary:
        """Its numbers alone."""
        return Summary(self.elements, self.squares, self.values, self.unbounded)


class Note(NamedTuple):
    """A remark for the report. One that begins with "warning: " is shown as a warning."""

    text: str


class Failure(NamedTuple):
    """Word that something went unrecorded, so the run cannot count as agreeing with another."""

    text: str


class Stopped(NamedTuple):
    """A process that the program itself signalled, as a pool does, or replaced by `exec`."""

    pid: int


class End(NamedTuple):
    """The last event of a process that was not killed."""

    error: str | None  # the uncaught exception or the failing exit status
    cut: bool  # the recording ended before the process did


class Output(NamedTuple):
    """A file that the run wrote, a variable that it ended with, or what one line printed."""

    name: str  # PRINTED, a path, or the variable's
    site: int
    process: str  # its name; empty for a file that something other than Python wrote
    form: Literal["stream", "lines", "keys", "variable"]  # how its pieces line up
    author: Literal["user", "library", "unknown"] = "user"
    is_on_a_timer: bool = False
    is_optional: bool = False  # another run may lack it for a good reason; a variable: it is shown
    is_on_main_thread: bool = True
    # Of a file, as it was last opened.
    steps: int = 0
    reads: int = 0
    is_growing: bool = False  # more may have been added, had the run gone on
    is_appended: bool = False  # to what an earlier run wrote
    is_opaque: bool = False  # its format is not known, so bookkeeping may be in its digest
    is_literal: bool = False  # the line prints text that stands in the source, and nothing else


class Piece(NamedTuple):
    """A line, a key or an array of an output."""

    output: int  # its position among the file's `Output` events
    key: int  # the digest of a key; a line's number; in a stream, the steps finished
    exact: int
    content: int  # the digest without bookkeeping
    words: int = 0  # in a stream, that of its words in any order; of a library's, without numbers
    label: str = ""  # only where text is kept
    text: str = ""


class Bookkeeping(NamedTuple):
    """A line of the user's that handles measurements of the run, in a way that matters."""

    site: int
    kind: Literal["tensor", "date"]  # it keeps them in a tensor, or gives a model today's date


class Readings(NamedTuple):
    """In a check, how often a line read a clock in all: a measure of the work that was done."""

    site: int
    number: int


class Seeded(NamedTuple):
    """In a run that tries a patch, a value that one of its seeds had."""

    stream: str  # within which no value may come twice
    digest: int


class PatchError(NamedTuple):
    """In a run that tries a patch, an error at one of its lines, which the program may catch."""

    file: str
    line: int
    message: str


class Launched(NamedTuple):
    """In a check, what a process was given by the shell or the script that started it."""

    script: str | None
    arguments: list[str]
    variables: dict[str, str]


class Traits:
    """The bits that describe a `Value`."""

    OPAQUE = 1  # part of its state cannot be read
    SAMPLED = 2  # it was too large to be digested in full
    TABLE = 4  # or an array
    ITERATOR = 8
    FILE = 16
    GENERATOR = 32  # the state of a global random generator
    PARAMETER = 64  # of the function, or a part of one
    SHARED = 128  # it is returned or changed in place, and so outlives the function


class Value(NamedTuple):
    """Something that a statement was given or made."""

    name: str  # as the statement writes it
    digest: int
    identity: int  # the same for one object, within its process
    traits: int
    holders: Sequence[int] = ()  # the identities of the objects through which it was reached


class Called(NamedTuple):
    """A library's function that a statement called, or something outside the program."""

    package: str
    name: str
    place: str | None = None  # FILE:LINE, if it is written in Python


class LineRun(NamedTuple):
    """In a zoom on the user's lines, one execution of a statement."""

    site: int
    last_line: int
    began: int  # nanoseconds, on a clock that all processes of a machine share
    ended: int
    outer: int  # when the execution began that this one is part of, or 0
    given: list[Value]
    made: list[Value]
    calls: list[Called]  # that its statement had not made before
    is_whole: bool  # every statement that it ran was looked at
    is_skipped: bool  # from here on the statement is not looked at; its values are only names


class Manifest(NamedTuple):
    """The launcher's summary of a finished run, by which a missing or shortened file shows."""

    command: list[str]
    status: int | None  # None when samebits ended the run
    sizes: dict[str, int]  # of each process's file
    problems: list[str]
    folder: str = ""  # in which the command began
    options: Sequence[str] = ()  # of `record`, as far as they steer the program
    commit: str | None = None
    inputs: Sequence[tuple[str, int]] = ()  # in a check, the files read and their fingerprints


# A frame's kind is its event's position here, so only append.
Event = (
    Start
    | Role
    | Site
    | Form
    | Outcome
    | Loss
    | Raised
    | Sighting
    | Repeat
    | Note
    | Failure
    | Stopped
    | End
    | Manifest
    | Hazard
    | Simulated
    | BatchTest
    | Fact
    | Source
    | State
    | World
    | Worker
    | Node
    | Output
    | Piece
    | Bookkeeping
    | Launched
    | Readings
    | ModelTensors
    | Kept
    | LineRun
    | Seeded
    | PatchError
    | Sketch
)
EVENT_TYPES: tuple[type[Event], ...] = get_args(Event)
