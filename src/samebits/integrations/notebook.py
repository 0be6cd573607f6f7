"""Runs a notebook's cells in a fresh kernel, and prints their output. The file is only read.

This is a script, started with `python -E` so that the probe loads in the kernel and not here.
"""

from __future__ import annotations

import os
import re
import sys
from typing import Any

import nbformat
from jupyter_client.kernelspec import NoSuchKernel, get_kernel_spec
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

_NAMING = "__import__('os').environ.update(IPYKERNEL_CELL_NAME={!r})"
_HIDES_LINES = re.compile(r"\A([ \t]*(%%time|%%capture)?[ \t]*\n)+")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class _Client(NotebookClient):
    def output(self, outs: list[Any], msg: Any, display_id: Any, cell_index: int) -> Any:
        content = msg["content"]
        if msg["msg_type"] == "stream":
            stream = sys.stderr if content["name"] == "stderr" else sys.stdout
            print(content["text"], end="", file=stream, flush=True)
        elif text := content.get("data", {}).get("text/plain"):
            print(text, flush=True)


def main(path: str, cell_name: str) -> str | None:
    """Run the notebook, and return what went wrong, or None.

    `cell_name` is what goes before a cell's number to make its file name.
    """
    patched = os.environ.get("SAMEBITS_NOTEBOOK")
    notebook = nbformat.read(patched or path, as_version=4)  # type: ignore[no-untyped-call]
    kernel = notebook.metadata.get("kernelspec", {}).get("name", "python3")
    try:
        language = get_kernel_spec(kernel).language
    except NoSuchKernel:
        return (
            f"{path} asks for the kernel {kernel!r}, which is not installed. In the environment "
            f"that it needs, run: python -m ipykernel install --user --name {kernel}"
        )
    if language.lower() != "python":
        return f"{path} is in {language}, and samebits follows only Python"
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # or the kernel prints a timed warning
    folder = {"metadata": {"path": os.path.dirname(path)}}
    client = _Client(notebook, kernel_name=kernel, resources=folder, startup_timeout=300)

    def name_cell(cell: Any, cell_index: int) -> None:
        cell.source = _with_its_lines(cell.source)
        # Else each run's kernel compiles it under a temporary name of its own.
        naming = _NAMING.format(cell_name + str(cell_index + 1))
        assert client.kc is not None
        client.kc.execute("", silent=True, user_expressions={"name": naming})

    client.on_cell_execute = name_cell
    try:
        client.execute()
    except CellExecutionError as error:
        return _COLOURS.sub("", error.traceback).rstrip()
    except DeadKernelError:
        return "the notebook's kernel died"
    return None


def _with_its_lines(source: str) -> str:
    """Rewrite a cell so that its lines keep their numbers and their file name.

    IPython drops leading blank lines, and runs the body of a magic under another name.
    """
    rest = _HIDES_LINES.sub("", source)
    padding = "#\n" * (source.count("\n") - rest.count("\n"))
    return source if rest.startswith("%%") else padding + rest


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
