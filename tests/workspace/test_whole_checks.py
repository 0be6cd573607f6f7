"""A check leaves the files that existed before it as it found them."""

import http.server
import os
import sys
import threading
import time

from workspace.operations import snapshot
from workspace.protected import Protected


def test_every_kind_of_change_is_undone_with_the_library_and_without(project, home):
    names = "w a r+ low cut gone from to np.npy pt st h5 jit mode pointed "
    names += "old/a old/deep/b moved/c copied "
    names += "swapped/d previous/e current/e mapped log kept"
    for name in names.split():
        os.utime(project.write(f"the user's {name}", name), (1e9, 1e9))
    (project.folder / "latest").symlink_to("w")
    (project.folder / "alias").symlink_to("pointed")
    project.write("""
        import contextlib, os, pathlib, shutil, subprocess
        import h5py, numpy as np, safetensors.torch, torch
        assert open("w").read() == "the user's w", "every run starts from the originals"
        pathlib.Path("w").write_text("new")
        for name in "a", "r+":
            open(name, name).write("new")
        os.write(os.open("low", os.O_WRONLY), b"new")
        os.truncate("cut", 1)
        os.remove("gone")
        os.replace("from", "to")
        np.save("np.npy", np.ones(2))
        torch.save(torch.ones(2), "pt")
        safetensors.torch.save_file({"x": torch.ones(2)}, "st")
        h5py.File("h5", "w").close()
        torch.jit.script(torch.nn.ReLU()).save("jit")
        os.chmod("mode", 0o600)
        open("alias", "w").close()
        os.remove("latest")
        os.symlink("a", "latest")
        shutil.rmtree("old")
        shutil.rmtree("previous")
        os.rename("current", "previous")
        os.rename("moved", "elsewhere")
        shutil.copy("w", "copied")
        os.mkdir("staging")
        open("staging/d", "w").close()
        shutil.rmtree("swapped")
        os.rename("staging", "swapped")
        np.memmap("mapped", mode="r+")[:] = 0
        with open("log", "a") as log:
            child = subprocess.Popen(["sh", "-c", "sleep 0.2; echo more"], stdout=log)
        child.wait()
        with contextlib.suppress(OSError):
            os.replace("swapped", "kept")
        open("kept", "w").close()
        open("fresh.txt", "w").close()
        print(torch.ones(1).item())
    """)
    before = snapshot(project.folder)
    report = project.check()
    assert report["verdict"] == "identical", report["reason"]
    after = snapshot(project.folder)
    assert {path: after.get(path) for path in before} == before
    assert after.keys() - before.keys() == {"fresh.txt"}
    notes = "\n".join(report["notes"])
    assert "left in place: fresh.txt" in notes
    assert "reads w and also rewrites it" in notes

    Protected(project.folder, is_preloaded=False).run(sys.executable, "train.py")
    assert snapshot(project.folder) == after


def test_runs_kept_beside_a_librarys_cache_are_protected(project, tmp_path):
    checkpoint = project.write("original", "../scratch/runs/model.pt")
    project.write(f"open({str(checkpoint)!r}, 'w').write('new')")
    assert project.check(env={"HF_HOME": str(tmp_path / "scratch")})["verdict"] == "identical"
    assert checkpoint.read_text() == "original"


WAITS = """
    import os, pathlib, time
    pathlib.Path("checkpoint").write_text("the run's")
    open("written", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.05)
    raise SystemExit(1)
"""


def test_someone_elses_change_is_kept_too(project):
    checkpoint = project.write("original", "checkpoint")
    project.write(WAITS)
    check = project.start("samebits", "check", "train.py")
    project.wait_for("written")
    checkpoint.write_text("a colleague's")
    project.write("", "go")
    assert "both are kept" in check.communicate(timeout=60)[0]
    assert checkpoint.read_text() == "a colleague's"
    assert (project.folder / "checkpoint.samebits-original").read_text() == "original"


def test_the_next_start_recovers_from_a_kill(project):
    checkpoint = project.write("original", "checkpoint")
    project.write(WAITS)
    check = project.start("samebits", "check", "train.py")
    project.wait_for("written")
    check.kill()
    check.communicate()
    deadline = time.monotonic() + 60
    while project.survivors():
        assert time.monotonic() < deadline, "the orphaned run did not end itself"
        time.sleep(0.1)
    assert b"the run's" in checkpoint.read_bytes()
    assert "recovered checkpoint" in project.run("samebits", "run", "true").stderr
    assert checkpoint.read_text() == "original"


def test_a_file_that_cannot_be_set_aside_ends_the_run(project):
    large = project.write("x" * 2_000_000, "large")
    project.write("""
        import os, resource
        limit = 1_000_000, 1_000_000  # on the check, as a full disk would be
        resource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, limit)
        try:
            open("large", "w").close()
        finally:
            open("went on", "w").close()
    """)
    reason = project.check()["reason"]
    assert "'large', which could not be set aside" in reason
    assert large.stat().st_size == 2_000_000
    assert not (project.folder / "went on").exists()


def test_nothing_is_uploaded(project):
    requests = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.path)
            self.send_error(403)

    server = http.server.HTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    project.write("""
        import os, huggingface_hub as hub, torch
        name = hub.create_repo("someone/model", token="none").repo_id
        hub.HfApi().upload_file(path_or_fileobj=b"x", path_in_repo="x", repo_id=name, token="none")
        hub.move_repo(name, "someone/else", token="none")
        hub.delete_file("x", name, token="none")
        bucket = hub.create_bucket("someone/runs", token="none").bucket_id
        hub.batch_bucket_files(bucket, add=[(b"x", "x")], delete=["y"], token="none")
        hub.delete_bucket(bucket, token="none")
        print(hub.create_collection("runs", token="none").slug)
        assert os.environ["WANDB_MODE"] == "offline"
        print(torch.ones(1).item())
    """)
    env = {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    try:
        report = project.check(env=env)
        assert (report["verdict"], requests) == ("identical", [])
        assert "uploads and other changes to the Hugging Face Hub were skipped" in report["notes"]
        project.run("python", "train.py", env=env)
        assert requests == ["/api/repos/create"]
    finally:
        server.shutdown()
        server.server_close()
