"""Builds a simulated device with streams, on which the code for GPUs runs without one."""

import shutil
import subprocess
from pathlib import Path

import torch

HERE, TORCH = Path(__file__).parent, Path(torch.__file__).parent


def install(folder):
    """Returns the folder to put on the path of a program that imports `simulated`."""
    packages = folder / "site-packages"
    packages.mkdir()
    shutil.copy(HERE / "simulated.py", packages)
    compiler = "c++", "-std=c++20", "-shared", "-fPIC", f"-I{TORCH}/include", HERE / "device.cpp"
    libraries = f"-L{TORCH}/lib", "-lc10", "-ltorch_cpu"
    subprocess.run([*compiler, *libraries, "-o", packages / "device.so"], check=True)
    return packages
