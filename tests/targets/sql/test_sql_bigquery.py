"""The `bigquery` dialect on ZetaSQL, the reference implementation of BigQuery's SQL."""

import functools
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support.checks import compile_to_sql
from support.models import get_fitted_model
from support.sql_models import SIMILAR_STRINGS, SPECIAL_STRINGS, get_core_models
from support.sql_tables import to_column_data

import treec
from treec.targets.sql.dialects import DIALECTS
from treec.verification.runners.sql.engine import Engine, to_rows

# Loading ZetaSQL compiles 28 MB of WebAssembly, so one worker runs all of these tests.
pytestmark = [pytest.mark.full, pytest.mark.xdist_group("zetasql")]

DIALECT = DIALECTS["bigquery"]


@functools.cache
def get_language_options():
    types = pytest.importorskip("zetasql.types")
    options = types.LanguageOptions.maximum_features()
    options.product_mode = types.ProductMode.PRODUCT_EXTERNAL  # BigQuery's types only
    return options


class ZetaSqlSession(Engine):
    def connect(self, url):
        language = get_language_options()
        self.api, self.types = map(pytest.importorskip, ["zetasql.api", "zetasql.types"])
        self.service = pytest.importorskip("zetasql.core").ZetaSqlLocalService.get_instance()
        self.options = self.types.AnalyzerOptions(language_options=language)
        functions = self.types.ZetaSQLBuiltinFunctionOptions(language_options=language)
        self.catalog = self.api.CatalogBuilder("project").with_builtin_functions(functions).build()
        self.table_content = {}

    def load(self, table, columns):
        builder, type_kinds = self.api.TableBuilder(table), self.types.TypeKind
        for name, column in columns.items():
            builder.add_column(
                name, type_kinds.TYPE_STRING if column.is_string else type_kinds.TYPE_DOUBLE
            )
        self.catalog.table.append(builder.build())
        self.table_content[table] = self.api.create_table_content(to_rows(columns))

    def query(self, statement):
        response = self.service.evaluate_query(
            sql=statement,
            options=self.options,
            simple_catalog=self.catalog,
            table_content=self.table_content,
        )
        return [tuple(map(convert_value, row.cell)) for row in response.content.table_data.row]

    def analyze(self, statement):
        """Resolve a CREATE statement, which ZetaSQL cannot execute."""
        return self.api.Analyzer(self.options, self.catalog).analyze_statement(statement)

    def close(self):
        pass


def convert_value(message):
    return next((value for _, value in message.to_proto().ListFields()), None)


@pytest.fixture
def session(monkeypatch):
    engine = ZetaSqlSession(DIALECT, None)
    monkeypatch.setattr("treec.verification.runners.sql.open_engine", lambda options: engine)
    return engine


@pytest.fixture(params=["inline", "subquery"])
def layout(request, monkeypatch):
    """Force a subquery, since a model that needs one overflows this ZetaSQL build's stack."""
    if request.param == "subquery":
        monkeypatch.setattr(DIALECT, "max_terms", 2)
    return request.param


def assert_exact_on_zetasql(model, X, **options):
    report = treec.verify(model, "sql", X[:20], probes=60, dialect="bigquery", example=X, **options)
    assert report.ok, str(report)


@pytest.mark.parametrize("name", get_core_models())
def test_core_models_are_exact(session, name):
    assert_exact_on_zetasql(*get_fitted_model(name))


@pytest.mark.parametrize("name", ["gb-multiclass", "xgboost-categories", "catboost-combinations"])
def test_expression_is_exact(session, layout, name):
    model, X = get_fitted_model(name)
    if layout == "subquery":
        assert "\n(SELECT\n" in compile_to_sql(model, "bigquery", example=X, form="expression")
    assert_exact_on_zetasql(model, X, form="expression")


@pytest.mark.parametrize("form", ["view", "dbt"])
def test_view_and_dbt_model_are_exact(session, form):
    assert_exact_on_zetasql(
        *get_fitted_model("encoder-infrequent"), form=form, table="shop.people", keep="id"
    )


def test_view_resolves(session):
    model, X = get_fitted_model("encoder-infrequent")
    session.load("people", to_column_data(X))
    tables = [session.catalog.table.pop()]
    session.catalog.catalog.append(session.types.SimpleCatalog(name="shop", table=tables))
    view = session.analyze(compile_to_sql(model, "bigquery", form="view", table="shop.people"))
    assert view.name_path == ["shop", "model"]


def test_function_resolves_and_its_body_is_exact(session, layout):
    model, X = get_fitted_model("encoder-infrequent")
    sql_text = compile_to_sql(model, "bigquery", form="function", result="proba_low")
    assert session.analyze(sql_text).argument_name_list == list(X)
    session.load("people", to_column_data(X[:50]))
    body = re.search(r"(?s)RETURNS FLOAT64 AS (.*)", sql_text)[1]
    assert ("(SELECT\n" in body) == (layout == "subquery")
    expected = model.predict_proba(X[:50])[:, list(model.classes_).index("low")]
    assert session.query(f"SELECT {body} FROM people") == [(y,) for y in expected]


@pytest.mark.parametrize(
    ("column_type", "values"),
    [
        ("BOOL", [False, True, None]),
        ("INT64", [0, 1, 2**53 + 1, None]),
        ("FLOAT64", [0.3, 0.1 + 0.2, np.nan, np.inf, -np.inf, None]),
        ("NUMERIC", [Decimal("0.3"), Decimal("0.300000001"), None]),
        ("BIGNUMERIC", [Decimal("0.3"), Decimal("0.30000000000000004440892098500626")]),
    ],
)
def test_possibly_boolean_column_is_exact_in_every_type(session, column_type, values):
    X = np.array([[0.0], [0.3], [0.3000000000000001], [1.0], [np.nan]])
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=1).fit(X, range(5))
    sql_text = compile_to_sql(model, "bigquery", form="expression")
    assert "TO_JSON" in sql_text
    literals = ["NULL" if value is None else f"'{value}'" for value in values]
    array = ", ".join(f"CAST({literal} AS {column_type})" for literal in literals)
    actual = session.query(f"SELECT {sql_text} FROM UNNEST([{array}]) x0 WITH OFFSET i ORDER BY i")
    expected = model.predict(np.array(values, dtype=float)[:, None])
    assert actual == [(y,) for y in expected]


def test_strings_are_compared_and_returned_exactly(session):
    categories = (SIMILAR_STRINGS + SPECIAL_STRINGS) * 2
    X = pd.DataFrame({"word": categories})
    forest = RandomForestClassifier(2, bootstrap=False, random_state=0)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), forest)
    assert_exact_on_zetasql(model.fit(X, categories[::-1]), X)
