"""Where protection is not whole, the user is told, and what Python writes is still protected."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from workspace.protected import Protected, python

from samebits.workspace import preload
from samebits.workspace.home import new_check_folder
from samebits.workspace.runs import Workspace


@pytest.fixture
def uncompiled(tmp_path, monkeypatch):
    """An installation that came without the library."""
    shutil.copytree(preload.SOURCES, tmp_path / "sources", ignore=shutil.ignore_patterns("*.so"))
    monkeypatch.setattr(preload, "SOURCES", tmp_path / "sources")


def workspace_for(command, folder):
    warnings = []
    workspace = Workspace(new_check_folder(), str(folder), warnings.append)
    workspace.warn_of(command)
    return workspace, warnings


def test_a_missing_library_is_compiled_on_first_use(project, home, uncompiled):
    checkpoint = project.write("original", "checkpoint")
    protected = Protected(project.folder)
    protected.run("rm", "checkpoint")
    assert protected.workspace.library.parent == home / "lib"
    assert checkpoint.read_text() == "original"


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [("/absent/cc", "there is no C compiler `/absent/cc`"), ("false", "compiler `false` failed")],
)
def test_without_a_compiler_only_a_command_that_is_not_python_is_warned_of(
    tmp_path, home, uncompiled, monkeypatch, compiler, reason
):
    monkeypatch.setenv("CC", compiler)
    workspace, (warning,) = workspace_for(["bash", "job.sh"], tmp_path)
    assert reason in warning
    assert "What bash and other programs overwrite, move or delete is not put back" in warning
    assert reason in workspace.summary()[-1]

    (launcher := tmp_path / "torchrun").write_text("#!/usr/bin/env python3\n")
    for command in python(""), [str(launcher)]:
        assert workspace_for(command, tmp_path)[1] == []


def test_a_static_program_is_warned_of_before_it_runs(tmp_path, project, protected):
    static = tmp_path / "static"
    source = Path(__file__).with_name("operate.c")
    subprocess.run(["cc", "-w", "-static", "-o", static, source], check=True)
    (warning,) = workspace_for([str(static)], project.folder)[1]
    assert "static is statically linked, so what it overwrites" in warning
    protected.run("sh", "-c", f"{static} remove absent - - || true")
    assert protected.warnings == [warning]


def test_a_system_without_unix_sockets(project, home, monkeypatch):
    monkeypatch.delattr(socket, "AF_UNIX")
    checkpoint = project.write("original", "checkpoint")
    Protected(project.folder, is_preloaded=False).python("open('checkpoint', 'w').close()")
    assert checkpoint.read_text() == "original"


def test_a_hard_link_that_the_backup_cannot_reach_is_warned_of(project, far_home):
    first = project.write("original", "first")
    (project.folder / "second").hardlink_to(first)
    protected = Protected(project.folder)
    protected.run("sh", "-c", "echo new > first; rm first")
    assert first.read_text() == "original"
    assert "its other hard links may keep what the run wrote" in protected.notes()


def test_a_child_that_becomes_another_user_goes_on_with_a_warning(project, protected):
    # Only root can, but the library tells of the attempt in either case.
    output, _ = protected.python("""
        import contextlib, os, subprocess
        with contextlib.suppress(PermissionError):
            os.setuid(65534)
        print(subprocess.run(["/bin/mkdir", "/absent/folder"], cwd="/").returncode)
    """)
    assert output == "1\n"
    assert "is run as another user" in protected.warnings[0]


def test_without_the_library_what_a_child_puts_in_a_temporary_folder_is_the_runs(project, home):
    output, _ = Protected(project.folder, is_preloaded=False).python("""
        import subprocess, tempfile
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["touch", f"{folder}/frame"])
        print(folder, end="")
    """)
    assert not Path(output).exists()
