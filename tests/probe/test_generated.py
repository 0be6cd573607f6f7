"""Code that a library makes or fetches is the library's, and the user's own stays theirs."""

import json

import pytest

WHERE = "from samebits.probe.sites import locate\ndef where():\n    return locate().file\n"
LIBRARY = f"""
import importlib, importlib.util, os, sys, tempfile, uuid
SOURCE = {WHERE!r}

def by_path(path, name="loaded"):
    spec = importlib.util.spec_from_file_location(name, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module

def by_name(name, folder=None):
    sys.path.extend([folder] if folder else [])
    importlib.invalidate_caches()
    return importlib.import_module(name)

def written(folder=None):
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=folder, delete=False) as file:
        file.write(SOURCE)
    return file.name

def written_by_name():
    folder, name = tempfile.mkdtemp(), "m" + uuid.uuid4().hex
    with open(os.path.join(folder, name + ".py"), "w") as file:
        file.write(SOURCE)
    return by_name(name, folder)

def executed(name):
    exec(compile(SOURCE, name, "exec"), names := {{}})
    return type("Module", (), names)

def fetched():
    return by_path(os.path.join(os.environ["HUB"], "remote.py"))

class Hook:
    '''As an editable installation has.'''
    def find_spec(name, path, target=None):
        if name == "editable":
            path = os.environ["ELSEWHERE"] + "/editable.py"
            return importlib.util.spec_from_file_location(name, path)
"""
THE_LIBRARYS = {
    "a temporary file": "lib.by_path(lib.written())",
    "a new file in the project": "lib.by_path(lib.written('.'))",
    "a new module, by name": "lib.written_by_name()",
    "a string with a made-up name": "lib.executed('generated_1f3a.py')",
    "a string from a temporary file": "lib.executed(lib.written())",
    "a module fetched earlier": "lib.fetched()",
    "what that one imports": "lib.fetched().sibling",
    "a module in the cache": "lib.by_name('cached', os.environ['XDG_CACHE_HOME'])",
}
THE_USERS = {
    "helper.py": "__import__('helper')",
    "plugin.py": "lib.by_path('plugin.py')",
    "target.py": "lib.by_name('target', elsewhere)",
    "handed.py": "lib.by_path(elsewhere + '/handed.py')",
    "editable.py": "__import__('editable')",
    "in_tmp.py": "lib.by_name('in_tmp', os.environ['TMPDIR'])",
}
PROGRAM = """
import json, os, sys, lib
sys.meta_path.append(lib.Hook)
elsewhere = os.environ["ELSEWHERE"]
found = {{}}
for label, code in {cases!r}.items():
    found[label] = os.path.basename(eval(code).where())
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def blamed(shared_project, tmp_path_factory):
    project = shared_project
    folders = {
        name: tmp_path_factory.mktemp("outside")
        for name in ("HUB", "XDG_CACHE_HOME", "ELSEWHERE", "TMPDIR")
    }
    project.write(LIBRARY, "site-packages/lib.py")
    project.write(PROGRAM.format(cases=THE_LIBRARYS | THE_USERS))
    for folder, names in {
        project.folder: "helper plugin",
        folders["HUB"]: "sibling",
        folders["XDG_CACHE_HOME"]: "cached",
        folders["ELSEWHERE"]: "target handed editable",
        folders["TMPDIR"]: "in_tmp",
    }.items():
        for name in names.split():
            (folder / f"{name}.py").write_text(WHERE)
    imports = "import os, sys\nsys.path.append(os.path.dirname(__file__))\nimport sibling\n"
    (folders["HUB"] / "remote.py").write_text(imports + WHERE)
    env = {name: str(folder) for name, folder in folders.items()} | {"PYTHONPATH": "site-packages"}
    done = project.run("samebits", "run", "train.py", env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("label", THE_LIBRARYS)
def test_a_librarys_code_leads_to_the_line_that_called_it(blamed, label):
    assert blamed[label] == "train.py"


@pytest.mark.parametrize("file", THE_USERS)
def test_the_users_code_stays_theirs_wherever_it_lies(blamed, file):
    assert blamed[file] == file
