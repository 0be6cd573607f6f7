"""Whole checks that need more than one plain script."""

import pytest
from helpers import causes


def test_an_interpreter_that_cannot_load_our_xxhash_still_works(project):
    project.write("import torch; print(torch.rand(3))")
    elsewhere = {"SAMEBITS_XXHASH": str(project.folder)}
    assert project.check("--quick", env=elsewhere)["first_difference"]["op"] == "aten::rand"
    project.run("samebits", "record", "-o", "a", "train.py", env=elsewhere)
    project.run("samebits", "record", "-o", "b", "train.py")
    assert "different hash functions" in project.report("diff", "a", "b")["reason"]


@pytest.mark.exhaustive
def test_a_set_inside_a_library_is_named_with_the_users_line(project):
    project.write(
        "def index(words):\n    return {w: i for i, w in enumerate(set(words))}",
        "site-packages/vocab.py",
    )
    project.write("""
        import torch, vocab
        words = "the quick brown fox jumps over a lazy dog again and again".split()
        table = vocab.index(words)  # call
        print(torch.tensor([table[word] for word in words]))
    """)
    report = project.check(env={"PYTHONPATH": "site-packages"})
    assert causes(report) == [("hash-order", project.line("call"))]
    assert report["findings"][0]["library"].endswith("vocab.py:2")
    assert report["fix"]["verified"]


def test_ignoring_a_findings_line_compares_the_rest(project):
    project.write("""
        import numpy as np, torch
        rng = np.random.default_rng()  # intended
        print(torch.from_numpy(rng.random(3)))
    """)
    report = project.check("--ignore", f"train.py:{project.line('intended')}")
    assert (report["verdict"], report["findings"]) == ("identical", [])
    assert any(note.startswith("ignored:") for note in report["notes"])


def test_ignoring_one_draw_does_not_excuse_its_generator(project):
    project.write("""
        import numpy as np, torch
        noise = np.random.rand(3)  # intended
        print(torch.from_numpy(noise))
        mask = np.random.rand(3)  # forgotten
        print(torch.from_numpy(mask))
    """)
    report = project.check("--ignore", f"train.py:{project.line('intended')}")
    assert causes(report) == [("unseeded-rng", project.line("forgotten"))]
