"""Whole checks of programs on a simulated device, whose streams really run late."""

import json

import pytest
import simulated_device
from helpers import causes

TRAIN = """
import sys, numpy, torch, simulated

forgets = sys.argv[1:]
torch.manual_seed(0)
model = torch.nn.Linear(8, 2).to("sim")
optimizer = torch.optim.SGD(model.parameters(), 0.1)
main, side = torch.sim.current_stream(), torch.sim.Stream()
staging, sent = torch.empty(4, 8, pin_memory=True), torch.sim.Event()
for step in range(16):
    if "upload" not in forgets:
        sent.synchronize() if step % 2 else sent.query()
    staging.copy_(torch.randn(4, 8))  # upload
    with side:
        x = staging.to("sim", non_blocking=True)
        sent.record()
    first_rows = x[:3]
    if "wait" not in forgets:
        main.wait_stream(side)
    if "record" not in forgets:
        x.record_stream(main)
    scaled = first_rows * 2  # wait # record
    del x, first_rows
    noise = numpy.random.rand() if "seed" in forgets else 1.0
    loss = model(scaled).square().mean() * noise
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if "download" in forgets or step == 15:
        shown = loss.detach().to("cpu", non_blocking=True)
        if "download" not in forgets:
            main.synchronize()
        print(shown.item())  # download
"""
# No step, at which a check waits for the device, comes between the two uses.
UNBROKEN = """
import sys, torch, simulated

torch.manual_seed(0)
total, side = torch.zeros(8).to("sim"), torch.sim.Stream()
main, staging = torch.sim.current_stream(), torch.empty(8, pin_memory=True)
for step in range(40):
    if "upload" not in sys.argv:
        side.synchronize()
    staging.copy_(torch.randn(8))  # upload
    with side:
        x = staging.to("sim", non_blocking=True)
    main.wait_stream(side)
    if "record" not in sys.argv:
        x.record_stream(main)
    total += x  # record
    del x
print(total.tolist())
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return simulated_device.install(tmp_path_factory.mktemp("device"))


@pytest.fixture
def check(project, packages):
    def run(source, *forgets, lag=150):
        project.write(source)
        env = {"PYTHONPATH": str(packages), "SIMULATED_LAG": str(lag)}
        return project.check(command=("python", "train.py", *forgets), env=env)

    return run


def line_in(source, marker):
    return next(n for n, text in enumerate(source.splitlines(), 1) if f"# {marker}" in text)


def test_a_program_that_waits_is_identical_with_no_warning(check):
    report = check(TRAIN)
    assert report["verdict"] == "identical"
    assert "stream" not in str(report["notes"])


@pytest.mark.parametrize(
    ("source", "forgets", "advice"),
    [
        (TRAIN, "wait", "wait_stream"),
        (UNBROKEN, "upload", "synchronize"),
        (UNBROKEN, "record", "record_stream"),
    ],
    ids=["wait", "upload", "record"],
)
def test_a_race_is_confirmed_at_its_line(check, source, forgets, advice):
    report = check(source, forgets)
    assert causes(report) == [("scheduling-order", line_in(source, forgets))]
    assert report["findings"][0]["confidence"] == "confirmed"
    assert advice in report["findings"][0]["advice"]


# One stream is always in time, and the other is always late.
@pytest.mark.parametrize(("forgets", "lag"), [("wait", 1), ("download", 4000)])
def test_a_race_that_does_not_show_is_reported_all_the_same(check, forgets, lag):
    report = check(TRAIN, forgets, lag=lag)
    assert report["verdict"] == "identical"
    assert f"train.py:{line_in(TRAIN, forgets)} uses a tensor without waiting" in str(
        report["notes"]
    )


def test_an_ordinary_fault_is_found_and_fixed_on_a_device(check):
    report = check(TRAIN, "seed")
    assert [cause for cause, _ in causes(report)] == ["unseeded-rng"]
    assert report["fix"]["verified"]


def test_the_patch_waits_before_the_line(project, packages):
    project.write(TRAIN)
    env = {"PYTHONPATH": str(packages)}
    done = project.run("samebits", "fix", "--", "python", "train.py", "wait", env=env)
    assert "+    torch.accelerator.synchronize()\n     scaled = " in done.stdout, done.stderr


def test_two_variants_are_sized_on_a_device(project, packages):
    project.write(TRAIN)
    project.write(TRAIN.replace("first_rows * 2", "first_rows * 2.1"), "other.py")
    env = {"PYTHONPATH": str(packages), "SIMULATED_LAG": "1"}
    sides = "python train.py", "python other.py"
    done = project.run("samebits", "compare", "--json", "-", *sides, env=env)
    size = json.loads(done.stdout)["magnitude"]
    assert (size["kind"], size["step"]) == ("real", 0), done.stderr
