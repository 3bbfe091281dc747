"""Readers for the feature selectors, which only drop columns."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from treec.data.schema import is_frame, is_pandas
from treec.errors import UntrustedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.placeholder import Placeholder
from treec.frontend.private_imports import get_output_container
from treec.frontend.readers.sklearn import get_release
from treec.frontend.readers.sklearn.cart import read_nodes
from treec.frontend.readers.sklearn.compose import prepend_steps
from treec.frontend.readers.sklearn.imputers import add_finite_checks
from treec.frontend.registry import (
    MODELS,
    STEPS,
    get_class_key,
    iter_nested_objects,
    register_reader,
)

SELECTORS = (
    "GenericUnivariateSelect RFE RFECV SelectFdr SelectFpr SelectFromModel SelectFwe SelectKBest "
    "SelectPercentile SequentialFeatureSelector VarianceThreshold"
).split()


@register_reader(STEPS, "sklearn", *SELECTORS)
def read_selector(selector: Any, matrix: SymbolicMatrix, context: ReaderContext) -> SymbolicMatrix:
    if get_output_container(selector) == "default" or not matrix.query(is_pandas):
        return _select_from_array(selector, matrix, context)
    indices = _get_selected_indices(selector)
    if get_release(selector) >= (1, 10):
        _require_finite(selector, matrix, context)
    return matrix.take(indices)


@register_reader(MODELS, "sklearn", "RFE", "RFECV")
def read_rfe_model(
    selector: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    if get_release(selector) < (1, 10):
        selected = context.read_step(selector, matrix, "")
        select_features = selector.transform
    elif matrix.query(is_frame):  # the estimator receives the frame without validation
        selected = matrix.take(_get_selected_indices(selector))
        select_features = selector._transform_for_estimator
    else:
        selected = _select_from_array(selector, matrix, context)
        select_features = selector._transform_for_estimator
    outputs = context.read_model(selector.estimator_, selected, "estimator_")
    return prepend_steps([SimpleNamespace(transform=select_features)], outputs)


def _select_from_array(
    selector: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    indices = _get_selected_indices(selector)
    _require_finite(selector, matrix, context)
    is_sparse = matrix.layout == "sparse" and len(indices) > 0
    return SymbolicMatrix.with_dtype(
        matrix.take(indices).transforms, matrix.dtype, "sparse" if is_sparse else "array"
    )


def _require_finite(selector: Any, matrix: SymbolicMatrix, context: ReaderContext) -> None:
    if not get_tags(selector).input_tags.allow_nan:
        add_finite_checks(matrix.transforms, matrix.dtype, context, allow_nan=False)


def _get_selected_indices(selector: Any) -> list[int]:
    for nested in iter_nested_objects(selector):
        if isinstance(nested, Placeholder):
            if nested is vars(selector).get("estimator"):
                raise UntrustedModelError(
                    f"The selector needs its estimator, {nested.qualified_name}, "
                    "to select columns. "
                    f"{nested.hint}"
                )
        # Native code computes the feature importances, and does not check the node indices.
        elif get_class_key(vars(nested).get("tree_")) == "sklearn.Tree":
            read_nodes([nested], np.zeros(1, int), [1]).validate(nested.tree_.n_features)
    return list(selector.get_support(indices=True).tolist())
