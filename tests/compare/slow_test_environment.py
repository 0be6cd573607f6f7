"""`diff` across settings, machines and edits."""

import shlex
import sys

import pytest
from helpers import causes

import samebits
from samebits.trace.redaction import command_without_secrets

PROGRAM = """\
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 256), nn.LayerNorm(256), nn.GELU(), nn.Linear(256, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
for step in range(3):
    x = torch.rand(256, 64)
    other = torch.rand(200_000).sum()  # unused
    loss = model(x).square().mean()  # forward
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
"""
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def base(shared_project):
    shared_project.write(PROGRAM)
    return shared_project.record("base", "train.py", env=ONE_THREAD)


@pytest.fixture
def against(base, project):
    """Records a variant in another folder, and compares it with the base."""

    def compare(source=PROGRAM, name="train.py", env=None):
        project.write(source, name)
        project.record("trace", name, env=ONE_THREAD | (env or {}))
        return project.report("diff", str(base), "trace")

    return compare


def changed(report):
    return [(c["name"], c["a"], c["b"]) for c in report["environment_changes"]]


def test_another_thread_count_is_named_before_an_idle_change(against, project):
    report = against(env={"OMP_NUM_THREADS": "2", "CUBLAS_WORKSPACE_CONFIG": ":4096:8"})
    first = report["first_difference"]
    # MKL shares out this product on some processors only.
    assert first["op"] in ("aten::mm", "aten::native_layer_norm_backward")
    assert first["inputs_equal"]
    assert causes(report) == [("environment", project.line("forward"))]
    assert report["findings"][0]["confidence"] == "likely"
    assert changed(report) == [
        ("threads", "1", "2"),
        ("OMP_NUM_THREADS", "1", "2"),
        ("CUBLAS_WORKSPACE_CONFIG", "unset", ":4096:8"),
    ]
    others = [(other["op"], other["line"]) for other in report["also_differing"]]
    elsewhere = [other for other in others if other[1] != project.line("forward")]
    assert elsewhere == [("aten::sum", project.line("unused"))]


def test_another_instruction_set_and_the_script_that_shows_it(against, project):
    plain = {"ATEN_CPU_CAPABILITY": "default"}
    report = against(env=plain)
    assert report["first_difference"]["op"] == "aten::native_layer_norm"
    assert "as set by ATEN_CPU_CAPABILITY" in report["findings"][0]["summary"]
    assert changed(report)[0][::2] == ("instruction set", "DEFAULT")

    project.run(*report["repro"]["command"], env=ONE_THREAD)
    script = sys.executable, "-I", "repro/repro.py"
    assert "was saved: equal" in project.run(*script).stdout
    assert "was saved: DIFFERENT" in project.run(*script, env=plain).stdout


def test_other_paths_moved_lines_other_operations_and_a_new_print_change_nothing(against):
    source = "# A heading\n\nimport os\n" + PROGRAM.replace(".square()", ".clone().pow(2)")
    source = source.replace("print(loss", "print(x.sum().item(), loss")
    report = against(source + "print(model(x).sum().item())\n", "it's/main.py")
    assert (report["verdict"], report["complete"]) == ("identical", True)
    assert any("one version of the source only" in note for note in report["notes"])


def test_a_result_that_is_no_longer_saved_is_a_difference(project):
    start = "import torch\nx = torch.ones(3)\nprint(x)\n"
    project.write(start + "torch.save(x + 1, 'out.pt')")
    project.record("a", "train.py")
    project.write(start + "x + 2")
    project.record("b", "train.py")
    assert project.report("diff", "a", "b")["verdict"] == "diverged"


def test_a_changed_result_is_not_taken_for_a_new_print(against):
    report = against("\n\n" + PROGRAM.replace("print(loss.item())", "print((loss * 2).item())"))
    assert (report["verdict"], report["first_difference"]["step"]) == ("diverged", 3)


def test_an_edit_is_found_behind_a_harmless_one(against, project):
    source = "import os\n" + PROGRAM.replace("rand(256, 64)", "rand(256, 64).clone()")
    report = against(source.replace("GELU", "SiLU"))
    first = report["first_difference"]
    assert (first["op"], first["other_run"]["op"], first["module"]) == (
        "aten::gelu",
        "aten::silu",
        "2",
    )
    assert "train.py was edited" in report["findings"][0]["summary"]


def test_indentation_and_a_file_of_settings_are_edits(project):
    project.write("SCALE = 1", "config.py")
    project.write(PROGRAM + "import config\n")
    project.record("a", "--level", "steps", "train.py", "--out", "a", "first.py")
    project.write("SCALE = 22", "config.py")
    project.write(PROGRAM.replace("    optimizer.step", "optimizer.step") + "import config\n")
    project.record("b", "--level", "steps", "train.py", "--out", "b", "second.py")
    report = project.report("diff", "a", "b")
    assert report["findings"][0]["summary"] == "train.py was edited between the runs, at line 13"
    assert [name for name, _, _ in changed(report)] == ["train.py", "config.py", "arguments"]
    assert changed(report)[-1][1:] == ("--out a first.py", "--out b second.py")


