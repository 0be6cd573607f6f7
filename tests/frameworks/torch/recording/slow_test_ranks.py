"""Several ranks on one machine, over gloo."""

import re
import textwrap

import pytest
from helpers import causes

TORCHRUN = "torchrun", "--nproc-per-node", "2", "--standalone", "--local-addr", "127.0.0.1"

TRAINING = """
    import os, sys, tempfile, time
    import numpy as np, torch, torch.distributed as dist
    from torch import nn
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    def train(rank, store=None):
        dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 7), nn.Tanh(), nn.Linear(7, 3))
        if "fsdp" in sys.argv:
            mesh = init_device_mesh("cpu", (2,))
            for part in model[0], model:
                fully_shard(part, mesh=mesh)
        else:
            model = nn.parallel.DistributedDataParallel(model)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
        rng = np.random.default_rng(None if rank and "faulty" in sys.argv else rank)  # made
        name = [f"run-{time.time()}-{os.getpid()}" + "x" * rank]
        dist.all_gather_object([None, None], name)
        for step in range(4):
            began = time.perf_counter()
            x = torch.from_numpy(rng.random((5, 4), "float32"))  # arrives
            loss = model(x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            mean, seconds = loss.detach() / 2, torch.tensor(time.perf_counter() - began)
            dist.all_reduce(mean)
            dist.all_reduce(seconds)
            if rank == 0:
                print(mean.item().hex())
                print(seconds.item(), file=sys.stderr)
        print(dist.group.WORLD._get_sequence_number_for_group() if rank == 0 else "", end="")
        time.sleep(0.3)  # gloo deadlocks if DDP is freed while a worker still needs the GIL
        dist.destroy_process_group()

    if __name__ == "__main__":
        if "RANK" in os.environ:
            train(int(os.environ["RANK"]))
        else:
            torch.multiprocessing.spawn(train, (f"file://{tempfile.mkdtemp()}/store",), nprocs=2)
"""
LAUNCHES = {
    "torchrun-ddp": (*TORCHRUN, "train.py"),
    "torchrun-fsdp": (*TORCHRUN, "train.py", "fsdp"),
    "spawn-ddp": ("python", "train.py"),
    "spawn-fsdp": ("python", "train.py", "fsdp"),
}


@pytest.mark.parametrize(
    "launch", ["torchrun-ddp", pytest.param("spawn-fsdp", marks=pytest.mark.exhaustive)]
)
def test_the_rank_where_it_began_is_named(project, launch):
    project.write(TRAINING)
    report = project.check(command=(*LAUNCHES[launch], "faulty"))
    first = report["first_difference"]
    assert (first["rank"], first["step"], first["line"]) == (1, 0, project.line("arrives"))
    assert causes(report) == [("unseeded-rng", project.line("made"))]
    assert report["fix"]["verified"]
    assert report["also_differing"] == []
    assert not project.survivors()


def test_it_is_named_among_sharded_parameters(project):
    project.write(TRAINING)
    first = project.check("--quick", command=(*LAUNCHES["spawn-fsdp"], "faulty"))[
        "first_difference"
    ]
    assert (first["rank"], first["step"], first["line"]) == (1, 0, project.line("arrives"))


@pytest.mark.parametrize("launch", ["torchrun-fsdp", "spawn-ddp"])
def test_a_clean_job_raises_no_alarm(project, launch):
    project.write(TRAINING)
    report = project.check(command=LAUNCHES[launch])
    assert (report["verdict"], report["compared"]["steps"]) == ("identical", 4)
    assert report["cleared"]["aten::addmm"] == 16


@pytest.mark.parametrize("launch", ["torchrun-ddp", "torchrun-fsdp"])
def test_recording_keeps_the_bits_and_adds_no_collective(project, launch):
    project.write(TRAINING)
    plain = project.run(*LAUNCHES[launch]).stdout
    assert plain.count("0x") == 4
    assert project.run("samebits", "record", "-o", "a", *LAUNCHES[launch]).stdout == plain


def two_ranks(project, body, level="ops", command=("train.py",)):
    """Compares runs in which `run` is 1 and 2. Only rank 0 has an outcome, the tensor `y`."""
    project.write(
        textwrap.dedent("""
            import os, tempfile, time, torch, torch.distributed as dist
            import torch.distributed._functional_collectives as functional
            store, run = f"file://{tempfile.mkdtemp()}/store", int(os.environ["RUN"])
            rank = int(os.fork() == 0)
            dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
            x, y, world = torch.ones(2), torch.zeros(2), dist.group.WORLD
        """)
        + textwrap.dedent(body)
        + "\ndist.barrier()\ndist.destroy_process_group()"
        + "\nif rank == 0: print(y.tolist(), os.wait())"
    )
    for run in "12":
        project.record(run, "--level", level, *command, env={"RUN": run})
    return project.report("diff", "1", "2")


