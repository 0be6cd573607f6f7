"""The manual's commands, word for word, on a program that repeats."""

import re

import nbformat
import pytest
from manual import PAGES, commands, name_of
from nbformat.v4 import new_code_cell, new_notebook

PROGRAM = """
import sys
import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = torch.randn(4, 6, 8, 4)
first = 0
if "--resume" in sys.argv:
    model.load_state_dict(torch.load(sys.argv[-1]))
    first = 2
for epoch in range(first, 4):
    for x in batches[epoch]:
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    if epoch == 1:
        torch.save(model.state_dict(), "epoch-2.pt")
"""
# Neither a synopsis nor a mere name. The demos and the clusters have tests of their own.
_COMPLETE = re.compile(r"(\w+=\S+ )?samebits (diff [a-z]|(check|fix|record|run) .*\.(py|ipynb))")


def recipe(page):
    lines = dict.fromkeys(commands(page) if page.name != "tutorial.md" else ())  # it has a test
    return [
        line for line in lines if _COMPLETE.match(line) and "srun" not in line and "..." not in line
    ]


@pytest.mark.exhaustive
@pytest.mark.parametrize("page", list(filter(recipe, PAGES)), ids=name_of)
def test_a_page_can_be_followed(project, page):
    for line in recipe(page):
        for script in re.findall(r"\S+\.py\b", line):
            project.write(PROGRAM, script)
        for notebook in re.findall(r"\S+\.ipynb\b", line):
            project.write(nbformat.writes(new_notebook(cells=[new_code_cell(PROGRAM)])), notebook)
        done = project.run("bash", "-c", line)
        assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
