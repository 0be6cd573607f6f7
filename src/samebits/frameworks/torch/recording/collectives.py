"""Records what a rank puts into a collective, and later what it got back.

Nothing is sent and nothing is waited for. A result is read when the program first reads it.
"""

from __future__ import annotations

from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch import digest
from samebits.frameworks.torch.kernels.overrides import Arguments
from samebits.frameworks.torch.recording.call import Call
from samebits.frameworks.torch.recording.memory import Provenance
from samebits.frameworks.torch.recording.operators import Operator, tensors_in
from samebits.probe.patches import Function, Patches
from samebits.trace.digest import of_values
from samebits.trace.events import LEARNED

_IN_PLACE = "tensors", "tensor"  # the arguments that are both sent and overwritten
_UNPAIRED = "recv_any_source_", "batch_p2p_ops"  # whose other ends are not known by their order


class Exchange(NamedTuple):
    """One rank's part in a collective."""

    ticket: int  # the same on every rank that takes part
    members: int
    sent: list[Tensor]
    overwritten: list[Tensor]


class Collectives:
    """Records collectives, each with a ticket that pairs it with its parts on other ranks."""

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        self._calls: Counter[object] = Counter()

    def before(self, operator: Operator, call: Call, region: Call | None) -> list[Tensor]:
        """Record what this rank sends, and return the arguments that will be overwritten."""
        arguments = Arguments.of(operator.function, call.args, call.kwargs)
        exchange = self._exchange(operator.name.partition("::")[2], arguments)
        if region is None:
            values = [self._provenance.read(tensor, call) for tensor in exchange.sent]
            site, inputs = call.site("sent"), [row for row, _ in values]
            content = digest.of_call(0, [content for _, content in values])
        else:  # fused kernels made it, out of the region's inputs
            site, inputs, call.learned = region.site("sent"), region.inputs, region.learned
            content = digest.of_call(0, list(map(digest.of_tensor, exchange.sent)))
        form = call.recorder.form(LEARNED if call.learned else "", (exchange.members,))
        call.inputs = [call.recorder.row(site, form, exchange.ticket, content, inputs)]
        reduction = arguments.reduce_op
        call.key = of_values(reduction.op() if hasattr(reduction, "op") else reduction)
        return exchange.overwritten

    def after(self, call: Call, overwritten: list[Tensor], result: Any) -> None:
        """Mark the tensors that the collective will fill, to be recorded when first read."""
        given = tensors_in([call.args, list(call.kwargs.values())])
        fresh = [t for t in tensors_in(result) if not any(t is other for other in given)]
        call.args, call.kwargs, call.blocks = (), {}, []  # the call outlives them
        for tensor in overwritten or fresh:
            self._provenance.expect(tensor, call)

    def _exchange(self, name: str, arguments: Arguments) -> Exchange:
        def named(*starts: str) -> list[Tensor]:
            return tensors_in([v for k, v in arguments.items() if k.startswith(starts)])

        group = _group_of(arguments)
        rank, members, lane = group.rank(), group.size(), None
        sent, overwritten = named("input", *_IN_PLACE), named("out", *_IN_PLACE)
        overwritten = overwritten or sent * name.endswith("_")
        if name in _UNPAIRED:
            return Exchange(0, 0, [], overwritten)
        if "dst" in arguments:
            members, lane, overwritten = 2, (rank, arguments["dst"], arguments["tag"]), []
        elif "recv" in name:
            members, lane, sent = 2, (arguments["src"], rank, arguments["tag"]), []
        elif name.startswith("broadcast"):
            is_source = rank == arguments.get("root_rank", arguments.get("src"))
            sent, overwritten = (sent, []) if is_source else ([], overwritten)
        channel = _identity_of(group.group_name), lane
        self._calls[channel] += 1
        return Exchange(of_values((channel, self._calls[channel])), members, sent, overwritten)


def hide_deliveries(patches: Patches) -> None:
    """Keep what happens inside `Work.wait` out of the trace.

    gloo copies some results into place only when it is waited for. That is not the program.
    """

    def wait(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with torch._C._DisableTorchDispatch():
            return original(*args, **kwargs)

    if torch.distributed.is_available():
        patches.wrap(torch._C._distributed_c10d.Work, "wait", wait)


def _group_of(arguments: Arguments) -> Any:
    group = arguments.process_group if "process_group" in arguments else arguments.group_name
    if isinstance(group, str):
        return torch._C._distributed_c10d._resolve_process_group(group)  # type: ignore[arg-type]
    is_boxed = isinstance(group, torch.ScriptObject)
    return torch.distributed.ProcessGroup.unbox(group) if is_boxed else group


@cache
def _identity_of(name: str) -> int:
    """Groups that are split off at once can share a name."""
    for group, ranks in torch.distributed.distributed_c10d._world.pg_group_ranks.items():
        if group.group_name == name:
            return of_values((name, list(ranks)))
    return of_values(name)
