"""Core values to bytes and back, in the format that docs/file-format.md describes. It knows no estimator."""

import contextlib
import contextvars
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import __version__
from .._core.basis.expansion import Expansion
from .._core.data.fields import Fields, Malformed
from .._core.data.notation import Notation
from .._core.passes.gram import Gram, Targets
from .._core.solve.fit import Fit
from .._core.solve.solution import Quality
from . import envelope
from .values import (
    Record,
    expansion_record,
    gram_record,
    posterior_record,
    read_expansion,
    read_gram,
    read_posterior,
    read_solution,
    read_targets,
    solution_record,
    targets_record,
)

_notes = contextvars.ContextVar[Record | None]("notes", default=None)


@dataclass(frozen=True, eq=False)
class Stored:
    """A file's record, with the parts that every kind has."""

    kind: str
    expansion: Expansion
    targets: Targets
    fields: Fields

    def notes(self) -> Fields:
        return Fields(self.fields.newer("command", {}, dict), "command")

    def gram(self) -> Gram:
        return read_gram(self.fields.part("moments"), self.expansion, self.targets)

    def fit(self) -> Fit:
        fields, results = self.fields, self.fields.part("results")
        return Fit(
            solution=read_solution(fields.part("solution"), self.expansion, self.targets),
            gram=self.gram() if fields.has("moments") else None,
            quality=Quality(dependent=fields.names("dependent_features")),
            results={key: results.get(key, bool, int, float, np.ndarray, type(None)) for key in results.record},
            posterior=read_posterior(fields.part("posterior"), self.expansion) if fields.has("posterior") else None,
            is_brief=fields.newer("brief", False, bool),
        )


@contextlib.contextmanager
def noting(options: Record) -> Iterator[None]:
    """Add the command's options to every file that is saved in the block, so that no model need know of them."""
    token = _notes.set(options)
    try:
        yield
    finally:
        _notes.reset(token)


def save_record(path: str | os.PathLike[str], kind: str, expansion: Expansion, targets: Targets, rest: Record) -> None:
    shared = {"kind": kind, "features": expansion_record(expansion), "targets": targets_record(targets)}
    reading = {"notation": expansion.notation._asdict(), "command": _notes.get()}
    envelope.write(path, {"written_by": f"gramfit {__version__}", **shared, **rest, **reading})


def save_gram(path: str | os.PathLike[str], gram: Gram) -> None:
    save_record(path, "Moments", gram.expansion, gram.targets, {"moments": gram_record(gram)})


def save_fit(path: str | os.PathLike[str], kind: str, options: Record, fit: Fit) -> None:
    """Write an estimator's fit. Any of its options that `options` leaves out is loaded with its default."""
    rest = {
        "options": options,
        "results": fit.results,
        "dependent_features": fit.quality.dependent,
        "solution": solution_record(fit.solution, fit.is_brief),
        "brief": fit.is_brief,
        "moments": None if fit.gram is None else gram_record(fit.gram),
        "posterior": None if fit.posterior is None else posterior_record(fit.posterior),
    }
    save_record(path, kind, fit.solution.expansion, fit.solution.targets, rest)


def _read_notation(fields: Fields) -> Notation:
    """The remembered CSV options. In version 2 only the command kept them, among its own."""
    key = "notation" if "notation" in fields.record else "command"
    own = Fields(fields.newer(key, {}, dict), key)
    na_values = None if own.record.get("na_values") is None else own.names("na_values")
    return Notation(na_values, own.newer("decimal", None, str), own.newer("thousands", None, str))


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Stored]:
    """Yield a file's record. Whatever is found malformed, here or in the block, is a ValueError that names the file."""
    try:
        fields = Fields(envelope.read(path))
        expansion = read_expansion(
            fields.part("features"), may_be_empty=fields.get("kind", str) in ("OLSFit", "MixedFit")
        )
        expansion = replace(expansion, notation=_read_notation(fields))
        targets = read_targets(fields.part("targets"))
        yield Stored(fields.get("kind", str), expansion, targets, fields)
    except Malformed as error:
        raise ValueError(f"{os.fspath(path)!r} is not a valid gramfit file: {error}.") from None
    except RecursionError:
        raise ValueError(f"{os.fspath(path)!r} is not a valid gramfit file: it is nested too deeply.") from None
