"""Words for a call that a zoom on the user's lines has shown to differ from equal arguments."""

from __future__ import annotations

from samebits.causes.findings import Proof
from samebits.causes.interfaces import OfALine
from samebits.compare.line_origin import LineOrigin
from samebits.compare.lines import PairedExecution
from samebits.probe.places import Place
from samebits.remedies.libraries import advice_for
from samebits.report.fields import Clues, Finding
from samebits.report.words import at, short_path, some, source_lines
from samebits.trace.events import Traits

CAUSE = "library-call"
ONE_THREAD_CURES = "one thread"  # as a clue, in place of the way in which the results differ

_CARRIERS = "numpy", "pandas", "scipy"  # which most lines call beside the library that matters
_LOOK_FOR = "look in its documentation for a seed, a number of threads or a deterministic option"
_OR_SAVE = "if it has none, compute this once, save it, and load it in later runs"
_GENERAL = {
    "order": "sort the result by a key that leaves no ties, before anything uses its order",
    "last bits": f"it may add up floats in no fixed order: {_LOOK_FOR}; {_OR_SAVE}",
}


class LibraryCall(OfALine):
    """Has no suspects to hold: it is what remains when all others are held."""

    cause = CAUSE

    def fits(self, origin: LineOrigin) -> bool:
        """Tell whether a library is all that can have made the difference."""
        return origin.is_library_call

    def finding(self, origin: LineOrigin, is_cured: bool | None, doubt: str | None) -> Finding:
        """Name the library, and give its own remedy if that is known."""
        site, contrast = origin.at.site, origin.contrast
        packages = sorted(origin.packages, key=lambda package: package in _CARRIERS)
        calls = [called for called in origin.at.calls if called.package == packages[0]]
        names = [called.name for called in calls if called.place is None]  # as the line has them
        named = " or ".join(p for p in packages if p == packages[0] or p not in _CARRIERS)
        named = "compiled code" if named == "ctypes" else named
        proof = _proof(origin, doubt)
        advice = advice_for(CAUSE, packages, _code_of(origin))
        advice = advice or _GENERAL.get(
            (contrast and contrast.kind) or "", f"{_LOOK_FOR}; {_OR_SAVE}"
        )
        if is_cured is not None:
            proof = proof.adding("; one thread " + ("cures it" if is_cured else "does not cure it"))
            advice += "; or run this call on one thread" * is_cured
        summary = f"this call into {named} gives different results from equal arguments"
        op = f"{packages[0]}.{names[0]}" if names else packages[0]
        library = next((c.place for c in calls if c.place and c.name in names), None)
        place = short_path(site.file), site.line, op
        finding = Finding(CAUSE, *place, proof.confidence, summary, proof.evidence, advice, library)
        makers = (maker.site for maker in origin.makers)
        also = tuple(Place(maker.file, maker.line) for maker in makers if maker.file and maker.line)
        detail = ONE_THREAD_CURES if is_cured else (contrast and contrast.kind) or ""
        finding._clues = Clues(op, detail, tuple(packages), _code_of(origin), also=also)
        return finding


def _proof(origin: LineOrigin, doubt: str | None) -> Proof:
    given = origin.at.run.given
    if sampled := [f"`{value.name}`" for value in given if value.traits & Traits.SAMPLED]:
        doubt = f"only a sample of {some(sampled)} was compared"
    if origin.unread and set(origin.packages) <= set(_CARRIERS):
        doubt = "it may only have passed on what that object gave it"
    if not origin.at.run.is_whole:
        doubt = "it runs lines of yours too often for all of them to be looked at"
    if not origin.is_linked:
        doubt = "its result could not be followed all the way to the outcome"
    evidence = "with every other source held still, two runs gave it equal arguments"
    for name, makers in origin.unread[:1]:
        lines = some([at(*maker.site[2:4]) for maker in makers])
        evidence += f" (what is inside `{name}` cannot be read: see also {lines})"
    return Proof("likely", f"{evidence}, but {doubt}") if doubt else Proof("confirmed", evidence)


def _code_of(origin: LineOrigin) -> str:
    """Join the statement, those that made its arguments, and the functions that it entered."""
    statements = map(_text_of, (origin.at, *origin.makers))
    return "\n".join([*statements, " ".join(called.name for called in origin.at.calls)])


def _text_of(execution: PairedExecution) -> str:
    site = execution.site
    return "\n".join(source_lines(site.file, site.line or 0, execution.run.last_line).values())


EXPLAINER = LibraryCall
