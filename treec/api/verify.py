"""`treec.verify`: run generated code, and compare its outputs with the source model's."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from treec import targets
from treec.api.arguments import resolve_name
from treec.data.rows import Rows
from treec.driver import build_ir_with_reference, load_estimator
from treec.driver.approximation import SplitPipeline, split_pipeline
from treec.errors import InvalidOptionError, UnavailableError
from treec.options import Options, check_keywords, collect_options
from treec.targets.artifact import Artifact
from treec.targets.registry import TARGETS, Target, select_targets
from treec.utils.docstrings import fill_docstring
from treec.utils.option_names import format_option
from treec.utils.progress import report_stage
from treec.verification.compare import get_tolerance
from treec.verification.report import Report, Result
from treec.verification.runners.outputs import OutputBatch
from treec.verification.verifier import Verifier

FileSource = Artifact | str | os.PathLike[str]


@check_keywords
@fill_docstring
def verify(
    model: Any,
    target: str | Sequence[str] = "all",
    data: Any = None,
    *,
    files: FileSource | None = None,
    probes: int | None = None,
    connect: str | None = None,
    name: str | None = None,
    optimize: str | None = None,
    output: str = "prediction",
    dialect: str | None = "duckdb",
    table: str = "data",
    keep: Sequence[str] = (),
    form: str = "select",
    result: str | None = None,
    column_map: Mapping[str, str] | Sequence[str] | None = None,
    quote_identifiers: bool = False,
    missing_text: str = "",
    skl2onnx_io: bool = False,
    keep_names: bool = False,
    opset: int | None = None,
    approximate: bool = False,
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
) -> Report:
    """Run generated code on `data` and on probe rows, and compare it with the source model.

    Parameters
    ----------
    {model}
    target : str or sequence of str, default="all"
        The name of a target, such as "c" or "sql", a list of names, or "all".
    data : table or path-like, optional
        Rows to check in addition to the probe rows.
    files : Artifact or path-like, optional
        The generated files to check, or their directory. By default the code is generated anew.
    probes : int, optional
        The number of probe rows to generate for the splits. The default is at most 10,000.
    connect : str, optional
        The URL of a database server on which to run the SQL, in a temporary table.
    {options}

    Returns
    -------
    Report
        The result for each target. Its `ok` is true if every target ran and matched.
    """
    selected_targets = select_targets(target)
    name = resolve_name(name, model)
    options = collect_options(locals())
    estimator = load_estimator(model, options)
    rows = None if data is None else Rows.from_data(data, options.table_options)
    if rows is not None and options.example is None:
        options = replace(options, example=rows)
    elif rows is not None and not rows.is_untyped:  # the data's own dtypes count
        example = Rows.from_data(options.example, options.table_options)
        options = replace(options, example=replace(rows, more_values=example))
    if options.approximate:
        pipeline = split_pipeline(estimator, selected_targets, options)
        if pipeline is not None:
            return _verify_approximation(pipeline, rows, probes, files)

    ir, reference = build_ir_with_reference(estimator, options)
    verifier = Verifier(reference, ir, rows, probes)
    results = [_verify_target(verifier, selected, options, files) for selected in selected_targets]
    return _build_report(verifier, results)


def run_target(
    verifier: Verifier, target: Target, options: Options, files: FileSource | None = None
) -> Iterator[OutputBatch]:
    """Yield a target's outputs for the verifier's rows, from `files` or else from new code."""
    run_files = target.import_runner()
    model, feature_matrix = verifier.model, verifier.feature_matrix
    if files is not None:
        report_stage(f"Running the {target.name} files on {len(feature_matrix):,} rows")
        yield from run_files(_read_files(files, target, options), model, options, feature_matrix)
        return
    selects_result_column = target.is_sql and options.result is not None
    if target.has_separate_raw_file and not selects_result_column:
        outputs = ["prediction", "raw"]
    else:
        outputs = [options.output]
    for output in outputs:
        output_options = replace(options, output=output)
        generated_files = targets.emit(model, target.name, output_options)
        report_stage(f"Running the {target.name} target on {len(feature_matrix):,} rows")
        yield from run_files(generated_files, model, output_options, feature_matrix)


def _verify_target(
    verifier: Verifier, target: Target, options: Options, files: FileSource | None
) -> Result:
    title = f"{target.name} ({options.dialect})" if target.is_sql else target.name
    try:
        return verifier.compare_outputs(title, run_target(verifier, target, options, files))
    except UnavailableError as error:
        return Result(title, not_run=str(error))
    except MemoryError:
        return Result(title, not_run="Out of memory. Verify it with fewer probe rows.")


def _verify_approximation(
    pipeline: SplitPipeline, rows: Rows | None, probe_count: int | None, files: FileSource | None
) -> Report:
    if rows is None:
        raise InvalidOptionError(
            f"{format_option('approximate', True)} can only be verified on real rows. "
            f"Give some with {format_option('data')}."
        )
    verifier = pipeline.build_verifier(rows, probe_count)
    if files is None:
        files = pipeline.build_artifact()
    graph_files = _read_files(files, TARGETS["onnx"], pipeline.options)
    outputs = pipeline.run_graph(verifier, rows, graph_files)
    return _build_report(verifier, [verifier.compare_outputs("onnx (approximate)", outputs)])


def _build_report(verifier: Verifier, results: list[Result]) -> Report:
    model, probes = verifier.model, verifier.probes
    tolerances = {output: get_tolerance(model, output) for output in model.outputs}
    return Report(
        tuple(results),
        verifier.data_row_count,
        len(probes.feature_matrix),
        probes.probed_split_count,
        probes.split_count,
        tolerances,
    )


def _read_files(source: FileSource, target: Target, options: Options) -> targets.Files:
    """Return the files of `target` from an artifact or a directory."""
    file_names = [options.name + suffix for suffix in target.suffixes]
    try:
        if isinstance(source, Artifact):
            return {name: source.files[name] for name in file_names}
        contents = {name: (Path(source) / name).read_bytes() for name in file_names}
    except (KeyError, OSError):
        raise InvalidOptionError(
            f"{source} has no {' and '.join(file_names)}. Give the {format_option('target')} and "
            f"{format_option('name')} of the files."
        ) from None
    return {
        name: content if target.is_binary else content.decode()
        for name, content in contents.items()
    }
