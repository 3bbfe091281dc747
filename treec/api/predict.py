"""`treec.predict`: score a table of any size with the native kernel."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
from numpy.typing import DTypeLike

from treec.api.lazy_driver import build_ir, load_estimator
from treec.data.batches import BatchStream
from treec.data.writing import TableWriter, get_delimiter
from treec.options import ScoringOptions, check_keywords, collect_options
from treec.runtime.batch import StreamScorer
from treec.utils.atomic_write import PathLike, check_output_path, open_atomic, select_paths
from treec.utils.docstrings import fill_docstring
from treec.utils.progress import show_progress

_MAX_DEFAULT_THREADS = 4  # the single reader thread cannot keep more of them busy


@dataclass(frozen=True)
class Scored:
    """A summary of the table that `predict` wrote.

    Attributes
    ----------
    rows : int
        The number of rows.
    columns : tuple of str
        The column names.
    notes : tuple of str
        Assumptions about the input, and diagnostics such as the number of invalid rows.
    """

    rows: int
    columns: tuple[str, ...]
    notes: tuple[str, ...]


@check_keywords
@fill_docstring
def predict(
    model: Any,
    data: Any,
    out: PathLike | BinaryIO | None = None,
    *,
    threads: int | None = None,
    verbatim: bool = False,
    progress: bool = False,
    on_invalid: str = "raise",
    keep: Sequence[str] = (),
    output: str = "prediction",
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
    """Score a table, and write the results to a file or return them as a DataFrame.

    The result columns are those in `keep`, then `prediction` and `proba_<label>`, or `raw` for
    `output="raw"`.

    Parameters
    ----------
    {model}
    data : table or path-like
        The rows to score. Text and Parquet files are streamed.
    out : path-like or binary file, optional
        A .csv, .tsv or .parquet path, or an open file to which CSV is written.
    threads : int, optional
        The number of scoring threads. The default is one per core, up to 4.
    verbatim : bool, default=False
        Do not prefix ' to strings that a spreadsheet would run as formulas.
    progress : bool, default=False
        Show a progress bar.
    {options}

    Returns
    -------
    Scored or pandas.DataFrame
        A summary of what was written to `out`. Without `out`, the results themselves, with the
        notes in `attrs["notes"]`.
    """
    options = collect_options(locals())
    if threads is None:
        threads = min(os.cpu_count() or 1, _MAX_DEFAULT_THREADS)
    scoring_options = ScoringOptions(threads, on_invalid)
    input_paths = select_paths(model, data, options.example)
    delimiter = ","
    if isinstance(out, str | os.PathLike):
        check_output_path(out, input_paths)
        delimiter = get_delimiter(Path(out)) or ""

    with ExitStack() as stack:
        # The stream opens first, so that the file is parsed while scikit-learn is imported.
        stream = stack.enter_context(BatchStream(data, options.table_options))
        report_progress = stack.enter_context(show_progress("Scoring", progress))
        ir = build_ir(load_estimator(model, options), stream.add_example(options))
        scorer = StreamScorer(ir, stream, options, scoring_options, report_progress)
        if out is None:
            frame = scorer.score_to_frame()
            if isinstance(data, pd.DataFrame):
                frame.index = data.index
            frame.attrs["notes"] = scorer.notes
            return frame
        if isinstance(out, str | os.PathLike):
            out = stack.enter_context(open_atomic(out, input_paths))
        writer = stack.enter_context(TableWriter(out, scorer.column_names, delimiter, verbatim))
        for encoded_batch in scorer.score_batches(writer.encode_batch):
            writer.write_batch(encoded_batch)
    return Scored(scorer.row_count, tuple(scorer.column_names), (*scorer.notes, *writer.notes))
