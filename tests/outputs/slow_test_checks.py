"""Whole checks of trainings whose tensors agree."""

import pytest

TRAINING = """\
import json, os, random, sys, time, uuid
import numpy as np, torch
torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(32, 4)
folder = f"runs/{uuid.uuid4().hex}"
os.makedirs(folder)
def train(steps):
    for step in range(steps):
        began = time.time()
        optimizer.zero_grad()
        (loss := model(x).square().mean()).backward()
        optimizer.step()
        print(step, loss.item(), time.time() - began)
        torch.save({"model": model.state_dict(), "at": time.time()}, f"{folder}/last.pt")
"""


def blamed(report):
    return [(f["cause"], f["line"], f["confidence"]) for f in report["findings"]]


@pytest.mark.parametrize("limit", [["--full"], ["--steps", "3"]])
def test_logs_and_a_run_folder_take_two_runs(project, limit):
    project.write(TRAINING + "train(6)")
    report = project.check(*limit)
    assert (report["verdict"], report["runs_launched"]) == ("identical", 2)


def test_a_saved_metric_is_traced_to_its_generator(project):
    project.write(
        TRAINING + "train(3)\nerrors = model(x).detach().numpy()\n"
        "score = float(np.random.choice(errors.ravel(), 999).mean())  # fault\n"
        "json.dump({'score': score}, open(f'{folder}/scores.json', 'w'))\n"
    )
    report = project.check()
    assert blamed(report) == [("unseeded-rng", project.line("fault"), "confirmed")]
    assert (report["first_difference"]["output"]["place"], report["fix"]["verified"]) == (
        "score",
        True,
    )
    assert report["runs_launched"] <= 7, "the run's folder and its name are no likely suspects"
    assert project.check("--ignore-output", "scores.*")["verdict"] == "identical"


def test_a_clock_that_seeds_a_printed_metric_is_a_cause(project):
    project.write(
        TRAINING + "train(2)\nrng = random.Random(time.time_ns())  # fault\nprint(rng.random())\n"
    )
    assert blamed(project.check()) == [("clock", project.line("fault"), "confirmed")]


def test_diff_shows_the_place_and_with_keep_text_the_lines(project):
    project.write(TRAINING + "train(2)\nprint('accuracy', random.random())  # fault\n")
    for options in [], ["--keep-text"]:
        for name in "ab":
            project.record(name, "--force", *options, "train.py")
        first = project.report("diff", "a", "b")["first_difference"]
        assert first["line"] == project.line("fault")
        assert (first["output"]["a"] or "").startswith("accuracy") == bool(options)
    assert project.report("diff", "--ignore-output", "-", "a", "b")["verdict"] == "identical"


def test_latencies_in_a_tensor_are_no_outcome_and_a_date_in_a_prompt_gets_a_note(project):
    project.write("""
        import datetime, time, torch
        prompt = f"Today is {datetime.date.today()}."
        ids = torch.tensor(list(prompt.encode()))  # date
        began = time.perf_counter()
        print(ids.sum().item())
        spent = torch.tensor([time.perf_counter() - began])
        print(spent.median().item())
    """)
    report = project.check()
    assert report["verdict"] == "identical"
    assert any(f"train.py:{project.line('date')}" in note for note in report["notes"])


@pytest.mark.parametrize(
    "how", ["SEED=$$ python train.py --seed 1", "SEED=1 python train.py --seed $$"]
)
def test_a_wrapper_that_passes_another_seed_is_named(project, how):
    project.write(
        TRAINING + "x += int(os.environ['SEED'])  # SEED\nx += int(sys.argv[2])  # argv\ntrain(1)\n"
    )
    project.write(f"PORT=$$ {how} --name run$$", "job.sh")
    report, name = project.check(command=("bash", "job.sh")), "SEED" if "SEED=$" in how else "argv"
    assert blamed(report) == [("environment", project.line(name), "confirmed")]


def test_a_module_that_is_edited_by_someone_else_is_named(project):
    project.write("RATE = 1", "config.py")
    project.write(TRAINING + "import config\nx *= config.RATE\ntrain(1)\n")
    report = project.check("--before", "echo 'RATE += 1' >> config.py".replace("'R", "'\nR"))
    assert (report["verdict"], report["reason"][:17]) == ("inconclusive", "config.py changed")
