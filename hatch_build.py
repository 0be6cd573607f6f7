"""Compiles the C libraries into the wheel. Without a compiler, goes on without."""

import runpy
import sys
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDERS = {
    "protects files": "src/samebits/workspace/preload",
    "gives the same bits on every processor": "src/samebits/frameworks/torch/arithmetic/c",
    "makes the pin of hash order cheap": "src/samebits/causes/hash_order/c",
}


class BuildLibraries(BuildHookInterface):
    def initialize(self, version, build_data):
        sys.path.insert(0, str(Path(self.root, "src")))
        from samebits.native import UnavailableError

        for job, name in FOLDERS.items():
            folder = Path(self.root, name)
            try:
                built = runpy.run_path(str(folder / "__init__.py"))["build"](folder)
            except UnavailableError as error:
                self.app.display_warning(f"samebits lacks the C library that {job}: {error}")
                continue
            for outdated in set(folder.glob("*.so")) - set(built):
                outdated.unlink()
            system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["artifacts"] += [f"{name}/{library.name}" for library in built]
            build_data.update(pure_python=False, tag=f"py3-none-{system}")
