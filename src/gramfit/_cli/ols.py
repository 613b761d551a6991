"""`gramfit fit --formula`."""

import argparse
import json
from typing import Any

from .._api.formula.parsing import parts_of
from .._api.mixed.fitting import gam
from .._api.mixed.result import MixedFit
from .._api.ols import reading
from .._api.ols.fitting import ols
from .._api.outputs import check_outputs
from .._core.inference.summary import Summary
from .arguments import csv_arguments
from .report import coefficients_record, json_value, show


def _record(summary: Summary) -> dict[str, Any]:
    """One target's JSON, with the keys of any other least-squares fit."""
    estimate = summary._estimate
    has_intercept = estimate.names[:1] == ("intercept",)
    columns = {name: getattr(summary, name) for name in ("coef", "std_err", "p_value")}
    result = coefficients_record(list(estimate.names[int(has_intercept) :]), columns, has_intercept)
    figures = {name: json_value(getattr(summary, name)) for name in ("r2", "adj_r2", "r2_within", "residual_std")}
    return {"target": estimate.target, **result, **figures, "df_resid": summary.df_resid}


def _mixed_record(fit: MixedFit) -> dict[str, Any]:
    smooths = {
        name: {key: json_value(getattr(own, key)) for key in ("edf", "p_value")} for name, own in fit.smooths.items()
    }
    random = {name: {"names": own.names, "covariance": own.covariance.tolist()} for name, own in fit.random.items()}
    flags = {"method": fit.method, "converged": fit.converged, "singular": fit.singular}
    return {"model": "lmm" if random else "gam", **flags, "smooths": smooths, "random": random}


def _json(fit: Any) -> str:
    summaries = fit._summaries()
    variance, records = summaries[0]._estimate.variance, list(map(_record, summaries))
    result = {"model": "ols", "formula": fit.formula, "n_samples": fit.n_samples, "n_dropped": fit.n_dropped}
    result |= records[0] if len(records) == 1 else {"targets": records}
    if isinstance(fit, MixedFit):
        return json.dumps(result | _mixed_record(fit) | {"dropped_features": fit.dropped_features}, indent=2)
    result |= {
        "cov": variance.kind,
        "clusters": dict(zip(variance.cluster_names, variance.n_clusters, strict=True)),
        "absorbed": summaries[0].absorbed,
        "dropped_features": fit.dropped_features,
        "first_stage_f": {name: json_value(value) for name, value in fit.first_stage_f.items()},
    }
    return json.dumps(result, indent=2)


def run(options: argparse.Namespace) -> None:
    csv = csv_arguments(options)
    if options.save is not None:
        tables = reading.tables_for(options.files, options.formula, [], csv)
        check_outputs({"save": options.save}, [table.label for table in tables])
    errors = {name: getattr(options, name) for name in ("cluster", "lags", "time", "unit")}
    if parts_of(options.formula).is_penalized:
        if options.cov or any(value is not None for value in errors.values()):
            raise ValueError(
                "A formula with smooths or random effects has only its model's errors: leave out --cov and --cluster."
            )
        fit: Any = gam(options.formula, options.files, weight=options.weight, **csv)
    else:
        fit = ols(
            options.formula, options.files, weight=options.weight, cov=options.cov or "classical", **errors, **csv
        )
    show(_json(fit) if options.json else str(fit))
    if options.save is not None:
        fit.save(options.save)
