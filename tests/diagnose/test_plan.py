"""The plan of a check, with the real causes and comparison, against a scripted runner."""

import pytest
from built_traces import FILE
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import KINDS, STEPS, Scripted, Use

from samebits.causes.hash_order.inside import SEED
from samebits.errors import SamebitsError
from samebits.probe.places import Place
from samebits.probe.sites import Where

HOLDABLE = sorted(set(KINDS) - {"outside"})


def seeded(examples):
    return settings(derandomize=True, database=None, deadline=None, max_examples=examples)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("traces")


@st.composite
def programs(draw, fault_kinds, least=0):
    """None to three faults among up to five harmless suspects, in any order."""

    def some(kinds, is_fault, least, most):
        use = st.tuples(st.sampled_from(kinds), st.integers(0, 3), st.just(is_fault))
        return draw(st.lists(use, min_size=least, max_size=most))

    uses = draw(st.permutations(some(fault_kinds, True, least, 3) + some(HOLDABLE, False, 0, 5)))
    return [Use(kind, 10 + 2 * n, *rest) for n, (kind, *rest) in enumerate(uses)]


def faults(uses):
    """In the order in which they first strike."""
    return sorted((use for use in uses if use.is_fault), key=lambda use: (use.step, use.line))


def lines(uses):
    return {(use.cause, use.line) for use in uses}


def confirmed(report):
    """A timer's other lines are named in its evidence."""
    sure = [finding for finding in report.findings if finding.confidence == "confirmed"]
    also = {
        (finding.cause, int(place.rpartition(":")[2]))
        for finding in sure
        for place in finding.evidence.partition("the same clock matters at ")[2].split(", ")
        if place
    }
    return {(finding.cause, finding.line) for finding in sure} | also


@seeded(120)
@given(programs(HOLDABLE))
def test_it_finds_each_guilty_one_and_no_other(folder, uses):
    report, guilty = Scripted(folder, uses).check(), faults(uses)
    assert report.verdict == ("diverged" if guilty else "identical")
    assert confirmed(report) == lines(guilty)
    assert {finding.confidence for finding in report.findings} <= {"confirmed"}
    can_be_pinned = bool(guilty) and all(use.kind != "cache" for use in guilty)
    assert bool(report.fix and report.fix.verified) == can_be_pinned
    assert guilty or report.runs_launched == 2


@seeded(80)
@given(programs([*HOLDABLE, *["outside"] * 6], least=1))
def test_what_nothing_holds_is_unknown_and_hides_only_later_faults(folder, uses):
    report, guilty = Scripted(folder, uses).check(), faults(uses)
    first = next((n for n, use in enumerate(guilty) if use.kind == "outside"), None)
    assert confirmed(report) == lines(guilty[:first])
    unknown = [finding.line for finding in report.findings if finding.cause == "unknown"]
    assert unknown == ([] if first is None else [guilty[first].line + 1])
    assert not (unknown and report.fix and report.fix.verified)


@seeded(250)
@given(programs([*HOLDABLE, *["outside"] * 4], least=1), st.data())
def test_a_run_that_agrees_by_luck_gets_no_innocent_confirmed(folder, uses, data):
    guilty, run = faults(uses), data.draw(st.integers(3, 9))
    lucky = data.draw(st.sets(st.sampled_from(guilty), min_size=1))
    like = data.draw(st.sampled_from([3, *range(1, run)]))
    report = Scripted(folder, uses, {(run, use.line): like for use in lucky}).check()
    assert report.verdict == "diverged"
    assert confirmed(report) <= lines(guilty)
    assert report.findings


@seeded(120)
@given(programs(sorted(set(HOLDABLE) - {"cache"}), least=1), st.data())
def test_a_fault_that_luck_clears_is_found_or_cured_all_the_same(folder, uses, data):
    guilty, run = faults(uses), data.draw(st.integers(4, 8))
    lucky = data.draw(st.sampled_from(guilty))
    script = Scripted(folder, uses, {(run, lucky.line): data.draw(st.sampled_from([3, 4]))})
    report = script.check()
    assert report.fix.verified
    assert confirmed(report) <= lines(guilty)
    pinned_everywhere = {pin.cause for pin in script.experiments[-1].modes.pins if not pin.place}
    assert {cause for cause, _ in lines(guilty) - confirmed(report)} <= pinned_everywhere


RUNS = {"race": 4, "generator": 5, "listing": 5, "set": 6, "clock": 9, "futures": 10, "threads": 12}


@pytest.mark.parametrize("kind", HOLDABLE)
def test_the_runs_that_one_fault_takes(folder, kind):
    report = Scripted(folder, [Use(kind, 10)]).check()
    assert confirmed(report) == {(KINDS[kind].cause, 10)}
    assert report.runs_launched <= RUNS.get(kind, 7)


