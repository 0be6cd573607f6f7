"""Tells from the user's source which expressions are measurements of the run itself.

A measurement is a reading of a clock, of memory use, of a process id or of a fresh name, and what
arithmetic, statistics and formatting make of it. Anything else that is done with one, such as
seeding, indexing or calling a model, gives data.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable, Iterable
from enum import IntFlag
from functools import cache, reduce
from operator import or_

from samebits.outputs import patterns
from samebits.outputs.definitions import (
    FIELD,
    RESULT,
    Definitions,
    Slot,
    Value,
    arguments_of,
    field_of,
    name_of,
    text_of,
)
from samebits.registry import FRAMEWORKS


class Origin(IntFlag):
    """What an expression may hold. A constant has none of these."""

    NONE = 0
    DATA = 1
    MEASURED = 2
    MIXED = 3
    TENSOR = 4  # a measurement that is kept in a framework
    DATE = 8
    INSTANT = 16  # an id or a clock's reading, rather than an amount
    TIMER = 32  # whether a measurement has passed some limit
    SETTING = 64  # an argument or a fact about the machine, as it was given
    PRESENCE = 128  # whether a file is there

    @property
    def is_measured(self) -> bool:
        """Whether it is a measurement and nothing else."""
        return self & Origin.MIXED == Origin.MEASURED

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it holds measurements or settings, and no data."""
        return bool(self & (Origin.MEASURED | Origin.SETTING)) and not self & Origin.DATA

    @property
    def is_data(self) -> bool:
        """Whether no measurement bears on it, and it is not a mere setting."""
        return not (self & Origin.MEASURED or self.is_bookkeeping)


_SOURCES = {
    Origin.MEASURED | Origin.DATE: (
        r"datetime\.(datetime|date)\.(now|utcnow|today)|time\.(strftime|ctime|asctime|localtime|"
        r"gmtime)|pandas\.Timestamp\.(now|today|utcnow)|(arrow|pendulum)\.(utc)?now"
    ),
    Origin.MEASURED | Origin.INSTANT: (
        r"time\.(time|monotonic|perf_counter|process_time|thread_time|clock_gettime)(_ns)?|"
        r"timeit\.default_timer|os\.getp?pid|threading\.get_(ident|native_id)|"
        r"uuid\.uuid[1467]|secrets\.token_(hex|urlsafe)"
    ),
    Origin.MEASURED: (
        r"(timeit|psutil|tracemalloc|resource|tempfile|pynvml|GPUtil|cProfile|pstats|"
        r"torch\.(autograd\.)?profiler|torch\.utils\.benchmark|torch\.cuda\.Event)(\..*)?|"
        r"os\.(times|getloadavg|path\.get[acm]time)|shutil\.disk_usage|"
        r"socket\.gethostname|platform\.node|gc\.(collect|get_count|get_stats)|"
        r"random\.getstate|numpy\.random\.get_state|torch\.(\w+\.)?get_rng_state(_all)?|"
        r"threading\.current_thread|multiprocessing\.current_process|triton\.testing\.do_bench|"
        r"(torch|tensorflow|jax)\..*\b\w*(memory_(allocated|reserved|stats|summary|info)|"
        r"mem_get_info|utilization)"
    ),
    Origin.SETTING: (
        r"sys\.(argv|version|executable|platform)|platform\..*|os\.(getcwd|cpu_count)|"
        r"\w+\.(__version__|version\.\w+)|multiprocessing\.cpu_count|"
        r"torch\.(get_num_\w*threads|device|cuda\.(get_device_\w+|device_count|is_available))"
    ),
}
_FRESH_NAME = Origin.MEASURED | Origin.INSTANT
_NAMES_A_RUN = re.compile(r"(?i)(run|exp|experiment|job|session)_?(name|id|tag)|(nick|code)name")
_MAKE_TEXT = {"choice", "choices", "sample", "hex"}
_PARSERS = {"parse_args", "parse_known_args", "parse_args_into_dataclasses"}
_WITH_TIMINGS = {"cross_validate", "cv_results_", "learning_curve", "trials_dataframe"}
_GENERATORS = {"default_rng", "RandomState"}
# They measure nothing unless one of the sources above asks them to.
_NEVER_MEASURE = {
    "numpy",
    "pandas",
    "polars",
    "pyarrow",
    "scipy",
    "matplotlib",
    "networkx",
    "numba",
}
_NEVER_MEASURE |= sys.stdlib_module_names - {"subprocess", "importlib", "runpy", "ctypes"}
_MEASURING_METHODS = {
    "elapsed_time",
    "memory_stats",
    "st_mtime",
    "st_ctime",
    "st_atime",
    "pid",
    "getsockname",
}
# They give a measurement from measurements, whoever provides them.
_KEEPERS = re.compile(
    r"(nan)?(sum|mean|median|min|max|std|var|percentile|quantile)|fmean|f?sum|p?stdev|average|"
    r"quantiles|cumsum|diff|abs|round|ceil|floor|sqrt|divmod|int|float\d*|str|repr|hex|format|"
    r"join|list|tuple|dict|set|sorted|sort|reversed|deque|(as_?)?(array|tensor)|from_numpy|constant|"
    r"stack|cat|concatenate|Series|DataFrame|timedelta|Timedelta|fromtimestamp|dumps|deepcopy|copy|"
    r"Path|abspath|basename|dirname|realpath|listdir|zip|items|values|get|pop|asdict|vars|\w*Tensor"
)
_EMPTY = re.compile(r"zeros|empty|full|(default)?dict|list|set|deque|[A-Z]\w*")
_TRANSFERS = {"get", "recv", "result", "get_nowait"}  # from another thread or process
_MAPPERS = {"map", "imap", "imap_unordered", "starmap", "apply", "submit"}
_HAND_ON = {"list", "sorted", "reversed", "as_completed", "tqdm"}
_LOOKS = {"exists", "lexists", "isfile", "isdir", "is_file", "is_dir"}
_LISTINGS = {"glob", "listdir", "iterdir"}
_READERS = "read", "open"  # of a path with a fresh name
_LIMITS = ast.Lt, ast.LtE, ast.Gt, ast.GtE
_DEEPEST, _MOST_HOPS = 80, 6


