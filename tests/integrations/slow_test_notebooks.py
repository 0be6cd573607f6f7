"""Notebooks, in real kernels."""

import textwrap

import nbclient
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

SETUP = "import numpy as np, torch\ntorch.manual_seed(0)\nmodel = torch.nn.Linear(3, 1)"
TRAINING = """
    %%time
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(3):
        model(torch.tensor(rng.random(3), dtype=torch.float32)).square().sum().backward()
        optimizer.step()
"""


def write(project, *cells, name="analysis.ipynb", **metadata):
    code = [new_code_cell(textwrap.dedent(cell)) for cell in cells]
    notebook = new_notebook(cells=[new_markdown_cell("# A study"), *code], metadata=metadata)
    return project.write(nbformat.writes(notebook), name)


def check(project, *options, name="analysis.ipynb"):
    return project.check(*options, command=[name])


def place(found):
    return found["file"], found["line"]


def test_a_fault_is_reported_by_cell_and_line_with_a_first_cell_that_cures_it(project):
    cells = SETUP, "\n\nrng = np.random.default_rng()", TRAINING, "model.weight"
    path = write(project, *cells)
    before = path.read_bytes(), path.stat().st_mtime_ns
    report = check(project, "--html", "page.html")
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before
    assert place(report["first_difference"]) == ("analysis.ipynb:cell 4", 5)
    assert list(map(place, report["findings"])) == [("analysis.ipynb:cell 3", 3)]
    assert report["fix"]["verified"]
    assert not project.survivors()
    page = (project.folder / "page.html").read_text()
    assert "rng = np.random.default_rng()" in page
    assert "first cell" in page

    one, other = (project.run(*report["fix"]["command"]).stdout for _ in range(2))
    assert one == other
    assert "Parameter containing" in one
    write(project, report["fix"]["python"], *cells)
    assert check(project)["verdict"] == "identical"


def test_a_clean_notebook_runs_in_its_own_folder(project):
    project.write("7", "my notes/seed.txt")
    seeded = "rng = np.random.default_rng(int(open('seed.txt').read()))"
    write(project, SETUP, seeded, "!echo hello", TRAINING, "model.weight", name="my notes/é.ipynb")
    report = check(project, name="my notes/é.ipynb")
    assert (report["verdict"], report["complete"], report["notes"]) == ("identical", True, [])


@pytest.mark.exhaustive
def test_a_set_in_a_cell_is_found(project):
    words = "words = set('the quick brown fox jumps over a lazy dog'.split())"
    write(project, SETUP, f"{words}\nsizes = [ord(w[0]) for w in words]", "torch.tensor(sizes)")
    (finding,) = check(project)["findings"]
    assert (finding["cause"], *place(finding)) == ("hash-order", "analysis.ipynb:cell 3", 2)


def test_recordings_of_a_notebook_are_compared(project):
    write(project, SETUP, "x = 1\nprint(torch.tensor(np.random.rand(3)))")
    for name in "ab":
        project.record(name, "analysis.ipynb")
    text = project.run("samebits", "diff", "a", "b").stdout
    assert "analysis.ipynb:cell 3:2" in text
    assert "2 | print(torch.tensor(np.random.rand(3)))" in text


@pytest.mark.parametrize(
    ("cell", "metadata", "reason"),
    [
        ("1 / 0", {}, "ZeroDivisionError"),
        ("import os; os._exit(3)", {}, "kernel died"),
        ("1", {"kernelspec": {"name": "gone", "display_name": ""}}, "install --user --name gone"),
    ],
)
def test_a_notebook_that_cannot_run_says_why(project, cell, metadata, reason):
    write(project, cell, **metadata)
    assert reason in check(project)["reason"]
    assert not project.survivors()


def test_a_file_that_is_no_notebook(project):
    project.write("{", "analysis.ipynb")
    assert "is not a notebook" in check(project)["reason"]
    assert "there is no notebook" in check(project, name="other.ipynb")["reason"]


def test_a_report_shows_in_jupyter(project):
    function = "def noise():\n    return torch.tensor(np.random.default_rng().random(3))  # <b>"
    path = write(project, SETUP, function, "import samebits\nsamebits.check(noise)")
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=str(project.folder))
    shown = notebook.cells[-1].outputs[-1].data
    assert "--> In[2]:2" in shown["text/plain"]
    assert "first cell:\n    import samebits\n    samebits.det" in shown["text/plain"]
    assert "# &lt;b&gt;" in shown["text/html"]
    assert "diverged[unseeded-rng]</b>" in shown["text/html"]


def test_a_table_that_no_cell_shows_is_compared_and_zoomed_on(project):
    sales = (
        'import polars as pl\nsales = pl.DataFrame({"shop": [f"s{n % 40}" for n in range(200)]})'
    )
    write(project, sales, 'rows = len(sales)\ntotals = sales.group_by("shop").len()')
    (finding,) = check(project)["findings"]
    assert (finding["cause"], *place(finding)) == ("library-call", "analysis.ipynb:cell 3", 2)
    assert "maintain_order" in finding["advice"]
