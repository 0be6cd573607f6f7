"""A long program is cut short cleanly."""

import signal

import pytest
from variants import exhaustive

ENDLESS = """
    import atexit, itertools, pathlib, signal, subprocess, torch

    def save(*_):
        pathlib.Path("saved").touch()

    atexit.register(save)
    signal.signal(signal.SIGTERM, save)
    signal.signal(signal.SIGINT, save)
    subprocess.Popen(["sh", "-c", "sleep 600 &"], start_new_session=True)

    torch.manual_seed(0)
    data = torch.randn(8, 2)
    loader = torch.utils.data.DataLoader(data, 4, num_workers=1, persistent_workers=True)
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    try:
        for epoch in itertools.count():
            for x in loader:
                model(x).sum().backward()
                optimizer.step()
            pathlib.Path("training").touch()
    finally:
        save()
"""


@pytest.mark.parametrize("limit", ["--steps=5", *exhaustive("--seconds=1")])
def test_no_process_is_left_and_no_exit_code_runs(project, limit):
    project.write(ENDLESS)
    report = project.check(
        limit, command=("bash", "-c", "trap 'touch saved' EXIT; python train.py")
    )
    assert (report["verdict"], report["complete"]) == ("identical", False)
    if limit == "--steps=5":
        assert report["compared"]["steps"] == 5
    else:
        assert report["compared"]["steps"] > 0
    assert not (project.folder / "saved").exists()
    assert not project.survivors()


@pytest.mark.exhaustive
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_every_child(project, number):
    project.write(ENDLESS)
    check = project.start("samebits", "check", "--full", "train.py")
    project.wait_for("training")
    check.send_signal(number)
    _, errors = check.communicate(timeout=60)
    note = "samebits: the runs created, and samebits left in place: training"
    assert check.returncode == 2
    assert f"{note}\nsamebits: error: interrupted in run 1, before any difference" in errors
    assert not project.survivors()
    assert not (project.folder / "saved").exists()


def test_a_run_ends_soon_after_its_parameters_differ(project):
    project.write("""
        import time, torch
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(40):
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            time.sleep(0.15)
    """)
    report = project.check("--quick")
    assert report["verdict"] == "diverged"
    assert 4 <= report["compared"]["steps"] < 20
