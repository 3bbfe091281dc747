"""`treec.score_spark`: score a Spark DataFrame with the native kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from treec.api.lazy_driver import build_ir, load_estimator
from treec.errors import InvalidDataError, import_optional
from treec.options import ScoringOptions, check_keywords, collect_options
from treec.runtime.udf.binding import Binder
from treec.runtime.udf.spark import score_dataframe
from treec.utils.docstrings import fill_docstring


@check_keywords
@fill_docstring
def score_spark(
    model: Any,
    data: Any,
    *,
    on_invalid: str = "raise",
    keep: Sequence[str] = (),
    output: str = "prediction",
    column_map: Mapping[str, str] | Sequence[str] | None = None,
    example: Any = None,
    input_dtype: DTypeLike | None = None,
    columns: Sequence[str] = (),
    category_columns: Sequence[str] = (),
    missing: float | None = None,
    from_step: str | None = None,
    trust: bool = False,
    decimal: str | None = None,
    na: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    strip: bool | None = None,
) -> Any:
    """Score a Spark DataFrame on its executors, which need treec but no C compiler.

    Parameters
    ----------
    {model}
    data : pyspark.sql.DataFrame
        The rows to score. Columns are matched by name.
    {options}

    Returns
    -------
    pyspark.sql.DataFrame
        A lazy DataFrame of the columns in `keep`, then `prediction` and `proba_<label>`, or `raw`
        for `output="raw"`.
    """
    spark_sql = import_optional("pyspark.sql", extra="spark")
    if not isinstance(data, spark_sql.DataFrame):
        raise InvalidDataError(
            f"data has the type {type(data).__name__}, which is not a Spark DataFrame. "
            "Use treec.predict."
        )
    scoring_options = ScoringOptions(on_invalid=on_invalid)
    options = collect_options(locals())
    binder = Binder(load_estimator(model, options), options, scoring_options, build_ir)
    return score_dataframe(binder, data)
