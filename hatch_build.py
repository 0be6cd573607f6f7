"""Compiles the library that protects files into the wheel. Without a compiler, goes on without."""

import runpy
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = Path("src", "samebits", "workspace", "preload")


class BuildPreload(BuildHookInterface):
    def initialize(self, version, build_data):
        preload = runpy.run_path(str(self.root / FOLDER / "__init__.py"))
        try:
            library = preload["build"](self.root / FOLDER)
        except preload["UnavailableError"] as error:
            self.app.display_warning(f"samebits is built without its C library: {error}")
            return
        for outdated in set(library.parent.glob("*.so")) - {library}:
            outdated.unlink()
        system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["artifacts"].append((FOLDER / library.name).as_posix())
        build_data.update(pure_python=False, tag=f"py3-none-{system}")
