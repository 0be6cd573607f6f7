"""`compare` on real trainings, each run in the test's own process."""

import copy
import math
import random

import pytest
import torch
import torch.nn.functional as F
from recording import record
from torch import nn

from samebits.diagnose.journal import Journal
from samebits.diagnose.sides import Options, Sides
from samebits.diagnose.variants import plan_comparison
from samebits.run.experiment import CommandLine
from samebits.workflows.check import follow
from samebits.workflows.result import Result


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * 1.01  # backward


class Net(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.words = words
        self.embed, self.norm = nn.Linear(6, 16), nn.LayerNorm(16)
        self.mix, self.head = nn.Linear(16, 16), nn.Linear(16, 4)

    def attend(self, x):
        if "own" not in self.words:
            return F.scaled_dot_product_attention(x, x, x, is_causal=True)
        future = torch.ones(5, 5, dtype=torch.bool).triu(1)
        scores = x @ x.mT / math.sqrt(17 if "scale" in self.words else 16)  # scale
        return scores.masked_fill(future, -math.inf).softmax(-1) @ x

    def forward(self, x):
        x = self.norm(self.embed(x))
        x = self.attend(x[:, None])[:, 0]
        x = Doubled.apply(x) if "backward" in self.words else x
        x = self.mix(x)
        x = F.gelu(x, approximate="tanh" if "tanh" in self.words else "none")  # gelu
        x = F.dropout(x, 0.1, self.training and "dropout" in self.words)  # dropout
        return self.head(x).mean(1)


class Renamed(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.before, self.body = nn.Identity(), net

    def forward(self, x):
        return self.body(self.before(x))


def train(words):
    torch.manual_seed(1 if "seed" in words else 0)
    net = Net(words)  # weights
    model = Renamed(net) if "renamed" in words else net
    average = copy.deepcopy(net).requires_grad_(False)
    net.mix.bias.requires_grad_("frozen" not in words)
    decay = 0.011 if "decay" in words else 0.01
    optimizer = torch.optim.AdamW(
        model.parameters(), 0.01, weight_decay=decay, fused="fused" in words
    )
    data = torch.Generator().manual_seed(random.getrandbits(30) if "unseeded" in words else 0)
    parts = 2 if "accumulate" in words else 1
    for step in range(6 if "longer" in words else 5):
        if step == 3 and "data" in words:
            data.manual_seed(5)
        batch = torch.randn(8, 5, 6, generator=data)  # data
        optimizer.zero_grad()
        for x in batch.chunk(parts):
            with torch.autocast("cpu", torch.bfloat16, enabled="half" in words):
                logits = model(x).float()
            smoothing = 0.1 if "smoothed" in words else 0.0
            labels = x[:, 0, :4].argmax(1)
            loss = F.cross_entropy(logits, labels, label_smoothing=smoothing)  # loss
            (loss if "summed" in words else loss / parts).backward()
        if step == 2 + ("late" in words):
            optimizer.param_groups[0]["lr"] /= 2
        if step >= 3 and "clip" in words:
            nn.utils.clip_grad_norm_(model.parameters(), 0.01)  # clip
        optimizer.step()  # step
        with torch.no_grad():
            for mean, now in zip(average.parameters(), net.parameters(), strict=True):
                mean.lerp_(now, 0.11 if "average" in words else 0.1)  # average
    with torch.no_grad():
        scores = model.eval()(torch.ones(3, 5, 6))
        scores = scores.softmax(0 if "axis" in words else 1)  # axis
        scores.tolist()


class Runner:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def run(self, experiment):
        words = {*experiment.command.words, *dict(experiment.command.variables)}
        options = {"modes": experiment.modes, "steering": experiment.steering}
        steps, sizing = experiment.steps, experiment.sizing
        return record(lambda: self.program(words), self.folder, "ops", steps, sizing, **options)


@pytest.fixture
def compare(tmp_path):
    def run(a, b, program=train, steps=None):
        sides = (CommandLine(("train", *s.split())) if isinstance(s, str) else s for s in (a, b))
        plan = plan_comparison(Sides(*sides, Options(steps), Journal()))
        run.answer = follow(plan, Runner(program, tmp_path))
        return run.answer.report

    return run


def test_equal_sides_take_two_runs(compare):
    report = compare("", "idle")
    assert (report.verdict, report.magnitude, report.runs_launched) == ("identical", None, 2)


@pytest.mark.parametrize("change", ["own", "accumulate", "fused", "half"])
def test_rounding_is_told_in_four_runs(compare, change):
    report = compare("", change)
    magnitude = report.magnitude
    assert (report.verdict, magnitude.kind, report.runs_launched) == ("diverged", "rounding", 4)
    assert 0 < magnitude.gap < 3 * magnitude.noise < (0.1 if change == "half" else 1e-4)
    drift = report.first_difference.loss_drift
    assert not drift or drift.a == pytest.approx(drift.b, rel=0.05)


@pytest.mark.parametrize(
    ("a", "b", "step", "phase", "marker"),
    [
        ("own", "own scale", 0, "forward", "scale"),
        ("", "own tanh", 0, "forward", "gelu"),
        ("own", "renamed accumulate tanh", 0, "forward", "gelu"),
        ("", "own smoothed", 0, "forward", "loss"),
        ("", "own backward", 0, "backward", "backward"),
        ("", "own decay", 0, "optimizer", "step"),
        ("", "own late", 2, "optimizer", "step"),
        ("", "own clip", 3, "optimizer", "clip"),
        ("", "own average", 1, "optimizer", "average"),
        ("", "own axis", 5, "forward", "axis"),
    ],
)
def test_a_real_gap_is_placed_behind_any_rounding(compare, line_of, a, b, step, phase, marker):
    report = compare(a, b)
    found = report.magnitude
    assert (found.kind, found.step, found.line) == ("real", step, line_of(marker)), found
    assert found.phase == phase or marker == "axis"
    assert found.gap > 10 * found.noise
    (finding,) = report.findings
    assert (finding.summary, finding.confidence) == (
        f"the gap comes with `{b.split()[-1]}`",
        "confirmed",
    )


@pytest.mark.parametrize(
    ("change", "step", "summary", "marker"),
    [
        ("seed", 0, "the sides begin with other weights", None),
        ("data", 3, "the sides give their model other data", "data"),
        ("dropout", 0, "the sides draw other random numbers, in `bernoulli_`", "dropout"),
        ("frozen", 0, "only the first side gives `mix.bias` a gradient", None),
    ],
)
def test_what_was_given_otherwise_is_said_plainly(compare, line_of, change, step, summary, marker):
    report = compare("", change)
    found = report.magnitude
    assert (found.kind, found.step, found.summary) == ("real", step, summary)
    assert marker is None or found.line == line_of(marker)
    assert report.runs_launched == 4


def test_a_sum_in_place_of_a_mean_is_real_although_adam_all_but_hides_it(compare):
    assert compare("accumulate", "accumulate summed").magnitude.kind == "real"


def test_a_side_that_goes_on_is_not_rounding(compare):
    found = compare("", "own longer").magnitude
    assert found.kind != "rounding"


def test_another_option_under_the_noise_of_half_precision_is_unclear(compare, line_of):
    found = compare("half", "half own tanh").magnitude
    assert (found.kind, found.line) == ("unclear", line_of("gelu")), found


def test_a_decay_that_is_too_small_to_measure_is_still_named(compare):
    def slowly(words):
        torch.manual_seed(0)
        model = nn.Linear(6, 4)
        optimizer = torch.optim.AdamW(
            model.parameters(), 1e-5, weight_decay=0.01 * ("decay" in words)
        )
        for x in torch.randn(3, 8, 6):
            model(x).square().mean().backward()
            optimizer.step()

    found = compare("", "decay", slowly).magnitude
    assert found.kind == "unclear"
    assert "`weight_decay` for `weight` is 0 on the first side and 0.01 on" in found.summary


def small(words):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 16), nn.Linear(16, 4))
    average = copy.deepcopy(model).requires_grad_(False)
    model[2].requires_grad_("frozen" not in words)
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 0.01)
    for x in torch.randn(6, 8, 8):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled="half" in words):
            y = model(x).float()
        ((y * 1.1).square().mean() / 1.21 if "round" in words else y.square().mean()).backward()
        optimizer.step()
        with torch.no_grad():
            for mean, now in zip(average.parameters(), model.parameters(), strict=True):
                mean.lerp_(now, 0.1 * ("still" not in words))
            empty = y[0] * 0
            (empty / empty if "nan" in words else empty).tolist()
            if "total" in words:
                float(y.abs().sum())
            else:
                y.abs().mean().item()


