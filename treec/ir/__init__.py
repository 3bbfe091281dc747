"""The intermediate representation (IR): what a model computes, independent of its library.

    row ──valid ranges──▶ accepted or rejected
     └────split conditions──▶ one leaf per tree ──▶ accumulators ──expressions──▶ outputs

The outputs are the raw score, the probabilities and the prediction. Start with `Model` in
model.py. The reference evaluator in evaluate.py defines the semantics.
"""

from treec.ir.conditions import IntervalSet, SplitConditions
from treec.ir.expressions import Expr
from treec.ir.features import KeyComponent, LookupFeature
from treec.ir.forest import Forest
from treec.ir.model import Column, Model

__all__ = [
    "Column",
    "Expr",
    "Forest",
    "IntervalSet",
    "KeyComponent",
    "LookupFeature",
    "Model",
    "SplitConditions",
]
