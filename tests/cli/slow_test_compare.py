"""`samebits compare` on whole commands: ranks, compilers, stored traces and the gates for CI."""

import json
import textwrap

import pytest
from manual import ROOT, tokens

TRAIN = """
    import os, sys
    import torch
    import torch.distributed as dist
    import torch.nn.functional as F
    from torch import nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(9, 21), nn.Linear(21, 9)

        def forward(self, x):
            y = F.gelu(self.up(x), approximate="tanh" if "tanh" in sys.argv else "none")  # gelu
            return x + self.down(y)

    torch.manual_seed(0)
    model, rank, ranks = nn.Sequential(Block(), Block()), 0, 1
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        rank, ranks = dist.get_rank(), dist.get_world_size()
    if "ddp" in sys.argv:
        model = nn.parallel.DistributedDataParallel(model)
    if "fsdp" in sys.argv:
        from torch.distributed.fsdp import fully_shard
        for part in *model, model:
            fully_shard(part)
    if "compiled" in sys.argv:
        model = torch.compile(model, fullgraph=True)
    if "in-place" in sys.argv:
        model.compile(fullgraph=True, backend="aot_eager")
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, fused=False)
    for step in range(6):
        x = torch.randn(8, 9)[rank::ranks]
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        print(loss.item())
    if ranks > 1:
        dist.destroy_process_group()
"""
ONE = "python train.py"


@pytest.fixture
def compare(project):
    project.write(TRAIN)
    return lambda *words: project.report("compare", *words)


@pytest.fixture
def two(port):
    return f"torchrun --nproc-per-node 2 --master-port {port()} train.py"


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_one_process_against_two_ranks(compare, project, two, wrapper):
    report = compare(ONE, f"{two} {wrapper}")
    assert report["magnitude"]["kind"] == "rounding", report["magnitude"]
    assert not any("no like" in note for note in report["notes"])
    drift = report["first_difference"]["loss_drift"]
    assert not drift or drift["a"] == pytest.approx(drift["b"], rel=1e-4)
    found = compare(f"{ONE} {wrapper[0]}", f"{two} {wrapper} tanh")["magnitude"]
    assert (found["kind"], found["step"], found["line"]) == ("real", 0, project.line("gelu"))


def test_ranks_that_never_share_their_gradients(compare, two):
    found = compare(ONE, two)["magnitude"]
    assert (found["kind"], found["step"], found["phase"]) == ("real", 0, "backward")
    assert found["summary"].startswith("the second side's ranks do not average the gradient")


def test_a_compiled_model(compare, project):
    assert compare(ONE, f"{ONE} compiled")["magnitude"]["kind"] == "rounding"
    report = compare(f"{ONE} tanh", f"{ONE} compiled")
    found = report["magnitude"]
    assert (found["kind"], found["line"], report["runs_launched"]) == (
        "real",
        project.line("gelu"),
        4,
    )
    assert project.run("samebits", "record", "-o", "t", *ONE.split(), "in-place").returncode == 0


GENERATE = """
    import sys, torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=32, n_head=2)).eval()
    prompts = torch.randint(99, (2, 6))
    tokens = model.generate(prompts, max_new_tokens=5, use_cache="cache" in sys.argv).tolist()
    print(tokens[::-1] if "reversed" in sys.argv else tokens)
"""


@pytest.mark.parametrize(("change", "kind"), [("cache", "rounding"), ("cache reversed", "unclear")])
def test_the_same_tokens_from_other_last_bits(compare, project, change, kind):
    project.write(GENERATE)
    assert compare(ONE, f"{ONE} {change}")["magnitude"]["kind"] == kind


def test_labels_that_numpy_gets_wrong_do_not_hide_behind_rounding(compare, project):
    project.write(
        textwrap.dedent(TRAIN).replace("fused=False", "fused='fused' in sys.argv")
        + "scores = model(x).detach().numpy()\n"
        + "print((-scores if 'wrong' in sys.argv else scores).argmax(1))  # labels\n"
    )
    assert compare(ONE, f"{ONE} fused")["magnitude"]["kind"] == "rounding"
    found = compare(f"{ONE} wrong", f"{ONE} fused")["magnitude"]
    assert (found["kind"], found["line"]) == ("unclear", project.line("labels"))


def test_neither_side_finds_the_files_of_the_other(compare, project):
    project.write(
        textwrap.dedent(TRAIN) + "assert not os.path.exists('last.pt')\n"
        "torch.save(model.state_dict(), 'last.pt')\nopen('mine.txt', 'w').close()\n"
    )
    mine = project.write("mine", "mine.txt")
    report = compare(f"A=1 {ONE}", f"A=2 {ONE} tanh")
    assert report["findings"][0]["summary"] == "the gap comes with `tanh`"
    assert mine.read_text() == "mine"


def block_with(text):
    page = ROOT / "docs" / "ci.md"
    (block,) = (t.content for t in tokens(page) if t.type == "fence" and text in t.content)
    return block


def test_the_gates_of_the_manual(project):
    def commit(source):
        project.write(source)
        git = "git -c user.name=test -c user.email=test@example.invalid"
        done = project.run(
            "sh", "-c", f"git add train.py && {git} commit -qm . && git rev-parse HEAD"
        )
        return done.stdout.strip()

    project.run("git", "init", "-q")
    commit(TRAIN)
    project.run("git", "tag", "v1.0")
    gate = project.run("sh", "-ec", block_with("samebits record"))
    assert gate.returncode == 0, gate.stdout + gate.stderr

    project.write(block_with("def test_training_computes"), "test_training.py")
    commit(fused := TRAIN.replace("fused=False", "fused=True"))
    assert project.run("pytest", "-q").returncode == 0
    commit(fused + "    raise SystemExit(3)\n")
    commit(fused + "    # mended\n")
    bad = commit(changed := fused.replace('else "none"', 'else "tanh"'))
    commit(changed + "    # later\n")
    failed = project.run("pytest", "-q")
    assert (failed.returncode, f"train.py:{project.line('gelu')}" in failed.stdout) == (1, True)

    found = project.run("sh", "-ec", block_with("git bisect"))
    assert f"{bad} is the first bad commit" in found.stdout, found.stdout + found.stderr


def test_the_pins_of_a_stored_trace_hold_for_the_command(compare, project):
    project.write(TRAIN.replace("torch.manual_seed(0)", "pass"))
    options = "--seed", "3", "--steps", "4", "--portable"
    project.run("samebits", "record", "-o", "golden", *options, *ONE.split())
    assert compare("golden", ONE)["verdict"] == "identical"
    done = project.run(
        "samebits", "compare", "--allow-rounding", "--json", "-", "golden", f"{ONE} tanh"
    )
    assert (done.returncode, json.loads(done.stdout)["magnitude"]["kind"]) == (1, "real")
