"""Random operations on files. As a program, does those in its argument and prints how each went."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

FILES = "a", "b", "c", "d/a", "d/b", "d/e/a", "f/a", "f/b"
NAMES = (*FILES, "d", "d/e", "f", "to-a", "to-d", "to-d/a", "also-b", "new", "new/a", "d/new")
SIZE, TIME = 24, 10**18  # of every file, so that neither tells them apart
held = []


def text(label):
    return f"<{label}>".ljust(SIZE, ".")


def populate(folder):
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text(f"original {name}"))
        os.utime(folder / name, ns=(TIME, TIME))
    (folder / "to-a").symlink_to("a")
    (folder / "to-d").symlink_to("d")
    (folder / "also-b").hardlink_to(folder / "b")


def make_database(path, mode="delete"):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"pragma journal_mode={mode}; create table t(x); insert into t values (1)"
        )


def put(path, mode, content):
    with open(path, mode) as file:
        file.write(content)


def disguise(path, other, content):
    put(path, "w", content)
    os.utime(path, ns=(TIME, TIME))


def replace(path, other, content):
    disguise("temporary", other, content)
    os.replace("temporary", path)


def write_held(path, other, content):
    for file in held:
        file.write(content.encode())


PYTHON = {
    "write": lambda path, other, content: put(path, "w", content),
    "append": lambda path, other, content: put(path, "a", content),
    "update": lambda path, other, content: put(path, "r+", content),
    "disguise": disguise,
    "replace": replace,
    "hold": lambda path, *_: held.append(open(path, "r+b", buffering=0)),  # noqa: SIM115
    "write held": write_held,
    "truncate": lambda path, *_: os.truncate(path, 3),
    "remove": lambda path, *_: os.remove(path),
    "remove tree": lambda path, *_: shutil.rmtree(path),
    "make folder": lambda path, *_: os.makedirs(path),
    "rename": lambda path, other, _: os.rename(path, other),
    "copy": lambda path, other, _: shutil.copy2(path, other),
    "link": lambda path, other, _: os.link(path, other),
    "symlink": lambda path, other, _: os.symlink(os.path.basename(path), other),
    "chmod": lambda path, *_: os.chmod(path, 0o750),
}
SHELL = (
    'printf %s "$3" > $1',
    'printf %s "$3" >> $1',
    'printf %s "$3" 1<> $1',
    'printf %s "$3" | env -i tee $1 > /dev/null',
    "sed -i s/./x/ $1",
    "mv $1 $2",
    "mv -T $1 $2",
    "cp -p $1 $2",
    "rm -r $1",
    "ln -f $1 $2",
    "touch $1",
    "mkdir $1",
)
C = "write append update print map replace truncate remove rename exchange link chmod".split()  # noqa: SIM905


def sequence(random, languages, length=14):
    kinds = {"python": list(PYTHON), "shell": SHELL, "c": C}
    names = random.sample(NAMES, random.choice([4, 8, len(NAMES)]))  # few, so that they collide
    return [
        (language, random.choice(kinds[language]), *random.sample(names, 2), text(f"run {number}"))
        for number, language in enumerate(random.choices(languages, k=length))
    ]


def snapshot(folder):
    """All that must be as it was: type and mode, content or target, and a file's time."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            status, name = path.lstat(), str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = status.st_mode, os.readlink(path), None
            elif path.is_file():
                found[name] = status.st_mode, path.read_bytes(), status.st_mtime_ns
            else:
                found[name] = status.st_mode, None, None
    return found


def do(language, kind, *arguments):
    if language == "pause":
        print("paused", flush=True)
        return input()
    if language == "python":
        try:
            PYTHON[kind](*arguments)
        except OSError as error:
            return error.errno
        return 0
    start = ["sh", "-c", kind, "sh"] if language == "shell" else [os.environ["OPERATE"], kind]
    return subprocess.run([*start, *arguments], stderr=subprocess.DEVNULL).returncode


if __name__ == "__main__":
    for operation in json.loads(sys.argv[1]):
        print(do(*operation), flush=True)
