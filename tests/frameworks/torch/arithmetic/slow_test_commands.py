"""The commands, on programs whose results depend on the processor."""

import shutil

import simulated_device
from helpers import causes
from stored_bits import MACHINES

import samebits

TRAIN = """
import torch

torch.manual_seed(0)
model = torch.nn.Linear(300, 8)  # first
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(16, 300)).tanh().square().mean().backward()
    optimizer.step()
"""


def test_check_names_the_operation_and_verifies_the_mode(project):
    project.write(TRAIN)
    report = project.check("--vary", "hardware")
    assert causes(report) == [("hardware", project.line("first"))]
    assert report["findings"][0]["confidence"] == "confirmed"
    assert "--hardware-invariant" in report["fix"]["command"]
    assert report["fix"]["verified"]


def test_the_patch_turns_the_mode_on(project):
    project.write(TRAIN)
    done = project.run("samebits", "fix", "--vary", "hardware", "train.py")
    assert "+samebits.hardware_invariant()" in done.stdout, done.stderr


def test_the_mode_is_no_fix_for_numpy(project):
    project.write("""
        import numpy, torch
        x = numpy.random.default_rng(0).random((60, 700))
        print(torch.from_numpy(x @ x.T).tolist())
    """)
    report = project.check("--vary", "hardware")
    assert [cause for cause, _ in causes(report)] == ["hardware"]
    assert not (report["fix"] and report["fix"]["verified"])


def test_diff_recommends_the_mode_under_which_the_traces_agree(project):
    project.write(TRAIN)

    def diff(*options):
        for name, env in MACHINES.items():
            project.run("samebits", "record", "--force", "-o", name, *options, "train.py", env=env)
        return project.run("samebits", "diff", *MACHINES)

    assert "--hardware-invariant" in diff().stdout
    assert diff("--hardware-invariant").returncode == 0


def test_a_tensor_on_a_device_is_refused(project, tmp_path):
    project.write(
        "import samebits, simulated, torch\nsamebits.hardware_invariant()\ntorch.ones(2).to('sim')"
    )
    done = project.run(
        "python", "train.py", env={"PYTHONPATH": str(simulated_device.install(tmp_path))}
    )
    assert "hardware invariance covers only the CPU" in done.stderr


def test_without_the_library_only_this_mode_refuses(project):
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(samebits.__path__[0], project.folder / "bare/samebits", ignore=ignored)
    project.write(TRAIN + "print('trained')")
    run, env = ("python", "-m", "samebits", "run"), {"PYTHONPATH": str(project.folder / "bare")}
    assert project.run(*run, "train.py", env=env).stdout == "trained\n"
    refused = project.run(*run, "--hardware-invariant", "train.py", env=env)
    assert "with a C compiler" in refused.stderr
    assert (refused.stdout, refused.returncode != 0) == ("", True)
