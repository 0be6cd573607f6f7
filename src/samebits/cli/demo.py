"""`samebits demo`."""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from importlib import util
from pathlib import Path

import click
from click.core import ParameterSource

from samebits.cli.check import check
from samebits.cli.output import html_option, json_option, warn
from samebits.errors import SamebitsError
from samebits.registry import FRAMEWORKS

_EXAMPLES = Path(__file__).parent.parent / "examples"
_PACKAGES = {"gradients": "tensorflow", "vocabulary": "numpy"}
_OPTIONS = {
    "audio": ["--vary", "batch"],
    "segmentation": ["--rehearse-cuda"],
    "texture": ["--rehearse-cuda"],
}


@click.command()
@click.argument(
    "name", default="gnn", type=click.Choice(sorted(path.stem for path in _EXAMPLES.glob("*.py")))
)
@json_option
@html_option
@click.pass_context
def demo(context: click.Context, name: str, json_file: str | None, html_file: str | None) -> int:
    """Check a shipped example that does not repeat although every seed is set.

    Exits 0 when the difference is found, as it should be.
    """
    if (
        context.get_parameter_source("name") is ParameterSource.DEFAULT
        and util.find_spec("torch") is None
    ):
        warn("the demo gnn needs PyTorch, so this is vocabulary, which needs only NumPy")
        name = "vocabulary"
    if util.find_spec(package := _PACKAGES.get(name, "torch")) is None:
        raise SamebitsError(
            f"the demo needs {FRAMEWORKS[package].title}, which samebits never installs for you: "
            f"pip install {package}"
        )
    # A copy, since code inside samebits is never blamed; it is kept so that the fix can be tried.
    folder = tempfile.mkdtemp(prefix="samebits-demo-")
    shutil.copy(_EXAMPLES / f"{name}.py", folder)
    outputs = [
        f"{option}={file if file == '-' else os.path.abspath(file)}"
        for option, file in (("--json", json_file), ("--html", html_file))
        if file
    ]
    os.chdir(folder)
    words = [*_OPTIONS.get(name, ()), f"{name}.py"]
    warn(f"in {folder}: samebits check {' '.join(words)}")
    with check.make_context("check", outputs + words, context, default_map={}) as inner:
        status: int = check.invoke(inner)
    if status == 1:
        warn(f"these commands work after: cd {shlex.quote(folder)}")
    return 0 if status == 1 else 2
