"""The search for a patch, on scripted programs whose candidates say what they do."""

import dataclasses
import re

import pytest
from built_traces import FILE
from scripted import Scripted, Use

from samebits.diagnose import patching
from samebits.diagnose.journal import Journal
from samebits.diagnose.planner import Options
from samebits.edits.editing import splice
from samebits.edits.syntax.program import Program
from samebits.run.experiment import RunError
from samebits.workflows.check import check, follow

OPTIONS = Options(("python", "train.py"))


@dataclasses.dataclass
class Patched(Scripted):
    """Comments in its source steer it: `cure N`, `crash`, `uncover N` and `lucky N`."""

    hidden: tuple = ()

    def run(self, experiment):
        text = b"".join(data for _, data in experiment.steering.substitutes).decode()
        if "crash" in text:
            self.experiments.append(experiment)
            raise RunError("the program exited with status 1")
        cures = "cure" if experiment.steering.held else "cure|lucky"
        cured, shown = (
            {*map(int, re.findall(rf"(?:{w}) (\d+)", text))} for w in (cures, "uncover")
        )
        uses = self.uses
        self.uses = [u for u in uses if u.line not in cured]
        self.uses += [u for u in self.hidden if u.line in shown - cured]
        try:
            return super().run(experiment)
        finally:
            self.uses = uses


@pytest.fixture
def fix(tmp_path, monkeypatch):
    def run(uses, candidates, **more):
        def changes_for(fault, program):
            source = program.sources[FILE]
            end = source.end_of(fault.place.line)
            return [
                splice(source, end, end, f"  # {w}") for w in candidates.get(fault.place.line, ())
            ]

        monkeypatch.setattr(patching, "changes_for", changes_for)
        run.program = program = Patched(tmp_path, uses, **more)
        evidence = check(program, OPTIONS, Journal()).evidence
        program.experiments.append("the patch")
        source = Program({FILE: b"pass\n" * 99}, evidence.facts)
        run.proved = follow(patching.plan_patch(evidence, source, OPTIONS, Journal()), program)
        run.runs = program.experiments[program.experiments.index("the patch") + 1 :]
        return re.findall(r"# (.*)", run.proved.new[FILE].decode())

    return run


GENERATOR, OTHER, SET = Use("generator", 10), Use("generator", 20), Use("set", 30)


def test_a_patch_is_proved_by_two_runs_and_watched_in_a_third_with_nothing_applied(fix):
    assert fix([GENERATOR], {10: ["cure 10", "crash"]}) == ["cure 10"]
    assert [(run.modes.pins, run.steering.held) for run in fix.runs] == [((), frozenset())] * 3


def test_a_race_needs_five_runs(fix):
    fix([Use("futures", 10)], {10: ["cure 10"]})
    assert (len(fix.runs), fix.proved.runs) == (5 + 1, 5)


def test_candidates_that_crash_or_do_nothing_give_way_to_the_next(fix):
    assert fix([GENERATOR], {10: ["crash", "nothing", "cure 10"]}) == ["cure 10"]
    assert len(fix.runs) == 1 + 2 + 3


@pytest.mark.parametrize("bad", ["crash", "nothing"])
@pytest.mark.parametrize("line", [10, 20])
def test_of_several_faults_only_the_one_whose_candidate_failed_moves_on(fix, bad, line):
    candidates = {10: ["cure 10", "crash"], 20: ["cure 20", "crash"]}
    candidates[line].insert(0, bad)
    assert fix([GENERATOR, OTHER], candidates) == ["cure 10", "cure 20"]


def test_runs_that_agree_by_luck_prove_nothing_about_a_set(fix):
    assert fix([SET], {30: ["lucky 30", "cure 30"]}) == ["cure 30"]


def test_a_fault_that_shows_only_once_the_first_is_mended_is_mended_too(fix):
    candidates = {10: ["cure 10, uncover 30"], 30: ["cure 30"]}
    assert fix([GENERATOR], candidates, hidden=[SET]) == ["cure 10, uncover 30", "cure 30"]
    assert [(f.cause, f.line) for f in fix.proved.uncovered] == [("hash-order", 30)]


def test_an_edit_stays_while_its_line_would_draw_without_it(fix):
    coin = Use("generator", 20)
    lucky = {(run, 20): 1 for run in range(12, 40)}  # after the check, it always falls alike
    assert fix([GENERATOR, coin], {10: ["cure 10"], 20: ["cure 20"]}, luck=lucky) == [
        "cure 10",
        "cure 20",
    ]


def test_a_generator_that_is_left_without_a_seed_calls_for_more_runs(fix):
    fix([GENERATOR, OTHER._replace(is_fault=False)], {10: ["cure 10"]})
    assert fix.proved.runs == 5


def test_a_change_that_another_makes_needless_is_dropped(fix):
    candidates = {10: ["cure 10, cure 20"], 20: ["cure 20"]}
    assert fix([GENERATOR, OTHER], candidates) == ["cure 10, cure 20"]


@pytest.mark.parametrize(
    ("uses", "candidates", "why"),
    [
        (
            [GENERATOR],
            {10: ["nothing", "nor this"]},
            "unseeded-rng at .*:10, the runs still differ",
        ),
        ([GENERATOR], {10: ["crash"]}, "exited with status 1"),
        ([GENERATOR, OTHER], {10: ["cure 10"]}, "no edit for unseeded-rng at .*:20"),
        ([GENERATOR], {10: ["cure 10, uncover 30"]}, "hash-order at .*:30, which showed once"),
        ([GENERATOR, Use("outside", 40, step=3)], {10: ["cure 10"]}, "no edit for unknown"),
    ],
)
def test_no_patch_comes_out_unless_the_runs_agreed(fix, uses, candidates, why):
    with pytest.raises(patching.NoPatchError, match=why):
        fix(uses, candidates, hidden=[SET])
