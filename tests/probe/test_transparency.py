"""A recorded program behaves as a plain one does."""

import re

import pytest
from variants import exhaustive

PROGRAM = """
    import hashlib, os, random, sys
    print("early", sorted({"torch", "numpy", "xxhash"} & set(sys.modules)), sys.path[1:])
    import numpy as np, torch
    from torch import nn

    random.seed(1); np.random.seed(1); torch.manual_seed(1); torch.set_num_threads(1)
    data = torch.utils.data.TensorDataset(torch.randn(16, 3, 8, 8), torch.randint(4, (16,)))
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(0.2), nn.Flatten(2),
        nn.TransformerEncoderLayer(36, 2, 16, batch_first=True), nn.Flatten(), nn.Linear(288, 4),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    for x, y in torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=1):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x + np.random.rand()), y).backward()
        optimizer.step()
    with torch.no_grad():
        values = [*model.state_dict().values(), model.eval()(x), torch.get_rng_state()]
    print(hashlib.sha256(b"".join(value.numpy().tobytes() for value in values)).hexdigest())
    print(random.random(), np.random.rand(), input())
    print("to stderr", file=sys.stderr)
    torch.ones(2, 3) @ torch.ones(2, 3)
"""


def without_our_frames(stderr):
    frames = re.split(r"(?m)^(?=  File |\S)", stderr)
    return [
        frame for frame in frames if not re.match(r'  File ".*[/\\](samebits[/\\]|_ops\.py)', frame)
    ]


@pytest.mark.parametrize("level", ["ops", *exhaustive("steps")])
def test_results_random_state_streams_status_and_traceback_are_kept(project, level):
    project.write(PROGRAM)
    plain = project.run("python", "train.py", input="typed\n")
    assert plain.returncode == 1
    assert "mat1 and mat2" in plain.stderr
    record = "samebits", "record", "-o", "trace", "--level", level
    recorded = project.run(*record, "python", "train.py", input="typed\n")
    assert (recorded.returncode, recorded.stdout) == (plain.returncode, plain.stdout)
    assert without_our_frames(recorded.stderr) == without_our_frames(plain.stderr)


@pytest.mark.parametrize("command", [("run",), ("record", "-o", "trace")])
@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(7)", 7), ("os.kill(os.getpid(), 15)", -15)]
)
def test_the_exit_status_passes_through(project, command, ending, status):
    assert (
        project.run("samebits", *command, "python", "-c", f"import os, sys; {ending}").returncode
        == status
    )


def test_the_users_own_sitecustomize_still_runs(project):
    project.write("import builtins; builtins.MARK = 'mine'", "hooks/sitecustomize.py")
    code = "import sitecustomize; print(MARK, sitecustomize.__file__)"
    done = project.run("samebits", "run", "python", "-c", code, env={"PYTHONPATH": "hooks"})
    assert done.stdout.split() == ["mine", str(project.folder / "hooks/sitecustomize.py")]


def test_importing_samebits_loads_nothing_else(project):
    code = (
        "import sys; before = set(sys.modules); import samebits; print(set(sys.modules) - before)"
    )
    assert project.run("python", "-c", code).stdout == "{'samebits'}\n"
