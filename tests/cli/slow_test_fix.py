"""`samebits fix` on programs that are started and laid out in other ways."""

import json
import re

import nbformat
import pytest

FAULTY = "import random\nrng = random.Random()\nprint('final', rng.random())\n"
PATCH = "-rng = random.Random()\n+rng = random.Random(0)\n"


def fix(project, *words, env=None):
    done = project.run("samebits", "fix", "--json", "-", *words, env=env)
    report = json.loads(done.stdout)
    return (report["fix"] or {}).get("patch") or "", report, done


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("pkg/train.py", ["python", "-m", "pkg.train"]),
        ("pkg/__main__.py", ["python", "pkg"]),
        ("pkg/train.py", ["sh", "-c", "cd pkg && python train.py"]),
        ("pkg/train.py", ["python", "-c", "import pkg.train"]),
        ("my pkg/trâin.py", ["my pkg/trâin.py"]),
        ("pkg/train.py", ["python", "link.py"]),
    ],
)
def test_however_the_program_is_started(project, name, command):
    path = project.write(FAULTY, name)
    (project.folder / "link.py").symlink_to(path)
    patch, _, done = fix(project, "--write", "--", *command)
    assert PATCH in patch, done.stderr
    assert "Random(0)" in path.read_text()
    assert (project.folder / "link.py").is_symlink()


def test_a_file_outside_the_folder(project):
    project.write(FAULTY, "../lib/shared.py")
    project.write("import shared")
    patch, report, _ = fix(project, "train.py", env={"PYTHONPATH": "../lib"})
    assert patch.startswith("--- a/lib/shared.py\n")
    assert f"the patch's paths begin at {project.folder.parent}: apply it there" in report["notes"]


def test_an_installed_package_is_never_edited(project):
    project.write(FAULTY, "site-packages/tool/__main__.py")
    _, report, done = fix(
        project, "--write", "python", "-m", "tool", env={"PYTHONPATH": "site-packages"}
    )
    assert (done.returncode, report["fix"]["patch"]) == (1, None)
    assert "is not a file of yours that can be edited" in done.stderr


def test_a_spawned_child_runs_the_patch_too(project):
    project.write("""
        import multiprocessing, random
        def work():
            print("final", random.Random().random())
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=work)
            child.start()
            child.join()
    """)
    assert "random.Random(0)" in fix(project, "train.py")[0]


@pytest.mark.parametrize("change", ["file", "variable", "option"])
def test_what_has_changed_since_the_check_is_checked_again(project, change):
    project.write(FAULTY)
    project.check()
    if change == "file":
        project.write(f"\n\n{FAULTY}")
    words, env = (
        ["--runs", "3"] * (change == "option"),
        {"MODE": "a"} if change == "variable" else None,
    )
    patch, report, done = fix(project, *words, env=env)
    assert PATCH in patch
    assert report["runs_launched"] > 6
    assert {"file": "train.py changed", "variable": "$MODE changed", "option": "3 fresh runs"}[
        change
    ] in done.stderr


def test_a_command_with_a_secret_is_not_remembered(project):
    project.write(FAULTY)
    project.check()
    done = project.run(
        "samebits", "check", "--runs", "3", "python", "train.py", "--api-key", "hunter2"
    )
    assert done.stdout.endswith("  samebits fix --runs 3 -- python train.py --api-key hunter2\n")
    assert project.run("samebits", "fix").returncode == 2


def test_a_command_to_run_before_is_never_run_unasked(project):
    project.write(FAULTY)
    done = project.run("samebits", "check", "--before", "rm -f mine", "train.py")
    assert done.stdout.endswith("  samebits fix --before 'rm -f mine'\n")
    mine = project.write("precious", "mine")
    assert "give that again" in project.run("samebits", "fix").stderr
    assert mine.exists()
    assert fix(project, "--before", "rm -f mine")[1]["runs_launched"] == 3


def test_the_patch_that_was_shown_is_the_one_written_from_another_shell(project):
    path = project.write(FAULTY)
    fix(project, "train.py")
    assert fix(project, "--write", env={"TERMINAL": "2"})[1]["runs_launched"] == 0
    assert "Random(0)" in path.read_text()


def test_an_ignored_line_is_followed_as_it_moves_and_left_alone(project):
    project.write("""
        import random
        print("a", random.random())
        name = random.Random().random()  # intended
        print("b", name)
    """)
    patch, _, done = fix(project, "--ignore", f"train.py:{project.line('intended')}", "train.py")
    assert re.findall(r"^[+-]\w.*", patch, re.MULTILINE) == ["+random.seed(0)"], done.stderr


def test_the_programs_files_are_put_back_after_the_proof(project):
    project.write(FAULTY + "open('results.txt', 'w').write(str(rng.random()))\n")
    results = project.write("precious", "results.txt")
    assert PATCH in fix(project, "train.py")[0]
    assert results.read_text() == "precious"


def test_a_notebook(project):
    cells = ["%load_ext autoreload\nimport random", "rng = random.Random()", "print(rng.random())"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbformat.write(notebook, path := project.folder / "analysis.ipynb")
    before = path.read_text()
    done = project.run("samebits", "fix", "analysis.ipynb")
    assert f"+++ analysis.ipynb, cell 2\n@@ -1 +1 @@\n{PATCH}" in done.stderr
    assert project.run("git", "apply", "--check", input=done.stdout).returncode == 0
    assert path.read_text() == before
    assert project.run("samebits", "fix", "--write").returncode == 0
    assert path.read_text() == before.replace("Random()", "Random(0)")


def test_a_failed_test_names_the_command_that_mends_it(project):
    project.env.pop("PYTHONDONTWRITEBYTECODE", None)
    source = """
        import numpy as np, pytest
        @pytest.mark.reproducible
        def test_noise():
            noise = np.random.default_rng().normal(size=9)
            codes = np.array([ord(letter) for letter in set("abcdefghi")], float)
            assert (noise + codes).shape == (9,)
    """
    project.write(source, "test_noise.py")
    failure = project.run("python", "-m", "pytest").stdout
    command = re.search(r"^  (samebits fix .*)", failure, re.MULTILINE)[1]
    assert "+    noise = np.random.default_rng(0)" in project.run("sh", "-c", command).stdout
    assert project.run("python", "-m", "pytest").returncode == 1
    assert project.run("samebits", "fix", "--write").returncode == 0
    assert project.run("python", "-m", "pytest").returncode == 0
