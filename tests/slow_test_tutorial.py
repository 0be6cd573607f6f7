"""The tutorial, word for word."""

import re

from manual import ROOT, tokens


def test_the_tutorial_can_be_followed(project):
    files, statuses, output = ["data.py", "train.py"], [], ""
    for block in (t for t in tokens(ROOT / "docs" / "tutorial.md") if t.type == "fence"):
        if block.info == "python" and files:
            project.write(block.content, files.pop(0))
        elif block.info == "python":
            source = (project.folder / "train.py").read_text()
            project.write(re.sub(r" *pooled = .*\n", block.content, source))
        elif block.info == "toml":
            project.write(block.content, "pyproject.toml")
        elif block.info == "sh":
            done = project.run("sh", "-c", block.content)
            statuses, output = [*statuses, done.returncode], done.stdout
        else:
            assert set(block.content.splitlines()) - {"", "..."} <= set(output.splitlines())
    assert statuses == [1, 0, 0, 0, 0, 0, 1]
