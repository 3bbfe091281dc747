"""Random models, and the same rows in random containers, dtypes, labels and null markers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from xgboost import XGBRegressor

ROW_COUNT = 300
# By the kind of column: its dtypes in pandas, and its types in Arrow and Polars.
PANDAS_DTYPES = {
    "float": "float64 float32 float32 Float64 Float32 double[pyarrow] float[pyarrow] object",
    "integer": "int64 int32 int16 uint8 float64 float32 Int64 Int16 int16[pyarrow] category",
    "boolean": "bool bool boolean bool[pyarrow] object",
    "string": "object object str string string[pyarrow] category",
}
ARROW_TYPES = {
    "float": [pa.float64(), pa.float32(), pa.float32(), pa.decimal128(9, 2)],
    "integer": [pa.int64(), pa.int32(), pa.int16(), pa.uint8(), pa.float32()],
    "boolean": [pa.bool_()],
    "string": [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())],
}
NULLS = [np.nan, np.nan, None, pd.NA]


class InputCase:
    """A random fitted model, with methods that draw input rows for it."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.kinds = ["float", "float", "integer", *self.choose([[], ["boolean"], ["float"]])]
        self.kinds += self.choose([[], ["string"], ["string", "string"]])
        self.null_fraction = self.choose([0, 0.1, 0.1])
        names = list("abcdef"[: len(self.kinds)])
        is_numeric = "string" not in self.kinds
        self.labels = self.choose([names, names, names, list(range(len(names), 0, -1))])
        self.model, self.has_categories = self._draw_model()
        X = self.build_frame(self.draw_columns(self.null_fraction), is_default=True)
        if is_numeric:
            conversions = [lambda X: X, lambda X: X.astype("float32"), lambda X: X.to_numpy(float)]
            X = self.choose(conversions)(X)
        self.model.fit(X, self.rng.normal(size=ROW_COUNT))

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def _draw_model(self):
        string_indices = [index for index, kind in enumerate(self.kinds) if kind == "string"]
        numeric_indices = [index for index, kind in enumerate(self.kinds) if kind != "string"]
        estimators = [
            RandomForestRegressor(2, random_state=0),
            HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2),
            LGBMRegressor(n_estimators=3, min_child_samples=2, verbose=-1, n_jobs=1),
            XGBRegressor(n_estimators=3, n_jobs=1, enable_categorical=True),
            CatBoostRegressor(3, verbose=0, thread_count=1, allow_writing_files=False),
        ]
        estimator = self.choose(estimators)
        if self.rng.random() < 0.25:
            if string_indices and isinstance(estimator, RandomForestRegressor | CatBoostRegressor):
                estimator = estimators[2]
            return estimator, bool(string_indices)
        if self.rng.random() < 0.1:
            estimator = VotingRegressor([("a", estimators[2]), ("b", estimators[1])])
        steps = self._draw_numeric_steps()
        if string_indices or self.rng.random() < 0.4:
            encoded_indices = [*string_indices, *self.choose([[], [2], numeric_indices[3:]])]
            encoded_indices = [index for index in encoded_indices if self.kinds[index] != "float"]
            unencoded_indices = [index for index in numeric_indices if index not in encoded_indices]
            scaled_count = self.rng.integers(1, len(unencoded_indices) + 1)
            branches = [("numbers", make_pipeline(*steps), unencoded_indices[:scaled_count])]
            branches += (
                [("categories", self._draw_encoder(), encoded_indices)] if encoded_indices else []
            )
            sparse_threshold = self.choose([0, 0, 1])
            steps = [
                ColumnTransformer(
                    branches, remainder="passthrough", sparse_threshold=sparse_threshold
                )
            ]
            steps += self.choose([[], [], [MaxAbsScaler()]])
        pipeline = make_pipeline(*steps, estimator)
        output = self.choose([None, None, None, "pandas", "polars"])
        if output:
            pipeline[:-1].set_output(transform=output)
        return pipeline, False

    def _draw_numeric_steps(self):
        first_steps = self.choose(
            [
                [],
                [],
                [SimpleImputer()],
                [SimpleImputer(strategy="most_frequent")],
                [VarianceThreshold()],
                [FunctionTransformer(np.log1p, feature_names_out="one-to-one")],
            ]
        )
        return [*first_steps, self.choose([StandardScaler(), StandardScaler(), MinMaxScaler()])]

    def _draw_encoder(self):
        imputer = self.choose(
            [[], [SimpleImputer(strategy="most_frequent")], [SimpleImputer(strategy="constant")]]
        )
        encoder = self.choose(
            [
                OneHotEncoder(handle_unknown="ignore", sparse_output=self.choose([False, True])),
                OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
            ]
        )
        return make_pipeline(*imputer, encoder)

    def draw_columns(self, null_fraction):
        """Return each column as a list, with None for a null.

        Floats have two decimals, so that many values lie exactly between two training values.
        """
        generators = {
            "float": lambda: self.rng.integers(0, 900, ROW_COUNT) / 100,
            "integer": lambda: self.rng.integers(0, self.choose([12, 200]), ROW_COUNT),
            "boolean": lambda: self.rng.random(ROW_COUNT) < 0.5,
            "string": lambda: self.rng.choice(["x", "y", "z", "w"], ROW_COUNT),
        }
        columns = []
        for kind in self.kinds:
            is_null = self.rng.random(ROW_COUNT) < self.choose([0, null_fraction, null_fraction])
            columns.append(np.where(is_null, None, generators[kind]().astype(object)).tolist())
        return columns

    def build_frame(self, columns, is_default=False):
        series = []
        is_float32 = not is_default and self.rng.random() < 0.3
        for kind, values in zip(self.kinds, columns, strict=True):
            column = pd.Series([np.nan if value is None else value for value in values])
            if is_default:
                dtype = "category" if kind == "string" and self.has_categories else column.dtype
            elif is_float32 and kind in ("float", "integer"):
                dtype = (
                    self.choose(["float32", "float32", "int16"]) if kind == "integer" else "float32"
                )
            elif kind == "string" and self.has_categories:
                dtype = "category"
            else:
                dtype = self.choose(PANDAS_DTYPES[kind].split())
            if dtype == "object" and not is_default:
                nulls = [self.choose(NULLS), self.choose(NULLS)][: self.choose([1, 1, 2])]
                column = pd.Series(
                    [self.choose(nulls) if value is None else value for value in values],
                    dtype=object,
                )
            elif None not in values or dtype not in ("int64", "int32", "int16", "uint8", "bool"):
                column = column.astype(dtype)
            series.append(column)
        frame = pd.concat(series, axis=1, keys=self.labels)
        return frame.set_axis(self.rng.permutation(ROW_COUNT))

    def build_arrow_table(self, columns):
        arrays = []
        use_small_types = self.rng.random() < 0.4
        for kind, values in zip(self.kinds, columns, strict=True):
            small_type = {"float": pa.float32(), "integer": pa.int16()}.get(kind)
            arrow_type = (use_small_types and small_type) or self.choose(ARROW_TYPES[kind])
            if pa.types.is_decimal(arrow_type):
                values = [None if value is None else Decimal(str(value)) for value in values]
            arrays.append(pa.array(values).cast(arrow_type))
        return pa.table(arrays, list(map(str, self.labels)))

    def draw_rows(self):
        """Return rows in one of the containers that `predict` may be given."""
        columns = self.draw_columns(self.choose([0, self.null_fraction, self.null_fraction]))
        container = self.choose(
            "pandas pandas pandas polars polars arrow numpy list sparse".split()
        )
        if container in ("polars", "arrow"):
            table = self.build_arrow_table(columns)
            return table if container == "arrow" else pl.from_arrow(table)
        frame = self.build_frame(columns)
        if container == "pandas":
            is_permuted = self.rng.random() < 0.15
            return frame.iloc[:, self.rng.permutation(frame.shape[1])] if is_permuted else frame
        if "string" in self.kinds:
            matrix = frame.to_numpy(object)
        else:
            matrix = np.array(columns, dtype=float).T
            dtypes = ["float64", "float32", "float32", "object"]
            dtypes += [] if np.isnan(matrix).any() else ["int64", "int16"]
            matrix = matrix.astype(self.choose(dtypes))
        if container == "sparse" and matrix.dtype != object:
            classes = [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, sparse.coo_matrix]
            return self.choose(classes)(matrix)
        return self.choose([list(matrix), matrix.tolist()]) if container == "list" else matrix
