"""The driver's functions, which import the driver and scikit-learn only when they are called.

A pickled predictor refers to `build_ir`, so unpickling it imports this module and not the driver.
"""

from typing import Any

from treec.ir import Model
from treec.options import Options


def load_estimator(model: Any, options: Options) -> Any:
    from treec import driver

    return driver.load_estimator(model, options)


def build_ir(estimator: Any, options: Options, allow_ambiguity: bool = False) -> Model:
    from treec import driver

    return driver.build_ir(estimator, options, allow_ambiguity)
