"""Every model fixture on the engines that are too slow for the other test modules."""

import pytest
from support.checks import assert_exact, parametrize_engines
from support.models import get_fitted_model, get_fixture_params
from support.tolerances import get_declared_tolerances

# ClickHouse and Spark take seconds to plan a query, so the default run has one model of each kind.
REPRESENTATIVE_MODELS = """
    RandomForest-binary gb-multiclass encoder-infrequent encoder-float32-tree
    xgboost-categories catboost-combinations
""".split()


@parametrize_engines("postgres", "mysql")
@pytest.mark.parametrize("name", get_fixture_params())
def test_sql_is_exact(name, engine):
    model, X = get_fitted_model(name)
    assert_exact(model, engine, X, tolerances=get_declared_tolerances(name))


@parametrize_engines("clickhouse", "spark")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in REPRESENTATIVE_MODELS else [pytest.mark.full])
        for (name,), _, _ in get_fixture_params()
    ],
)
def test_sql_is_exact_on_engines_with_slow_planning(name, engine):
    test_sql_is_exact(name, engine)
