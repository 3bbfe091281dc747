"""Models and strings that several SQL test modules use."""

import functools
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)

from support.models import CORE_FIXTURES, get_fixture_params, make_numeric_data

# Distinct strings that a collation or an implicit cast may treat as equal.
SIMILAR_STRINGS = ["a", "A", "a ", " a", "á", "ß", "ss", "", " ", "😀", "😁", "1", "1.0", "NULL"]
# Strings that SQL, a driver or a template engine must escape.
SPECIAL_STRINGS = [
    "it's",
    'a "b"',
    "a\\",
    "a\\n",
    "a\n",
    "a\r\n",
    "%s",
    "$$",
    "${user.home}",
    "{{ x }}",
]


@functools.cache
def fit_on_every_column_type():
    """Return a model, X, and the values of one column per SQL type.

    The model has a threshold at each value and at the adjacent floats, so it detects rounding.
    """
    rng = np.random.default_rng(0)
    row_count = 40
    values_by_column = {
        "integer": rng.integers(-(2**31), 2**31, row_count).tolist(),
        "bigint": (2**53 + rng.integers(0, 40, row_count)).tolist(),
        "real": rng.random(row_count).round(2).astype(np.float32).tolist(),
        "double": rng.random(row_count).tolist(),
        "decimal": [Decimal(int(n)).scaleb(-9) for n in rng.integers(10**17, 10**18, row_count)],
        "boolean": (rng.random(row_count) < 0.5).tolist(),
    }
    for values in values_by_column.values():
        values[rng.integers(row_count)] = None
    X = pd.DataFrame(values_by_column, dtype=object).astype(float)
    X_train = pd.concat([X, np.nextafter(X, np.inf), np.nextafter(X, -np.inf)] * 2)
    X_train = X_train.assign(boolean=X_train.boolean.round()).apply(rng.permutation)
    model = HistGradientBoostingRegressor(max_iter=30, min_samples_leaf=1, max_leaf_nodes=20)
    model.fit(X_train.reset_index(drop=True), rng.normal(size=len(X_train)))
    return model, X, values_by_column


@functools.cache
def fit_1200_trees(accumulator_kind):
    X, score = make_numeric_data()
    if accumulator_kind == "vectors":
        return RandomForestClassifier(1200, max_depth=1, random_state=0).fit(X[:99], score[:99] > 0)
    if accumulator_kind == "float32":
        model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=1200, max_depth=1)
    else:
        model = GradientBoostingRegressor(n_estimators=1200, max_depth=1, random_state=0)
    return model.fit(X[:99], score[:99] + 1e6)


def get_core_models():
    """Return the parameters of the core fixtures, for an engine that runs only with --full."""
    return [parameter for parameter in get_fixture_params() if parameter.values[0] in CORE_FIXTURES]
