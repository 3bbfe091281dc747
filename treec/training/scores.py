"""Score a fitted model, and a baseline that predicts a constant."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics

LabelPair = tuple[np.ndarray, np.ndarray]  # y_true and y_pred


def score_classification(train: LabelPair, test: LabelPair | None) -> dict[str, Any]:
    """Return the report's scores. The per-class ones are for `test`, or `train` without it."""
    classes = np.unique(np.concatenate([pair[0] for pair in (train, test) if pair]))
    train_classes, class_counts = np.unique(train[0], return_counts=True)
    majority_class = train_classes.tolist()[class_counts.argmax()]

    def compute_metrics(pair: LabelPair) -> dict[str, float]:
        matrix = _compute_confusion_matrix(pair, classes)
        is_present = matrix.sum(axis=0) + matrix.sum(axis=1) > 0
        macro_f1 = _compute_class_metrics(matrix)["f1"][is_present].mean()
        return {"accuracy": float(matrix.trace() / matrix.sum()), "macro_f1": float(macro_f1)}

    matrix = _compute_confusion_matrix(test or train, classes)
    class_metrics = _compute_class_metrics(matrix)
    return {
        **_score_with_baseline(compute_metrics, train, test, majority_class),
        "classes": classes.tolist(),
        "confusion": matrix.tolist(),
        "per_class": [
            {"class": label, **{name: values[i].item() for name, values in class_metrics.items()}}
            for i, label in enumerate(classes.tolist())
        ],
    }


def _compute_confusion_matrix(pair: LabelPair, classes: np.ndarray) -> np.ndarray:
    true_indices, predicted_indices = (np.searchsorted(classes, labels) for labels in pair)
    class_count = len(classes)
    counts = np.bincount(true_indices * class_count + predicted_indices, minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def _compute_class_metrics(confusion_matrix: np.ndarray) -> dict[str, np.ndarray]:
    true_positives = confusion_matrix.diagonal()
    support, predicted_counts = confusion_matrix.sum(axis=1), confusion_matrix.sum(axis=0)
    return {
        "precision": true_positives / np.maximum(predicted_counts, 1),
        "recall": true_positives / np.maximum(support, 1),
        "f1": 2 * true_positives / np.maximum(support + predicted_counts, 1),
        "rows": support,
    }


def score_regression(train: LabelPair, test: LabelPair | None) -> dict[str, Any]:
    return _score_with_baseline(_compute_regression_metrics, train, test, float(train[0].mean()))


def _compute_regression_metrics(pair: LabelPair) -> dict[str, float | None]:
    y_true, y_pred = pair
    return {
        "rmse": float(metrics.root_mean_squared_error(y_true, y_pred)),
        "mae": float(metrics.mean_absolute_error(y_true, y_pred)),
        "r2": float(metrics.r2_score(y_true, y_pred)) if np.ptp(y_true) else None,
    }


def _score_with_baseline(
    compute_metrics: Callable[[LabelPair], dict[str, Any]],
    train: LabelPair,
    test: LabelPair | None,
    baseline_prediction: Any,
) -> dict[str, Any]:
    y_true, _ = test or train
    y_baseline = np.full(len(y_true), baseline_prediction, dtype=y_true.dtype)
    return {
        "scores": {
            "train": compute_metrics(train),
            "test": compute_metrics(test) if test else None,
            "baseline": compute_metrics((y_true, y_baseline)),
        },
        "baseline_prediction": baseline_prediction,
    }
