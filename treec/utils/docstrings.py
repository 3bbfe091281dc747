"""The descriptions of the parameters that several public functions share, in numpydoc format."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_PARAMETERS = """\
model : estimator or path-like
    A fitted estimator, Pipeline or booster, or the path of a saved one.
on_invalid : {"raise", "null"}, default="raise"
    What to do with a row on which the source model would raise: raise `InvalidRowError`, or
    return null results for that row.
example : table or path-like, optional
    A few rows that show the column names, dtypes and categories of the input.
input_dtype : {"float64", "float32"}, optional
    The dtype in which the model is given numeric columns, if `example` does not show it.
columns : sequence of str, optional
    The column names, for a model that stores none.
category_columns : sequence of str, optional
    For LightGBM, the columns that had a pandas category dtype in training.
missing : float, optional
    An additional number that denotes a missing value.
from_step : str, optional
    Use a Pipeline from this step on. The input is then the output of the earlier steps.
trust : bool, default=False
    Unpickle a model file without the allow-list, which runs any code in the file.
decimal : {".", ","}, optional
    The decimal mark of a text file. By default it is detected.
na : sequence of str, optional
    Additional strings that denote a missing value in a table file.
sheet : str, optional
    The sheet of an xlsx file. The default is the widest sheet that has rows.
encoding : str, optional
    The encoding of a text file. The default is UTF-8.
strip : bool, optional
    Whether to remove the whitespace around the values of a table file, and skip empty rows. By
    default values are unchanged, and one that matches a category only when stripped is rejected.
name : str, optional
    The name of the generated files, and the prefix of C symbols. The default is the stem of the
    model's file name, or "model".
optimize : {"speed", "size", "readable"}, optional
    What to optimize the code for. A small tree defaults to "readable".
output : {"prediction", "raw"}, default="prediction"
    Whether the result columns are the prediction and probabilities, or the raw score. Generated
    Python and C always provide both.
dialect : str, default="duckdb"
    The SQL dialect, such as "sqlite" or "postgres".
table : str, default="data"
    The table that the SQL reads, as TABLE or SCHEMA.TABLE.
keep : sequence of str, optional
    The input columns to copy to the result table.
form : {"select", "view", "expression", "function", "dbt"}, default="select"
    The kind of SQL to generate.
result : str, optional
    The result column that an SQL expression or function returns. The default is the prediction.
column_map : mapping of str to str, optional
    The name in the table of each model column that has a different name there.
quote_identifiers : bool, default=False
    For Snowflake, quote names to preserve their case, as `write_pandas` does.
missing_text : str, default=""
    The string that denotes a missing value in an ONNX string input.
skl2onnx_io : bool, default=False
    Use skl2onnx's input names, and return float32 scores as it does.
keep_names : bool, default=False
    With `skl2onnx_io`, do not rewrite input names, like skl2onnx 1.21.
opset : int, optional
    The newest opset that the ONNX runtime supports, of the main domain or of ai.onnx.ml.
approximate : bool, default=False
    For ONNX, convert unsupported first steps such as PCA with skl2onnx. The result is not exact.
"""
# An entry starts at each line that is not indented.
_ENTRY_BY_NAME = {
    entry.partition(" : ")[0]: entry for entry in re.split(r"\n(?=\S)", _SHARED_PARAMETERS.strip())
}


def fill_docstring(function: Function) -> Function:
    """Insert the shared descriptions into the docstring of `function`.

    `{model}` becomes the entry for `model`, and so on. `{options}` becomes the entries for all of
    the function's keyword-only parameters that have one.
    """
    option_entries = [
        _ENTRY_BY_NAME[name]
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name in _ENTRY_BY_NAME
    ]
    template = inspect.getdoc(function) or ""  # python -OO removes docstrings
    function.__doc__ = template.format(options="\n".join(option_entries), **_ENTRY_BY_NAME)
    return function
