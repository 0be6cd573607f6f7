"""samebits as users install it, in an environment of its own."""

import sys
from importlib import util
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def install(project, source):
    project.run(sys.executable, "-m", "venv", "tool")
    installed = project.run("tool/bin/pip", "install", source)
    assert installed.returncode == 0, installed.stderr


def assert_the_demo_finds_its_fault(project):
    (packages,) = project.folder.glob("tool/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(util.find_spec("torch").origin).parents[1]))
    demo = project.run("tool/bin/samebits", "demo", "--html", "report.html")
    assert demo.returncode == 0, demo.stdout
    assert "fix, verified" in (project.folder / "report.html").read_text()
    assert "diverged[racy-kernel]" in demo.stdout
    assert "fix, verified" in demo.stdout


def test_a_wheel_needs_no_framework_and_no_compiler(project):
    built = project.run(sys.executable, "-m", "build", "--wheel", "--outdir", ".", str(ROOT))
    assert built.returncode == 0, built.stderr
    (wheel,) = project.folder.glob("*.whl")
    project.env["CC"] = "/absent/cc"
    install(project, str(wheel))
    assert "needs PyTorch" in project.run("tool/bin/samebits", "demo", "gnn").stderr
    demo = project.run("tool/bin/samebits", "demo")
    assert demo.returncode == 0, demo.stderr
    assert "diverged[hash-order]: this line makes `vocabulary` differ" in demo.stdout
    assert "fix, verified" in demo.stdout

    # The tool's own environment has no torch, and the program's never sees the tool's packages.
    script = project.write(
        "import sys, torch; print(torch.ones(1), [p for p in sys.path if 'tool' in p and 1 / 0])"
    )
    done = project.run("tool/bin/samebits", "check", sys.executable, "train.py")
    assert done.stdout.startswith("identical"), done.stdout
    done = project.run(
        "tool/bin/samebits", "run", "--hardware-invariant", sys.executable, "train.py"
    )
    assert (done.returncode, done.stderr) == (0, "")
    project.run("tool/bin/samebits", "check", "rm", "train.py")
    assert script.exists()
    assert_the_demo_finds_its_fault(project)


@pytest.mark.exhaustive
@pytest.mark.parametrize("compiler", ["cc", "/absent/cc"])
def test_from_a_git_url(project, compiler):
    """It installs the last commit."""
    project.env["CC"] = compiler
    install(project, f"git+{ROOT.as_uri()}")
    checkpoint = project.write("original", "checkpoint")
    job = f"{sys.executable} -c \"open('checkpoint', 'w')\""
    done = project.run("tool/bin/samebits", "check", "sh", "-c", job)
    assert checkpoint.read_text() == "original"
    assert ("there is no C compiler" in done.stderr) == (compiler != "cc")
    assert_the_demo_finds_its_fault(project)
