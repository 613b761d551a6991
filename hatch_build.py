"""Put the compiled kernels into the wheel. An editable install has none, and compiles at first use."""

import os
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class CompileKernels(BuildHookInterface):
    def initialize(self, version, build_data):
        self.scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        sys.path.insert(0, str(Path(self.root, "src")))
        from gramfit._kernels.native import build, target
        from gramfit._threads import thread_count

        built = Path(self.scratch.name, "built")
        cache = os.environ.get("NUMBA_CACHE_DIR") or self.scratch.name  # leave nothing in the user's home
        self.app.display_info(f"Compiling the kernels for {', '.join(level.name for level in target.SHIPPED)}")
        build.build(target.SHIPPED, thread_count(None), built, NUMBA_CACHE_DIR=cache)
        build_data["force_include"][str(built)] = "gramfit/_kernels/built"
        # The code uses only Python's stable ABI, and is no extension module.
        build_data.update(pure_python=False, tag=f"py3-none-{next(iter(platform_tags()))}")

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
