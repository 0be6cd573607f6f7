"""The list of PyTorch's private names is true to the adapter, and a missing name is refused."""

import ast
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch

import samebits
from samebits.errors import SamebitsError
from samebits.frameworks import support
from samebits.frameworks.torch import private_names as private

LATER = private.ON_IMPORT | private.ON_IMPORT_FOR_KERNELS
IN_FULL = [
    name
    for holder, names in (private.AT_START | private.DISTRIBUTED | LATER).items()
    for name in private.in_full(holder, names)
]
LISTED = {name.replace(":", ".") for name in IN_FULL}
NOT_TORCHS = {"__init__", "_asdict", "_bootstrap_inner", "_getframe", "_replace", "on_fallback"}
NOT_TORCHS |= {"_CFuncPtr", "exec_module", "is_on", "math"}
CANNOT_BE_TRIED = {"_buffers", "_parameters"}  # only a live module has them
MODES = (
    samebits.deterministic,
    samebits.batch_invariant,
    samebits.hardware_invariant,
    samebits.rehearse_cuda,
)


def is_private(word):
    return word.startswith("_") and not word.endswith("__")


class Uses:
    """The names that some source takes from torch, and from objects that a scan cannot place."""

    def __init__(self, sources):
        self.dotted, self.loose, self.wrapped, self.own = set(), set(), set(), set()
        for source in sources:
            self.roots = {"torch": "torch"}
            for node in ast.walk(ast.parse(source)):  # from the top level inwards
                self.visit(node)

    def path(self, node):
        match node:
            case ast.Name(name):
                return self.roots.get(name)
            case ast.Attribute(owner, name) if start := self.path(owner):
                return f"{start}.{name}"

    def use(self, owner, name):
        if start := self.path(owner):
            self.dotted.add(f"{start}.{name}")
        else:
            self.loose.add(name)

    def visit(self, node):
        match node:
            case ast.ImportFrom(module, names) if module.split(".")[0] == "torch":
                self.roots |= {a.asname or a.name: f"{module}.{a.name}" for a in names}
                self.dotted |= {f"{module}.{a.name}" for a in names}
            case ast.Import(names):
                self.dotted |= {a.name for a in names if a.name.startswith("torch.")}
            case ast.Assign([ast.Name(name)], value) if node.col_offset == 0 and self.path(value):
                self.roots[name] = self.path(value)
            case ast.FunctionDef(name) | ast.Attribute(attr=name, ctx=ast.Store()):
                self.own.add(name)
            case ast.Attribute(owner, name):
                self.use(owner, name)
            case ast.Subscript(ast.Call(ast.Name("vars"), [owner]), ast.Constant(name)):
                self.use(owner, name)
            case ast.Call(ast.Attribute(attr="wrap" | "set"), [owner, ast.Constant(str(name)), _]):
                self.use(owner, name)
                if isinstance(owner, ast.Name) and not self.path(owner):  # a module, once imported
                    self.wrapped.add(name)

    def unlisted(self):
        words = {word for name in LISTED for word in name.split(".")}
        loose = {*filter(is_private, self.loose - self.own), *self.wrapped}
        return {
            *(name for name in self.dotted if not is_covered(name)),
            *(loose - words - NOT_TORCHS - CANNOT_BE_TRIED),
        }

    def unused(self):
        def is_used(name):
            is_spelt_out = any(f"{used}.".startswith(f"{name}.") for used in self.dotted)
            return is_spelt_out or name.rpartition(".")[2] in self.loose

        return {name for name in LISTED if not is_used(name)}


def is_covered(name):
    """A name must be listed as far as its last private part, and one part further in a module."""
    parts = name.split(".")
    if not any(map(is_private, parts)):
        return True
    if any(f"{listed}.".startswith(f"{name}.") for listed in LISTED):
        return True
    return any(
        ".".join(parts[:end]) in LISTED and not any(map(is_private, parts[end:]))
        for end in range(len(parts))
    )


@pytest.fixture(scope="module")
def uses():
    return Uses(path.read_text() for path in Path(private.__file__).parent.rglob("*.py"))


def test_every_private_name_that_the_adapter_uses_is_listed(uses):
    assert not uses.unlisted()


def test_every_listed_name_is_still_used(uses):
    assert not uses.unused()


