"""A long program is cut short cleanly."""

import signal

import pytest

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


@pytest.mark.parametrize("limit", [("--steps", "5"), ("--seconds", "1")])
def test_no_process_is_left_and_no_exit_code_runs(project, limit):
    project.write(ENDLESS)
    report = project.check(
        *limit, command=("bash", "-c", "trap 'touch saved' EXIT; python train.py")
    )
    assert (report["verdict"], report["complete"]) == ("identical", False)
    assert (
        report["compared"]["steps"] == 5 if limit[0] == "--steps" else report["compared"]["steps"]
    )
    assert not (project.folder / "saved").exists()
    assert not project.survivors()


def test_a_program_with_no_optimizer_is_cut_too(project):
    project.write("""
        import torch
        while True:
            torch.ones(50, 50).sum().item()
    """)
    report = project.check("--seconds", "0.5")
    assert (report["verdict"], report["complete"]) == ("identical", False)


def test_a_late_difference_in_a_pools_worker_survives_the_cut(project):
    project.write("""
        import multiprocessing, os, torch

        def fit(job):
            weight = torch.full((1,), float(job), requires_grad=True)
            optimizer = torch.optim.SGD([weight], lr=0.1)
            for step in range(10**9):
                (weight * (os.getpid() if step > 7 else 1)).backward()
                optimizer.step()

        multiprocessing.get_context("fork").Pool(2).map(fit, [1, 2])
    """)
    assert project.check("--quick", "--steps", "10")["first_difference"]["step"] == 8


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_every_child(project, number):
    project.write(ENDLESS)
    check = project.start("samebits", "check", "--full", "train.py")
    project.wait_for("training")
    check.send_signal(number)
    _, errors = check.communicate(timeout=60)
    note = "samebits: the runs created, and samebits left in place: training"
    assert (check.returncode, errors.strip()) == (2, f"{note}\n\nsamebits: error: interrupted")
    assert not project.survivors()
    assert not (project.folder / "saved").exists()