def test_a_file_that_one_run_alone_comes_to_is_a_difference(project):
    project.write("def evaluate(x):\n    print(x.sum().item())", "evaluation.py")
    project.write("""
        import os, torch
        print(x := torch.ones(3))
        if os.environ["EVALUATE"]:
            __import__("evaluation").evaluate(x)
    """)
    project.record("a", "train.py", env={"EVALUATE": "1"})
    project.record("b", "train.py", env={"EVALUATE": ""})
    assert project.report("diff", "a", "b")["verdict"] == "diverged"
    assert project.report("diff", "b", "a")["verdict"] == "diverged"


def test_chance_at_the_steps_level_is_not_blamed_on_threads_or_arguments(project):
    draw = "import os, random\nscale = random.Random(os.environ['OMP_NUM_THREADS']).random()\n"
    project.write(draw + PROGRAM.replace("mean()", "mean() * scale"))
    project.record("a", "--level", "steps", "train.py", "--out", "a", env=ONE_THREAD)
    project.record("b", "--level", "steps", "train.py", "--out", "b", env={"OMP_NUM_THREADS": "2"})
    report = project.report("diff", "a", "b")
    assert (report["verdict"], report["findings"]) == ("diverged", [])


def test_a_missing_seed_is_not_blamed_on_the_environment(against):
    report = against(
        PROGRAM.replace("manual_seed(0)", "manual_seed(0)\ntorch.seed()"),
        env={"OMP_NUM_THREADS": "2"},
    )
    assert (report["verdict"], report["findings"]) == ("diverged", [])
    assert "`samebits check`" in report["notes"][-1]


def test_settings_as_the_program_set_them_and_the_commit(against, project):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.org"
    project.run(*git, "init")
    project.run(*git, "commit", "--allow-empty", "-m", "first")
    commit = project.run(*git, "rev-parse", "HEAD").stdout.strip()
    settings = "torch.use_deterministic_algorithms(True)\ntorch.backends.cudnn.allow_tf32 = False\n"
    report = against(PROGRAM.replace("for step", settings + "for step"))
    assert report["verdict"] == "identical"
    assert {
        ("deterministic algorithms", "False", "True"),
        ("torch.backends.cudnn.allow_tf32", "True", "False"),
        ("git commit", None, commit),
    } <= set(changed(report))


def test_a_trace_holds_no_secret_and_no_source(project):
    project.write("""
        import os, sys, torch
        KEY = "secret-in-the-source"
        print(torch.ones(2))
        sys.exit(f"refused {os.environ['MY_SERVICE_TOKEN']}")
    """)
    words = shlex.split("--api-key secret-1 --password=secret-2 https://me:secret-3@example.org")
    env = {"MY_SERVICE_TOKEN": "secret-of-a-variable", "UNLISTED": "secret-4"}
    project.run("samebits", "record", "-o", "trace", "train.py", *words, "--lr", "0.5", env=env)
    stored = b"".join(file.read_bytes() for file in (project.folder / "trace").iterdir())
    assert b"secret" not in stored.replace(str(project.folder).encode(), b"")
    assert all(kept in stored for kept in (b'"--lr", "0.5"', b'"BLAS"', b'"processor"'))


@pytest.mark.parametrize(
    "words",
    [
        ["-H", "Authorization: Token hunter2"],
        ["--password=correct hunter2 battery"],
        ["env", "SECRET_KEY_BASE=hunter2"],
        ["--secret-key-base", "hunter2"],
        ["--api-keys", "hunter2"],
        ["postgres://me:hunter2/x@host/db"],
        ["bash", "-c", "python train.py --pwd hunter2"],
        ["hf_hunter2hunter2hunter2"],
    ],
)
def test_credentials_leave_the_command_and_the_rest_stays(words):
    innocent = ["--tokenizer", "gpt2", "--max-tokens", "512", "--use-auth-token", "--lr=0.1"]
    cleaned = command_without_secrets(innocent + words)
    assert "hunter2" not in " ".join(cleaned)
    assert cleaned[: len(innocent)] == innocent


def test_a_line_is_not_shown_from_a_file_that_has_changed_since(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write(PROGRAM.replace("lr=0.001", "lr=0.002"))
    project.record("first", "train.py")
    project.write(PROGRAM.replace("lr=0.001", "lr=0.003"))
    project.record("second", "train.py")
    text = str(samebits.diff("first", "second"))
    assert "13 | optimizer.step()" in text
    assert "was edited between the runs, at line 6" in text
    project.write("unrelated = 1\n" * 20)
    text = str(samebits.diff("first", "second"))
    assert ("train.py:13" in text, "unrelated" in text) == (True, False)
