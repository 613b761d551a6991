"""`score_files`: a model's predictions for files of any size."""

import os
from typing import Any, Unpack

from .._api import checks, files
from .._api.files import Names
from .._atomic import require_path


def score_files(
    model: Any,
    source: Any,
    out: str | os.PathLike[str],
    *,
    keep: Names | None = None,
    missing: str = "error",
    interval: float | None = None,
    residuals: bool = False,
    n_threads: int | None = None,
    **csv: Unpack[files.CsvKeywords],
) -> None:
    """Write a prediction for each row of files or a stream, in their order and in bounded memory.

    Parameters
    ----------
    model : fitted model or path
        Any model, or the file that it was saved to. Its columns are found by name.
    source : path, list of paths, or stream
        Whatever `scan` reads.
    out : str or path
        A `.parquet`, `.csv` or `.tsv` file; the last two may be compressed, as in `.csv.gz`. It appears only when it
        is whole. Its columns are those kept, and `prediction`, or `prediction_<target>` for each of several targets.
    keep : str or sequence of str, optional
        Columns to copy as they are, such as an id to join on. Those of CSV files stay text. In CSV output, text that a
        spreadsheet would run as a formula gets a leading apostrophe, with a warning.
    missing : {"error", "null"}, default="error"
        What to do with a row that has a null, an unseen level or an unseen key. `"null"` leaves its prediction empty,
        and warns of how many are.
    interval : float, optional
        Add the columns `lower` and `upper`: the interval that holds a new observation with this probability.
    residuals : bool, default=False
        Add the column `residual`: the target less the prediction. The source then needs the target's columns.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.
    decimal, encoding, na_values, skip_rows, separator, names, thousands, n_rows : optional
        How CSV files are read, as in `scan`. Unless they are given, `decimal`, `na_values` and `thousands` are those
        with which the model's own files were read.
    """
    require_path("out", out)
    checks.choice("missing", missing, ("error", "null"))
    checks.flag("residuals", residuals)
    checks.integer("n_threads", n_threads, optional=True)
    if interval is not None:
        checks.tail_probability(interval, "interval")
    kept = [] if keep is None or (isinstance(keep, list | tuple) and not keep) else files.names_in("keep", keep)
    given = files.given_keywords(csv)
    files.require_pyarrow()
    from .scores import write_scores

    write_scores(model, source, out, kept, missing == "null", interval, residuals, given, n_threads)
