"""The kernel on every Spark executor, through `mapInArrow`."""

import functools
import pickle
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from treec.errors import import_optional
from treec.options import check_choice
from treec.runtime.arrow_scorer import ArrowScorer
from treec.runtime.udf.binding import Binder
from treec.targets.sql.dialects import DIALECTS
from treec.targets.sql.naming import list_result_names

_unpickle_cached = functools.lru_cache(maxsize=4)(pickle.loads)


class SerializedScorer(NamedTuple):
    """A pickled scorer, which a worker unpickles once however many tasks carry it."""

    content: bytes

    @property
    def value(self) -> ArrowScorer:
        """The scorer, under the name that a Spark broadcast variable uses."""
        return _unpickle_cached(self.content)


def score_dataframe(binder: Binder, data: Any) -> Any:
    """Return a lazy Spark DataFrame of the kept columns of `data` and the result columns."""
    spark_types = import_optional("pyspark.sql.types", extra="spark")
    type_conversions = import_optional("pyspark.sql.pandas.types", extra="spark")
    fields = data.schema.fields

    def get_arrow_type(field: Any) -> pa.DataType:
        try:
            return type_conversions.to_arrow_type(field.dataType)
        except TypeError:  # an unsupported type is an error only if the model reads the column
            return pa.binary()

    arrow_schema = pa.schema([(field.name, get_arrow_type(field)) for field in fields])
    scorer, used_indices, non_null_indices = binder.bind_by_name(arrow_schema)
    kept_indices = [
        data.columns.index(check_choice("column to keep", name, data.columns))
        for name in dict.fromkeys(binder.options.keep)
    ]
    output_schema = spark_types.StructType([fields[index] for index in kept_indices])
    names = list_result_names(binder.model, binder.options, DIALECTS["spark"])
    for name, arrow_type in zip(names, scorer.result_types, strict=True):
        output_schema.add(name, type_conversions.from_arrow_type(arrow_type))

    # Only the necessary columns are sent to Python, under aliases that need no quoting.
    aliased_data = data.toDF(*_make_aliases(range(len(fields))))
    sent_aliases = _make_aliases(sorted({*kept_indices, *used_indices}) or [0])
    kept_aliases, used_aliases = _make_aliases(kept_indices), _make_aliases(used_indices)
    output_names = output_schema.names
    broadcast = _broadcast_scorer(scorer, data.sparkSession)

    def score_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            used_columns = [batch[alias] for alias in used_aliases]
            kept_columns = [batch[alias] for alias in kept_aliases]
            results = broadcast.value.score_columns(used_columns, batch.num_rows, non_null_indices)
            yield pa.record_batch([*kept_columns, *results], output_names)

    return aliased_data.select(sent_aliases).mapInArrow(score_batches, output_schema)


def _make_aliases(column_indices: Iterable[int]) -> list[str]:
    return [f"c{index}" for index in column_indices]


def _broadcast_scorer(scorer: ArrowScorer, session: Any) -> Any:
    """Return an object whose `value` is `scorer`, and which is sent to each executor only once."""
    if type(session).__module__.startswith("pyspark.sql.connect"):
        # Spark Connect has no broadcast variables, but it broadcasts each stage's functions.
        return SerializedScorer(pickle.dumps(scorer))
    return session.sparkContext.broadcast(scorer)
