"""Turn paths, patterns and folders into a list of files."""

import collections
import glob
import os
from collections.abc import Iterable
from pathlib import Path

from ..._errors import Advice, Message, Option, listing, warn

CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".lz4": "lz4"}  # as pyarrow names them
COMPRESSIONS = (*CODECS, ".xz")
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".zip", ".tar", ".json", ".jsonl", ".feather", ".arrow", ".npy", ".npz")
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
DATA_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES)


def format_suffix(path: Path) -> str:
    """The suffix that names the format, which comes before that of a compression."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(5)
    return start == b"PAR1\x15" or (bool(start) and format_suffix(path) in PARQUET_SUFFIXES)


def _in_folder(folder: Path, ancestors: tuple[Path, ...] = ()) -> list[Path]:
    """All the files below it, apart from hidden ones and writers' markers such as _SUCCESS."""
    if folder.resolve() in ancestors:  # a link back up
        return []
    entries = sorted(entry for entry in folder.iterdir() if entry.name[0] not in "._" or "=" in entry.name[1:])
    ancestors = (*ancestors, folder.resolve())
    return [file for entry in entries for file in (_in_folder(entry, ancestors) if entry.is_dir() else [entry])]


def _data_in(folder: Path) -> list[Path]:
    is_data = {file: format_suffix(file) in DATA_SUFFIXES or is_parquet(file) for file in _in_folder(folder)}
    if others := [file.relative_to(folder) for file in is_data if not is_data[file]]:
        warn(f"Left out of {folder}, as neither Parquet nor .csv nor .tsv: {listing(others)}.", UserWarning)
    return [file for file in is_data if is_data[file]]


def _files_of(given: str | os.PathLike[str]) -> list[Path]:
    text = os.path.expanduser(given)
    if "://" in text:
        advice = Advice(" Open remote files with ", Option("source", words="pyarrow.dataset"), ", and pass that.")
        raise ValueError(Message(f"{text} is not a local path.", advice))
    matches = [text] if os.path.exists(text) else sorted(glob.glob(text, recursive=True))
    if not matches:
        raise FileNotFoundError(f"No file matches {text!r}.")
    found = (file for match in map(Path, matches) for file in (_data_in(match) if match.is_dir() else [match]))
    files = list(dict.fromkeys(found))  # ** matches both a folder and what is in it
    if not files:
        raise FileNotFoundError(f"There is no Parquet or CSV file in {text!r}.")
    for file in files:
        if file.exists() and not file.is_file():
            raise ValueError(f"{file} is a pipe or a device, which cannot be read twice. Save its rows to a file.")
    return files


def files_of(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """In the order given, and sorted within each pattern or folder."""
    files = [file for path in paths for file in _files_of(path)]
    if not files:
        raise ValueError("The list of files is empty.")
    if repeated := [file for file, count in collections.Counter(map(Path.resolve, files)).items() if count > 1]:
        warn(f"These files are named more than once, and count each time: {listing(repeated)}.", UserWarning)
    return files
