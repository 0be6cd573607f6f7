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
        noise = np.random.randn(3)  # intended
        print(torch.from_numpy(noise))
        mask = np.random.randn(1)  # forgotten
        print(torch.from_numpy(mask))
    """)
    report = project.check("--ignore", f"train.py:{project.line('intended')}")
    assert causes(report) == [("unseeded-rng", project.line("forgotten"))]


TRAINING = """
        import os, random, time, numpy as np, torch
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        X = torch.randn(64, 8)
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
"""


def test_an_ignored_set_is_held_and_another_is_not(project):
    project.write(f"""{TRAINING}
        noise = torch.tensor([ord(letter) / 99 for letter in set("abcdefgh")])  # intended
        for letter in set("stuvwxyz"):  # forgotten
            step((X + noise) * (ord(letter) / 99))
    """)
    report = project.check("--ignore", f"train.py:{project.line('intended')}")
    assert causes(report) == [("hash-order", project.line("forgotten"))]


def test_an_ignored_race_and_an_ignored_cache_are_held(project):
    project.write(f"""{TRAINING}
        torch.set_num_threads(2)
        scale = torch.tensor(0.5 if os.path.exists("seen") else 1.0)  # cache
        open("seen", "w").close()
        many, rows = torch.randn(100_000), torch.randint(8, (100_000,))
        noise = torch.zeros(8).index_put((rows,), many, accumulate=True) / 99  # race
        for _ in range(3):
            step(X * scale + noise)
    """)
    lines = [f"--ignore=train.py:{project.line(marker)}" for marker in ("cache", "race")]
    report = project.check(*lines)
    assert (report["verdict"], report["compared"]["steps"]) == ("identical", 3)


def test_a_buffer_that_a_checkpoint_leaves_unfilled_is_named(project):
    project.write(f"""{TRAINING}
        model.register_buffer("scale", torch.ones(8), persistent=False)
        model.register_forward_pre_hook(lambda self, args: args[0] * self.scale)
        saved = model.state_dict()
        model.to_empty(device="cpu").load_state_dict(saved)  # allocation
        step(X)
    """)
    (finding,) = project.check("--quick")["findings"]
    assert finding["line"] == project.line("allocation")
    assert finding["advice"].startswith("give `Sequential.scale` real values")


def test_the_watch_for_equal_rows_is_not_the_programs_first_difference(project):
    project.write(f"""{TRAINING}
        twins = torch.tensor(np.random.rand(32, 8), dtype=torch.float32).repeat(2, 1)  # twins
        model.insert(0, torch.nn.Dropout(0.5))
        step(twins)
    """)
    assert project.check("--quick")["first_difference"]["line"] == project.line("twins")


def test_no_python_is_offered_for_a_generator_made_before_the_first_line(project):
    project.write("import numpy as np\nrng = np.random.default_rng()", "app/__init__.py")
    project.write("import app, torch\nprint(torch.tensor(app.rng.random(3)))", "app/train.py")
    fix = project.check(command=("python", "-m", "app.train"))["fix"]
    assert (fix["verified"], fix["python"]) == (True, None)
