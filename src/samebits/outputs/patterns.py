"""What bookkeeping looks like, for text whose origin the user's source does not show."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]

NUMBER = r"(?:[-+]?(?:\d+(?:,\d{3})*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
DECIMAL = r"(?<![\w.])(?:[-+]?\d*\.\d+(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+|nan|inf)(?![\w.]\w)"

_LABELS = re.compile(
    r"(^| )(times?|timings?|timestamp|(run|wall|cpu|up|date|mod)time|elapsed|durations?|latency|"
    r"latencies|eta|seconds|secs?|ms|ns|speed|throughput|fps|sps|mfu|date|started|finished|took|"
    r"(created|updated|started|finished|ended) (at|on)|memory|mem|rss|vram|ram|[mg]i?b|p?pid|port|"
    r"host(name)?|uuid|run (id|name)|object id|rng|(rng|random) states?|per (s|sec|second))"
    r"( (s|us|min|max|mean|avg|std|median|total|p\d\d|taken|spent|left|remaining|used|usage|peak|"
    r"allocated|reserved|start|end|complete|per \w+))*$"
)
_TIME_UNIT = r"(?:[mµun]?s|[mu]?secs?|(?:milli|micro)?seconds?|mins?|minutes?|h|hrs?|hours?)"
_UNIT = (
    rf"(?:[kKMG]?\s?[A-Za-z]{{0,12}}\s?(?:/|per )\s?{_TIME_UNIT}|{_TIME_UNIT}(?:/\w+)?|"
    r"[kKMGT]i?B|fps|FPS|[GT]FLOPS?)\b(?![:=])(?!(?<=min)\s+[-\d])"
)
_DAY = 86400
_CLOCK = r"\d{1,3}:\d\d:\d\d(?:[.,]\d+)?"
_WEEKDAY, _MONTH = (
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*",
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*",
)
_HOUR = r"[T@ _-]{1,2}\d\d[:_.h-]?\d\d(?:[:_.m-]?\d\d)?(?:[.,_-]\d{3,9})?(?:Z|[-+]\d\d:?\d\d)?"
_QUANTITIES = re.compile(
    rf"(?<![\w.])(?:\d+[hm] ?){{0,2}}{NUMBER}(?:\s?(?:±|\+/?-)\s?{NUMBER})?\s?{_UNIT}|"
    rf"(?<![\w:])(?<!-\d\d[ T]){_CLOCK}|\[\d\d:\d\d<[^\]]*\]"
)
_LABELLED = re.compile(
    rf"([A-Za-z][\w/ .-]{{0,40}}?)[\"')\]]*\s*[:=\s(\[]\s*[\"'(\[]?"
    r"(?:np\.\w+\(|tensor\(|array\(\[)?"
    rf"((?<=\[){NUMBER}(?:[,\s]+{NUMBER})*|{NUMBER}(?: \(\s*{NUMBER}\))?)"
)
_NAMES = re.compile(
    r"(?<= at )0x[0-9a-fA-F]{6,}|\b0x0*[57][0-9a-f]{11}\b|"
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|"
    r"(?:(?<=localhost:)|(?<=127\.0\.0\.1:))\d+|\btmp[a-z0-9_]{8}\b|"
    rf"{re.escape(tempfile.gettempdir())}/[^\s/'\"]+"
)
_PROGRESS_BAR = re.compile(r"[\r\b]|[█▏▎▍▌▋▊▉━╸╺]|\d%\||\[=*>?\.*[=>.]\]|\x1b\[\d*[AK]")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


@lru_cache(maxsize=4096)
def is_label(name: str) -> bool:
    """Tell whether a key, a column or a word before a number usually names bookkeeping."""
    words = re.findall(r"[A-Z]{2,}(?![a-z])|[MG]i?B|[A-Z]?[a-z]+\d*", name.replace("/s", " per s"))
    return bool(_LABELS.search(" ".join(words).lower()))


def is_progress(line: str, is_users: bool) -> bool:
    """Tell whether a line is a progress bar. One that the user's own code draws may be a chart."""
    return "\r" in line and "%|" in line if is_users else bool(_PROGRESS_BAR.search(line))


def quantities(text: str) -> Iterator[Span]:
    """Find the numbers that have a unit of time, rate or memory."""
    return (match.span() for match in _QUANTITIES.finditer(text))


def labelled(text: str) -> Iterator[tuple[str, Span]]:
    """Find each run of numbers that follows a word or a key, with those words."""
    return ((match[1].strip(), match.span(2)) for match in _LABELLED.finditer(text))


def names(text: str) -> Iterator[Span]:
    """Find addresses, ports, UUIDs and temporary names."""
    return (match.span() for match in _NAMES.finditer(text))


class Present:
    """The spans of time in which a run believed itself. Other dates are the program's data."""

    def __init__(self, *spans: tuple[float, float]) -> None:
        self._spans = [range(int(began) - 60, int(ended) + 60) for began, ended in spans]
        # A day more on each side covers every time zone.
        noons = (t for s in self._spans for t in range(s.start - _DAY, s.stop + 2 * _DAY, _DAY))
        days = [time.gmtime(noon) for noon in noons]
        dates = "|".join(
            rf"(?:20)?{d.tm_year % 100}[-/_.]?{d.tm_mon:02}[-/_.]?{d.tm_mday:02}(?={_HOUR})|"
            rf"{d.tm_year}[-/_.]?{d.tm_mon:02}[-/_.]?{d.tm_mday:02}|"
            rf"(?:{d.tm_mon:02}[-/.]?{d.tm_mday:02}|{d.tm_mday:02}[-/.]{d.tm_mon:02})"
            rf"(?:[-/.](?:20)?{d.tm_year % 100}|(?= {_CLOCK}))|"
            rf"(?:{_WEEKDAY},? )?(?:{_MONTH} {{0,2}}0?{d.tm_mday}(?!\d)|0?{d.tm_mday} {_MONTH})"
            rf"(?:,? {d.tm_year})?"
            for d in days
        )
        self._stamps = re.compile(
            rf"(?<!\d)(?<!\d\.)(?:(?:{dates})(?:{_HOUR}|\d{{4,6}})?|"
            r"(?P<epoch>\d{10})(?:\.\d+|\d{3}|\d{6}|\d{9})?)(?!\d)"
        )

    def stamps(self, text: str) -> Iterator[Span]:
        """Find the dates and times of the run itself, and its seconds since 1970."""
        for match in self._stamps.finditer(text):
            if not match["epoch"] or any(int(match["epoch"]) in span for span in self._spans):
                yield match.span()
