"""Print pip constraints that hold each of the users' dependencies to the lowest version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

USERS_EXTRAS = "plot", "files", "dask"

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
extras = [requirement for extra in USERS_EXTRAS for requirement in project["optional-dependencies"][extra]]
for requirement in project["dependencies"] + extras:
    if floor := re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
