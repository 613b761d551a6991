"""Check the files that a call will write, before it does any work."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._errors import Message, Option


def _is_same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def check_outputs(outputs: Mapping[str, Any], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse any output that cannot be written, or would replace an input. Each option has a path or None."""
    taken: list[tuple[Path, str]] = [(Path(path).expanduser(), "is being read") for path in inputs]
    for key, name in outputs.items():
        if name is None:
            continue
        option = Option(key, words=key)
        path = Path(name).expanduser()
        for other, use in taken:
            if _is_same(path, other):
                raise ValueError(Message(option, f" would overwrite {other}, which ", use, ". Choose another name."))
        folder = path.resolve().parent
        if path.is_dir():
            raise ValueError(Message(option, f" needs a file's name, but {str(name)!r} is a folder."))
        if not folder.is_dir():
            raise ValueError(Message(option, f" cannot write {name}: the folder {folder} does not exist."))
        if not os.access(folder, os.W_OK):
            raise ValueError(Message(option, f" cannot write {name}: the folder {folder} is read-only."))
        taken.append((path, Message(option, " writes")))
