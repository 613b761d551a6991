"""Check the files that a command will write, before it does any work."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path


def _is_same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[str]) -> None:
    """`outputs` has a path, or None, for each option."""
    taken = [(Path(path).expanduser(), "is being read") for path in inputs]
    for option, name in outputs.items():
        if name is None:
            continue
        path = Path(name).expanduser()
        for other, use in taken:
            if _is_same(path, other):
                raise ValueError(f"{option} would overwrite {other}, which {use}. Choose another name.")
        folder = path.resolve().parent
        if path.is_dir():
            raise ValueError(f"{option} needs a file's name, but {name!r} is a folder.")
        if not folder.is_dir():
            raise ValueError(f"{option} cannot write {name}: the folder {folder} does not exist.")
        if not os.access(folder, os.W_OK):
            raise ValueError(f"{option} cannot write {name}: the folder {folder} is read-only.")
        taken.append((path, f"{option} writes"))
