"""`samebits fix` as a user meets it, on programs without a framework."""

import json

import pytest

TRAIN = """
    import sys
    from utils import draw
    with open("/dev/null" if len(sys.argv) < 2 else sys.argv[1], "a") as log:
        print("ran", file=log)
    print("final", draw())
"""
UTILS = (
    "import random\r\n\r\nrng = random.Random()\r\n\r\ndef draw():\r\n    return rng.random()\r\n"
)
PATCHED = UTILS.replace("Random()", "Random(0)")


@pytest.fixture
def faulty(project):
    project.write(TRAIN)
    (project.folder / "utils.py").write_bytes(UTILS.encode())
    return project


def utils_of(project):
    return (project.folder / "utils.py").read_bytes().decode()


def fix(project, *words, **options):
    done = project.run("samebits", "fix", "--json", "-", *words, **options)
    return json.loads(done.stdout), done


def test_from_a_check_to_a_written_patch_no_run_is_repeated(faulty):
    faulty.env.pop("PYTHONDONTWRITEBYTECODE", None)
    checked = faulty.run("samebits", "check", "--", "python", "train.py")
    assert checked.stdout.endswith("for a tested patch to your source:\n  samebits fix\n")

    report, done = fix(faulty, "--html", "page.html")
    assert (done.returncode, report["verdict"], report["runs_launched"]) == (0, "diverged", 3)
    assert "-rng = random.Random()\r\n+rng = random.Random(0)\r\n" in report["fix"]["patch"]
    assert done.stderr.endswith("to apply it:\n  samebits fix --write\n")
    assert "+rng = random.Random(0)</span>" in (faulty.folder / "page.html").read_text()
    assert utils_of(faulty) == UTILS
    assert len({faulty.run("python", "train.py").stdout for _ in range(2)}) == 2, "nor is its cache"

    piped = faulty.run("sh", "-c", "samebits fix > fix.diff && git apply --check fix.diff")
    assert piped.returncode == 0, piped.stderr

    (faulty.folder / "utils.py").write_bytes(UTILS.encode() + b"# mine")
    refused = faulty.run("samebits", "fix", "--write")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "utils.py changed since the patch was proved" in refused.stderr
    assert utils_of(faulty) == UTILS + "# mine"

    (faulty.folder / "utils.py").write_bytes(UTILS.encode())
    report, done = fix(faulty, "--write")
    assert (done.returncode, report["runs_launched"], utils_of(faulty)) == (0, 0, PATCHED)
    assert "3 | rng = random.Random()\n" in done.stderr, "the line as it was at fault"
    kept = next(note for note in report["notes"] if "is kept in" in note).rpartition(" in ")[2]
    assert (faulty.folder / kept / "utils.py").read_bytes() == UTILS.encode()

    again = faulty.run("samebits", "fix")
    assert (again.returncode, again.stdout) == (0, "")
    assert "identical" in again.stderr


def test_a_seed_that_comes_twice_and_a_caught_error_each_reject_a_candidate(project):
    project.write("""
        import random
        def noise(seed):
            return random.Random(seed).random()
        def words(text):
            try:
                return list(set(text))
            except TypeError:
                return []
        seed = None
        print("final", noise(seed), noise(seed), len(mixed := words([*"abcdefgh", len("")])))
        print([ord(str(word)) + 0.5 for word in mixed])
    """)
    done = project.run("samebits", "fix", "--write", "-v", "train.py")
    assert done.returncode == 0, done.stderr
    assert "the same seed would be used more than once" in done.stderr
    assert "train.py:7 raises TypeError" in done.stderr
    (printed,) = {project.run("python", "train.py").stdout for _ in range(2)}
    one, other, length = printed.split()[1:4]
    assert one != other and length == "9"


def test_without_a_proved_edit_nothing_is_printed_and_the_pin_is_given(project):
    project.write("import os\nprint('final', list(os.urandom(8)))\n")
    done = project.run("samebits", "fix", "--write", "--", "python", "train.py")
    assert (done.returncode, done.stdout) == (1, "")
    assert (
        "no patch was proved: samebits knows no edit for unseeded-rng at train.py:2" in done.stderr
    )
    assert "samebits run --pin unseeded-rng@train.py:2" in done.stderr
    assert "= help: " in done.stderr


def test_with_no_command_and_no_check_it_cannot_tell(project):
    report, done = fix(project)
    assert (done.returncode, report["fix"]) == (2, None)
    assert "no check is known in this folder" in report["reason"]
