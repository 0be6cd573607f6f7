"""Pins in programs that start PyTorch several times, or wait."""


def test_ordering_futures_never_stalls_a_program(project):
    project.write("""
        import threading
        from concurrent.futures import ThreadPoolExecutor, as_completed
        stop = threading.Event()
        with ThreadPoolExecutor(2) as pool:
            print(next(as_completed([pool.submit(stop.wait), pool.submit(int)], 4)).result())
            stop.set()
    """)
    done = project.run("samebits", "run", "train.py")
    assert done.stdout == "0\n"
    assert "now come as they finish" in done.stderr


def test_a_check_of_a_pinned_command_sees_the_pins(project):
    project.write("import torch; print(torch.rand(2))")
    assert project.check(command=("samebits", "run", "train.py"))["verdict"] == "identical"


def test_deterministic_before_the_import_gives_each_worker_its_own_stream(project):
    project.write("""
        import samebits
        samebits.deterministic(1)
        import numpy as np, torch
        draw = lambda _: np.random.default_rng().random()
        loader = torch.utils.data.DataLoader(range(4), num_workers=2, collate_fn=draw)
        print(*loader, *loader, torch.rand(1).item())
    """)
    first, second = (project.run("python", "train.py").stdout.split() for _ in "ab")
    assert first == second
    assert len(set(first)) == 9