@pytest.mark.parametrize(
    ("a", "b", "kind"),
    [
        ("", "round", "rounding"),
        ("", "round still", "unclear"),
        ("", "round nan", "real"),
        ("", "round total", "unclear"),
        ("half frozen", "half", "real"),
        ("half", "half frozen", "real"),
    ],
)
def test_what_has_no_like_in_the_other_side_is_not_rounding(compare, a, b, kind):
    assert compare(a, b, small, steps=5).magnitude.kind == kind


def test_both_parts_are_named_when_both_are_needed(compare):
    report = compare("", CommandLine(("train", "own", "idle"), (("scale", "1"),)))
    assert report.findings[0].summary == "the gap comes with `scale=1` and `own`"


def test_chance_is_pinned_rather_than_taken_for_noise(compare):
    report = compare("unseeded", "unseeded tanh")
    assert (report.magnitude.kind, report.magnitude.noise < 1e-5) == ("real", True)
    assert "differs from itself" in report.notes[0]


@pytest.mark.parametrize("level", ["ops", "steps"])
def test_a_stored_trace_is_judged(compare, tmp_path, line_of, level):
    def stored(*words):
        return record(lambda: train(words), tmp_path, level)

    assert compare(stored(), "").verdict == "identical"
    assert compare(stored(), "own").magnitude.kind == "rounding"
    assert compare(stored("half"), "").magnitude.kind == "rounding"
    found = compare(stored(), "tanh").magnitude
    assert (found.kind, found.line) == ("real", line_of("gelu"))
    assert compare(stored("unseeded"), "unseeded").magnitude.kind == "unclear"


