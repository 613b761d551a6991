"""A stand-in for the few calls of `pyspark.sql` that the manual makes, since Spark needs Java and is slow to start."""

import pickle
from types import SimpleNamespace

import cloudpickle
import pyarrow as pa
import pyarrow.parquet

BATCH_ROWS = 500


class DataFrame:
    def __init__(self, partitions):
        self.partitions = partitions

    def select(self, *names):
        return DataFrame([table.select(names) for table in self.partitions])

    def dropna(self):
        return DataFrame([table.drop_null() for table in self.partitions])

    def repartition(self, count):
        """The last partition is empty, as any of Spark's may be."""
        table = pa.concat_tables(self.partitions)
        return DataFrame([*(table.take(list(range(k, len(table), count - 1))) for k in range(count - 1)), table[:0]])

    def mapInArrow(self, function, schema):
        name, kind = schema.split()
        shipped = pickle.loads(cloudpickle.dumps(function))
        batches = (iter(table.to_batches(BATCH_ROWS) if len(table) else []) for table in self.partitions)
        return DataFrame([pa.Table.from_batches(shipped(own), pa.schema([(name, kind)])) for own in batches])

    def collect(self):
        return [SimpleNamespace(**row) for table in self.partitions for row in table.to_pylist()]


class SparkSession:
    builder = SimpleNamespace(getOrCreate=lambda: SparkSession())
    read = SimpleNamespace(parquet=lambda path: DataFrame([pyarrow.parquet.read_table(path)]))
