"""`treec train`: fit a scikit-learn Pipeline to a table, and report on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from treec.data.rows import Rows
from treec.driver import build_ir
from treec.errors import InvalidDataError
from treec.frontend.trained_pipeline import FIRST_STEP
from treec.options import Options, TableOptions, check_keywords
from treec.training import estimators
from treec.training.dataset import Dataset, prepare_dataset
from treec.training.report import format_report
from treec.training.scores import score_classification, score_regression
from treec.training.search import ParameterSearch, fit_estimator
from treec.training.settings import TrainingSettings
from treec.utils.atomic_write import PathLike, open_atomic, select_paths
from treec.utils.formatting import format_count
from treec.utils.option_names import format_option

_SIGNATURE_SEARCH_BYTES = 512  # a saved Pipeline has its first step's name within this prefix


@dataclass(frozen=True, repr=False)
class Training:
    """The result of `treec.train`. Printing it shows the report.

    Attributes
    ----------
    model : sklearn.pipeline.Pipeline
        The fitted encoder and estimator.
    report : dict
        The report as plain values, as `treec train --json` prints it.
    X_test : pandas.DataFrame
        The held-out rows, in the form that `model` takes.
    y_test : pandas.Series
        The labels of the held-out rows.
    """

    model: Pipeline
    report: dict[str, Any]
    X_test: pd.DataFrame
    y_test: pd.Series
    _input_paths: tuple[Path, ...] = ()
    _overridable_columns: frozenset[str] = frozenset()  # excluded, but `use` would keep them

    def __repr__(self) -> str:
        return format_report(self.report, self._overridable_columns)

    def save(self, path: PathLike) -> None:
        """Write `model` to `path` with joblib. `path` must not be the training data."""
        with open_atomic(path, self._input_paths) as file:
            joblib.dump(self.model, file)


def is_trained_pipeline_file(path: Path) -> bool:
    """Return whether `treec train` wrote the file at `path`."""
    try:
        with path.open("rb") as file:
            return FIRST_STEP.encode() in file.read(_SIGNATURE_SEARCH_BYTES)
    except OSError:
        return False


@check_keywords
def train(
    data: Any,
    label: str,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    use: Sequence[str] = (),
    text: Sequence[str] = (),
    model: str = "tree",
    criterion: str | None = None,
    max_depth: int | None = None,
    max_leaves: int | None = None,
    min_samples_leaf: int | None = None,
    min_samples_split: int | None = None,
    max_features: str | float | None = None,
    splitter: str | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    trees: int | None = None,
    test_size: float = 0.25,
    seed: int = 0,
    tune: bool = False,
    prune: bool = False,
    folds: int = 5,
    progress: bool = False,
    decimal: str | None = None,
    na: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    strip: bool = False,
) -> Training:
    """Fit a scikit-learn Pipeline that predicts the column `label` of a table.

    Parameters
    ----------
    data : path or DataFrame
        A CSV, TSV, xlsx or Parquet file, or a pandas, Polars or Arrow table with named columns.
    label : str
        The column to predict.
    task : {"classification", "regression"}, optional
        By default, inferred from the values of `label`.
    drop : str or sequence of str, default=()
        Columns to exclude.
    use : str or sequence of str, default=()
        Columns to keep although they look like identifiers or dates.
    text : str or sequence of str, default=()
        Columns in which every non-empty value is a category, even "12" or "NA".
    model : {"tree", "forest", "boosting"}, default="tree"
        A decision tree, a random forest or histogram gradient boosting.
    criterion : {"gini", "entropy", "squared_error", "absolute_error"}, optional
        The split criterion, or the loss of a boosted regressor.
    max_depth : int, optional
        The maximum depth of a tree, or 0 for no limit. For `model="tree"` without `max_leaves` or
        `prune`, the default is 5, or more for many classes.
    max_leaves : int, optional
        The maximum number of leaves in a tree.
    min_samples_leaf : int, optional
        The minimum number of rows in a leaf.
    min_samples_split : int, optional
        The minimum number of rows in a node that is split. Not for boosting.
    max_features : {"sqrt", "log2", "all"}, int or float, optional
        The number or fraction of the encoded columns that are tried at each split.
    splitter : {"best", "random"}, optional
        The split strategy, for `model="tree"`.
    class_weight : str or mapping, optional
        "balanced", a mapping from class to weight, or a string like "yes=4,no=1".
    trees : int, optional
        The number of trees in a forest, or of boosting rounds. The default is 100.
    test_size : float, default=0.25
        The fraction of the rows to hold out, or 0 for none.
    seed : int, default=0
        The random seed for the test split, the folds and the estimator.
    tune : bool, default=False
        Whether to run a cross-validated grid search over the parameters that are not set.
    prune : bool, default=False
        Whether to choose `ccp_alpha` by cross-validation, for `model="tree"`.
    folds : int, default=5
        The number of cross-validation folds for `tune` and `prune`.
    progress : bool, default=False
        Whether to show a progress bar for `tune` and `prune`, if standard error is a terminal.
    decimal : {".", ","}, optional
        The decimal mark of a text file. By default, inferred from the numbers.
    na : str or sequence of str, default=()
        Strings that mean a missing value in a file, besides pandas' defaults.
    sheet : str, optional
        The sheet of a workbook. The default is the widest visible sheet.
    encoding : str, optional
        The encoding of a text file. The default is UTF-8.
    strip : bool, default=False
        Whether to remove the whitespace around a file's values, and skip its empty rows.

    Returns
    -------
    Training
        The fitted Pipeline, the report and the held-out rows.
    """
    settings = TrainingSettings.from_options(
        task=task,
        drop=drop,
        use=use,
        text=text,
        model=model,
        criterion=criterion,
        max_depth=max_depth,
        max_leaves=max_leaves,
        min_samples_leaf=min_samples_leaf,
        min_samples_split=min_samples_split,
        max_features=max_features,
        splitter=splitter,
        class_weight=class_weight,
        trees=trees,
        test_size=test_size,
        seed=seed,
        tune=tune,
        prune=prune,
        folds=folds,
    )
    rows = Rows.from_data(data, TableOptions(decimal, na, sheet, encoding, strip))
    dataset = prepare_dataset(rows, label, settings)
    return _fit_and_evaluate(dataset, settings, progress, select_paths(data))


def _fit_and_evaluate(
    dataset: Dataset, settings: TrainingSettings, progress: bool, input_paths: tuple[Path, ...]
) -> Training:
    train_indices, test_indices = _split_rows(dataset, settings)
    X, y = dataset.X.iloc[train_indices], dataset.y.iloc[train_indices]
    encoder = estimators.build_encoder(X, dataset.categorical_columns)
    X_encoded = encoder.fit_transform(X)
    estimator = estimators.build_estimator(settings, dataset.task, dataset.y, X_encoded.shape[1])
    search = ParameterSearch(encoder, X, y, settings, progress)
    tuning = search.tune_estimator(estimator) if settings.tune else None
    pruning = search.prune_estimator(estimator) if settings.prune else None
    pipeline = estimators.build_pipeline(encoder, fit_estimator(estimator, X_encoded, y.to_numpy()))

    X_test, y_test = dataset.X.iloc[test_indices], dataset.y.iloc[test_indices]
    train_labels = y.to_numpy(), estimator.predict(X_encoded)
    test_labels = (y_test.to_numpy(), pipeline.predict(X_test)) if len(test_indices) else None
    compute_scores = score_classification if dataset.task == "classification" else score_regression
    forest = build_ir(pipeline, Options()).forest
    depth = len(forest.nodes_by_depth) - 1
    notes = dataset.notes + [
        f"Pooled the rarest categories of {name!r}."
        for name in dataset.categorical_columns
        if X[name].nunique(dropna=False) >= estimators.MAX_CATEGORIES
    ]
    if settings.max_depth is None and not tuning and depth == estimator.max_depth:
        notes.append(f"Stopped at depth {depth}. --max-depth or --tune changes that.")
    report = {
        "task": dataset.task,
        "label": dataset.y.name,
        "estimator": type(estimator).__name__,
        "rows": {"train": len(train_indices), "test": len(test_indices)},
        "columns": _summarize_columns(dataset),
        "size": {"trees": len(forest.roots), "leaves": len(forest.leaves), "depth": depth},
        **compute_scores(train_labels, test_labels),
        "parameters": estimators.get_reported_parameters(estimator),
        "tuning": tuning,
        "pruning": pruning,
        "notes": notes,
    }
    overridable = [name for name, item in dataset.exclusions.items() if item.is_overridable]
    return Training(pipeline, report, X_test, y_test, input_paths, frozenset(overridable))


def _summarize_columns(dataset: Dataset) -> dict[str, Any]:
    missing_counts = dataset.X.isna().sum()
    return {
        "numeric": dataset.X.columns.difference(dataset.categorical_columns, sort=False).tolist(),
        "text": dataset.categorical_columns,
        "gaps": missing_counts[missing_counts > 0].to_dict(),
        "left_out": {name: exclusion.reason for name, exclusion in dataset.exclusions.items()},
    }


def _split_rows(dataset: Dataset, settings: TrainingSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return the train and test row indices, stratified if every class has enough rows."""
    indices = np.arange(len(dataset.y))
    test_count = ceil(settings.test_size * len(indices))
    train_count = len(indices) - test_count
    if train_count < 2:
        raise InvalidDataError(
            f"{format_count(len(indices), 'row')} leave too few to train on. Add rows, or lower "
            f"{format_option('test_size')}."
        )
    if not test_count:
        return indices, indices[:0]
    class_counts = dataset.y.value_counts()
    can_stratify = (
        dataset.task == "classification"
        and class_counts.min() > 1
        and len(class_counts) <= min(test_count, train_count)
    )
    stratify = dataset.y if can_stratify else None
    train_indices, test_indices = train_test_split(
        indices, test_size=test_count, random_state=settings.seed, stratify=stratify
    )
    return train_indices, test_indices
