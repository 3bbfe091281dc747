"""Choose parameters by cross-validation on the training rows: `--tune` and `--prune`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import (
    accuracy_score,
    balanced_accuracy_score,
    mean_absolute_error,
    root_mean_squared_error,
)
from sklearn.model_selection import KFold, ParameterGrid, StratifiedKFold

from treec.errors import InvalidOptionError, summarize_error
from treec.training.estimators import find_parameter_name
from treec.training.settings import TrainingSettings
from treec.utils.option_names import format_option
from treec.utils.progress import show_progress

_MAX_ALPHAS = 40
# Simpler values come first, and win a tie.
_GRIDS: dict[str, dict[str, list[Any]]] = {
    "tree": {
        "criterion": ["gini", "entropy"],
        "max_depth": [2, 3, 4, 5, 6, 8, 10, 14, None],
        "min_samples_leaf": [50, 20, 10, 5, 1],
    },
    "forest": {
        "max_depth": [6, 12, None],
        "max_features": ["sqrt", 0.5],
        "min_samples_leaf": [5, 1],
    },
    "boosting": {
        "learning_rate": [0.03, 0.1, 0.3],
        "max_leaves": [7, 31],
        "min_samples_leaf": [20, 5],
    },
}


@dataclass(frozen=True)
class ParameterSearch:
    encoder: Any  # cloned and fitted again for each fold
    X: pd.DataFrame
    y: pd.Series
    settings: TrainingSettings
    progress: bool

    def tune_estimator(self, estimator: Any) -> dict[str, Any]:
        """Grid-search the parameters that the user did not set, and return the search's results."""
        grid = {
            option if option == "learning_rate" else find_parameter_name(estimator, option): values
            for option, values in _GRIDS[self.settings.model].items()
            if getattr(self.settings, option, None) is None
        }
        if not is_classifier(estimator):
            grid.pop("criterion", None)
        return self._select_best_candidate("Tuning", estimator, list(ParameterGrid(grid)))

    def prune_estimator(self, estimator: Any) -> dict[str, Any]:
        """Set the best `ccp_alpha` on the cost-complexity path, and return the search's results."""
        X_encoded, y = clone(self.encoder).fit_transform(self.X), self.y.to_numpy()
        with _translate_fit_errors():
            path = estimator.cost_complexity_pruning_path(X_encoded, y)
        path_alphas = np.unique(path.ccp_alphas.clip(0))
        # Each subtree is best over a range of alphas, so try the middle of the range.
        midpoints = np.sqrt(path_alphas[:-1] * path_alphas[1:])
        alphas = np.append(midpoints, path_alphas[-1] * 1.001)[::-1]
        if len(alphas) > _MAX_ALPHAS:  # small trees differ most from each other
            ranks = np.unique(np.geomspace(1, len(alphas), _MAX_ALPHAS).round()).astype(int)
            alphas = alphas[ranks - 1]
        results = self._select_best_candidate(
            "Pruning", estimator, [{"ccp_alpha": alpha} for alpha in alphas.tolist()]
        )
        for candidate in results["candidates"]:
            pruned = clone(estimator).set_params(ccp_alpha=candidate["ccp_alpha"])
            candidate["leaves"] = int(fit_estimator(pruned, X_encoded, y).get_n_leaves())
        return results

    def _select_best_candidate(
        self, title: str, estimator: Any, candidates: Sequence[dict[str, Any]]
    ) -> dict[str, Any]:
        """Set the candidate with the best mean cross-validation score on `estimator`."""
        metric, compute_score, sign = _select_metric(estimator)
        folds = self._split_folds(is_classifier(estimator))
        scores = np.empty((len(folds), len(candidates)))
        y = self.y.to_numpy()
        with show_progress(title, self.progress) as set_progress, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "y_pred contains classes|A single label")
            for fold, (train_indices, test_indices) in enumerate(folds):
                encoder = clone(self.encoder)
                X_train = encoder.fit_transform(self.X.iloc[train_indices])
                X_test = encoder.transform(self.X.iloc[test_indices])
                for index, candidate in enumerate(candidates):
                    unfitted = clone(estimator).set_params(**candidate)
                    fitted = fit_estimator(unfitted, X_train, y[train_indices])
                    scores[fold, index] = compute_score(y[test_indices], fitted.predict(X_test))
                    set_progress((fold * len(candidates) + index + 1) / scores.size)
        mean_scores = scores.mean(axis=0)
        best_index = int(np.argmax(sign * mean_scores))
        estimator.set_params(**candidates[best_index])
        return {
            "metric": metric,
            "folds": len(folds),
            "chosen": candidates[best_index],
            "score": float(mean_scores[best_index]),
            "candidates": [
                {**candidate, "score": score}
                for candidate, score in zip(candidates, mean_scores.tolist(), strict=True)
            ],
        }

    def _split_folds(self, is_classification: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        fold_count = self.settings.folds
        if len(self.y) < 2 * fold_count:
            raise InvalidOptionError(
                f"{len(self.y)} training rows are too few for {fold_count} folds. Lower "
                f"{format_option('folds')}."
            )
        can_stratify = is_classification and self.y.value_counts().max() >= fold_count
        splitter_class = StratifiedKFold if can_stratify else KFold
        splitter = splitter_class(fold_count, shuffle=True, random_state=self.settings.seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return list(splitter.split(self.X, self.y))


def _select_metric(estimator: Any) -> tuple[str, Any, int]:
    """Return the metric's name, its function, and 1 if higher is better or else -1."""
    parameters = estimator.get_params()
    if not is_classifier(estimator):
        is_absolute = "absolute_error" in (parameters.get("criterion"), parameters.get("loss"))
        if is_absolute:
            return "MAE", mean_absolute_error, -1
        return "RMSE", root_mean_squared_error, -1
    # Plain accuracy would undo what class weights are meant to do.
    if parameters["class_weight"] is None:
        return "accuracy", accuracy_score, 1
    return "balanced accuracy", balanced_accuracy_score, 1


def fit_estimator(estimator: Any, X_encoded: np.ndarray, y: np.ndarray) -> Any:
    weights = estimator.get_params().get("class_weight")
    with _translate_fit_errors():
        if not isinstance(weights, dict):
            return estimator.fit(X_encoded, y)
        # Boosting keys its weights by class index, so give every estimator `sample_weight`.
        estimator.set_params(class_weight=None)
        estimator.fit(X_encoded, y, sample_weight=[weights[label] for label in y.tolist()])
        return estimator.set_params(class_weight=weights)


@contextmanager
def _translate_fit_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            yield
    except ValueError as error:
        cause = summarize_error(error)
        raise InvalidOptionError(
            f"scikit-learn cannot fit the model: {cause}. Change the options."
        ) from None
