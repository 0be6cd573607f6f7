import gc
import socket

import pytest
import unsteady
from user_project import Project


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the tests of the kernels run")
    parser.addoption("--exhaustive", action="store_true", help="the slowest variants too")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--exhaustive"):
        left_out = [item for item in items if item.get_closest_marker("exhaustive")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    gc.freeze()  # each run of `samebits.check(fn)` scans all objects, and imports make millions


def pytest_runtest_setup(item):
    if item.path.name.startswith("gpu_test_"):
        import torch  # which the environment of `others_test_` files lacks

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture
def stride(request):
    """Of variants that are counted off, one in so many is tried."""
    return lambda usual: 1 if request.config.getoption("--exhaustive") else usual


@pytest.fixture
def device(request):
    return request.config.getoption("--device")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return Project(folder, tmp_path / "home")


@pytest.fixture
def check_with_wobbly(project, tmp_path):
    def run(source, *options):
        project.write(source)
        return project.check(*options, env={"PYTHONPATH": str(unsteady.install(tmp_path))})

    return run


@pytest.fixture
def home(tmp_path, monkeypatch):
    """samebits's own folder, for checks in the test's process."""
    monkeypatch.setenv("SAMEBITS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For recordings that several tests compare."""
    return Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def port():
    def find_a_free_one():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return str(server.getsockname()[1])

    return find_a_free_one


@pytest.fixture
def line_of(request):
    """The line of the test's own file that ends with `# marker`."""

    def find(marker):
        lines = request.path.read_text().splitlines()
        (number,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"# {marker}"))
        return number

    return find
