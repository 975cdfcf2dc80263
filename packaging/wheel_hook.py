"""Builds the C for a wheel, and puts it in the package's lib folder."""

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeFiles(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = os.environ.get("BUILD", "build")
        # pip's isolation would hide the packages of the Python that set-up makes.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = ["make", "wheel-files", f"BUILD={build}"]
        subprocess.run(command, cwd=self.root, env=environment, check=True)
        if version == "editable":  # The package then finds the build folder by itself.
            return
        build_data["force_include"][str(Path(self.root, build, "wheel"))] = "xla_gpu/lib"
        build_data["pure_python"] = False
        # Nothing is linked with Python, so one wheel serves every version.
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
