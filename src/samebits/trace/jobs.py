"""Joins the recordings of a job's machines, and leaves out the attempts that were restarted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from samebits.errors import TraceError
from samebits.trace import frames
from samebits.trace.events import Manifest, Node, Worker, World
from samebits.trace.file import File
from samebits.trace.process import Process

OTHER_FORMAT = "its format is not that of the manifest"  # no checksum covers the number
_MOST_RANKS = 1 << 20  # that are looked for, whatever a trace claims


class Recording(NamedTuple):
    """What one `record` wrote."""

    folder: Path
    manifest: Manifest | None
    node: Node | None
    damage: str | None
    format: int | None = None  # of its manifest, which all its files share


def recordings_in(folder: Path) -> list[Recording]:
    """Read each machine's recording in a job's folder, or the one recording that the folder is."""
    if not folder.exists():
        raise TraceError(f"there is no trace at {folder}")
    nodes = sorted(file.parent for file in folder.glob(f"*/{frames.NODE}"))
    return [read_recording(path) for path in nodes or [folder]]


def read_recording(folder: Path) -> Recording:
    """Read a folder's manifest and node file. Damage is noted in the result, not raised."""
    node = node_file = None
    if (folder / frames.NODE).is_file():
        file = node_file = File(folder / frames.NODE)
        if (node := file.last(Node)) is None:
            return Recording(folder, None, None, file.damage or str(file.damaged("it is empty")))
    if not (folder / frames.MANIFEST).is_file():
        has_begun = node or any(folder.glob(f"*{frames.PROCESS_SUFFIX}"))
        why = "has no manifest, so its recording never finished" if has_begun else "is not a trace"
        return Recording(folder, None, node, f"{folder} {why}")
    file = File(folder / frames.MANIFEST)
    manifest = file.last(Manifest)
    damage = file.damage or (None if manifest else str(file.damaged("it is empty")))
    if node_file and node_file.format != file.format:
        damage = damage or str(node_file.damaged(OTHER_FORMAT))
    return Recording(folder, manifest, node, damage, file.format)


def last_attempt(recordings: list[Recording]) -> list[Recording]:
    """Return the recordings of the job's latest restart. Raise if they are of several jobs."""
    nodes = [recording.node for recording in recordings if recording.node]
    if len(jobs := sorted({node.job for node in nodes})) > 1:
        raise TraceError(
            f"{recordings[0].folder.parent} holds recordings of different jobs, {jobs[0]} and "
            f"{jobs[1]}: keep each job in a folder of its own"
        )
    last = max((node.restart for node in nodes), default=0)
    return [r for r in recordings if r.node is None or r.node.restart == last]


def joined(recordings: list[Recording]) -> Manifest:
    """Merge the manifests into one, with every problem and the first failing exit status."""
    manifests = [r.manifest or Manifest([], None, {}, []) for r in recordings]
    statuses = [manifest.status for manifest in manifests]
    return manifests[0]._replace(
        status=next(filter(None, statuses), None if None in statuses else 0),
        problems=[problem for manifest in manifests for problem in manifest.problems],
    )


def without_replaced(processes: list[Process]) -> list[Process]:
    """Leave out the workers that an agent started anew, and their descendants.

    The processes must come in the order of their birth. The restart count alone would not do: each
    agent keeps its own, and does not raise it when it stops its workers to let another agent in.
    """
    workers = {p.name: (p, worker) for p in processes if (worker := p.last(Worker))}
    slots: dict[object, dict[str, tuple[int, bool]]] = defaultdict(dict)
    for name, (process, worker) in workers.items():
        # Some only inherited it. Without an agent of ours above, anything may have started them.
        if (agent := name.rpartition(".")[0]) and workers.keys().isdisjoint(ancestors_of(name)):
            slots[agent, worker.slot][name.rpartition("-")[0]] = worker.restart, process.end is None
    replaced = {
        launch
        for in_turn in slots.values()
        for (launch, (restart, was_killed)), (_, (later, _)) in pairwise(in_turn.items())
        if was_killed or later > restart
    }
    return [process for process in processes if replaced.isdisjoint(_launches_of(process.name))]


def _launches_of(name: str) -> list[str]:
    """Return the launches that led to a process: its name and its ancestors', less the number."""
    return [each.rpartition("-")[0] for each in (name, *ancestors_of(name))]


def hand_down_ranks(processes: list[Process]) -> None:
    """Give each data worker or helper the rank of the process that started it."""
    ranks = {process.name: process.rank for process in processes}
    for process in processes:
        if not process.rank and not process.all(World):
            process.rank = next(filter(None, map(ranks.get, ancestors_of(process.name))), 0)


def missing_ranks(recordings: list[Recording], processes: list[Process]) -> list[int]:
    """Return the job's ranks that no recording holds. Raise if two recordings claim one."""
    tasks = [(r.node.rank, r.folder) for r in recordings if r.node and r.node.rank is not None]
    members = [(p.rank, p.path.parent) for p in processes if p.all(World)]
    homes: dict[int, Path] = {}
    for rank, folder in members or tasks:
        if (home := homes.setdefault(rank, folder)) != folder:
            raise TraceError(
                f"rank {rank} was recorded twice, in {home} and {folder}: these are not one run"
            )
    sizes = [world.ranks for process in processes for world in process.all(World)]
    size = max(sizes, default=_expected(recordings) * bool(tasks))
    return [rank for rank in range(min(size, _MOST_RANKS)) if rank not in homes]


def missing_recordings(recordings: list[Recording], processes: list[Process]) -> str | None:
    """Say that some of a job's recordings are missing, or return None.

    This is for a job whose processes never joined each other, and so do not know their number.
    """
    expected = _expected(recordings)
    if len(recordings) >= expected or any(process.all(World) for process in processes):
        return None
    return (
        f"{recordings[0].folder.parent} holds {len(recordings)} of the {expected} recordings that "
        "make up its job: bring all that its machines wrote into one folder"
    )


def _expected(recordings: list[Recording]) -> int:
    return max((r.node.recordings for r in recordings if r.node), default=1)


def ancestors_of(name: str) -> Iterator[str]:
    """Yield the names of a process's ancestors, the parent first."""
    while name := name.rpartition(".")[0]:
        yield name