def test_two_traces_give_sizes_and_no_noise(compare, tmp_path):
    a, b, c = (record(lambda w=w: train(w), tmp_path) for w in ([], ["tanh"], ["seed"]))
    found = compare(a, b).magnitude
    assert (found.kind, found.noise) == ("unclear", None)
    assert 1e-5 < found.gap < 1e-2
    assert compare(a.reopened(), c).magnitude.kind == "real"


def test_a_trace_without_sizes_is_unclear(compare, tmp_path):
    found = compare(record(lambda: train([]), tmp_path, sizing=None), "tanh").magnitude
    assert (found.kind, "record it again" in found.summary) == ("unclear", True)


def switching(words):
    """A last bit takes one ReLU's input across zero, in step 2."""
    torch.manual_seed(0)
    first, last = nn.Linear(8, 64), nn.Linear(64, 1)
    optimizer = torch.optim.SGD([*first.parameters(), *last.parameters()], 0.01)
    for step in range(5):
        optimizer.zero_grad()
        hidden = first(torch.randn(32, 8))
        edge = torch.zeros(32, 64)
        edge[0, 0] = (1e-8 if "other" in words else -1e-8) * (step == 2)
        hidden = hidden - (hidden * (edge != 0)).detach() + edge
        slope = torch.tensor(3.0 if step == 4 and "leap" in words else 1.0)
        last(hidden.relu()).square().mean().backward(slope)
        optimizer.param_groups[0]["lr"] *= 0.5 if step == 4 and "late" in words else 1
        optimizer.step()


def test_a_switched_relu_is_no_bug_and_hides_no_schedule(compare):
    report = compare("", "other", switching)
    assert report.magnitude.kind == "rounding"
    assert "from step 2 on" in report.notes[0]
    found = compare("", "other late", switching).magnitude
    assert (found.kind, found.step) == ("real", 4)


def test_a_leap_after_a_switched_relu_is_unclear(compare):
    found = compare("", "other leap", switching).magnitude
    assert (found.kind, found.step) == ("unclear", 4)


def by_hand(words):
    torch.manual_seed(0)
    w, x = torch.randn(8, 3, requires_grad=True), torch.randn(16, 8)
    for _ in range(4):
        y = torch.einsum("bi,io->bio", x, w).flip(1).sum(1) if "einsum" in words else x @ w
        y.square().mean().backward()
        with torch.no_grad():
            w -= (0.1001 if "rate" in words else 0.1) * w.grad  # by hand
        w.grad = None


def test_updates_by_hand(compare, line_of):
    assert compare("", "einsum", by_hand).magnitude.kind == "rounding"
    found = compare("", "einsum rate", by_hand).magnitude
    assert (found.kind, found.step, found.line) == ("real", 0, line_of("by hand"))


@torch.inference_mode()
def predict(words):
    torch.manual_seed(0)
    net = Net(words).eval()
    for x in torch.randn(12, 5, 6).split(4 if "smaller" in words else 6):
        net(x).numpy()


def test_a_model_that_only_predicts(compare, line_of):
    assert compare("", "own smaller", predict).magnitude.kind == "rounding"
    found = compare("", "own smaller tanh", predict).magnitude
    assert (found.kind, found.line) == ("real", line_of("gelu"))


@torch.no_grad()
def folded(words):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Linear(8, 4)).eval()
    model[1].running_var.fill_(2)
    if "fused" in words:
        model[0], model[1] = nn.utils.fuse_linear_bn_eval(*model[:2]), nn.Identity()
    model(torch.randn(12, 6)).softmax(0 if "axis" in words else 1).numpy()  # folded


def test_other_weights_that_predict_the_same_are_not_blamed(compare, line_of):
    found = compare("", "fused axis", folded).magnitude
    assert (found.kind, found.line) == ("real", line_of("folded"))


def test_half_of_a_harmless_change_is_not_blamed_for_its_rounding(compare):
    def split(words):
        torch.manual_seed(0)
        model, x = nn.Linear(6, 4), torch.randn(16, 6)
        optimizer, parts = torch.optim.SGD(model.parameters(), 0.1), 1 + ("twice" in words)
        for batch in x.split(4 if "small" in words else 8)[:parts]:
            (model(batch).square().mean() / parts).backward()
        optimizer.step()

    report = compare("", CommandLine(("train", "small"), (("twice", "1"),)), split)
    assert report.findings[0].summary == "the gap comes with `twice=1` and `small`"


def test_the_page_plots_the_gap_by_step_and_by_layer(compare):
    compare("", "tanh")
    report, comparison, sizes = compare.answer
    page = Result(report, comparison, sizes=sizes).page()
    assert sorted(sizes.gaps) == list(range(5))
    assert [layer.name for layer in sizes.layers if layer.is_shown] == ["head"]
    assert page.count('class="dots"') == len(sizes.layers)
    assert ">real</div>" in page