@pytest.mark.parametrize(
    "collective",
    [
        "dist.broadcast(y := x if rank else torch.rand(2), 1)",
        "dist.send(x, 0) if rank else dist.recv(y, 1)",
        "dist.all_gather(parts := [torch.empty(2), torch.empty(2)], x); y = parts[1]",
        "dist.reduce(x, 0); y = x",
        "work = dist.all_reduce(x, async_op=True); y = x[:1]; work.wait()",
        "y = functional.all_reduce(x, 'sum', world) + 1",
        pytest.param(
            "y = torch.compile(lambda x: functional.all_reduce(x * 2, 'sum', world) + 1)(x)",
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_a_difference_is_followed_back_through(project, collective):
    report = two_ranks(project, f"x = x * (run if rank else 1)  # scaled\n{collective}")
    first = report["first_difference"]
    assert (first["rank"], first["op"], first["line"]) == (1, "aten::mul", project.line("scaled"))


def test_a_collective_that_differs_from_equal_inputs_is_the_finding(project):
    body = """
        flag = f"rank-0-has-read-{run}"
        while rank and run == 2 and not os.path.exists(flag):
            time.sleep(0.05)
        work = dist.all_reduce(x, async_op=True)  # unawaited
        while run == 1 and not work.is_completed():
            time.sleep(0.05)
        y = x + 1
        open(flag, "w")
    """
    report = two_ranks(project, body)
    first, (finding,) = report["first_difference"], report["findings"]
    assert (first["op"], first["inputs_equal"]) == ("c10d::allreduce_", True)
    assert (finding["cause"], finding["line"]) == ("racy-kernel", project.line("unawaited"))
    assert "wait for it" in finding["advice"]


def test_what_derives_from_another_ranks_parameters_counts(project):
    body = """
        weight = torch.ones(2, requires_grad=True)
        torch.optim.SGD([weight]).step()
        y += run * (not rank)  # as a timer would
        if rank:
            y = (weight * run).detach()  # evaluated
        dist.all_reduce(y)
    """
    first = two_ranks(project, body)["first_difference"]
    assert (first["rank"], first["line"]) == (1, project.line("evaluated"))


@pytest.mark.parametrize(
    "exchange",
    [
        "dist.send(learned, 0) if rank else dist.recv(y)",
        "[dist.all_reduce(x) for _ in range(run)]; dist.broadcast(learned if rank else y, 1)",
    ],
)
def test_it_counts_even_if_its_sender_cannot_be_told(project, exchange):
    body = f"""
        weight = torch.ones(2, requires_grad=True)
        torch.optim.SGD([weight]).step()
        learned = (weight * run).detach()
        {exchange}
    """
    assert two_ranks(project, body)["verdict"] == "diverged"


def test_an_earlier_jobs_collectives_are_not_blamed(project):
    body = """
        if "SECOND" in os.environ:
            y = x * (run if rank else 1)  # scaled
            dist.all_reduce(y)
        else:
            dist.all_reduce(x * run)
    """
    command = "bash", "-c", "python train.py && SECOND=1 python train.py"
    first = two_ranks(project, body, command=command)["first_difference"]
    assert (first["rank"], first["line"]) == (1, project.line("scaled"))


def test_the_steps_level_admits_that_it_cannot_tell_the_rank(project):
    report = two_ranks(project, "dist.all_reduce(y := x * run**rank)", "steps")
    assert report["verdict"] == "diverged"
    assert any("may only have received" in note for note in report["notes"])


def test_cut_runs_are_identical_only_as_far_as_every_rank_went(project):
    project.write("""
        import os, tempfile, torch, torch.distributed as dist
        store, rank = f"file://{tempfile.mkdtemp()}/store", int(os.fork() == 0)
        dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
        optimizer = torch.optim.SGD([x := torch.ones(2, requires_grad=True)], lr=0.1)
        for step in range(2 if rank else 10**9):
            x.sum().backward()
            optimizer.step()
            if step == 1:
                dist.barrier()
    """)
    report = project.check("--steps", "4")
    assert (report["verdict"], report["compared"]["steps"]) == ("identical", 2)


ENDLESS = """
    import os, signal, sys, torch, torch.distributed as dist
    if os.environ["RANK"] == "1" and "early" in sys.argv:
        signal.raise_signal(9)
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(10**9):
        model(torch.ones(2)).sin().sum().backward()
        optimizer.step()
        if step == 2 and dist.get_rank() and "dies" in sys.argv:
            signal.raise_signal(9)
"""


def test_cutting_leaves_nothing_hanging(project):
    project.write(ENDLESS)
    report = project.check("--seconds", "1", command=(*TORCHRUN, "train.py"))
    assert (report["verdict"], report["complete"]) == ("identical", False)
    assert not project.survivors()


def test_a_rank_that_dies_leaves_nothing_hanging(project):
    project.write(ENDLESS)
    report = project.check("--full", command=(*TORCHRUN, "train.py", "dies"))
    assert report["verdict"] == "inconclusive"
    assert re.search("rank 1 died|SIGKILL", report["reason"])  # whether we or torchrun see it first
    assert not project.survivors()


def test_ranks_that_wait_for_a_dead_one_are_ended(project, port):
    project.write(ENDLESS)
    job = "RANK=0 python train.py & RANK=1 python train.py early; wait"
    world = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port()}
    report = project.check("--full", command=("bash", "-c", job), env=world)
    assert report["reason"].startswith("rank 1 died")
    assert not project.survivors()
