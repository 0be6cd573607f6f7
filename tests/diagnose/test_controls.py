"""What keeps an experiment from confirming a wrong cause, against a scripted runner."""

from built_traces import FILE, Run
from scripted import STEPS, Scripted, Use

from samebits.diagnose.planner import MANY_RUNS
from samebits.trace.events import Launched, Readings, Role


def verdicts(report):
    return {(finding.cause, finding.confidence) for finding in report.findings}


class FirstRunApart(Scripted):
    """Something that nothing sights, such as a download, is there in the first run only."""

    def run(self, experiment):
        uses = self.uses
        self.uses = [Use("outside", 4), *uses]
        self.luck |= {(n, 4): 2 for n in range(3, 40)}
        trace = super().run(experiment)
        self.uses = uses
        return trace


def test_a_later_fault_does_not_pass_for_the_difference_that_was_first_seen(tmp_path):
    report = FirstRunApart(tmp_path, [Use("generator", 10, step=2)]).check()
    assert [(f.cause, f.line) for f in report.findings] == [("unseeded-rng", 10), ("unknown", 5)]
    assert not report.fix.verified


class TimeLimit(FirstRunApart):
    """Its limit is never reached by a real clock. A made-up one trips it, sooner when freed."""

    def _use(self, use, process, session, step):
        if use.kind != "clock" or session.experiments_on("clock"):
            return super()._use(use, process, session, step)
        process.sight("clock", "time.time", use.line)
        return process.data(use.line + 1, "all of it")


def test_a_difference_that_only_the_made_up_clock_makes_is_no_cause(tmp_path):
    report = TimeLimit(tmp_path, [Use("clock", 10)]).check()
    assert (verdicts(report), report.fix) == ({("unknown", "likely")}, None)


class Budget(Scripted):
    """A loop that lasts 0.3 s, in which a real clock is read some 5,000 times."""

    def readings(self, tick):
        return int(0.3 / tick)

    def _use(self, use, process, session, step):
        if step == STEPS - 1:
            tick = session.modes.clock_tick or 0.01
            number = self.readings(tick) if session.has_pin("clock") else 5000
            process.event(Readings(process.site("clock", "arrival", use.line), number))
        return super()._use(use, process, session, step)


def test_a_pinned_clock_is_slowed_until_the_work_is_all_done(tmp_path):
    fix = Budget(tmp_path, [Use("clock", 10)]).check().fix
    tick = float(fix.command[fix.command.index("--clock-tick") + 1])
    assert fix.verified and 5000 <= 0.3 / tick < 6000


def test_a_pin_under_which_a_loop_always_runs_less_often_is_not_verified(tmp_path):
    class Stubborn(Budget):
        def readings(self, tick):
            return 30

    report = Stubborn(tmp_path, [Use("clock", 10)]).check()
    assert (verdicts(report), report.fix.verified) == ({("clock", "confirmed")}, False)
    assert f"{FILE}:10 runs 30 times, where it ran 5,000 or more" in report.notes[-1]


def edited_before(run, tmp_path, monkeypatch, uses):
    script, finish = Scripted(tmp_path, uses), Run.finish

    def with_inputs(self, status):
        return finish(self, status, inputs=[(FILE, 1 + (len(script.experiments) >= run))])

    monkeypatch.setattr(Run, "finish", with_inputs)
    return script.check()


def test_an_edit_between_the_first_runs_leaves_it_open(tmp_path, monkeypatch):
    report = edited_before(2, tmp_path, monkeypatch, [Use("generator", 10)])
    assert (report.verdict, report.runs_launched) == ("inconclusive", 2)
    assert report.reason.startswith(f"{FILE} changed between the runs")


def test_an_edit_during_the_experiments_ends_them(tmp_path, monkeypatch):
    report = edited_before(4, tmp_path, monkeypatch, [Use("generator", 10)])
    assert (report.verdict, report.findings, report.runs_launched) == ("diverged", [], 4)
    assert f"{FILE} changed during the check" in report.notes[0]


def test_an_edit_is_named_where_the_runs_agree_too(tmp_path, monkeypatch):
    report = edited_before(2, tmp_path, monkeypatch, [])
    assert report.verdict == "identical"
    assert f"{FILE} changed during the check" in report.notes[0]


def test_an_argument_that_changes_during_the_experiments_leaves_nothing_confirmed(tmp_path):
    class Wrapped(Scripted):
        def _use(self, use, process, session, step):
            minute = str(len(self.experiments) // 5)
            if not step:
                process.event(Launched(FILE, ["train.py", "--seed", minute], {}))
            return super()._use(use, process, session, step)

    report = Wrapped(tmp_path, [Use("generator", 10)]).check()
    assert verdicts(report) == {("unseeded-rng", "likely")}
    assert "the value of --seed changed" in report.notes[-1]


def verifying(script):
    return [e for e in script.experiments if e.purpose.startswith("verifying")]


def test_an_ordinary_fix_is_verified_on_two_runs(tmp_path):
    report = (script := Scripted(tmp_path, [Use("generator", 10)])).check()
    assert len(verifying(script)) == 2
    assert "verified on 2 runs" in str(report)


def test_a_fix_of_scheduling_is_verified_on_more(tmp_path):
    report = (script := Scripted(tmp_path, [Use("futures", 10)])).check()
    assert len(verifying(script)) == MANY_RUNS > 2
    assert f"verified on {MANY_RUNS} runs" in str(report)


class InAPool(Scripted):
    """Its pin leaves the order of tasks to chance, which favours the first two runs with it."""

    def _use(self, use, process, session, step):
        process.event(Role("pool", 0))
        value = super()._use(use, process, session, step)
        is_unlucky = session.has_pin(use.cause) and len(verifying(self)) > 2
        return process.data(use.line + 1, len(self.experiments)) if is_unlucky else value


def test_a_false_fix_of_a_pool_does_not_pass_on_two_lucky_runs(tmp_path):
    assert not InAPool(tmp_path, [Use("generator", 10)]).check().fix.verified


def test_a_fix_is_verified_on_more_runs_where_results_recur(tmp_path):
    script = Scripted(tmp_path, [Use("empty", 10)], luck={(n, 10): 1 for n in range(3, 40)})
    assert script.check().fix.verified
    assert len(verifying(script)) == MANY_RUNS


def test_a_whole_run_is_measured_before_a_fix_is_said_to_do_less(tmp_path):
    class NearlyAll(Budget):
        def readings(self, tick):
            return 4600

    report = (script := NearlyAll(tmp_path, [Use("clock", 10)])).check()
    assert "runs 4,600 times, where it ran 5,000 or more" in report.notes[-1]
    assert [e.purpose for e in script.experiments].count("measuring a whole run") == 1
