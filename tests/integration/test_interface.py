"""The public interface of generated code: names, types and shapes."""

import duckdb
import onnxruntime
import pytest
from support.checks import assert_exact, compile_python_module
from support.models import get_fitted_model

import treec


def test_python_accepts_sequences_and_mappings():
    model, X = get_fitted_model("encoder-infrequent")
    module = compile_python_module(model)
    assert list(X.columns) == module.FEATURES
    assert list(model.classes_) == module.CLASSES
    assert module.predict_batch(X.to_dict("records")) == list(model.predict(X))
    assert module.predict_proba_batch(X.to_numpy(dtype=object)) == model.predict_proba(X).tolist()
    with pytest.raises(ValueError, match="6 values"):
        module.predict([1, 2])


@pytest.mark.parametrize(
    "name", ["labels-bool", "labels-float", "labels-scattered", "labels-digits"]
)
def test_python_preserves_label_type(name):
    model, X = get_fitted_model(name)
    assert type(compile_python_module(model).predict(X[0])) is type(
        model.predict(X[:1]).tolist()[0]
    )


def test_sql_names_output_columns_and_keeps_input_columns():
    model, X = get_fitted_model("encoder-infrequent")
    table = X.assign(id=range(len(X)), prediction="old")
    options = {"table": "main.my people", "keep": ["id", "age", "prediction"]}
    with duckdb.connect() as connection:
        connection.from_df(table).to_table('"my people"')
        result = connection.sql(treec.compile(model, "sql", **options).files["model.sql"]).df()
    probability_columns = [f"proba_{label}" for label in model.classes_]
    assert list(result.columns) == ["id", "age", "prediction", "prediction_1", *probability_columns]
    assert result["id"].tolist() == table["id"].tolist()
    assert result["prediction_1"].tolist() == model.predict(X).tolist()
    for engine in ("duckdb", "sqlite"):
        assert_exact(model, engine, **options)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("gb-huber", {"X": ("double", [None, 5])}, {"variable": ("double", [None, 1])}),
        (
            "encoder-infrequent",
            {
                column: ("string" if column in ("town", "sex") else "double", [None, 1])
                for column in ("age", "town", "fare", "deck", "sex")
            },
            {"label": ("string", [None]), "probabilities": ("double", [None, 3])},
        ),
    ],
)
def test_onnx_declares_input_and_output_types(name, inputs, outputs):
    session = onnxruntime.InferenceSession(
        treec.compile(get_fitted_model(name)[0], "onnx").files["model.onnx"]
    )
    for actual, expected in ((session.get_inputs(), inputs), (session.get_outputs(), outputs)):
        assert {
            node_arg.name: (node_arg.type[7:-1], node_arg.shape) for node_arg in actual
        } == expected


def test_assumed_dtype_is_reported_and_can_be_overridden():
    model, X = get_fitted_model("StandardScaler()-float32")
    with pytest.raises(treec.TreecError, match="input_dtype="):
        treec.compile(model, "c")
    assumed_artifact = treec.compile(get_fitted_model("StandardScaler()-float64")[0], "c")
    assert "float64" in assumed_artifact.assumptions[0]
    assert "taken to be float64" in assumed_artifact.files["model.h"]
    for options in ({"example": X}, {"input_dtype": "float32"}):
        artifact = treec.compile(model, "c", **options)
        assert not artifact.assumptions
        assert "typedef float model_real" in artifact.files["model.h"]
    assert (
        "float32"
        in treec.compile(get_fitted_model("MinMaxScaler()-float32")[0], "c").assumptions[0]
    )
    assert not treec.compile(get_fitted_model("gb-huber")[0], "c").assumptions


def test_columns_option_names_unnamed_features():
    model, X = get_fitted_model("gb-huber")
    module = compile_python_module(model, columns=list("abcde"))
    assert module.predict(dict(zip("abcde", X[0], strict=True))) == model.predict(X[:1])[0]
