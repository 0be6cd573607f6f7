"""Asks for a fault's candidates, or patches a program, without running anything."""

import difflib
import textwrap

from samebits.diagnose.patching import candidates_for
from samebits.edits.faults import Fault, Use
from samebits.edits.patch.applying import Patch
from samebits.edits.syntax.program import Facts, Program
from samebits.probe.places import Place
from samebits.report.fields import Clues

SCRIPT = "/project/train.py"
MARKER = "  # <-"  # ends the line of the finding, and is taken out of the source


def program_of(source, modules=None, **facts):
    """The program, and the place of its marked line. `modules` are its other files, by name."""
    texts = {SCRIPT: source} | {f"/project/{name}": text for name, text in (modules or {}).items()}
    files, place = {}, None
    for path, text in texts.items():
        lines = textwrap.dedent(text).lstrip("\n").splitlines(keepends=True)
        for number, line in enumerate(lines, 1):
            place = Place(path, number) if line.rstrip().endswith(MARKER) else place
        files[path] = "".join(lines).replace(MARKER, "").encode()
    return Program(files, Facts(tuple(files), (SCRIPT,), **facts)), place


def use(place=None, process="main-0", role="main", rank=0, times=1, is_on_main_thread=True):
    return Use(place, process, role, rank, times, is_on_main_thread)


def patches(source, /, cause, uses=None, modules=None, facts=None, number=0, **clues):
    """Each candidate for the marked line, in the order in which they are tried."""
    program, place = program_of(source, modules, **facts or {})
    uses = tuple(each._replace(place=each.place or place) for each in uses or [use()])
    fault = Fault(cause, place, Clues(**clues), uses, number)
    return [Patch(change, program.sources) for change in candidates_for(fault, program)]


def text_of(patch, path=SCRIPT):
    return patch.new[path].decode()


def changed_lines(patch):
    """The lines that a patch removes and adds, as a diff has them but without indentation."""
    found = []
    for path in patch.old:
        old, new = (files[path].decode().splitlines() for files in (patch.old, patch.new))
        lines = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
        found += [line[0] + line[1:].strip() for line in lines if line[0] != "@"]
    return found
