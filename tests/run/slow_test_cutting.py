"""Cutting short a program that trains in several processes, or does not train."""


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


def test_a_program_with_no_optimizer_is_cut_too(project):
    project.write("""
        import torch
        while True:
            torch.ones(50, 50).sum().item()
    """)
    done = project.run("samebits", "check", "--seconds", "0.2", "train.py")
    assert done.returncode == 0
    assert "no training was seen" in " ".join((done.stdout + done.stderr).split())


PREPARING = """
    import itertools, os, time, torch
    weight = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1e-9)
    for _ in range({rounds}):
        time.sleep(0.01)
        torch.ones(2).sum().item()
    for step in itertools.count():
        (weight * (os.getpid() if step == 20 else 1)).sum().backward()
        optimizer.step()
"""


def test_a_time_limit_waits_for_the_training_and_lets_it_go_on(project):
    project.write(PREPARING.format(rounds=250))
    assert project.check("--quick", "--seconds", "2")["first_difference"]["step"] == 20


def test_a_training_that_never_comes_is_inconclusive(project):
    project.write(PREPARING.format(rounds=10**9))
    report = project.check("--seconds", "0.3")
    assert report["verdict"] == "inconclusive"
    assert "made an optimizer, but took no step" in report["reason"]


def test_one_ranks_average_is_compared_where_the_run_is_cut(project, port):
    project.write("""
        import copy, itertools, os, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
        average, model = copy.deepcopy(model), torch.nn.parallel.DistributedDataParallel(model)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in itertools.count():
            model(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
            rate = 1 / os.getpid() if step > 7 and dist.get_rank() else 0.1
            for kept, new in zip(average.parameters(), model.parameters()):
                kept.data.lerp_(new.data, rate)  # average
    """)
    command = "torchrun", "--nproc-per-node=2", f"--master-port={port()}", "train.py"
    first = project.check("--quick", "--steps", "11", command=command)["first_difference"]
    assert (first["rank"], first["step"], first["line"]) == (1, 9, project.line("average"))