@pytest.mark.parametrize(
    "source",
    [
        "torch._C._new()",
        "torch._C._functorch.new()",
        "from torch._prims_common import new",
        "from torch import Tensor\nTensor._new",
        "patches.wrap(torch.autograd, '_new', hook)",
        "patches.wrap(module, 'new', hook)",
        "tensor._new()",
    ],
)
def test_the_scan_notices_an_unlisted_name(source):
    (name,) = Uses([source]).unlisted()
    assert name.endswith("new")


def test_the_doctors_trial_loads_every_listed_module(project):
    trial = Path(samebits.__file__).parent / "examples/doctor/torch_trial.py"
    names = [name for name in IN_FULL if not name.startswith("torchvision")]
    project.write(
        trial.read_text()
        + f"import sys\nassert not {set(LATER)} - {{*sys.modules, 'torchvision.ops.roi_align'}}\n"
        + f"import pkgutil\nfor name in {names}: pkgutil.resolve_name(name)\n"
    )
    project.record("trace", "python", "train.py")


def assert_refusal(text, name):
    assert f"cannot follow torch {torch.__version__}" in text and f"it has no {name}" in text


def train():
    return torch.ones(3).sum().item()


def test_a_missing_name_is_refused(home, monkeypatch):
    monkeypatch.delattr(torch._C, "_is_tracing")
    report = samebits.check(train)
    assert report.verdict == "inconclusive"
    assert_refusal(report.reason, "torch._C._is_tracing")
    with pytest.raises(SamebitsError, match=r"it has no torch\._C\._is_tracing"):
        samebits.check_batch(torch.nn.Linear(2, 2), torch.ones(4, 2))


@pytest.mark.parametrize("mode", MODES)
def test_a_mode_raises_the_refusal(monkeypatch, mode):
    with samebits.rehearse_cuda():  # whose end undoes what the refused call began
        monkeypatch.delattr(torch._C, "_is_tracing")
        with pytest.raises(SamebitsError) as refusal:
            mode()
    assert_refusal(str(refusal.value), "torch._C._is_tracing")


def test_a_build_without_distributed_is_not_refused(home, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_available", lambda: False)
    monkeypatch.delattr(torch._C, "_distributed_c10d")
    assert samebits.check(train).verdict == "identical"


@pytest.fixture
def import_empty(tmp_path, monkeypatch):
    """A function that imports, in the place of a module of torch's, one that has no names."""

    def prepare(module):
        package, _, name = module.rpartition(".")
        package = import_module(package)
        (tmp_path / f"{name}.py").touch()
        monkeypatch.setattr(package, "__path__", [str(tmp_path), *package.__path__])
        monkeypatch.setattr(package, name, None, raising=False)
        monkeypatch.setitem(sys.modules, module, None)  # so that what was there is put back
        del sys.modules[module]
        return lambda: import_module(module)

    monkeypatch.setattr(support, "_warned", set())
    return prepare


def test_a_name_that_a_later_import_lacks_is_refused(home, import_empty):
    load, loaded = import_empty("torch._inductor.cudagraph_trees"), []
    report = samebits.check(lambda: (loaded.append(load()), train()))
    assert loaded and report.verdict == "inconclusive"
    assert_refusal(report.reason, "torch._inductor.cudagraph_trees._use_cuda_memory_pool_manager")


@pytest.mark.parametrize("module", ["torch._decomp.decompositions", "torch.compiler.config"])
def test_a_mode_warns_of_a_later_import_and_lets_it_go_on(import_empty, capsys, module):
    load = import_empty(module)
    with samebits.deterministic():
        load()
        assert_refusal(capsys.readouterr().err, module)
        with pytest.raises(SamebitsError, match=module):  # now it is known beforehand
            samebits.deterministic()


def test_run_warns_and_the_program_runs(project):
    (real,) = torch.__path__
    project.write(
        f"""
        __path__, __file__ = [{real!r}], {torch.__file__!r}
        exec(compile(open(__file__, encoding="utf-8").read(), __file__, "exec"))
        del _C._is_tracing
        """,
        "torch/__init__.py",
    )
    project.write("import torch; print(torch.ones(3).sum().item())")
    done = project.run("samebits", "run", "--", "python", "train.py")
    assert (done.returncode, done.stdout) == (0, "3.0\n")
    assert "samebits: warning" in done.stderr
    assert_refusal(done.stderr, "torch._C._is_tracing")
