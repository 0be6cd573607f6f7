"""Real trackers, pointed at a server of the test's own that a check must not write to."""

import http.server
import sys
import threading
from pathlib import Path

import pytest

TRACKERS = Path(sys.prefix, "trackers", "site-packages")
MLFLOW = """
    import os, mlflow

    address = os.environ["SERVER"]
    client = mlflow.MlflowClient(address, registry_uri=address)  # as Lightning's logger makes it
    run = client.create_run(client.create_experiment(os.urandom(8).hex()))
    client.log_metric(run.info.run_id, "loss", 0.5)
    client.create_registered_model(os.urandom(8).hex())
    mlflow.set_tracking_uri(address)
    with mlflow.start_run():
        mlflow.log_param("rate", 0.1)
    print("done")
"""
WANDB = """
    import wandb

    with wandb.init(entity="team", project="demo", mode="online") as run:
        run.log({"loss": 0.5})
        assert run.use_artifact(draft := wandb.Artifact("own", "dataset")) is draft
        try:
            run.use_artifact("data:latest", type="dataset")
        except wandb.Error as error:
            assert "not found" in str(error), error
    print("done")
"""


@pytest.fixture
def server(project):
    class Tracker(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            own.requests.append(body)
            answer = b'{"data": {"project": null, "viewer": {"id": "1", "entity": "team"}}}'
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST

    own = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tracker)
    own.requests, address = [], f"http://127.0.0.1:{own.server_port}"
    project.env |= {"SERVER": address, "PYTHONPATH": str(TRACKERS)}
    project.env |= {"WANDB_BASE_URL": address, "WANDB_API_KEY": "0" * 40}
    project.env |= {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    threading.Thread(target=own.serve_forever, daemon=True).start()
    yield own
    own.shutdown()
    own.server_close()


def test_mlflow_reaches_no_server_whatever_address_it_is_given(project, server):
    project.write(MLFLOW)
    report = project.check()
    assert (report["verdict"], server.requests) == ("identical", []), report["reason"]
    project.run("python", "train.py")
    assert server.requests


def test_wandb_looks_an_artifact_up_and_changes_nothing(project, server):
    project.write(WANDB)
    report = project.check()
    assert report["verdict"] == "identical", report["reason"]
    assert any('"data:latest"' in body and '"demo"' in body for body in server.requests)
    assert not any("mutation" in body for body in server.requests)
