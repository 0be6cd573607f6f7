"""Keeps a check's many short runs out of experiment trackers and model hubs."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import Note

_HUB_WRITES = (
    "create_branch",
    "create_commit",
    "create_repo",
    "create_tag",
    "delete_branch",
    "delete_repo",
    "delete_tag",
    "preupload_lfs_files",
    "super_squash_history",
    "upload_file",
    "upload_folder",
    "upload_large_folder",
)


def offline_environment(scratch: str) -> dict[str, str]:
    """Return variables that make trackers write into `scratch`, unless they are disabled."""
    variables = {
        "WANDB_MODE": "offline",
        "WANDB_DIR": scratch,
        "NEPTUNE_MODE": "offline",
        "COMET_START_ONLINE": "0",
        "COMET_OFFLINE_DIRECTORY": scratch,
        "CLEARML_OFFLINE_MODE": "1",
        "MLFLOW_TRACKING_URI": "sqlite:///" + os.path.join(scratch, "mlflow.db"),
    }
    return {name: value for name, value in variables.items() if os.environ.get(name) != "disabled"}


def block(session: Session) -> None:
    """Keep W&B and MLflow offline even if the code asks otherwise, and skip uploads to the Hub."""
    patches = session.patches
    local_store = os.environ.get("MLFLOW_TRACKING_URI")

    def start_wandb(init: Function, /, *args: Any, **kwargs: Any) -> Any:
        is_disabled = "disabled" in (kwargs.get("mode"), os.environ.get("WANDB_MODE"))
        return init(*args, **kwargs | {"mode": "disabled" if is_disabled else "offline"})

    def choose_store(choose: Function, /, uri: object) -> Any:
        return choose(local_store)

    def skip(hub: Any, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if session.recorder is not None:
            session.recorder.once(Note("uploads to the Hugging Face Hub were skipped"))
        if name == "create_repo":  # callers go on to use the repository's name
            repository = kwargs.get("repo_id") or next(arg for arg in args if isinstance(arg, str))
            return hub.RepoUrl(repository if "/" in repository else f"offline/{repository}")
        commit = hub.CommitInfo(f"{hub.constants.ENDPOINT}/offline/skipped/commit/0", "", "", "0")
        if not kwargs.get("run_as_future"):
            return commit
        done = hub.Future()
        done.set_result(commit)
        return done

    def hook_hub(hub: Any) -> None:
        for owner in hub.HfApi, hub:  # the module's functions are bound methods made at import
            for name in _HUB_WRITES:
                patches.wrap_if_present(owner, name, partial(skip, hub, name))

    patches.on_import("wandb", lambda wandb: patches.wrap_if_present(wandb, "init", start_wandb))
    patches.on_import(
        "mlflow", lambda mlflow: patches.wrap_if_present(mlflow, "set_tracking_uri", choose_store)
    )
    patches.on_import("huggingface_hub.hf_api", hook_hub)
