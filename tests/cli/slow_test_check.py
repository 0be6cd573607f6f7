"""`samebits check` on whole programs that take several launches of PyTorch."""

from helpers import causes


def test_a_pools_workers_may_share_out_tasks_differently(project):
    project.write("""
        import multiprocessing, random, time, torch

        def task(n):
            time.sleep(random.SystemRandom().random() / 50)
            return (torch.ones(3) * n).sum().item()

        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(torch.tensor(pool.map(task, range(12), chunksize=1)))
    """)
    assert project.check()["verdict"] == "identical"


def test_ignore_passes_over_one_line_but_not_the_next(project):
    project.write("""
        import os, torch
        print(torch.rand(2).exp().tolist())  # intended
        print(torch.tensor(list(os.urandom(8))).tolist())  # not intended
    """)
    intended, other = (
        f"train.py:{project.line(marker)}" for marker in ("intended", "not intended")
    )
    report = project.check("--quick", "--ignore", intended, "--ignore", "train.py:99")
    assert report["first_difference"]["line"] == project.line("not intended")
    assert any("train.py:99 was never reached" in note for note in report["notes"])
    done = project.run("samebits", "check", "--ignore", intended, "--ignore", other, "train.py")
    assert done.stdout.startswith("identical: every outcome that was not ignored matched")


def test_the_package_behind_dash_m_is_the_users_and_a_library_is_named(project):
    project.write("import torch\ndef noise():\n    return torch.rand(2)", "site-packages/helper.py")
    project.write("import helper\nprint(helper.noise())", "site-packages/app/__main__.py")
    report = project.check(
        "--quick", command=("python", "-m", "app"), env={"PYTHONPATH": "site-packages"}
    )
    (finding,) = report["findings"]
    assert (finding["file"], finding["line"]) == ("site-packages/app/__main__.py", 2)
    assert finding["library"].endswith("helper.py:3")


def test_a_check_ends_with_every_cause_and_a_command_that_works(project):
    project.write("""
        import random, torch
        random.random()
        names = {"ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "yew"}
        print(len(list(names)), sorted(names))
        lengths = [ord(name[0]) for name in names]  # set
        noise = random.gauss(0, 1)  # draw
        print((torch.tensor(lengths) + noise).tolist())
    """)
    report = project.check()
    assert set(causes(report)) == {
        ("hash-order", project.line("set")),
        ("unseeded-rng", project.line("draw")),
    }
    assert report["fix"]["verified"]
    assert (
        project.run(*report["fix"]["command"]).stdout
        == project.run(*report["fix"]["command"]).stdout
        != ""
    )


def test_tensors_without_an_outcome(project):
    project.write("import torch; torch.rand(3) + 1")
    assert "no value left the framework" in project.check()["reason"]


def test_a_blocked_or_empty_framework_is_left_alone(project):
    project.write("", "jax/__init__.py")
    project.write("""
        import sys, jax, samebits, torch
        sys.modules["tensorflow"] = None
        samebits.deterministic()
        print(torch.ones(1))
    """)
    assert project.check()["verdict"] == "identical"
