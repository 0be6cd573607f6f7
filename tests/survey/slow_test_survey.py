"""What works without samebits works under it, with the same results."""

import shutil
import time
from pathlib import Path

import pytest
from helpers import causes
from surveying import SURVEY, changed_by_samebits, shown_in
from variants import exhaustive

NOTHING = {"run": set(), "record": set()}
# Under any dispatch mode PyTorch has other formulas for their gradients. The limits say so.
OTHER_GRADIENTS = {
    "masked.prod",
    "masked_fill",
    "min.reduction_no_dim",
    "max.reduction_no_dim",
    "ormqr",
    "prod",
}


@pytest.mark.parametrize("script", ["features.py", "compiled_by_numba.py"])
def test_features_are_left_alone(project, script):
    assert changed_by_samebits(project, script) == NOTHING


@pytest.mark.parametrize("dtypes", ["float32,complex64", *exhaustive("int64,bfloat16")])
def test_pytorchs_own_samples_are_left_alone(project, stride, dtypes):
    changed = changed_by_samebits(project, "samples.py", str(stride(5)), dtypes)
    assert changed["run"] == set()
    assert {name.split()[0] for name in changed["record"]} <= OTHER_GRADIENTS
    report = project.report("diff", "trace", "trace")
    assert report["verdict"] == "identical"
    assert not [note for note in report["notes"] if "could not be recorded" in note]


LIBRARY = "def vocabulary(text): return list(set(text.split()))"
WITH_A_FAULT = """
    import {programs}, showing, sympy, torch, words
    showing.main()
    weight = torch.ones(8, requires_grad=True)
    vocabulary = words.vocabulary("a bb ccc dddd e5555 f66666 g777777 h8888888")  # fault
    (weight * torch.tensor([len(word) for word in vocabulary])).sum().backward()
    torch.optim.SGD([weight], lr=0.1).step()
"""


@pytest.mark.parametrize(
    ("programs", "names"),
    [
        ("features", ["scripted_class", "traced_sizes"]),
        *exhaustive(("features", []), ("compiled_by_numba", [])),
    ],
)
def test_they_run_in_each_experiment_on_a_librarys_set(project, programs, names):
    for name in programs, "showing":
        shutil.copy(SURVEY / f"{name}.py", project.folder)
    library = project.write(LIBRARY, "env/site-packages/words.py")
    project.write(WITH_A_FAULT.format(programs=programs))
    command, paths = ("python", "train.py", *names), {"PYTHONPATH": str(library.parent)}
    report = project.check("--full", command=command, env=paths)
    assert causes(report) == [("hash-order", project.line("fault"))]
    assert "words.py" in report["findings"][0]["library"]
    assert report["fix"]["verified"]
    logs = Path(project.env["SAMEBITS_HOME"]).rglob("run-*.log")
    shown = [line for log in logs for line in shown_in(log.read_text()).values()]
    assert shown and not [line for line in shown if "error" in line]


def test_a_numba_function_beside_a_set(project):
    project.write("""
        import numba, torch
        total = numba.njit(lambda n: sum([n - i for i in range(n)]))
        x = torch.zeros(1) + total(3)
        for name in {"a", "bb", "ccc", "dddd", "eeeee", "ffffff", "ggggggg"}:  # fault
            x = x * 1.5 + len(name)
        print(x.item())
    """)
    assert causes(project.check()) == [("hash-order", project.line("fault"))]


def test_a_cut_run_leaves_no_memory_shared_through_the_file_system(project):
    project.write("""
        import torch
        torch.manual_seed(0)
        torch.multiprocessing.set_sharing_strategy("file_system")
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for x in torch.utils.data.DataLoader(torch.randn(9999, 4), num_workers=2):
            model(x).sum().backward()
            optimizer.step()
    """)
    shared = Path("/dev/shm")
    before = set(shared.glob("torch_*"))
    assert project.check("--steps", "50")["verdict"] == "identical"
    deadline = time.monotonic() + 30
    while project.survivors() or set(shared.glob("torch_*")) - before:
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_torchvision_without_its_compiled_operators(project):
    for package in "torchvision", "torchvision/ops":
        project.write("", f"{package}/__init__.py")
    project.write("def _roi_align(image): return image + 1", "torchvision/ops/roi_align.py")
    project.write("""
        import samebits, torch
        from torchvision.ops import roi_align
        with samebits.deterministic():
            print(roi_align._roi_align(torch.ones(1)).item())
    """)
    done = project.run("samebits", "run", "train.py")
    assert (done.returncode, done.stdout, done.stderr) == (0, "2.0\n", "")


@pytest.mark.parametrize("steps", [0, 32])  # the calls of modules are watched in both
def test_dynamo_finds_the_calls_of_modules_as_they_were(project, steps):
    project.write(f"""
        import torch
        model, x = torch.nn.Sequential(torch.nn.Linear(2, 2)), torch.ones(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range({steps}):
            model(x).sum().backward()
            optimizer.step()
        torch.export.export(model, (x,), strict=True)
        print(torch._dynamo.utils.unpatched_nn_module_call_impl is torch.nn.Module._call_impl)
    """)
    assert project.run("samebits", "record", "-o", "trace", "train.py").stdout == "True\n"
