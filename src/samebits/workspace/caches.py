"""Where programs keep what they download, generate or need for a moment."""

import os
import tempfile
from collections.abc import Sequence
from itertools import pairwise

from samebits.workspace.paths import is_within
from samebits.workspace.protocol import CACHE_VARIABLES

_OWN_CACHES = {"__pycache__", "site-packages"}
_CACHES = {*_OWN_CACHES, "dist-packages", ".triton", ".nv"}
_GENERATED = "torchinductor_", "__autograph_generated_file"
# In a `.cache` folder. What else is there may be the program's own, and decide its results.
_LIBRARIES = (
    *("huggingface", "torch", "torch_extensions", "matplotlib", "fontconfig", "pip", "uv", "jax"),
    *("wandb", "numba", "triton", "vllm", "flashinfer", "clip", "whisper", "pypoetry", "bazel"),
)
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
    if not inside and any(a == ".cache" and b in _LIBRARIES for a, b in pairwise(parts)):
        return True
    return any(part in names or part.startswith(_GENERATED) for part in parts)


def is_temporary(path: str, project: str) -> bool:
    """Tell whether a path is in the system's temporary folders, and not in the project."""
    folders = os.path.realpath(tempfile.gettempdir()), "/dev/shm"
    return any(is_within(path, folder) for folder in folders) and not is_within(path, project)
