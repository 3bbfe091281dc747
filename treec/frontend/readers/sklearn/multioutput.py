"""Readers for MultiOutputClassifier and MultiOutputRegressor, which have one model per output."""

from typing import Any

from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.ensembles import get_common_dtype
from treec.frontend.registry import MODELS, PICKLE_ALLOWLIST, register_reader
from treec.ir import expressions

PICKLE_ALLOWLIST["sklearn.multioutput"] = "MultiOutputClassifier MultiOutputRegressor"


@register_reader(MODELS, "sklearn", "MultiOutputClassifier", "MultiOutputRegressor")
def read_multi_output(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    members = [
        context.read_model(member, matrix, f"estimators_[{index}]")
        for index, member in enumerate(estimator.estimators_)
    ]
    probas = [member.proba for member in members if member.proba]
    outputs = EstimatorOutputs(
        prediction=expressions.concat([member.prediction for member in members]),
        raw=expressions.concat([member.raw for member in members]),
        proba=expressions.concat(probas) if len(probas) == len(members) else None,
        classes=tuple(labels for member in members for labels in member.classes),
    )
    return outputs.with_metadata(dtype=get_common_dtype(members), has_column_output=True)
