"""The ways to remove a cause: a pin from outside, a call at the start, or an edit of the line."""

from collections.abc import Iterable
from typing import NamedTuple

from samebits.probe.places import Pin

# The statements that can cure a dependence on the batch.
EVAL, CUDNN = "model.eval()", "torch.backends.cudnn.deterministic = True"
KERNELS, INVARIANT = "samebits.deterministic()", "samebits.batch_invariant()"

ANY_HARDWARE = "samebits.hardware_invariant()"


class Call(NamedTuple):
    """A statement to add to the program."""

    statement: str
    when: str = "at the start"

    def __str__(self) -> str:
        return f"call `{self.statement}` {self.when}"


class Edit(NamedTuple):
    """A change to the program, as an instruction to its author."""

    instruction: str

    def __str__(self) -> str:
        return self.instruction


Remedy = Pin | Call | Edit


def advice_of(remedies: Iterable[Remedy]) -> str:
    """Word the alternatives for a finding. Pins are left out, since the fix's command has them."""
    return ", or ".join(str(remedy) for remedy in remedies if not isinstance(remedy, Pin))
