"""`gramfit fit --update`: a saved model, and the options that it was fitted with."""

import argparse
from dataclasses import dataclass, replace
from typing import Any

from .._api.binding import Inputs
from .._api.many.groups import GroupFits
from .._core.basis.expansion import Expansion
from .._core.data.notation import Notation
from .._core.many.keyed import KeyedGrams
from .._core.passes.gram import Gram
from .._core.passes.rows import Rows
from .._errors import listing, warn
from .._load import restored
from .._sources.files.names import folded
from .._storage import opened
from .models import KINDS

_UNWEIGHTED = 1e-9  # of the count of rows: a total weight this close to it differs only by the rounding of decay
_REMEMBERED = {"weight": str, "drop_missing": bool}


def remembered(options: argparse.Namespace) -> dict[str, Any]:
    """The options that an update takes over, beside those that the model itself holds."""
    return {name: value for name in _REMEMBERED if (value := getattr(options, name))}


@dataclass(frozen=True, eq=False)
class Saved:
    """The model that an update starts from. It is also the basis for the new rows, which may bring new levels."""

    model: Any
    kind: str
    moments: Gram | KeyedGrams
    inputs: tuple[str, ...]  # the digests of the files that it holds

    def decayed(self, factor: float | None) -> Any:
        """The model's moments, after any `--decay`."""
        return self.moments if factor is None else self.moments.decayed(factor)

    def _bound(self, rows: Rows) -> Expansion:
        return rows.with_levels(self.moments.expansion)

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        return self.moments.expansion.number_columns, self.moments.expansion.label_columns


def _saved(path: str, model: Any, inputs: tuple[str, ...]) -> Saved:
    name = type(model).__name__
    if isinstance(model, GroupFits) and isinstance(model._moments, KeyedGrams):
        return Saved(model, "ridge" if model._table.method.alpha else "ols", model._moments, inputs)
    if name in KINDS:
        return Saved(model, KINDS[name], model._fitted.gram_for("--update"), inputs)
    if name.endswith("CV"):
        raise ValueError(
            f"{path} was cross-validated, and keeps no folds to update. Fit with --alpha {model.alpha_:g}."
        )
    raise ValueError(f"--update needs a model that keeps its moments, and the {name} in {path} is not one.")


def _own_options(saved: Saved) -> dict[str, Any]:
    moments, expansion = saved.moments, saved.moments.expansion
    is_grouped = isinstance(moments, KeyedGrams)
    labels = expansion.column_labels
    return {
        "by": list(moments.keys.names or ()) if isinstance(moments, KeyedGrams) else [],
        "categorical": [labels[column] for column in expansion.level_columns],
        "features": [labels[column] for column in expansion.used_columns],
        "model": saved.kind,
        "alpha": saved.model._table.method.alpha if is_grouped else getattr(saved.model, "alpha", None),
        "pool": saved.model._table.method.pool if is_grouped else None,
        "degree": max(getattr(term, "degree", 1) for term in expansion.terms),
    }


def _comparable(value: Any) -> Any:
    """An option's value, regardless of the order and the spelling of the names in it."""
    if isinstance(value, list):
        return set(map(folded, value))
    return folded(value) if isinstance(value, str) else value


def load_for_update(options: argparse.Namespace) -> Saved:
    """Load the model of `--update`, and set `options` to those it was fitted with. Any that were given must agree."""
    path = options.update
    with opened(path) as stored:
        notation = Notation(*(getattr(options, name) for name in Notation._fields)).or_else(stored.expansion.notation)
        model = restored(replace(stored, expansion=replace(stored.expansion, notation=notation)))
        notes = stored.notes()
        inputs = notes.names("inputs") if "inputs" in notes.record else ()
        noted = {name: notes.newer(name, None, kind) for name, kind in _REMEMBERED.items()}
    saved = _saved(path, model, inputs)
    moments, own = saved.moments, _own_options(saved)
    if moments.expansion.input_names is None or (isinstance(moments, KeyedGrams) and not own["by"]):
        raise ValueError(f"{path} was fitted without column names, so its columns cannot be found in a file.")
    if moments.targets.count > 1:
        raise ValueError(f"{path} has {moments.targets.count} targets, and the command fits one.")
    own["target"] = moments.targets.names[0] if moments.targets.names else options.target
    if own["target"] is None:
        raise ValueError(f"{path} does not name its target. Name it with --target.")
    if notes.record:  # the command wrote it, and so knows whether it had weights
        own["weight"] = noted["weight"]
    elif options.weight is None and _has_weights(moments):
        warn(f"{path} was fitted with weights, but the new rows have none. Name them with --weight.", UserWarning)
    if options.features:
        options.features = options.features + own["categorical"]
    for name, value in own.items():
        given = getattr(options, name)
        if given is not None and _comparable(given) != _comparable(value):
            shown = (listing(value) if isinstance(value, list) else value) or "none"
            raise ValueError(
                f"--{name} differs from that of {path}, which is {shown}. An update keeps the model's own."
            )
        setattr(options, name, value)
    for name, value in noted.items():
        setattr(options, name, getattr(options, name) or value)
    vars(options).update(notation._asdict())
    return saved


def _has_weights(moments: Gram | KeyedGrams) -> bool:
    total = moments if isinstance(moments, Gram) else moments.total()
    return abs(total.weight - total.count) > _UNWEIGHTED * total.count