@pytest.mark.parametrize("harmless", ["clock", "empty", "cache", "set"])
def test_harmless_suspects_beside_an_obvious_one_cost_no_runs(folder, harmless):
    report = Scripted(folder, [Use(harmless, 10, is_fault=False), Use("generator", 12)]).check()
    assert (confirmed(report), report.runs_launched) == ({("unseeded-rng", 12)}, 5)
    assert report.fix.verified


@pytest.mark.parametrize("lucky", [4, 5])
@pytest.mark.parametrize("kind", ["set", "clock", "empty", "outside"])
def test_an_obvious_suspect_that_is_innocent_survives_a_lucky_run(folder, kind, lucky):
    uses = [Use("generator", 10, is_fault=False), Use(kind, 12)]
    report = Scripted(folder, uses, {(lucky, 12): 3}).check()
    assert [finding.cause for finding in report.findings] == [KINDS[kind].cause]


def test_a_difference_that_only_the_first_run_has_is_not_put_on_an_obvious_suspect(folder):
    uses = [Use("generator", 10, is_fault=False), Use("outside", 12)]
    report = Scripted(folder, uses, {(run, 12): 2 for run in range(3, 40)}).check()
    assert [finding.cause for finding in report.findings] == ["unknown"]


def test_an_outcome_that_agrees_for_a_while_by_chance_costs_no_runs(folder):
    class Sampling(Scripted):
        """Reads an action with few values, which the runs with the fix share with the first."""

        def _use(self, use, process, session, step):
            value = super()._use(use, process, session, step)
            process.read(21, process.op("multinomial", 20, value)._replace(digest=self.action()))
            return value

        def action(self):
            return int(len(self.experiments) == 2)

    report = Sampling(folder, [Use("generator", 10)]).check()
    assert (confirmed(report), report.runs_launched) == ({("unseeded-rng", 10)}, 5)


def test_a_harmless_set_is_not_blamed_when_luck_clears_what_its_pin_cures_too(folder):
    class InALibrary(Scripted):
        """A set that is never sighted, and follows the hash seed."""

        def _use(self, use, process, session, step):
            if use.kind != "outside":
                return super()._use(use, process, session, step)
            is_held = session.holds("hash-order", SEED, Where()) or len(self.experiments) == 4
            return process.data(use.line, is_held or len(self.experiments))

    report = InALibrary(folder, [Use("set", 10, is_fault=False), Use("outside", 12)]).check()
    assert confirmed(report) == {("hash-order", 12)}


def long_training(folder, uses, **options):
    return Scripted(folder, uses, steps=120, seconds_a_step=0.5, **options)


@pytest.mark.parametrize("kind", ["generator", "race", "set", "empty", "listing", "clock"])
def test_a_long_training_with_an_early_fault_takes_less_than_four_times_as_long(folder, kind):
    script = long_training(folder, [Use(kind, 10)])
    report = script.check()
    assert (confirmed(report), report.fix.verified) == ({(KINDS[kind].cause, 10)}, True)
    assert script.seconds < 4 * 60
    assert "verified on 2 runs of 120 steps" in str(report)


@pytest.mark.parametrize("early", ["generator", "set"])
@pytest.mark.parametrize("late", ["generator", "empty", "clock"])
def test_a_long_training_gives_up_a_late_fault_too(folder, early, late):
    uses = [Use(early, 10), Use(late, 12, step=100)]
    report = long_training(folder, uses).check()
    assert (confirmed(report), report.fix.verified) == (lines(uses), True)


def test_what_is_found_is_told_at_once(folder):
    script = Scripted(folder, [Use("generator", 10, step=2)])
    script.check()
    first, suspect, cause = script.news
    assert suspect == f"testing the suspect: unseeded-rng at {FILE}:10"
    assert first.startswith(f"first difference at {FILE}:11, in step 2: a tensor made from")
    assert cause == f"confirmed: unseeded-rng at {FILE}:10"


def test_an_interrupted_check_reports_what_it_has_and_confirms_nothing_more(folder):
    report = Scripted(folder, [Use("generator", 10)], interrupted_in=5).check()
    assert (report.verdict, report.first_difference.line) == ("diverged", 11)
    assert (report.findings, report.fix, report.runs_launched) == ([], None, 5)
    assert report.notes == [
        "warning: the check was interrupted in run 5, so this is only what it had found by then",
        f"suspected, but not confirmed: unseeded-rng at {FILE}:10",
    ]


def test_a_check_that_is_interrupted_before_any_difference_cannot_tell(folder):
    with pytest.raises(SamebitsError, match="interrupted in run 2, before any difference"):
        Scripted(folder, [], interrupted_in=2).check()


def test_the_runs_grow_as_the_logarithm_of_the_suspects(folder):
    uses = [Use("generator", 10 + 2 * n, is_fault=n == 7) for n in range(32)]
    report = Scripted(folder, uses).check()
    assert confirmed(report) == {("unseeded-rng", 24)}
    assert report.runs_launched <= 16


