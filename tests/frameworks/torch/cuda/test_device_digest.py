"""The way in which a GPU's tensors are recorded, run on CPU tensors and on ones with no values."""

import threading

import pytest
import torch
from helpers import train
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._subclasses import FakeTensorMode

import samebits
from samebits.frameworks.torch import digest
from samebits.frameworks.torch.cuda import buffer, portable
from samebits.frameworks.torch.cuda.buffer import Buffer
from samebits.frameworks.torch.cuda.samples import HAS_FAKE_CUDA


def digest_of(tensor):
    return int(Buffer().add(tensor, 0))


def in_python(words):
    total = 0
    for position, word in enumerate(words, 1):
        z = (word + position * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        total += z ^ z >> 31
    return total % 2**64


@settings(deadline=None, derandomize=True)
@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=2, max_size=40, unique=True), st.data())
def test_it_notices_any_permutation_or_flipped_bit(words, data):
    x = torch.tensor(words)
    assert digest_of(x) == in_python(words)
    shuffled = data.draw(st.permutations(words))
    assert (digest_of(torch.tensor(shuffled)) == digest_of(x)) == (shuffled == words)
    flipped = x.clone()
    flipped.view(torch.uint8)[data.draw(st.integers(0, x.nbytes - 1))] ^= 1 << data.draw(
        st.integers(0, 7)
    )
    assert digest_of(flipped) != digest_of(x)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.float8_e5m2, torch.half, torch.float, torch.cdouble]
)
def test_strides_and_pieces_do_not_count(dtype, monkeypatch):
    x = torch.randn(5, 6, 7).relu().to(dtype).permute(2, 0, 1)[1:, :, ::2]
    wanted = digest_of(x.contiguous())
    monkeypatch.setattr(portable, "_PIECE", 5)
    assert digest_of(x) == wanted


def test_the_buffer_is_bounded_and_read_in_bulk(monkeypatch):
    monkeypatch.setattr(buffer, "PAGE", 8)
    shared, found = Buffer(), {}

    def work(start):
        for n in range(start, start + 25):
            found[n] = shared.derive(sum, [shared.add(torch.tensor([n]), 0), 1])

    threads = [threading.Thread(target=work, args=(start,)) for start in (0, 25, 50, 75)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(getattr(later, "value", later) is None for later in found.values()) == 100 % 8
    assert {n: int(later) for n, later in found.items()} == {
        n: in_python([n]) + 1 for n in range(100)
    }


def test_nothing_is_read_back_for_an_operation():
    """Reading either kind of tensor would raise. Fake CUDA tensors need a CUDA build."""
    shared = Buffer()
    with FakeTensorMode():
        devices = ["cuda:0", "cuda:1"] if HAS_FAKE_CUDA else ["meta"]
        digests = [shared.add(torch.empty(3, 4, device=d).T, 0) for d in devices for _ in range(20)]
        assert shared.derive(sum, digests).value is None
    assert [str(page.sums.device) for page in shared._pages.values()] == devices


def test_a_kernel_that_fails_is_replaced_by_the_plain_form():
    shared, reasons = Buffer(), []
    shared.on_fallback = reasons.append
    shared._adders[torch.device("cpu")] = lambda *args: 1 / 0
    assert [int(shared.add(torch.tensor([n]), 0)) for n in (1, 2)] == [
        in_python([1]),
        in_python([2]),
    ]
    assert reasons == ["ZeroDivisionError: division by zero"]


TRAINING = """
    import os, numpy as np, torch
    from samebits.frameworks.torch.cuda.buffer import Buffer
    drain, drains = Buffer.drain, []
    Buffer.drain = lambda self: (drains.append(1), drain(self))
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(8)))
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.utils.data.DataLoader(torch.from_numpy(np.ones((40, 4), "f")), 4, num_workers=1)
    for step, x in enumerate(data):
        x = x + torch.eye(4).to_sparse() @ x
        if "MOVE" in os.environ:
            x = x.to(copy=True)
        x[:2] *= float(os.environ.get("SCALE", 1)) if step == 3 else 1  # scale
        model(x).sum().backward()
        optimizer.step()
    print(len(drains))
"""


def record(project, name, *options, **env):
    done = project.run("samebits", "record", "-o", name, *options, "train.py", env=env)
    assert not done.returncode and not done.stderr, done.stderr
    return int(done.stdout)


@pytest.fixture(scope="module")
def drains(shared_project):
    """How often the digests were read back while the trace `a` was recorded."""
    shared_project.write(TRAINING)
    return record(shared_project, "a", "--portable")


def test_a_cpu_can_record_as_a_gpu_does(shared_project, drains):
    report = shared_project.report("diff", "a", "a")
    assert (report["verdict"], report["compared"]["steps"]) == ("identical", 10)
    assert 0 < drains < report["compared"]["ops"] / 20


@pytest.mark.exhaustive
@pytest.mark.usefixtures("drains")
def test_such_a_recording_compares_only_with_its_like(shared_project):
    project = shared_project
    record(project, "steps", "--portable", "--level", "steps")
    record(project, "moved", "--portable", MOVE="1", SCALE="2")
    record(project, "plain")
    first = project.report("diff", "a", "moved")["first_difference"]
    assert (first["line"], first["step"]) == (project.line("scale"), 3)
    assert project.report("diff", "a", "steps")["verdict"] == "identical"
    assert "--portable" in project.report("diff", "a", "plain")["reason"]


def test_a_graphs_steps_are_recorded_at_each_replay(monkeypatch):
    """A CPU has no graphs, so these stand in for the three methods of PyTorch's class."""

    class Graph:
        def capture_begin(self): ...
        def capture_end(self): ...
        def replay(self): ...

    def work():
        model, graph = train(steps=1), torch.cuda.CUDAGraph()
        optimizer = torch.optim.SGD(model.parameters())
        graph.capture_begin()
        optimizer.step()
        graph.capture_end()
        for _ in range(3):
            graph.replay()

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    report = samebits.check(work)
    assert (report.verdict, report.compared.steps) == ("identical", 4)
    assert any("CUDA graphs" in note for note in report.notes)


def test_the_digest_of_false_is_known():
    assert digest_of(torch.tensor(False)) == portable.OF_FALSE != digest_of(torch.tensor(True))


def test_a_view_of_freed_memory_is_not_read():
    views = [torch.full([1000], value)[10:] for value in (1.0, 2.0)]
    assert digest.of_tensor(views[0]) != digest.of_tensor(views[1])
    for view in views:
        view.untyped_storage().resize_(0)
    assert digest.of_tensor(views[0]) == digest.of_tensor(views[1])
