"""What a cause can offer to the planner. Its explainer inherits only the interfaces it needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from samebits.causes.findings import Proof, Wording, finding_for
from samebits.causes.suspects import Case, Suspect, sighted
from samebits.compare import Comparison
from samebits.compare.difference import Kind
from samebits.compare.line_origin import LineOrigin
from samebits.probe.places import ANY_SOURCE
from samebits.probe.settings import Modes, Steering
from samebits.registry import CAUSES, cause_module
from samebits.remedies import Remedy
from samebits.report.fields import Finding, FirstDifference
from samebits.trace.reader import Trace


class Testable(ABC):
    """A cause whose suspects an experiment can hold still and set free."""

    cause: str
    usual_signs: tuple[Kind, ...] = ()  # first differences that make it likelier
    distorts = False  # holding it can change the results even where it does no harm
    is_made_up_when_free = False  # so a trial that frees it proves nothing by itself
    is_up_to_scheduler = False  # so that runs often agree by luck
    is_shared = False  # holding a source at one line changes what other lines must be told
    is_sighted_in_plain_runs = True
    repeats_when_free = False  # from run to run, so that only holding it shows that it matters
    is_freed_by_pin = False  # its pin lets a held line do otherwise, and changes no other
    agrees_when_held = False  # often, by chance, with a run that leaves it alone

    def sources(self, case: Case) -> set[str]:
        """Choose what to hold still in the baseline run."""
        return {ANY_SOURCE}

    def is_invasive(self, source: str) -> bool:
        """Tell whether holding a source may stall or break the program, so that it is held last."""
        return False

    def is_obvious(self, suspect: Suspect) -> bool:
        """Tell whether a suspect is guilty so often that its fix is worth trying at once."""
        return False

    def sources_to_force(self, guilty: str) -> set[str]:
        """Choose what to hold and then free in a patched program, where that rules out luck."""
        return set()

    def leaves_to_chance(self, run: Trace) -> bool:
        """Tell whether a patched program still has a source that two runs could hide by luck."""
        return False

    def suspects(self, case: Case, baseline: Trace) -> list[Suspect]:
        """List what the trials are to free, one by one if need be."""
        return sighted(self.cause, baseline)

    @abstractmethod
    def word(self, suspect: Suspect, case: Case) -> Wording:
        """Say what a guilty suspect does, and how to cure it."""

    def findings(self, guilty: list[Suspect], case: Case, proof: Proof) -> list[Finding]:
        """Report the guilty suspects, by default with one finding for each."""
        return [finding_for(s, case.difference, proof, self.word(s, case)) for s in guilty]


class Launch(NamedTuple):
    """What must be arranged before a run starts."""

    variables: dict[str, str]
    hidden_files: frozenset[str] = frozenset()  # of those that earlier runs created


class SetAtLaunch(ABC):
    """A cause for which acting from inside the program would be too late."""

    @abstractmethod
    def launch(self, modes: Modes, steering: Steering) -> Launch:
        """Arrange for one run to have the cause pinned, held or varied."""


class Measured(ABC):
    """A cause that needs a run of its own before it can name its sources."""

    @abstractmethod
    def measurement(self, case: Case) -> tuple[str, str, Steering] | None:
        """Ask for a run, with its purpose and the reason for it, if this case needs one."""

    @abstractmethod
    def learn(self, case: Case, run: Trace | None) -> str:
        """Take in that run, as far as it got, and say what it showed."""


class Evident(ABC):
    """A cause that two traces can show by themselves, where experiments would only muddy it."""

    @abstractmethod
    def evident(self, comparison: Comparison) -> Finding | None:
        """Report it, if it is what these runs show."""


class LastResort(ABC):
    """A cause that cannot always be held still."""

    @abstractmethod
    def last_resort(self, case: Case) -> Finding | None:
        """Report it, if it fits a difference that nothing held has removed."""


class OfALine(ABC):
    """A cause that a zoom on the user's lines shows, in a difference that nothing held removes."""

    cause: str

    @abstractmethod
    def fits(self, origin: LineOrigin) -> bool:
        """Tell whether this is what the line shows."""

    @abstractmethod
    def finding(self, origin: LineOrigin, is_cured: bool | None, doubt: str | None) -> Finding:
        """Report it, with what came of the pin if that was tried, and any reason for doubt."""


class Intermittent(ABC):
    """A cause that may spare two runs and strike the third."""

    @abstractmethod
    def doubt(self, run: Trace) -> str | None:
        """Give a note for runs that agreed although it was in play."""


class Refusal(NamedTuple):
    """Where a framework stopped the program, why, and what would let it go on."""

    where: FirstDifference
    finding: Finding
    remedies: list[Remedy]


class Refused(ABC):
    """A cause over which a framework raises an error."""

    @abstractmethod
    def refusal(self, crashed: Trace) -> Refusal | None:
        """Explain a run's death, if it was that error."""


def new_explainers() -> list[object]:
    """Make each cause's explainer. They keep what they learn, so each check has its own."""
    return [cause_module(cause, "explain").EXPLAINER() for cause in CAUSES]