def test_more_runs_catch_what_two_agree_on(folder):
    uses, luck = [Use("generator", 10)], {(2, 10): 1}
    assert Scripted(folder, uses, luck).check().verdict == "identical"
    assert confirmed(Scripted(folder, uses, luck).check(runs=3)) == {("unseeded-rng", 10)}


def test_a_cause_that_breaks_the_program_when_held_is_set_aside_with_its_output(folder):
    uses = [Use("generator", 10, is_fault=False), Use("set", 12)]
    report = Scripted(folder, uses, breaks_with="unseeded-rng").check()
    assert (confirmed(report), report.fix.verified) == ({("hash-order", 12)}, True)
    assert report.notes == [
        "unseeded-rng could not be tested: the program exited with status 1\nthe end of its output"
    ]


def test_an_ignored_line_stays_held_while_the_rest_is_found_and_verified(folder):
    script = Scripted(folder, [Use("clock", 10), Use("generator", 12)])
    report = script.check(ignore=(Place(FILE, 10),))
    assert (confirmed(report), report.fix.verified) == ({("unseeded-rng", 12)}, True)
    assert report.fix.command[2:4] == ["--pin", "unseeded-rng"]
    report = Scripted(folder, [Use("clock", 10)]).check(ignore=(Place(FILE, 10),))
    assert report.verdict == "identical"


def test_quick_runs_no_experiment(folder):
    report = Scripted(folder, [Use("generator", 10)]).check(quick=True)
    assert (report.verdict, report.runs_launched, report.fix) == ("diverged", 2, None)


def test_a_trial_ends_soon_after_the_difference_but_a_fix_is_verified_in_full(folder):
    script = Scripted(folder, [Use("empty", 10)])
    script.check()
    reach = [min([STEPS, *(mark.steps for _, mark in e.limits)]) for e in script.experiments]
    assert reach == [STEPS] * 4 + [4] + [STEPS] * 2
    assert [e.level for e in script.experiments] == ["ops"] * 5 + ["steps"] * 2


def test_the_log_says_of_each_run_why_it_was_chosen_and_what_it_showed(folder):
    script = Scripted(folder, [Use("empty", 10, step=2)])
    script.check()
    runs = "\n".join(script.log).split("\n[")
    assert len(runs) == len(script.experiments)
    assert all("\n    why: " in run for run in runs)
    assert f"showed: differs from run 1 at step 2, {FILE}:11" in runs[1]
    assert f"likeliest first: uninitialized-memory at {FILE}:10" in runs[2]
    assert f"but freed: uninitialized-memory at {FILE}:10" in runs[4]
    assert f"guilty: uninitialized-memory at {FILE}:10" in runs[4]
    assert runs[-1].endswith("showed: agrees with run 6")


def test_a_search_that_fails_its_control_twice_confirms_nothing(folder):
    class Spiteful(Scripted):
        """Its fault spares just the trials that leave the generator held, and no control."""

        def run(self, experiment):
            frees_it = any(unit.line == 10 for unit in experiment.steering.free)
            is_control = experiment.purpose == "ruling out luck"
            if experiment.steering.held and not (frees_it or is_control):
                self.luck[len(self.experiments) + 1, 12] = 3
            return super().run(experiment)

    report = Spiteful(folder, [Use("generator", 10, is_fault=False), Use("outside", 12)]).check()
    assert [(f.line, f.confidence) for f in report.findings] == [(10, "likely")]
    assert not report.fix.verified


def test_a_pin_that_does_not_cure_costs_one_control_run(folder):
    class Unpinnable(Scripted):
        def run(self, experiment):
            return super().run(experiment._replace(modes=experiment.modes._replace(pins=())))

    report = Unpinnable(folder, [Use("empty", 10)]).check()
    assert (confirmed(report), report.runs_launched) == ({("uninitialized-memory", 10)}, 8)
    assert "still differ" in report.notes[-1]


def test_a_race_after_the_second_run_has_ended_is_cured_and_the_report_says_so(folder):
    report = long_training(folder, [Use("race", 10), Use("race", 20, step=100)]).check()
    assert (confirmed(report), report.fix.verified) == ({("racy-kernel", 10)}, True)
    assert "cures any other racy-kernel" in report.notes[0]


def test_a_second_fault_that_only_operations_show_is_not_verified_away(folder):
    class Comparing(Scripted):
        """Its second generator reaches only `torch.equal`, which counts as no read."""

        def _use(self, use, process, session, step):
            value = super()._use(use, process, session, step)
            if use.kind == "outside" and process._level == "ops" and step:
                process._outcome("aten::equal", use.line, value, None, 0, True)
            return value

    report = Comparing(folder, [Use("generator", 10), Use("outside", 20, is_fault=False)]).check()
    assert [finding.cause for finding in report.findings] == ["unseeded-rng", "unknown"]
