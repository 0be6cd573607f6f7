"""Puts a place, its proof and its words together as a finding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from samebits.causes.suspects import Suspect
from samebits.compare import Comparison
from samebits.compare.difference import Difference
from samebits.remedies import Remedy, advice_of
from samebits.report.fields import Clues, Confidence, Finding
from samebits.report.words import short_path


class Proof(NamedTuple):
    """How sure a finding is, and why."""

    confidence: Confidence
    evidence: str

    def adding(self, more: str) -> Proof:
        """Return it with more words after its evidence."""
        return self._replace(evidence=self.evidence + more)


class Wording(NamedTuple):
    """What is wrong at a line, and the ways to put it right."""

    summary: str
    remedies: Sequence[Remedy]
    cost: str | None = None  # of its pin, if that is worth a note


def finding_for(suspect: Suspect, difference: Difference, proof: Proof, words: Wording) -> Finding:
    """Blame a suspect's line, or the difference's if it has none."""
    site = difference.spot.site
    file, line = suspect.place or (site.file, site.line)
    op = site.op if (file, line) == (site.file, site.line) else None
    told = words.summary, proof.evidence, advice_of(words.remedies)
    place = short_path(file), line, op
    finding = Finding(suspect.unit.cause, *place, proof.confidence, *told, suspect.library)
    seen = suspect.unit.source, suspect.detail, suspect.called, suspect.entered
    finding._clues = Clues(*seen, suspect.also, words.cost)
    return finding


def finding_at(
    comparison: Comparison, cause: str, summary: str, evidence: str, remedy: Remedy
) -> Finding:
    """Blame the first difference itself, on a cause that no experiment has tested."""
    assert comparison.difference is not None
    site = comparison.alignment.shown(comparison.difference.a, comparison.difference.b).site
    place = short_path(site.file), site.line, site.op
    return Finding(cause, *place, "likely", summary, evidence, str(remedy), site.library)
