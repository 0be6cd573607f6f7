from helpers import causes

CONVOLUTIONS = """
    import torch

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True  # timed
    model = torch.nn.Sequential(torch.nn.Conv2d(16, 16, 3), torch.nn.Conv2d(16, 8, 3, groups=2))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(4, 16, 9, 9)).square().mean().backward()
        optimizer.step()
"""
COMPILED = """
    import torch
    from torch._inductor import select_algorithm

    def timed(original):
        def run(*args, **kwargs):
            print("timing")
            return original(*args, **kwargs)
        return run

    chooser = select_algorithm.AlgorithmSelectorCache
    chooser.benchmark_choices = classmethod(timed(chooser.benchmark_choices.__func__))
    torch._inductor.config.freezing = True
    torch.manual_seed(0)
    model = torch.compile(torch.nn.Linear(64, 64).eval(), mode="max-autotune")  # timed
    with torch.no_grad():
        print(model(torch.randn(8, 64)).shape, model(torch.ones(8, 64)).isfinite().all().item())
"""


def test_cudnn_in_the_rehearsal_is_found_pinned_and_patched(project):
    project.write(CONVOLUTIONS)
    report = project.check("--rehearse-cuda")
    assert causes(report) == [("autotuning", project.line("timed"))]
    assert report["fix"]["verified"] and "autotuning" in report["fix"]["command"]
    assert "+torch.backends.cudnn.benchmark = False" in project.run("samebits", "fix").stdout


def test_a_check_sees_past_inductors_cache_and_the_pin_stops_the_timing(project, tmp_path):
    project.write(COMPILED)
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    report = project.check("--quick", env=cache)
    logs = sorted((tmp_path / "home").glob("checks/*/run-*.log"))
    assert ["timing" in log.read_text() for log in logs] == [True, True]
    doubt = f"chosen by timing at train.py:{project.line('timed')}"
    assert report["verdict"] == "diverged" or any(doubt in note for note in report["notes"])
    done = project.run("samebits", "run", "--pin", "autotuning", "train.py", env=cache)
    assert (done.returncode, "timing" in done.stdout) == (0, False)
