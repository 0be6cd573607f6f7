"""Takes the guilty operation out of the model, with the inputs on which it fails."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samebits.errors import SamebitsError
from samebits.frameworks.torch.batch.locate import Culprit
from samebits.frameworks.torch.batch.observer import Spot
from samebits.frameworks.torch.batch.trials import (
    MIXING,
    POSITION,
    RACE,
    RANDOM,
    SIZE,
    Failure,
    Placement,
    Trials,
)
from samebits.frameworks.torch.cuda import rehearsal
from samebits.frameworks.torch.recording.operators import Operator
from samebits.frameworks.torch.repro.script import Repro

_TRIALS = {MIXING: "mixing", POSITION: "position", SIZE: "size", RACE: "repeat", RANDOM: "draws"}


def repro_of(trials: Trials, failure: Failure, culprit: Culprit) -> Repro:
    """Build a script that repeats the culprit's call. Raise `SamebitsError` if none would do."""
    needs_other = failure.cause in (MIXING, SIZE)
    if not culprit.is_exact or (needs_other and culprit.other is None):
        raise SamebitsError("no single operation shows the difference")
    repro = Repro(culprit.spot.op, culprit.spot.where, rehearsal.is_on())

    def take(name: str, placement: Placement, spot: Spot) -> None:
        def keep(operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
            repro.functions[name] = repro.tensors.call(operator, args, kwargs)

        trials.observe(placement.batch, lambda *_: None, intercept=(spot, keep))
        if name not in repro.functions:
            raise SamebitsError("the model did not make the same call again")

    take("call", failure.b, culprit.spot)
    if culprit.other is not None:
        take("other_call", failure.a, culprit.other)
    if culprit.own_part is not None:
        repro.keep("own_part", [culprit.own_part])
    sizes = {"size": len(failure.b.batch), "other_size": len(failure.a.batch)}
    repro.try_out([_TRIALS[failure.cause]], **sizes)
    return repro
