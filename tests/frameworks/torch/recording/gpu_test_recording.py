import threading

import pytest
import torch

import samebits
from samebits.frameworks.torch.cuda import buffer, portable
from samebits.frameworks.torch.cuda.buffer import Buffer


def test_triton_is_used_and_agrees_with_the_cpu():
    assert buffer.fastest_adder(torch.device("cuda", 0)) is not portable.add_plainly
    shared, reasons = Buffer(), []
    shared.on_fallback = reasons.append
    for dtype in torch.bool, torch.half, torch.float, torch.cdouble:
        x = torch.randn(8, 30, 50, 70).relu().to(dtype)
        for view in lambda x: x, lambda x: x.movedim(1, -1), lambda x: x[1:, :, ::3]:
            for device in range(torch.cuda.device_count()):
                assert int(shared.add(view(x.cuda(device)), 0)) == int(shared.add(view(x), 0))
    assert not reasons


def test_a_digest_waits_for_its_own_stream():
    shared, x = Buffer(), torch.zeros(1 << 20, device="cuda")
    wanted = int(shared.add(x + 1, 0))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        later = shared.add(x.add_(1), 0)
    assert int(later) == wanted


def test_operations_do_not_wait_for_the_gpu():
    def work():
        x = torch.ones(64, 64, device="cuda") @ torch.ones(64, 64, device="cuda")
        x.sum().item()  # everything is loaded, and the next flush is far off
        torch.cuda._sleep(2 * 10**9)
        for _ in range(20):
            x = x @ x / 64
        assert not torch.cuda.current_stream().query()
        return x

    assert samebits.check(work).verdict == "identical"


def test_a_race_in_the_backward_pass_is_found_and_fixed(line_of):
    def work():
        thread = threading.Thread(target=lambda: torch.ones(1, requires_grad=True) * 2)
        thread.start(), thread.join()
        x = torch.linspace(0, 1, 64 * 64 * 64, device="cuda").view(4, 16, 64, 64).requires_grad_()
        y = torch.nn.functional.interpolate(x, scale_factor=3, mode="bicubic")  # guilty
        return torch.autograd.grad(y.sin().sum(), x)

    report = samebits.check(work)
    assert [(f.cause, f.line) for f in report.findings] == [("racy-kernel", line_of("guilty"))]
    assert report.fix.verified and not report.simulated


@pytest.mark.parametrize("level", ["ops", "steps"])
def test_a_captured_training_step(project, level):
    project.write("""
        import os, torch
        torch.manual_seed(0)
        model, x = torch.nn.Linear(8, 8).cuda(), torch.randn(4, 8, device="cuda")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

        def step():
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()

        with torch.cuda.stream(torch.cuda.Stream()):
            step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        for n in range(5):
            x.mul_(float(os.environ["SCALE"]) if n == 3 else 1)
            graph.replay()
    """)
    for name, scale in ("a", "1"), ("b", "1"), ("c", "2"):
        project.run(
            "samebits", "record", "-o", name, "--level", level, "train.py", env={"SCALE": scale}
        )
    same = project.report("diff", "a", "b")
    assert (same["verdict"], same["compared"]["steps"]) == ("identical", 6)
    assert project.report("diff", "a", "c")["first_difference"]["step"] == 4


def test_a_cpu_run_compares_with_a_gpu_run(project):
    project.write("""
        import os, torch
        x = torch.arange(4096.0).to(os.environ["DEVICE"])
        print((x * 2).tolist())
        print(x.sin().tolist())  # sine
    """)
    for device in "cpu", "cuda":
        project.run(
            "samebits", "record", "-o", device, "--portable", "train.py", env={"DEVICE": device}
        )
        project.run("samebits", "record", "-o", f"own-{device}", "train.py", env={"DEVICE": device})
    assert project.report("diff", "cpu", "cuda")["first_difference"]["line"] == project.line("sine")
    assert "--portable" in project.report("diff", "own-cpu", "own-cuda")["reason"]
