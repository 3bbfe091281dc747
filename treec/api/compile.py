"""`treec.compile`: generate code for a model."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from treec import targets
from treec.api.arguments import resolve_name
from treec.driver import build_ir, load_estimator
from treec.driver.approximation import split_pipeline
from treec.options import check_keywords, collect_options
from treec.targets.artifact import Artifact
from treec.targets.common.result import EmitResult
from treec.targets.registry import select_targets
from treec.utils.docstrings import fill_docstring


@check_keywords
@fill_docstring
def compile(
    model: Any,
    target: str | Sequence[str],
    *,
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
) -> Artifact:
    """Generate code that reproduces a model's predictions.

    Parameters
    ----------
    {model}
    target : str or sequence of str
        The name of a target, such as "c" or "sql", a list of names, or "all".
    {options}

    Returns
    -------
    Artifact
        The generated files. Call its `save` method to write them.
    """
    selected_targets = select_targets(target)
    name = resolve_name(name, model)
    options = collect_options(locals())
    estimator = load_estimator(model, options)
    if options.approximate:
        pipeline = split_pipeline(estimator, selected_targets, options)
        if pipeline is not None:
            return pipeline.build_artifact()

    ir = build_ir(estimator, options)
    files: targets.Files = {}
    notes: list[str] = []
    for selected_target in selected_targets:
        target_files = targets.emit(ir, selected_target.name, options)
        files.update(target_files)
        if isinstance(target_files, EmitResult):
            notes.extend(target_files.notes)
    return Artifact(files, ir.assumptions, tuple(notes))
