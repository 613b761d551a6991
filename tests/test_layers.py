import ast
from pathlib import Path

import gramfit

PACKAGE = Path(gramfit.__file__).parent
LEVELS = {"_kernels": 0, "_threads": 0, "_errors": 0, "_core": 1, "_sources": 2, "_cli": 4, "plot": 4, "__main__": 4}
API = 3


def test_imports_point_down_the_layers():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                names = [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]
                upward += [(parts, name) for name in names if LEVELS.get(name, API) > LEVELS.get(parts[0], API)]
    assert not upward
