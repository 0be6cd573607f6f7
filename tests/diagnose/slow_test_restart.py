"""`check --vary restart` on real trainings, and `diff` on a loop that is shaped like nanoGPT's."""

import signal

import pytest
from variants import exhaustive

import samebits

RESTART = "--vary", "restart"


def summaries(report):
    assert {finding["cause"] for finding in report["findings"]} <= {"unrestored-state"}
    return [finding["summary"] for finding in report["findings"]]


def names(project):
    return sorted(path.name for path in project.folder.iterdir())


LOOP = """
import copy, json, os, shutil, sys, threading, time
import torch
from safetensors.torch import load_file, save_file
from torch import distributed, nn
from torch.utils.data import DataLoader, TensorDataset

how, rank = sys.argv[1:], int(os.environ.get("RANK", 0))
torch.manual_seed(0)
data = TensorDataset(torch.randn(32, 4), torch.randn(32, 1))
model = net = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 1))
average = copy.deepcopy(net)
if "RANK" in os.environ:
    distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(net)
torch.manual_seed(1 + rank)
optimizer = torch.optim.AdamW(net.parameters(), 0.01)
parts = {"optimizer": optimizer, "average": average, "scaler": torch.amp.GradScaler("cpu")}
parts["scheduler"] = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12)
step, losses, best, log = 0, [], 99, open(f"log-{rank}.txt", "a")
if os.path.exists(folder := f"checkpoint-{rank}"):
    net.load_state_dict(load_file(f"{folder}/model.safetensors"))
    saved = torch.load(f"{folder}/state.pt")
    for name in parts.keys() - how:
        parts[name].load_state_dict(saved[name])
    step, losses = saved["step"], [] if "losses" in how else saved["losses"]
    if not (rank and "generator" in how):
        torch.set_rng_state(saved["generator"])

def write(weights, state):
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder)
    save_file(weights, f"{folder}/model.safetensors")
    time.sleep("background" in how)
    torch.save(state, f"{folder}/state.pt")

writer = None
for epoch in range(step // 4, 3):
    order = torch.Generator().manual_seed(epoch + 9 * rank)
    loader = DataLoader(data, 8, shuffle=True, generator=order, num_workers=2 * ("workers" in how))
    for number, (x, y) in enumerate(loader, 4 * epoch):
        if number < step:
            continue
        optimizer.zero_grad()
        parts["scaler"].scale(loss := (model(x) - y).square().mean()).backward()
        parts["scaler"].step(optimizer), parts["scaler"].update(), parts["scheduler"].step()
        for ours, theirs in zip(average.parameters(), net.parameters()):
            ours.data.lerp_(theirs.data, 0.1)
        step += 1
        losses.append(loss.item())
        print(step, losses[-1], file=log, flush=True)
        if "best" in how and losses[-1] + step < best:  # which is never restored
            best = losses[-1] + step
            torch.save(net.state_dict(), f"best-{rank}.pt")
        if step % 5 == 0:
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"step": step, "losses": losses, "generator": torch.get_rng_state()}
            state = copy.deepcopy((net.state_dict(), state))
            if "background" in how:
                writer and writer.join()
                (writer := threading.Thread(target=write, args=state)).start()
            else:
                write(*state)
writer and writer.join()
with open(f"results-{rank}.json", "w") as file:
    json.dump({"worst": max(losses), "steps": len(losses)}, file)
if "RANK" in os.environ:
    distributed.destroy_process_group()
"""


@pytest.mark.parametrize(
    ("how", "named"),
    [
        ("workers", None),
        ("background", None),
        ("average", "a tensor that is carried from step to step was not restored"),
        ("best", "something that this line depends on was not restored"),
        *exhaustive(("losses", "something that this line depends on was not restored")),
    ],
)
def test_a_folder_that_is_saved_in_the_middle_of_an_epoch(project, how, named):
    project.write(LOOP)
    report = project.check(*RESTART, command=("python", "train.py", how))
    assert (report["verdict"], report["resumed_at"]) == ("diverged" if named else "identical", 5)
    assert summaries(report) == [named] * bool(named)
    assert names(project) == ["train.py"]
    assert not any("something else" in note for note in report["notes"])


@pytest.mark.exhaustive
def test_one_rank_that_forgets_its_generator(project):
    project.write(LOOP)
    command = "torchrun", "--standalone", "--nproc-per-node", "2", "train.py", "generator"
    report = project.check(*RESTART, command=command)
    assert (report["resumed_at"], report["first_difference"]["rank"]) == (5, 1)
    assert summaries(report) == ["the global generator of `torch` was not restored"]


