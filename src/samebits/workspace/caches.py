"""Where programs keep what they download, generate or need for a moment."""

import os
import tempfile
from collections.abc import Sequence

from samebits.workspace.paths import is_within
from samebits.workspace.protocol import CACHE_VARIABLES

_OWN_CACHES = {"__pycache__", "site-packages"}
_CACHES = {*_OWN_CACHES, "dist-packages", ".cache", ".triton", ".nv"}
_GENERATED = "torchinductor_", "__autograph_generated_file"
# People point these at folders that also hold their runs, so only the libraries' parts count.
_CACHES_UNDER = {
    "HF_HOME": ("hub", "datasets", "modules", "xet"),
    "TORCH_HOME": ("hub", "kernels"),
    "XDG_CACHE_HOME": ("huggingface", "torch", "torch_extensions", "matplotlib"),
}


def is_cache(path: str, project: str, roots: Sequence[str]) -> bool:
    """Tell whether a path belongs to a library.

    `roots` are the program's values of CACHE_VARIABLES.
    """
    for variable, root in zip(CACHE_VARIABLES, roots, strict=True):
        caches = (os.path.realpath(os.path.join(root, name)) for name in _CACHES_UNDER[variable])
        if root and any(is_within(path, cache) for cache in caches):
            return not is_within(path, project) or is_within(os.path.realpath(root), project)
    # The project itself may lie under a folder with a cache's name.
    inside = is_within(path, project)
    parts = (path[len(project) :] if inside else path).split(os.sep)
    names = _OWN_CACHES if inside else _CACHES
    return any(part in names or part.startswith(_GENERATED) for part in parts)


def is_temporary(path: str, project: str) -> bool:
    """Tell whether a path is in the system's temporary folders, and not in the project."""
    folders = os.path.realpath(tempfile.gettempdir()), "/dev/shm"
    return any(is_within(path, folder) for folder in folders) and not is_within(path, project)
