"""Where libraries keep the files that they download or generate, which are not the user's."""

import os

from samebits.probe.paths import is_within

_OWN_CACHES = {"__pycache__", "site-packages"}
_CACHES = {*_OWN_CACHES, "dist-packages", ".cache", ".triton", ".nv"}
_INDUCTOR = "torchinductor_"
_GENERATED = _INDUCTOR, "__autograph_generated_file"
# People point these at folders that also hold their runs, so only the libraries' parts count.
_CACHES_UNDER = {
    "HF_HOME": ("hub", "datasets", "modules", "xet"),
    "TORCH_HOME": ("hub", "kernels"),
    "XDG_CACHE_HOME": ("huggingface", "torch", "torch_extensions", "matplotlib"),
}


def is_cache(path: str, project: str) -> bool:
    for variable, names in _CACHES_UNDER.items():
        root = os.environ.get(variable)
        if root and any(is_within(path, os.path.realpath(os.path.join(root, n))) for n in names):
            return not is_within(path, project) or is_within(os.path.realpath(root), project)
    # The project itself may lie under a folder with a cache's name.
    inside = is_within(path, project)
    parts = (os.path.relpath(path, project) if inside else path).split(os.sep)
    caches = _OWN_CACHES if inside else _CACHES
    return any(part in caches or part.startswith(_GENERATED) for part in parts)


def is_generated_code(path: str) -> bool:
    if cache := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
        return path.startswith(os.path.realpath(cache) + os.sep)
    return os.sep + _INDUCTOR in path