PYTHON_STATE = """
import os, random, sys
import numpy as np
import torch

torch.manual_seed(0), random.seed(0)
model, lost = torch.nn.Linear(4, 1), sys.argv[1]
optimizer = torch.optim.SGD(model.parameters(), 0.05)
loader = torch.utils.data.DataLoader(torch.randn(24, 4), 8)
state = {"epoch": 0, "count": 0, "mixing": np.random.default_rng(0), "seen": []}
if os.path.exists("last.pt"):
    weights, saved, chance = torch.load("last.pt", weights_only=False)
    model.load_state_dict(weights), random.setstate(chance)
    state |= {name: value for name, value in saved.items() if name != lost}
while state["epoch"] < 3:
    for x in loader:
        state["count"] += 1
        state["seen"].append(x * float(state["mixing"].beta(1, 1)) + state["count"])
        batch = torch.cat(state["seen"][-3:])
        optimizer.zero_grad()
        (model(batch).square().mean() / 99).backward()
        optimizer.step()
    state["epoch"] += 1
    torch.save((model.state_dict(), state, random.getstate()), "last.pt")
"""


@pytest.mark.parametrize(
    ("lost", "named"),
    [
        ("count", "something that this line depends on was not restored"),
        ("mixing", "something that this line depends on was not restored"),
        ("seen", "data that was gathered in earlier steps was not restored"),
    ],
)
def test_python_state_is_not_blamed_on_a_loader(project, lost, named):
    project.write(PYTHON_STATE)
    assert summaries(project.check(*RESTART, command=("python", "train.py", lost))) == [named]


BY_HAND = """
import os, pickle, sys, time
import numpy as np
import torch

torch.manual_seed(0), np.random.seed(0)
weights, first = torch.randn(4, 3, requires_grad=True), 0
if "resume" in sys.argv:
    with open("last.pkl", "rb") as file:
        first, weights.data = (saved := pickle.load(file))[0], torch.tensor(saved[1])
    if "hang" in sys.argv:
        open("resumed", "w").close(), time.sleep(600)
    if "generator" not in sys.argv:
        np.random.set_state(saved[2])
for step in range(first, 6):
    (torch.tensor(np.random.rand(5, 4)).float() @ weights).square().mean().backward()
    weights.data -= 0.1 * weights.grad
    weights.grad = None
    with open("last.pkl", "wb") as file:
        pickle.dump((step + 1, weights.detach().numpy(), np.random.get_state()), file)
"""


@pytest.mark.parametrize(
    ("resuming", "verdict", "named"),
    [
        ("resume", "identical", []),
        *exhaustive(
            ("resume generator", "diverged", ["the global generator of `numpy.random` was not"]),
            ("", "inconclusive", []),
        ),
    ],
)
def test_a_checkpoint_at_each_step_over_a_file_of_the_users(project, resuming, verdict, named):
    project.write(BY_HAND)
    last = project.write("the user's", "last.pkl")
    options = *RESTART, "--steps", "4", "--resume-with", f"python train.py {resuming}"
    report = project.check(*options)
    assert (report["verdict"], report["resumed_at"]) == (verdict, 1 if resuming else None)
    assert [summary.removesuffix(" restored") for summary in summaries(report)] == named
    assert last.read_text() == "the user's"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_users_file_is_back_after_the_check_is_ended_during_the_restart(project, number):
    project.write(BY_HAND)
    last = project.write("the user's", "last.pkl")
    options = *RESTART, "--resume-with", "python train.py resume hang"
    check = project.start("samebits", "check", *options, "--", "python", "train.py")
    project.wait_for("resumed")
    check.send_signal(number)
    check.communicate()
    if number == signal.SIGKILL:
        assert "recovered last.pkl" in project.run("samebits", "run", "python", "-c", "").stderr
    assert last.read_text() == "the user's"


TRAINER = """
import sys, torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

set_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=2))
data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(32, (12, 8))]
arguments = TrainingArguments(
    "out", per_device_train_batch_size=2, num_train_epochs=2, save_steps=4, save_total_limit=1,
    use_cpu=True, report_to=[], save_only_model="weights" in sys.argv,
)
Trainer(model, arguments, train_dataset=data).train(resume_from_checkpoint="resume" in sys.argv)
"""


@pytest.mark.parametrize("saving", ["all", *exhaustive("weights")])
def test_the_hugging_face_trainer(project, saving):
    project.write(TRAINER)
    command = "python", "train.py", saving
    report = project.check(
        *RESTART, "--resume-with", f"{' '.join(command)} resume", command=command
    )
    assert report["resumed_at"] == 4
    if saving == "all":
        assert report["verdict"] == "identical"
        assert any("does not restore a running sum" in note for note in report["notes"])
    else:
        assert "the optimizer's state was not restored (AdamW)" in summaries(report)


