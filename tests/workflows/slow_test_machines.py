"""Jobs on several machines, as two torchrun agents on the loopback address."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from samebits.run.destination import make_trace_folder
from samebits.run.launchers import Share
from samebits.trace.events import Node

PROGRAM = """
    import os, time, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        scale = float(os.environ.get("SCALE", 1)) if dist.get_rank() and step == 2 else 1.0
        model(torch.ones(2) * scale).sin().sum().backward()  # scaled
        optimizer.step()
    dist.barrier()
    time.sleep(0.3)  # gloo deadlocks if DDP is freed while a worker still needs the GIL
    dist.destroy_process_group()
"""
ALONE = "import os, torch; print(torch.ones(2) * float(os.environ.get('SCALE', 1)))"


def record_job(project, folders, port, *options, env=None):
    def record(node):
        launcher = "torchrun", "--nnodes=2", f"--node-rank={node}", "--master-addr=127.0.0.1"
        command = *options, *launcher, "--master-port", port, "train.py"
        project.record(folders[node], *command, env=env)

    with ThreadPoolExecutor() as pool:
        list(pool.map(record, (0, 1)))


@pytest.fixture(scope="module")
def jobs(shared_project, port):
    shared_project.write(PROGRAM)
    record_job(shared_project, ["a", "a"], port())
    record_job(shared_project, ["b0", "b1"], port())
    record_job(shared_project, ["c", "c"], port(), env={"SCALE": "2"})
    return shared_project


def merge(project, name, *folders):
    for folder in folders:
        shutil.copytree(project.folder / folder, project.folder / name, dirs_exist_ok=True)


def test_a_shared_folder_and_merged_folders_are_one_run_each(jobs):
    merge(jobs, "b", "b0", "b1")
    report = jobs.report("diff", "a", "b")
    assert (report["verdict"], report["complete"]) == ("identical", True)
    assert (report["compared"]["processes"], report["environment_changes"]) == (2, [])


def test_the_other_machines_rank_is_named(jobs):
    first = jobs.report("diff", "a", "c")["first_difference"]
    assert (first["rank"], first["step"], first["line"]) == (1, 2, jobs.line("scaled"))
    assert first["loss_step"] == 2


@pytest.mark.parametrize(("a", "b", "rank"), [("a", "b0", 1), ("b1", "a", 0), ("b0", "b0", 1)])
def test_a_missing_rank_is_never_agreement(jobs, a, b, rank):
    assert jobs.report("diff", a, b)["reason"].startswith(f"rank {rank} is missing from b")


def test_a_collective_is_not_blamed_for_a_missing_rank(jobs):
    report = jobs.report("diff", "b0", "c")
    assert (report["verdict"], report["findings"]) == ("diverged", [])
    assert report["first_difference"]["inputs_equal"] is not True
    assert any("rank 1 is missing" in note for note in report["notes"])


def test_a_rank_cannot_be_there_twice(jobs):
    merge(jobs, "twice", "a")
    merge(jobs, "twice/node-again", next((jobs.folder / "b1").iterdir()))
    assert "rank 1 was recorded twice" in jobs.report("diff", "a", "twice")["reason"]


def test_a_second_job_overwrites_only_with_force(jobs, port):
    merge(jobs, "again", "a")
    command = "torchrun", "--nnodes", "2", "--node-rank", "1", "train.py"
    assert "add --force" in jobs.run("samebits", "record", "-o", "again", *command).stderr
    record_job(jobs, ["again", "again"], port(), "--force", env={"SCALE": "2"})
    assert jobs.report("diff", "again", "c")["verdict"] == "identical"


def slurm(job, task, restarts=0):
    numbers = {"JOB_ID": job, "PROCID": task, "STEP_NUM_TASKS": 2, "RESTART_COUNT": restarts}
    return {f"SLURM_{name}": str(number) for name, number in numbers.items()}


def test_tasks_join_by_job_and_restart_count(project):
    project.write(ALONE)
    project.record("b", "train.py", env=slurm(8, 1) | {"SCALE": "2"})
    for task in 0, 1:
        project.record("a", "train.py", env=slurm(7, task))
        project.record("b", "train.py", env=slurm(8, task, restarts=1))
    report = project.report("diff", "a", "b")
    assert (report["verdict"], report["compared"]["processes"]) == ("identical", 2)
    assert report["notes"] == ["warning: b was restarted, and only its last attempt was compared"]

    other = project.run("samebits", "record", "-o", "a", "train.py", env=slurm(9, 0))
    assert "already holds a trace" in other.stderr
    merge(project, "a", "b")
    assert "different jobs, 7 and 8" in project.report("diff", "a", "b")["reason"]


def test_tasks_that_never_join_are_missed_too(project):
    project.write(ALONE)
    project.record("a", "train.py", env=slurm(7, 0))
    assert project.report("diff", "a", "a")["reason"].startswith("rank 1 is missing")
    project.record("b", "python", "-c", ALONE, "--nnodes", "2")
    assert "holds 1 of the 2 recordings" in project.report("diff", "b", "b")["reason"]


def test_a_task_that_a_recorded_srun_lost_is_missed(project):
    project.write(ALONE)
    srun = 'for n in $TASKS; do SLURM_PROCID=$n SLURM_STEP_NUM_TASKS=2 "$@"; done'
    project.write(f"#!/bin/sh\n{srun}", "srun").chmod(0o755)
    for name, tasks in ("whole", "0 1"), ("half", "0"):
        project.record(name, "./srun", "python", "train.py", env={"TASKS": tasks})
    assert project.report("diff", "whole", "whole")["verdict"] == "identical"
    assert project.report("diff", "half", "half")["reason"].startswith("rank 1 is missing")


def test_machines_that_overwrite_a_trace_at_once_keep_each_others_folders(tmp_path):
    def begin(job, rank):
        share = Share(Node(job, 0, 4, rank), f"job.0.{rank}", True, True)
        return make_trace_folder(tmp_path, True, share)

    with ThreadPoolExecutor(4) as pool:
        for attempt in range(60):
            made = set(pool.map(begin, [f"job-{attempt // 2}"] * 4, range(4)))
            assert set(map(str, tmp_path.iterdir())) == made


def test_a_named_job_lets_a_machine_come_late(project):
    project.write(ALONE)
    project.record("a", "--job", "mine", "train.py")
    assert (
        "add --force" in project.run("samebits", "record", "-o", "a", "--job=mine", "true").stderr
    )
    (first,) = (project.folder / "a").iterdir()
    first.rename(first.with_name("node-mine.0.another-machine.0"))
    project.record("a", "--job", "mine", "train.py")
    assert project.report("diff", "a", "a")["compared"]["processes"] == 2


def test_one_job_after_another_is_no_restart(project):
    project.write(ALONE)
    driver = """
        import os
        from torch.distributed.run import main
        for _ in range(2):
            main(["--standalone", "--local-addr=127.0.0.1", "train.py"])
            os.environ["SCALE"] = "1"
    """
    project.write(driver, "stages.py")
    for scale in "12":
        project.record(scale, "stages.py", env={"SCALE": scale})
    assert project.report("diff", "1", "2")["verdict"] == "diverged"


def test_a_worker_that_torchrun_replaced_is_left_out(project):
    project.write(f"{ALONE}; assert os.environ['TORCHELASTIC_RESTART_COUNT'] >= os.environ['N']")
    torchrun = "torchrun", "--standalone", "--local-addr=127.0.0.1", "--max-restarts=1", "train.py"
    project.record("a", *torchrun, env={"N": "0"})
    project.record("b", *torchrun, env={"N": "1"})
    report = project.report("diff", "a", "b")
    assert (report["verdict"], len(report["notes"])) == ("identical", 1)
    assert project.check(command=torchrun, env={"N": "1"})["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    "command",
    [
        ("sbatch", "job.sh"),
        ("qsub", "job.sh"),
        ("bash", "-c", "sbatch job.sh"),
        ("bash", "-c", "python -c pass; qsub job.sh"),
        ("srun", "python", "train.py"),
        ("bash", "-c", "srun -N4 python train.py"),
        ("torchrun", "--nnodes", "2", "train.py"),
    ],
)
def test_check_submits_nothing_and_prints_the_recipe(project, command):
    for scheduler in "sbatch", "qsub", "srun":
        project.write("#!/bin/sh\ntouch submitted", f"bin/{scheduler}").chmod(0o755)
    path = {"PATH": f"{project.folder / 'bin'}:{project.env['PATH']}"}
    assert "samebits record -o" in project.check(command=command, env=path)["reason"]
    assert not (project.folder / "submitted").exists()
