"""Save and load moments and models, in the format that docs/file-format.md describes."""

import os
from typing import Any

from .. import __version__
from .._api.moments import Moments
from . import envelope
from .fields import Fields, Malformed
from .models import model_record, read_model
from .values import expansion_record, read_expansion, read_sums, read_targets, sums_record, targets_record


def save(thing: Any, path: str | os.PathLike[str]) -> None:
    if isinstance(thing, Moments):
        sums = thing._sums
        record = {
            "kind": "Moments",
            "features": expansion_record(sums.expansion),
            "targets": targets_record(sums.targets),
            "moments": sums_record(sums),
        }
    else:
        record = model_record(thing)
    envelope.write(path, {"written_by": f"gramfit {__version__}", **record})


def load(path: str | os.PathLike[str]) -> Any:
    """Read moments or a model that `save` wrote, in this release or any earlier one.

    The file holds only numbers and names. Nothing that it names is imported or run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Moments or estimator
        What was saved. A model predicts the same bits, and can go on with `partial_fit`.

    Raises
    ------
    ValueError
        If the file is cut short, damaged, not gramfit's, or in a newer format.
    """
    try:
        fields = Fields(envelope.read(path))
        expansion, targets = read_expansion(fields.part("features")), read_targets(fields.part("targets"))
        if fields.get("kind", str) == "Moments":
            return Moments(read_sums(fields.part("moments"), expansion, targets))
        return read_model(fields, expansion, targets)
    except Malformed as error:
        raise ValueError(f"{os.fspath(path)!r} is not a valid gramfit file: {error}.") from None
    except RecursionError:
        raise ValueError(f"{os.fspath(path)!r} is not a valid gramfit file: it is nested too deeply.") from None
