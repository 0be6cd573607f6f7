"""Trainers and data libraries: a fault is told in their terms, and their habits raise no alarm."""

import hashlib

import pytest
import trainers
from helpers import causes

ADVICE = {
    "LIGHTNING": "lightning.seed_everything(0",
    "TRAINER": "transformers.set_seed(0)",
    "ACCELERATE": "accelerate.utils.set_seed(0)",
    "GEOMETRIC": "torch_geometric.seed_everything(0)",
    "GYMNASIUM": "env.reset(seed=0)",
    "SKLEARN": "random_state=0",
    "PANDAS": "random_state=0",
}


@pytest.mark.parametrize(
    "library",  # the fine-tuning below has a faulty Trainer too
    [pytest.param(name, marks=[pytest.mark.exhaustive] * (name == "TRAINER")) for name in ADVICE],
)
def test_a_fault_is_at_the_users_line_with_the_librarys_remedy(project, library):
    project.write(getattr(trainers, library))
    report = project.check(command=("python", "train.py", "faulty"))
    assert causes(report) == [("unseeded-rng", project.line("fault"))]
    assert ADVICE[library] in report["findings"][0]["advice"]
    assert report["fix"]["verified"]
    assert report["runs_launched"] <= 8


@pytest.mark.parametrize(
    ("library", "command"),
    [
        *((library, "python train.py") for library in ADVICE),
        pytest.param("LIGHTNING", "python train.py ddp", marks=pytest.mark.exhaustive),
        pytest.param(
            "ACCELERATE", "accelerate launch --cpu train.py", marks=pytest.mark.exhaustive
        ),
    ],
)
def test_a_clean_program_is_identical(project, library, command):
    project.write(getattr(trainers, library))
    report = project.check(command=command.split())
    assert (report["verdict"], report["complete"]) == ("identical", True)
    harmless = "the runs created", "different only in bookkeeping"
    assert [note for note in report["notes"] if not note.startswith(harmless)] == []


@pytest.mark.parametrize(
    ("program", "cause", "words"),
    [
        ("print(nx.gnp_random_graph(30, 0.3).edges)", "unseeded-rng", "`seed=0` to this call"),
        # SciPy draws, but its `rng=` cannot be passed from this line.
        ("print(nx.spectral_layout(nx.wheel_graph(600)))", "unseeded-rng", "If there is none"),
        ("np.random.seed(); print(np.random.rand())", "unseeded-rng", "remove the call"),
        ("print(np.random.default_rng(time.time_ns()).random())", "clock", "a fixed seed"),
    ],
)
def test_advice_fits_the_call_that_the_user_wrote(project, program, cause, words):
    project.write(f"import time, networkx as nx, numpy as np\n{program}\n")
    report = project.check()
    assert causes(report) == [(cause, 2)]
    assert words in report["findings"][0]["advice"]
    assert "torch" not in report["findings"][0]["advice"]


def test_fine_tuning_leaves_a_real_runs_checkpoints_as_they_were(project):
    def checkpoints():
        files = (path for path in project.folder.glob("out/checkpoint-9/*"))
        return {
            f.name: (hashlib.sha1(f.read_bytes()).digest(), f.stat().st_mtime_ns) for f in files
        }

    project.write(trainers.TRAINER.replace("max_steps=4", "max_steps=9"))
    assert project.run("python", "train.py", "pretrained").returncode == 0
    before = checkpoints()
    assert "model.safetensors" in before

    project.write(trainers.TRAINER)
    report = project.check(command=("python", "train.py", "pretrained", "faulty"))
    assert checkpoints() == before
    assert causes(report) == [("unseeded-rng", project.line("head"))]
    assert "after the model is built" in report["findings"][0]["advice"]
    assert report["fix"]["verified"]

    # The program really does delete them.
    project.run("python", "train.py", "pretrained")
    assert checkpoints() == {}
