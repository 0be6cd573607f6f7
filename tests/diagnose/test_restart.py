"""The plan of `--vary restart`, on a runner that writes the traces of a described training."""

from dataclasses import dataclass, field

import pytest
from built_traces import FILE, Run

from samebits.diagnose.journal import Journal
from samebits.diagnose.planner import Options
from samebits.run.experiment import CommandLine, RunError
from samebits.trace.digest import of_values
from samebits.trace.events import RESTORE, End, State
from samebits.workflows.check import check

RESTORING, FETCH, EVALUATION, BEST, SAVING, NOISE, UPDATE, AVERAGE, LATER = range(10, 19)


@dataclass
class Training:
    """Each step draws its batch and some noise from one generator, whose state is a count."""

    folder: object
    steps: int = 9
    saves_at: tuple = (3, 6, 9)
    best_at: tuple = ()  # where it saves weights that no restart loads
    does: set = field(default_factory=set)  # "prefetch", "evaluate", "draw after saving"
    forgets: set = field(default_factory=set)
    cut_at: int | None = None
    odd_run: int | None = None  # whose data differs
    edited_from: int = 99  # the run from which on the source is another
    experiments: list = field(default_factory=list)
    _checkpoint: dict | None = None

    def check(self, **options):
        options = Options(("python", "train.py"), vary=("restart",), **options)
        return check(self, options, Journal()).report

    def run(self, experiment):
        self.experiments.append(experiment)
        saved = self._checkpoint if experiment.resumes and "all" not in self.forgets else None
        if experiment.resumes and "the file" in self.forgets:
            raise RunError("the program exited with status 1\nFileNotFoundError")
        self._checkpoint, run = None, Run(self.folder)
        self._process, self._drawn = run.process(), 0
        limit = next((mark.steps for _, mark in experiment.limits), self.cut_at)
        is_cut = self._train(saved, limit)
        self._process.end = End(None, is_cut)
        source = FILE, 1 + (len(self.experiments) >= self.edited_from)
        return run.finish(None if is_cut else 0, inputs=[source])

    def _draw(self, line):
        self._drawn += 1
        return self._process.draw(line, self._drawn, phase="data")

    def _train(self, saved, limit):
        process, first = self._process, 0
        weights = average = process.data(1, len(self.experiments) == self.odd_run)
        batch = self._draw(FETCH) if "prefetch" in self.does else None
        if saved:
            first = saved["step"] - ("count" in self.forgets)
            weights = weights if "weights" in self.forgets else process.load(2, saved["weights"])
            average = average if "average" in self.forgets else process.load(2, saved["average"])
            loaded = batch and process.load(2, saved["batch"])
            batch = batch if "batch" in self.forgets else loaded
            if "generator" not in self.forgets:
                process.site(RESTORE, "arrival", RESTORING, module="torch")
                self._drawn = saved["drawn"]
            if "having evaluated" in self.forgets:
                self._evaluate_and_save(first, weights, average, batch)
        for step in range(first + 1, self.steps + 1):
            state = {} if process.steps else {"parameters:SGD #1": weights.digest}
            state["sample:SGD #1"] = weights.digest
            given, batch = (batch, self._draw(FETCH)) if batch else (self._draw(FETCH), None)
            weights = process.op("add", UPDATE, weights, given, self._draw(NOISE))
            process.event(State(0, state | {"generator:torch": of_values(self._drawn)}))
            process.step(UPDATE, weights)
            if process.steps == limit:
                return True
            average = process.op("lerp", AVERAGE, average, weights)
            if step in self.best_at:
                process.save(BEST, weights)
            if step in self.saves_at:
                self._evaluate_and_save(step, weights, average, batch)
                if "draw after saving" in self.does:
                    self._draw(LATER)
        return False

    def _evaluate_and_save(self, step, weights, average, batch):
        process = self._process
        if "evaluate" in self.does:
            process.read(EVALUATION, process.op("mul", EVALUATION, weights, self._draw(EVALUATION)))
        process.save(SAVING, weights)
        process.save(SAVING, average)
        self._checkpoint = {"step": step, "drawn": self._drawn, "batch": batch}
        self._checkpoint |= {"weights": weights, "average": average}


def found(report):
    assert {(f.cause, f.confidence) for f in report.findings} == {("unrestored-state", "likely")}
    return [(finding.summary, finding.line) for finding in report.findings]