LIGHTNING = """
import os, sys, lightning, torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 8), nn.Dropout(float(sys.argv[1])), nn.Linear(8, 1))

    def training_step(self, batch, number):
        return self.net(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)

lightning.seed_everything(0)
weights = ModelCheckpoint("weights", save_weights_only=True)
state = ModelCheckpoint("state", "last", every_n_epochs=2, enable_version_counter=False)
trainer = lightning.Trainer(max_epochs=4, callbacks=[weights, state], accelerator="cpu")
last = "state/last.ckpt" if os.path.exists("state/last.ckpt") else None
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(16, 4), 4), ckpt_path=last)
"""


@pytest.mark.parametrize("dropout", ["0.3", *exhaustive("0")])
def test_lightning_with_two_kinds_of_checkpoint(project, dropout):
    project.write(LIGHTNING)
    report = project.check(*RESTART, command=("python", "train.py", dropout))
    named = ["the global generator of `torch` was not restored"] * (dropout != "0")
    assert (report["resumed_at"], summaries(report)) == (8, named)
    assert report["verdict"] == ("diverged" if named else "identical")


PREFETCHING = """
import sys, torch
mended, first = sys.argv[2:], 0
torch.manual_seed(0)
data = torch.randn(64, 4)
def fetch():
    return data[torch.randint(64, (8,))]  # fetch
if resumes := sys.argv[1] == "resume":
    first = (saved := torch.load("checkpoint.pt"))["step"]
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
optimizer = torch.optim.AdamW(model.parameters())
if resumes:
    model.load_state_dict(saved["model"]), optimizer.load_state_dict(saved["optimizer"])
x = fetch()
if "generator" in mended:
    torch.set_rng_state(saved["generator"])
if "batch" in mended:
    x = saved["batch"]
for step in range(first, 7):
    if step == 4 and "evaluation" not in mended:
        with torch.no_grad():
            print(model(fetch()).mean().item())  # evaluation
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        state |= {"generator": torch.get_rng_state(), "batch": x}
        torch.save(state, "again.pt" if resumes else "checkpoint.pt")
    loss = model(x).square().mean()
    x = fetch()
    loss.backward(), optimizer.step(), optimizer.zero_grad()
"""


@pytest.fixture(scope="module")
def wholes(shared_project):
    shared_project.write(PREFETCHING)
    levels = "ops", "steps"
    return [shared_project.record(n, "--level", n, "train.py", "whole") for n in levels]


@pytest.mark.parametrize(
    ("mended", "at_both_levels", "with_operations"),
    [
        ("", ["the global generator of `torch` was not restored"], []),
        ("generator", ["the resumed run repeats an evaluation"], ["a prefetched batch was not"]),
        ("generator batch evaluation", [], []),
    ],
)
def test_each_mend_brings_the_next_cause(
    wholes, shared_project, mended, at_both_levels, with_operations
):
    resumed = shared_project.record(f"with {mended}", "train.py", "resume", *mended.split())
    for whole, named in zip(
        wholes, (at_both_levels + with_operations, at_both_levels), strict=True
    ):
        for report in samebits.diff(whole, resumed), samebits.diff(resumed, whole):
            assert (report.resumed_at, report.verdict == "identical") == (4, not named)
            for finding, words in zip(report.findings, named, strict=True):
                assert finding.summary.startswith(words)
            lines = [shared_project.line(marker) for marker in ("evaluation", "fetch")]
            assert mended != "generator" or [f.line for f in report.findings] == lines[: len(named)]


SHORT = """
import os, sys, torch
torch.manual_seed(0)
model, x, first, best = torch.nn.Linear(4, 1), torch.randn(8, 4), 0, None
optimizer = torch.optim.SGD(model.parameters(), 0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10 if "schedule" in sys.argv else 99)
if os.path.exists("last.pt"):
    first, weights = torch.load("last.pt")
    model.load_state_dict(weights)
    print("resumed")
for step in range(first, 12):
    optimizer.zero_grad()
    (loss := model(x).square().mean()).backward()
    optimizer.step(), scheduler.step()
    value = loss.item()
    best = value if step == 1 else best
    if step % 3 == 2:
        torch.save((step + 1, model.state_dict()), "last.pt")
if best and "file" in sys.argv:
    open("best.txt", "w").write(str(best))  # file
if best and "line" in sys.argv:
    print("best", best)  # line
"""


@pytest.mark.parametrize("output", ["file", "line"])
def test_a_result_that_the_resumed_run_never_puts_out(project, output):
    project.write(SHORT)
    report = project.check(*RESTART, command=("python", "train.py", output))
    assert report["first_difference"]["line"] == project.line(output), report


def test_a_cut_does_not_hide_a_scheduler_that_begins_anew(project):
    project.write(SHORT)
    report = project.check(*RESTART, "--steps", "8", command=("python", "train.py", "schedule"))
    assert (report["verdict"], "scheduler" in report["reason"]) == ("inconclusive", True)
