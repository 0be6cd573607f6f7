"""Opens a trace."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from samebits.errors import TraceError
from samebits.trace import frames, jobs
from samebits.trace.memory import MemoryBudget
from samebits.trace.process import Process


class Trace:
    """One run: its manifest, and each machine's processes in the order of their birth.

    Damage is an error only where it leaves nothing to compare; else it is told in `damage`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._budget = MemoryBudget()
        try:
            recordings = jobs.last_attempt(attempts := jobs.recordings_in(folder))
            nodes = [self._open(recording, node) for node, recording in enumerate(recordings)]
        except OSError as error:
            raise TraceError(f"cannot read the trace {folder}: {error}") from error
        self.manifest = jobs.joined(recordings)
        opened = [process for node in nodes for process in node]
        damage = next(filter(None, (recording.damage for recording in recordings)), None)
        self.damage = damage or next(filter(None, (p.damage for p in opened)), None)
        # A process that lost all its outcomes would leave the others to be paired wrongly.
        lost = (p.damage for p in opened if p.role != "loader" and not p.outcomes)
        if fatal := next(filter(None, lost), None if opened else damage):
            raise TraceError(fatal)
        self.outputs = [process for process in opened if process.path.name == frames.OUTPUTS]
        started = sorted(
            (process for process in opened if process.has_started),
            key=lambda process: (process.node, process.start.born, process.start.pid),
        )
        self.processes = jobs.without_replaced(started)
        self.was_restarted = len(recordings) < len(attempts) or len(self.processes) < len(started)
        jobs.hand_down_ranks(self.processes)
        self.missing_ranks = jobs.missing_ranks(recordings, self.processes)
        if not (self.damage or self.missing_ranks):
            self.damage = jobs.missing_recordings(recordings, self.processes)
        self.ranks: dict[int, list[Process]] = defaultdict(list)
        for process in self.processes:
            self.ranks[process.rank].append(process)

    @property
    def steps(self) -> int:
        """The number of optimizer steps of the process that took the most."""
        return max((len(process.steps) for process in self.processes), default=0)

    @property
    def format(self) -> int:
        """The trace format in which it was recorded, which tells what outcomes it can hold."""
        return min((process.format for process in self.processes), default=frames.FORMAT)

    @property
    def cut(self) -> bool:
        """Whether samebits ended the run, or it is not known how the run ended."""
        return self.manifest.status is None

    @property
    def was_cut_short(self) -> bool:
        """Whether the program may have gone further than the trace tells."""
        ends = (process.end for process in self.processes)
        return self.cut or bool(self.damage) or any(end and end.cut for end in ends)

    def reopened(self) -> Trace:
        """Return it as it is on the disk. Lining it up with another run changes its sites."""
        return Trace(self.folder)

    def _open(self, recording: jobs.Recording, node: int) -> list[Process]:
        folder, manifest = recording.folder, recording.manifest
        found = {path.name: None for path in folder.glob(f"*{frames.PROCESS_SUFFIX}")}
        processes = []
        for name, size in (manifest.sizes if manifest else found).items():
            if not (path := folder / Path(name).name).is_file():
                raise TraceError(f"the trace {folder} is damaged: {name} is missing")
            processes.append(process := Process(path, size, self._budget, node))
            if process.has_started and recording.format not in (None, process.format):
                process.damage = process.damage or str(process.damaged(jobs.OTHER_FORMAT))
        return processes