class Origins:
    """The origin of each expression in a program."""

    def __init__(
        self, definitions: Definitions, is_doubtful: Callable[[str], bool] = patterns.is_label
    ) -> None:
        """`is_doubtful` tells by a name whether what a library provides may be a measurement."""
        self.definitions, self._is_doubtful = definitions, is_doubtful
        self._known: dict[Slot, Origin] = {}
        self._open: list[Slot] = []  # worked out on the way to the one that was asked for
        self._source = cache(self._find_source)
        self._depth = 0
        nodes = [node for node in definitions.parents if isinstance(node, ast.expr)]
        self.has_measurements = any(self._source(node) for node in nodes)
        # Else a column called "duration" is data, like any other.
        self.may_measure = (
            not definitions.is_complete
            or any(self._source(node) & Origin.MEASURED for node in nodes)
            or any((text_of(node) or "").startswith("/proc") for node in nodes)
            or not definitions.packages() <= _NEVER_MEASURE
        )

    def of(self, node: ast.expr) -> Origin:
        """Return the origin of an expression."""
        if self._depth > _DEEPEST:
            return Origin.MIXED
        self._depth += 1
        origin = self._source(node) or self._work_out(node)
        self._depth -= 1
        return origin

    def of_all(self, nodes: Iterable[ast.expr]) -> Origin:
        """Return what any of the expressions may hold."""
        return _union(map(self.of, nodes))

    def of_slot(self, slot: Slot) -> Origin:
        """Return the origin of all that is put into a slot."""
        if slot not in self._known:
            is_outermost = not self._open
            self._open.append(slot)
            self._known[slot] = Origin.NONE  # for `total = total + x`
            self._known[slot] = self._of_values(slot)
            if is_outermost:  # those in a circle took each other for empty
                for each in self._open[:0:-1]:
                    self._known[each] = self._of_values(each)
                self._open.clear()
        return self._known[slot]

    def of_field(self, name: str) -> Origin | None:
        """Return the origin of a key or an attribute, or None if the source never sets it."""
        slot = Slot(FIELD, name)
        return self.of_slot(slot) if slot in self.definitions.values else None

    def depends_on_a_file(self, node: ast.AST) -> bool:
        """Tell whether it takes an error, or a file being there or not, for a node to run."""
        return any(
            isinstance(around, ast.ExceptHandler)
            or (isinstance(around, (ast.If, ast.IfExp)) and self.of(around.test) & Origin.PRESENCE)
            for around in self.definitions.ancestors(node)
        )

    def _of_values(self, slot: Slot) -> Origin:
        if _NAMES_A_RUN.fullmatch(slot.name):  # however it was made up
            return _FRESH_NAME
        values = self.definitions.values.get(slot, [])
        values = [v for v in values if v.bearing != "attribute" or self._of_value(v)]
        origin = _union(map(self._of_value, values))
        if values and all(isinstance(value.part, ast.Constant) for value in values):
            if all(self.depends_on_a_file(value.node) for value in values):
                return Origin.SETTING  # as in `source = "cache"`
            return Origin.DATA if values[1:] else Origin.NONE
        # Data may choose among constants and settings, shuffle them, or raise a counter.
        return (_computed(origin) if values[1:] else origin) or Origin.DATA

    def _of_value(self, value: Value) -> Origin:
        node, element, bearing = value
        origin = self.of(node) if element is None else self._of_element(node, element)
        if bearing == "attribute":
            return origin & Origin.DATA
        if bearing == "handed":
            return Origin.MIXED if origin & Origin.MEASURED else Origin.NONE
        return origin

    def _of_element(self, whole: ast.expr, element: int) -> Origin:
        """Return the origin of one place in a tuple, or in each tuple of a collection."""
        origin, hops, pending = Origin.NONE, {whole: 0}, [whole]
        for node in pending:  # each once, since many functions may share a name
            if (own := self._of_own_element(node, element)) is not None:
                origin |= own
            elif hops[node] >= _MOST_HOPS or (makers := self._makers_of_tuples(node)) is None:
                origin |= self.of(node)
            else:
                new = [maker for maker in makers if maker not in hops]
                hops |= dict.fromkeys(new, hops[node] + 1)
                pending += new
        return origin

    def _of_own_element(self, node: ast.expr, element: int) -> Origin | None:
        if isinstance(node, ast.Tuple) and element < len(node.elts):
            return self.of(node.elts[element])
        if isinstance(node, ast.Call):
            name = name_of(node.func)
            if name == "zip" and element < len(node.args):
                return self.of(node.args[element])
            if name in ("enumerate", "items") and not element:
                return Origin.DATA
            if name == "enumerate" and node.args:
                return self.of(node.args[0])
        return None

    def _makers_of_tuples(self, node: ast.expr) -> list[ast.expr] | None:
        slots: list[Slot] = []
        match node:
            case ast.Name():
                slots = self.definitions.slots(node)
            case ast.List(elts=items):
                return items
            case ast.ListComp(elt=item):
                return [item]
            case ast.Call(func=ast.Attribute(value=future, attr="result")):
                return [future]
            case ast.Call(func=callee, args=[items, *_]) if name_of(callee) in _HAND_ON:
                return [items]
            case ast.Call():
                slots = [Slot(RESULT, _callee_of(node))]
        values = [value for slot in slots for value in self.definitions.values.get(slot, ())]
        is_plain = all(value.element is None and value.bearing == "held" for value in values)
        return [value.node for value in values] if values and is_plain else None

    def _find_source(self, node: ast.expr) -> Origin:
        if isinstance(node, ast.Attribute) and node.attr in _MEASURING_METHODS:
            return Origin.MEASURED
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "id":
            return Origin.MEASURED
        if name_of(node.func if isinstance(node, ast.Call) else node) in _WITH_TIMINGS:
            return Origin.MIXED
        if isinstance(node, ast.Call) and name_of(node.func) in _PARSERS:
            return Origin.SETTING
        if isinstance(node, ast.Call) and name_of(node.func) in _LOOKS:
            return Origin.SETTING | Origin.PRESENCE
        if dotted := self.definitions.dotted(node):
            found = (origin for origin, names in _SOURCES.items() if re.fullmatch(names, dotted))
            return next(found, Origin.NONE)
        return Origin.NONE

    def _work_out(self, node: ast.expr) -> Origin:
        match node:
            case ast.Constant() | ast.Lambda():
                return Origin.NONE
            case ast.Name(id=name):
                if slots := self.definitions.slots(node):
                    return _union(map(self.of_slot, slots))
                if name in self.definitions.functions:  # handed to a pool, say
                    return _as_data(self.of_slot(Slot(RESULT, name)))
                return self._unknown(name)
            case ast.Attribute() | ast.Subscript():
                return self._of_part(node)
            case ast.Call():
                return self._of_call(node)
            case ast.BinOp():
                return self._of_arithmetic(node)
            case ast.Compare():
                sides = [node.left, *node.comparators]
                timer = Origin.TIMER if self._is_past_a_limit(node) else Origin.NONE
                return _as_data(self.of_all(sides)) | timer
            case ast.IfExp(test=test, body=one, orelse=other):
                is_setting = self.of(test) & Origin.PRESENCE or self.of(test) == Origin.SETTING
                otherwise = Origin.SETTING if is_setting else Origin.DATA
                return _computed(self.of_all([one, other])) or otherwise
            case ast.Dict(values=parts):
                return self.of_all(parts)
            case ast.DictComp(value=part) | ast.ListComp(elt=part) | ast.GeneratorExp(elt=part):
                return self.of(part)
            case ast.FormattedValue(value=part) | ast.NamedExpr(value=part):
                return self.of(part)
        return self.of_all(n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr))

    def _is_past_a_limit(self, test: ast.Compare) -> bool:
        """Tell `elapsed > 30`, which holds now and then, from `elapsed < 30`, which mostly does."""
        if not isinstance(test.ops[0], _LIMITS):
            return False
        sides = test.left, test.comparators[0]
        larger, smaller = sides if isinstance(test.ops[0], (ast.Gt, ast.GtE)) else sides[::-1]
        is_now = any(self._source(n) for n in ast.walk(smaller) if isinstance(n, ast.expr))
        return self.of(larger).is_measured and not (is_now or _is_zero(smaller))

    def _of_part(self, node: ast.Attribute | ast.Subscript) -> Origin:
        whole, field = self.of(node.value), field_of(node)
        index = self.of(node.slice) if isinstance(node, ast.Subscript) else Origin.NONE
        if index & Origin.MEASURED:
            return Origin.MIXED
        if field is None:
            return (_computed(whole) or Origin.DATA) if index else whole
        own = self.of_field(field)
        if whole.is_measured and own != Origin.DATA:
            return whole
        if whole == Origin.SETTING and own is None:
            return whole
        return (whole & Origin.MIXED) | self._unknown(field) if own is None else own

    def _of_call(self, call: ast.Call) -> Origin:
        name, given = name_of(call.func), self.of_all(arguments_of(call))
        dotted = self.definitions.dotted(call.func)
        is_method = isinstance(call.func, ast.Attribute) and not dotted
        receiver = self.of(call.func.value) if is_method else Origin.NONE  # type: ignore[attr-defined]
        if source := self._source(call.func):
            return source
        if name in _MAKE_TEXT and self._is_of_the_system(call):
            return _FRESH_NAME
        if name == "len":  # of a listing, it numbers the run
            is_listing = not _LISTINGS.isdisjoint(map(name_of, ast.walk(call)))
            return Origin.SETTING if is_listing else Origin.DATA
        result = Slot(RESULT, _callee_of(call))
        own = self.of_slot(result) if result in self.definitions.values else None
        if name == "encode" and receiver & Origin.MEASURED:  # the next stop may be a model
            return receiver | Origin.DATA
        if receiver.is_measured and own != Origin.DATA and not name.startswith(_READERS):
            return receiver | (given & Origin.DATA if name in ("format", "join") else Origin.NONE)
        if own is not None:
            return own
        if (shown := self.of_all(self.definitions.shown_attributes(name))).is_measured:
            return shown
        if not is_method and (alias := self.of(call.func)).is_measured:
            return alias
        if is_method and name in _TRANSFERS and not call.args and self.has_measurements:
            return Origin.MIXED
        is_empty = not (given & Origin.MEASURED or (name[:1].isupper() and given))
        if _EMPTY.fullmatch(name) and is_empty:
            return given if _KEEPERS.fullmatch(name) else Origin.NONE
        if _KEEPERS.fullmatch(name):
            kept = receiver | (self.of(call.args[0]) if _takes_settings(call) else given)
            is_tensor = dotted.partition(".")[0] in FRAMEWORKS and kept.is_measured
            return (kept or Origin.DATA) | (Origin.TENSOR if is_tensor else Origin.NONE)
        return _as_data(receiver | given) | self._unknown(name)

    def _unknown(self, name: str) -> Origin:
        """What a library provides is data, though its name may raise a doubt."""
        is_doubtful = self.may_measure and self._is_doubtful(name) and name not in _GENERATORS
        return Origin.MIXED if is_doubtful else Origin.DATA

    def _is_of_the_system(self, call: ast.Call) -> bool:
        """Whether a call makes text from literals, with entropy that is meant to escape seeds."""
        owner = self._spelled_out(getattr(call.func, "value", call.func))
        maker = self.definitions.dotted(owner.func if isinstance(owner, ast.Call) else owner)
        choices = [self._spelled_out(each) for each in call.args[:1]]
        is_text = all(
            self.definitions.dotted(word).startswith("string.") or text_of(word)
            for each in choices
            for word in getattr(each, "elts", [getattr(each, "left", each)])
        )
        return is_text and maker.startswith(("secrets", "random.SystemRandom", "os.urandom"))

    def _spelled_out(self, node: ast.expr) -> ast.expr:
        """Return what a variable is set to, if that happens in one place only."""
        slots = self.definitions.slots(node)
        values = [value for slot in slots for value in self.definitions.values[slot]]
        return values[0].part if len(values) == 1 else node

    def _of_arithmetic(self, node: ast.BinOp) -> Origin:
        left, right = self.of(node.left), self.of(node.right)
        if text_of(node.left) is None and text_of(node.right) is None:  # else it builds a name
            left, right = _computed(left), _computed(right)
        both, is_text = left | right, isinstance(node.left, (ast.Constant, ast.JoinedStr))
        is_column = isinstance(node.right, ast.Subscript) and right == Origin.DATA
        if isinstance(node.op, ast.Sub) and left & Origin.DATE and is_column:
            return Origin.DATA  # an age, as a feature
        if isinstance(node.op, ast.Sub) and left & right & Origin.MEASURED:
            return both & ~Origin.INSTANT
        if isinstance(node.op, (ast.Add, ast.Sub)) or (isinstance(node.op, ast.Mod) and is_text):
            return both
        if isinstance(node.op, (ast.Mult, ast.Div, ast.FloorDiv)):
            # A rate or an estimate of the time left is still a measurement.
            parts = [part for part in (left, right) if part.is_measured]
            return _union(parts) if parts and not both & Origin.INSTANT else both
        is_duration = left.is_measured and not both & (Origin.INSTANT | Origin.DATE)
        return both if is_duration or not both else _as_data(both)


def _union(origins: Iterable[Origin]) -> Origin:
    return reduce(or_, origins, Origin.NONE)


def _computed(origin: Origin) -> Origin:
    """What is worked out from a setting is data."""
    return origin & ~Origin.SETTING | Origin.DATA if origin & Origin.SETTING else origin


def _as_data(origin: Origin) -> Origin:
    return origin & Origin.MEASURED | Origin.DATA


def _callee_of(call: ast.Call) -> str:
    """Name the function whose results a call gives, be that through a pool."""
    return name_of(call.args[0] if name_of(call.func) in _MAPPERS and call.args else call.func)


def _is_zero(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value == 0


def _takes_settings(call: ast.Call) -> bool:
    """Whether only the first argument is a value, as in `round(x, digits)`."""
    several = "min", "max", "join", "format", "dict", "Path", "zip", "get", "timedelta"
    return bool(call.args) and name_of(call.func) not in several
