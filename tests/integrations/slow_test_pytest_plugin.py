"""`@pytest.mark.reproducible`, in real runs of pytest."""

import signal

import pytest

CONFTEST = """
    import pytest, torch

    def pytest_addoption(parser):
        parser.addoption("--width", type=int, required=True)

    @pytest.fixture
    def model(request, seed):
        if seed is not None:
            torch.manual_seed(seed)
        return torch.nn.Linear(request.config.getoption("--width"), 1)  # built
"""
TESTS = """
    import pytest, torch

    @pytest.mark.reproducible
    @pytest.mark.parametrize("seed", [0, None], ids=["seeded", "not seeded"])
    def test_training(model, tmp_path):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model(torch.ones(3)).sum().backward()
        optimizer.step()
        torch.save(model.state_dict(), tmp_path / "model.pt")

    @pytest.mark.reproducible("--runs", 3)
    def test_nothing():
        pass

    @pytest.mark.reproducible
    def test_broken():
        assert 1 == 2
"""


@pytest.fixture
def run_pytest(project):
    project.write(CONFTEST, "conftest.py")
    project.write(TESTS, "test_it.py")

    def run(*words, under=()):
        done = project.run(*under, "pytest", "--strict-markers", "--width", "3", *words)
        return done.stdout + done.stderr

    return run


def test_only_a_test_whose_runs_differ_fails(project, run_pytest):
    output = run_pytest("-k", "training", "-n", "2", "--basetemp=temporary", "--junitxml=r.xml")
    assert "1 failed, 1 passed" in output
    assert "FAILED test_it.py::test_training[not seeded]" in output
    assert "diverged[unseeded-rng]" in output
    assert f"conftest.py:{project.line('built', 'conftest.py')}" in output
    assert "fix, verified" in output
    assert len(list(project.folder.glob("temporary/*/test_training*0/model.pt"))) == 2


def test_the_fix_makes_it_pass(run_pytest):
    under = "samebits", "run", "--pin", "unseeded-rng", "--"
    assert "1 passed" in run_pytest("-Werror", "test_it.py::test_training[not seeded]", under=under)


def test_a_test_that_shows_nothing_does_not_pass(run_pytest):
    assert "inconclusive: the program used no tensors" in run_pytest("test_it.py::test_nothing")


def test_a_failing_test_fails_as_usual(run_pytest):
    output = run_pytest("test_it.py::test_broken")
    assert "assert 1 == 2" in output
    assert "inconclusive" not in output


def test_an_interrupt_leaves_no_process_and_puts_files_back(project):
    program = """
        import os, pathlib, time, pytest

        @pytest.mark.reproducible
        def test_saving():
            if "SAMEBITS_SETTINGS" in os.environ:
                pathlib.Path("checkpoint").write_text("the run's")
                pathlib.Path("written").touch()
                time.sleep(600)
    """
    project.write(program, "test_it.py")
    checkpoint = project.write("original", "checkpoint")
    session = project.start("pytest")
    project.wait_for("written")
    session.send_signal(signal.SIGINT)
    session.communicate(timeout=60)
    assert (checkpoint.read_text(), project.survivors()) == ("original", [])


def test_the_plugin_is_inert_until_used(project):
    program = """
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.startswith("samebits")}
            package = "samebits.integrations"
            assert ours == {"samebits", package, package + ".pytest_plugin"}
            assert not {"torch", "numpy", "rich", "click"} & set(sys.modules)
    """
    project.write(program, "test_it.py")
    done = project.run("pytest", "-p", "samebits", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "1 passed" in done.stdout, done.stdout


def test_a_strict_suite_without_pytests_cache(project):
    source = """
        import pytest, torch

        @pytest.mark.reproducible
        def test_ones():
            assert torch.ones(2).sum().item() == 2
    """
    project.write(source, "test_ones.py")
    done = project.run("python", "-m", "pytest", "-p", "no:cacheprovider", "--strict-config")
    assert done.returncode == 0, done.stdout


def test_a_test_without_tensors_is_judged_by_its_arrays_and_its_text(project):
    project.write(
        """
        import polars as pl, pytest
        SALES = pl.DataFrame({"shop": [f"s{n % 40}" for n in range(200)]})

        @pytest.mark.reproducible
        @pytest.mark.parametrize("in_order", [True, False])
        def test_totals(in_order):
            totals = SALES.group_by("shop", maintain_order=in_order).len()  # grouped
            assert len(totals) == 40

        @pytest.mark.reproducible
        def test_text():
            print(SALES.height)
        """,
        "test_it.py",
    )
    output = project.run("pytest").stdout
    assert "1 failed, 2 passed" in output
    assert "diverged[library-call]: this line makes `totals` differ" in output
    assert f"test_it.py:{project.line('grouped', 'test_it.py')}" in output
