"""Keeps a check's many short runs out of experiment trackers and model hubs."""

from __future__ import annotations

import os
import re
import sys
from functools import partial
from typing import Any

from samebits.probe.patches import Function
from samebits.probe.session import Session
from samebits.trace.events import Note

# The first words of the Hub's calls that change anything there, or that start paid work.
_HUB_WRITES = re.compile(
    r"(accept|add|(un)?assign|batch|cancel|change|comment|copy|create|delete|disable|duplicate|"
    r"edit|enable|grant|hide|merge|move|pause|permanently|preupload|reject|rename|request|rerun|"
    r"restart|resume|run(?!_as_future)|scale|set|super|suspend|trigger|update|upload)_.*|unlike"
)
_MLFLOW_ADDRESSES = (
    ("_tracking_service", "get_tracking_uri"),
    ("_tracking_service", "_resolve_tracking_uri"),
    ("_model_registry", "_resolve_registry_uri"),
)


class _Skipped(str):
    """The result of a skipped call: empty text, whose attributes and calls give the same."""

    def __getattr__(self, name: str) -> _Skipped:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> _Skipped:
        return self


def offline_environment(scratch: str) -> dict[str, str]:
    """Return variables that make trackers write into `scratch`, unless they are disabled."""
    variables = {
        "WANDB_MODE": "offline",
        "WANDB_DIR": scratch,
        "WANDB_SILENT": "true",  # its lines hold the run's random name
        "NEPTUNE_MODE": "offline",
        "COMET_START_ONLINE": "0",
        "COMET_OFFLINE_DIRECTORY": scratch,
        "CLEARML_OFFLINE_MODE": "1",
        "MLFLOW_TRACKING_URI": "file:" + os.path.join(scratch, "mlruns"),  # needs no SQL packages
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }
    return {name: value for name, value in variables.items() if os.environ.get(name) != "disabled"}


def block(session: Session) -> None:
    """Keep W&B and MLflow offline even if the code asks otherwise, and skip uploads to the Hub."""
    patches = session.patches
    local_store = os.environ.get("MLFLOW_TRACKING_URI")

    def start_wandb(init: Function, /, *args: Any, **kwargs: Any) -> Any:
        is_disabled = "disabled" in (kwargs.get("mode"), os.environ.get("WANDB_MODE"))
        return init(*args, **kwargs | {"mode": "disabled" if is_disabled else "offline"})

    def use_artifact(use: Function, run: Any, /, *args: Any, **kwargs: Any) -> Any:
        """An offline run refuses this. Fetch the artifact, without recording that it was used."""
        if not run.offline:
            return use(run, *args, **kwargs)
        given = dict(zip(("artifact_or_name", "type"), args, strict=False)) | kwargs
        if not isinstance(wanted := given["artifact_or_name"], str):
            return wanted
        own = {"entity": run.entity, "project": run.project}
        api = sys.modules["wandb"].Api({name: value for name, value in own.items() if value})
        return api.artifact(wanted, given.get("type"))

    def keep_local(name: str, module: Any) -> None:
        patches.wrap_if_present(module, name, lambda *args, **kwargs: local_store)

    def skip(hub: Any, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if session.recorder is not None:
            session.recorder.once(
                Note("uploads and other changes to the Hugging Face Hub were skipped")
            )
        if name in ("create_repo", "create_bucket"):  # callers go on to use its name
            given = [kwargs.get("repo_id"), kwargs.get("bucket_id"), *args]
            made = next(arg for arg in given if isinstance(arg, str))
            made = made if "/" in made else f"offline/{made}"
            if name == "create_repo":
                return hub.RepoUrl(made)
            return sys.modules["huggingface_hub"].BucketUrl(f"buckets/{made}")
        if "CommitInfo" not in str(original.__annotations__.get("return")):
            return _Skipped()
        commit = hub.CommitInfo(f"{hub.constants.ENDPOINT}/offline/skipped/commit/0", "", "", "0")
        if not kwargs.get("run_as_future"):
            return commit
        done = hub.Future()
        done.set_result(commit)
        return done

    def hook_hub(hub: Any) -> None:
        for owner in hub.HfApi, hub:  # the module's functions are bound methods made at import
            for name in filter(_HUB_WRITES.fullmatch, dir(hub.HfApi)):
                patches.wrap_if_present(owner, name, partial(skip, hub, name))

    patches.on_import("wandb", lambda wandb: patches.wrap_if_present(wandb, "init", start_wandb))
    patches.on_import(
        "wandb.sdk.wandb_run", lambda module: patches.wrap(module.Run, "use_artifact", use_artifact)
    )
    # Every client of MLflow's asks these where to go, whatever address it was given.
    for module, name in _MLFLOW_ADDRESSES:
        patches.on_import(f"mlflow.tracking.{module}.utils", partial(keep_local, name))
    patches.on_import("huggingface_hub.hf_api", hook_hub)
