"""`load`: the one place that maps the kind of a file to a class."""

import os
from typing import Any

from ._api.many.groups import GroupFits
from ._api.many.moments import GroupMoments
from ._api.moments import Moments
from ._api.ols.result import OLSFit
from ._storage import Stored, opened


def load(path: str | os.PathLike[str]) -> Any:
    """Read moments or a model that `save` wrote, in this release or any earlier one.

    The file holds only numbers and names. Nothing that it names is imported or run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Moments, GroupMoments, GroupFits, OLSFit, MixedFit or estimator
        What was saved. A model predicts the same bits, and can go on with `partial_fit`.

    Raises
    ------
    ValueError
        If the file is cut short, damaged, not gramfit's, or in a newer format.
    """
    with opened(path) as stored:
        return restored(stored)


def restored(stored: Stored) -> Any:
    if stored.kind == "Moments":
        return Moments(stored.gram())
    if stored.kind == "GroupMoments":
        return GroupMoments._restored(stored)
    if stored.kind == "GroupFits":
        return GroupFits._restored(stored)
    if stored.kind == "OLSFit":
        return OLSFit._restored(stored)
    if stored.kind == "MixedFit":
        from ._api.mixed.result import MixedFit

        return MixedFit._restored(stored)
    from ._models.kinds import ESTIMATORS  # only now, since scikit-learn is slow to import

    return ESTIMATORS[stored.fields.choice("kind", ESTIMATORS)]._restored(stored)
