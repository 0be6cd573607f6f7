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
    report = project.check("--seconds", "0.5")
    assert (report["verdict"], report["complete"]) == ("identical", False)
