"""Files as people save them, in the places where they keep them."""

import pytest
from helpers import causes

PROGRAM = """import os, torch
os.chdir("..")
words = set("é one two three four five six".split())
sizes = [ord(word[-1]) + len(word) for word in words]  # café
print(torch.tensor(sizes))
"""
SAVED = {
    "crlf with a bom": b"\xef\xbb\xbf" + f"#\n{PROGRAM}".replace("\n", "\r\n").encode(),
    "latin-1": f"# -*- coding: latin-1 -*-\n{PROGRAM}".encode("latin-1"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_an_odd_file_in_an_odd_folder_that_it_leaves(project, saved):
    project.folder = project.folder / "mes données"
    project.write("", "l'été 1.py").write_bytes(SAVED[saved])
    project.env["SAMEBITS_HOME"] += " à moi"
    done = project.run("samebits", "check", "--html", "ré port.html", "l'été 1.py")
    assert "--> l'été 1.py:5" in done.stdout.partition("hash-order")[2]
    assert "for word in words]  # café" in done.stdout
    assert "fix, verified" in done.stdout
    assert "# café" in (project.folder / "ré port.html").read_text()


def test_under_coverage(project):
    project.write(PROGRAM.replace('os.chdir("..")', ""))
    report = project.check(command=("coverage", "run", "train.py"))
    assert (causes(report), report["fix"]["verified"]) == ([("hash-order", 4)], True)
    assert report["findings"][0]["file"] == "train.py"
