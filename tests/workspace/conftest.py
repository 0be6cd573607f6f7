import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from workspace.protected import Protected


@pytest.fixture(scope="session")
def operate(tmp_path_factory):
    built = tmp_path_factory.mktemp("operate") / "operate"
    subprocess.run(["cc", "-w", "-o", built, Path(__file__).with_name("operate.c")], check=True)
    return built


@pytest.fixture
def far_home(tmp_path, monkeypatch):
    """The same on another file system, where no hard link reaches."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert os.stat(folder).st_dev != tmp_path.stat().st_dev
        monkeypatch.setenv("SAMEBITS_HOME", folder)
        yield Path(folder)


@pytest.fixture
def protected(project, home, monkeypatch):
    """The project's folder, under protection."""
    monkeypatch.chdir(project.folder)
    return Protected(project.folder)
