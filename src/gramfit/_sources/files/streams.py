"""Arrow streams, and the engines that can be asked for only some columns, and asked again."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from ..frames import is_instance_of
from .tables import Reading, Table, columns_of, regrouped

Producer = Callable[[list[str], int], Iterable[pa.RecordBatch]]  # from column names and a hint of the batch size


class StreamTable(Table):
    def __init__(self, label: str, schema: pa.Schema, produce: Producer, *, is_repeatable: bool = True) -> None:
        self.label, self._produce, self.is_repeatable = label, produce, is_repeatable
        self.adopt(schema)

    def batches(self, reading: Reading) -> Iterator[list[pa.Array]]:
        names = [self.names[position] for position in reading.positions]
        batches = self._produce(list(dict.fromkeys(names)), reading.batch_rows)
        return regrouped(columns_of(batches, names, len(reading.columns)), reading.batch_rows)


def _of_dataset(dataset: Any) -> Table:
    def produce(names: list[str], n_rows: int) -> Iterable[pa.RecordBatch]:
        return dataset.to_batches(columns=names, batch_size=n_rows, batch_readahead=1, fragment_readahead=1, **options)

    options = {}
    if is_instance_of(getattr(dataset, "format", None), "pyarrow.dataset", "ParquetFileFormat"):
        options["fragment_scan_options"] = sys.modules["pyarrow.dataset"].ParquetFragmentScanOptions(
            pre_buffer=False,  # which would keep all of a file in memory
        )

    return StreamTable("the dataset", dataset.schema, produce)


def _exported(frame: Any) -> Iterable[pa.RecordBatch]:
    """A Polars frame as Arrow batches.

    Arrow has no integers of 128 bits: they go as 64 if they fit, and otherwise as decimals or floats.
    """
    pl = sys.modules["polars"]

    def narrowed(series: Any) -> Any:
        if str(series.dtype) not in ("Int128", "UInt128"):
            return series
        casts = (series.cast(kind, strict=False) for kind in (pl.Int64, pl.Decimal(38, 0), pl.Float64))
        return next(cast for cast in casts if cast.null_count() == series.null_count())

    return pl.DataFrame(list(map(narrowed, frame.get_columns()))).to_arrow().to_batches()


def _polars_schema(types: Mapping[str, Any]) -> pa.Schema:
    """The types that `_exported` gives. Only the values tell that of 128-bit integers; they are numbers in any case."""
    pl = sys.modules["polars"]
    plain = {name: pl.Null if kind == pl.Object else kind for name, kind in types.items()}
    plain |= {name: pl.Decimal(38, 0) for name, kind in types.items() if str(kind) in ("Int128", "UInt128")}
    return pl.DataFrame(schema=plain).to_arrow().schema


def _of_polars_frame(frame: Any) -> Table:
    return StreamTable(
        "the table",
        _polars_schema(frame.schema),
        lambda names, n_rows: _exported(frame[:, [frame.get_column_index(name) for name in names]]),
    )


def _of_lazy_frame(frame: Any) -> Table:
    def produce(names: list[str], n_rows: int) -> Iterable[pa.RecordBatch]:
        positions = [columns.index(name) for name in names]  # Polars would take some names for regular expressions
        picked = frame.select(sys.modules["polars"].nth(positions))
        for part in picked.collect_batches(chunk_size=n_rows):
            yield from _exported(part)

    if not hasattr(frame, "collect_batches"):
        version = sys.modules["polars"].__version__
        raise ImportError(
            f"Reading a lazy frame in batches needs Polars 1.34 or later, and this is {version}. Upgrade it, or pass "
            "frame.collect()."
        )
    schema = _polars_schema(frame.collect_schema())
    columns = schema.names
    return StreamTable("the lazy frame", schema, produce)


def _duckdb_reader(query: Any, n_rows: int = 2**20) -> pa.RecordBatchReader:
    """A query's rows. DuckDB does not mark its enums as ordered, though they are."""
    reader = (getattr(query, "to_arrow_reader", None) or query.fetch_record_batch)(n_rows)  # the second is 1.4's name
    types = [field.type for field in reader.schema]
    if not any(map(pa.types.is_dictionary, types)):
        return reader

    def ordered(array: pa.Array) -> pa.Array:
        is_enum = pa.types.is_dictionary(array.type)
        return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True) if is_enum else array

    types = [pa.dictionary(t.index_type, t.value_type, True) if pa.types.is_dictionary(t) else t for t in types]
    schema = pa.schema(zip(reader.schema.names, types, strict=True))
    batches = (pa.record_batch(list(map(ordered, batch.columns)), schema=schema) for batch in reader)
    return pa.RecordBatchReader.from_batches(schema, batches)


def _of_relation(relation: Any) -> Table:
    def produce(names: list[str], n_rows: int) -> Iterable[pa.RecordBatch]:
        positions = ", ".join(f"#{relation.columns.index(name) + 1}" for name in names)
        return _duckdb_reader(relation.project(positions), n_rows)

    types = _duckdb_reader(relation.limit(0)).schema.types
    return StreamTable("the query", pa.schema(zip(relation.columns, types, strict=True)), produce)


def _of_reader(reader: pa.RecordBatchReader) -> Table:
    def produce(names: list[str], n_rows: int) -> Iterable[pa.RecordBatch]:
        return (batch.select(names) for batch in reader)

    return StreamTable("the stream", reader.schema, produce, is_repeatable=False)


def stream_table(source: Any) -> Table:
    if is_instance_of(source, "pyarrow.dataset", "Dataset"):
        return _of_dataset(source)
    if is_instance_of(source, "pyarrow.dataset", "Scanner"):
        return _of_reader(source.to_reader())
    if is_instance_of(source, "polars", "LazyFrame"):
        return _of_lazy_frame(source)
    if is_instance_of(source, "polars", "DataFrame"):
        return _of_polars_frame(source)
    if is_instance_of(source, "duckdb", "DuckDBPyRelation"):
        return _of_relation(source)
    if is_instance_of(source, "duckdb", "DuckDBPyConnection"):  # what `execute` returns
        return _of_reader(_duckdb_reader(source))
    if not hasattr(source, "__arrow_c_stream__"):
        raise TypeError(
            "scan reads a path, a list of paths, an Arrow stream, a dataset, a DuckDB query or a Polars lazy frame; "
            f"got {type(source).__name__}. For arrays and Dask collections, use gramfit.accumulate."
        )
    if hasattr(source, "shape"):  # it is in memory
        table = pa.table(source)
        return StreamTable("the table", table.schema, lambda names, n_rows: table.select(names).to_batches())
    return _of_reader(source if isinstance(source, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(source))
