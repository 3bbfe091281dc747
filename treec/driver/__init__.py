"""The first half of a compilation: from a model file or an estimator to checked IR."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from treec import passes
from treec.data.rows import Rows
from treec.errors import TreecError
from treec.frontend.from_step import describe_skipped_steps, format_from_step_hint, slice_pipeline
from treec.frontend.loading import load_model_file
from treec.frontend.read import read_estimator
from treec.frontend.registry import MODELS, STEPS, adapt_estimator
from treec.frontend.trained_pipeline import mark_stripped_columns
from treec.frontend.unsupported import format_other_unsupported_steps
from treec.ir import Model
from treec.options import Options
from treec.runtime.checks import check_unambiguous
from treec.utils.progress import report_stage
from treec.verification.reference import ReferenceModel
from treec.verification.self_check import run_self_check

# With `approximate`, a model file may contain these too. Each holds only arrays and parameters.
_APPROXIMATED_CLASSES = frozenset(
    {
        "sklearn.GaussianRandomProjection",
        "sklearn.IncrementalPCA",
        "sklearn.Normalizer",
        "sklearn.PCA",
        "sklearn.PolynomialFeatures",
        "sklearn.TruncatedSVD",
    }
)


def load_estimator(model: Any, options: Options) -> Any:
    """Return the estimator to compile, given a fitted object or the path of a saved one."""
    if isinstance(model, str | os.PathLike):
        report_stage("Loading the model")
        allowed_classes = MODELS.keys() | STEPS.keys()
        if options.approximate:
            allowed_classes |= _APPROXIMATED_CLASSES
        model = load_model_file(Path(model), allowed_classes, options.trust)
    if options.from_step is not None:
        model = slice_pipeline(model, options.from_step)
    return adapt_estimator(model)


def build_ir(estimator: Any, options: Options, allow_ambiguity: bool = False) -> Model:
    """Return the IR from `build_ir_with_reference`, without the reference model."""
    model, _ = build_ir_with_reference(estimator, options, allow_ambiguity)
    return model


def build_ir_with_reference(
    estimator: Any, options: Options, allow_ambiguity: bool = False
) -> tuple[Model, ReferenceModel]:
    """Read, prune and self-check a model, and return its IR and its reference model.

    With `allow_ambiguity`, the IR may have `ambiguities`, and must then not be used to predict.
    """
    report_stage("Reading the trees")
    if options.example is not None:
        options = replace(options, example=Rows.from_data(options.example, options.table_options))
    try:
        model, predict_raw = read_estimator(estimator, options)
        model = passes.prune(model)
        reference = ReferenceModel(estimator, predict_raw)
        if not allow_ambiguity:
            check_unambiguous(model)
        if not model.ambiguities:
            run_self_check(reference, model, options.example)
    except TreecError as error:
        other_unsupported = format_other_unsupported_steps(estimator, error)
        from_step_hint = format_from_step_hint(estimator, error)
        error.args = (f"{error}{other_unsupported}{from_step_hint}",)
        raise
    model = mark_stripped_columns(estimator, model)
    assumptions = (*describe_skipped_steps(estimator), *model.assumptions)
    return replace(model, assumptions=assumptions), reference