@pytest.mark.parametrize("does", [set(), {"prefetch", "evaluate"}])
def test_a_sound_restart_takes_four_runs(tmp_path, does):
    training = Training(tmp_path, does=does)
    report = training.check(resume_with=(command := CommandLine(("python", "resume.py"))))
    assert (report.verdict, report.resumed_at, report.compared.steps) == ("identical", 3, 6)
    *plain, killed, resumed = training.experiments
    assert len(plain) == 2
    assert all(each.is_fresh and not each.command for each in (*plain, killed))
    assert killed.kill
    assert killed.limits == (("main-0", (4, 0)),)
    assert (resumed.resumes, resumed.command) == (True, command)


@pytest.mark.parametrize(
    ("does", "forgets", "named"),
    [
        ((), ["generator"], [("global generator of `torch` was not", FETCH)]),
        ((), ["weights"], [("parameters were not", None)]),
        ((), ["weights", "generator"], [("parameters were not", None)]),
        ((), ["average"], [("carried from step to step", AVERAGE)]),
        (["prefetch"], ["batch"], [("prefetched batch", FETCH)]),
        (["evaluate"], ["having evaluated"], [("repeats an evaluation", EVALUATION)]),
        (
            ["evaluate", "prefetch"],
            ["having evaluated", "batch"],
            [("repeats an evaluation", EVALUATION), ("prefetched batch", FETCH)],
        ),
        (["evaluate"], ["having evaluated", "generator"], [("generator of `torch` was", FETCH)]),
        (["draw after saving"], [], [("is then out of step", RESTORING)]),
    ],
)
def test_what_was_forgotten_is_named(tmp_path, does, forgets, named):
    report = Training(tmp_path, does=set(does), forgets=set(forgets)).check()
    assert (report.verdict, report.resumed_at) == ("diverged", 3)
    for (summary, line), (words, expected) in zip(found(report), named, strict=True):
        assert words in summary
        assert expected in (None, line)


def test_the_draw_that_a_resumed_run_skips_is_named(tmp_path):
    (finding,) = Training(tmp_path, does={"draw after saving"}).check().findings
    assert finding.evidence.endswith(f"only the uninterrupted run draws at {FILE}:{LATER}")


def test_a_step_that_is_taken_twice(tmp_path):
    report = Training(tmp_path, saves_at=(3,), forgets={"count"}).check()
    assert [summary for summary, _ in found(report)] == ["the count of steps was not restored"]


def test_the_resumed_run_ends_where_the_whole_one_was_cut(tmp_path):
    training = Training(tmp_path, cut_at=8)
    report = training.check()
    assert training.experiments[-1].limits == (("main-0", (5, 0)),)
    assert str(report).startswith("identical from step 3 through step 8")


def test_weights_that_no_restart_loads_are_passed_over(tmp_path):
    report = Training(tmp_path, best_at=(1, 2)).check()
    assert (report.verdict, report.resumed_at, report.runs_launched) == ("identical", 3, 6)


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ({"forgets": {"all"}}, "trained from step 0 again, so no resume was compared: if another"),
        ({"forgets": {"all"}, "cut_at": 8}, "--resume-with"),
        ({"forgets": {"the file"}}, "FileNotFoundError"),
        ({"saves_at": ()}, "saves no checkpoint during any of its 9 steps"),
        ({"saves_at": (9,)}, "saves its state only after the last"),
        ({"edited_from": 3}, "train.py changed between the runs"),
        ({"edited_from": 4}, "train.py changed between the runs"),
        ({"cut_at": 2}, "no checkpoint came within 2 steps: allow it more"),
    ],
)
def test_a_restart_that_shows_nothing_is_not_identical(tmp_path, program, reason):
    report = Training(tmp_path, **program).check()
    assert (report.verdict, report.resumed_at, report.complete) == ("inconclusive", None, False)
    assert reason in report.reason


@pytest.mark.parametrize("odd_run", [2, 3])
def test_a_program_that_does_not_repeat_is_not_blamed_on_its_checkpoint(tmp_path, odd_run):
    training = Training(tmp_path, odd_run=odd_run, forgets={"generator"})
    report = training.check(quick=True)
    assert (report.verdict, report.resumed_at) == ("diverged", None)
    assert "unrestored-state" not in {finding.cause for finding in report.findings}
    assert any(note.startswith("no restart was tried") for note in report.notes)
    assert not any(experiment.resumes for experiment in training.experiments)
