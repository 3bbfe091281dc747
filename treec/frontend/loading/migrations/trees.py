"""Migrations of trees, forests and gradient boosting."""

import functools
from typing import Any

import numpy as np
from scipy import sparse
from sklearn._loss import HalfSquaredError
from sklearn.ensemble import IsolationForest
from sklearn.utils import check_array

from treec.frontend.loading.migrations.base import override_methods, register_migration
from treec.frontend.readers.sklearn import Release
from treec.frontend.readers.sklearn.boosting import LABELS_FROM_PROBA_ATTRIBUTE
from treec.frontend.registry import iter_nested_objects

_TREE_CLASSIFIERS = ("DecisionTreeClassifier", "ExtraTreeClassifier")
_TREES = (*_TREE_CLASSIFIERS, "DecisionTreeRegressor", "ExtraTreeRegressor")
_FORESTS = (
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
)
_HIST_BOOSTERS = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
# From these releases until 1.10, an extra tree accepted NaN only with splitter="random".
_NAN_NEEDS_RANDOM_SPLITTER_SINCE = {"ExtraTreeClassifier": (1, 6), "ExtraTreeRegressor": (1, 7)}


def _get_tags_without_nan(self: Any) -> Any:
    tags = super(type(self), self).__sklearn_tags__()
    tags.input_tags.allow_nan = False
    return tags


def _disallow_nan(estimator: Any, **methods: Any) -> None:
    """Clear the `allow_nan` tag of `estimator` and override `methods`, unless already done."""
    if type(estimator).__sklearn_tags__ is not _get_tags_without_nan:
        override_methods(estimator, __sklearn_tags__=_get_tags_without_nan, **methods)


def _has_nan_support(estimator: Any, splitter: str, release: Release) -> bool:
    splitters = ("best", "random") if release >= (1, 6) else ("best",)
    return splitter in splitters and estimator.criterion != "absolute_error"


@register_migration((1, 4), *_TREE_CLASSIFIERS)
def _normalize_class_counts(tree: Any, release: Release) -> str | None:
    """Convert `tree_.value` from class counts to class fractions."""
    if not hasattr(tree, "tree_"):
        return None
    for output, class_count in enumerate(tree.tree_.n_classes):
        counts = tree.tree_.value[:, output, :class_count].copy()
        totals = counts.sum(axis=1, keepdims=True)
        fractions = counts / np.where(totals == 0, 1, totals)
        if (fractions.argmax(axis=1) != counts.argmax(axis=1)).any():
            return "tree_.value held class counts, two of which round to the same fraction"
        tree.tree_.value[:, output, :class_count] = fractions
    return None


@register_migration((1, 9), *_TREES)
def _restore_tree_nan_check(tree: Any, release: Release) -> None:
    if not _has_nan_support(tree, tree.splitter, release) or tree.monotonic_cst is not None:
        _disallow_nan(tree)
    elif release < _NAN_NEEDS_RANDOM_SPLITTER_SINCE.get(type(tree).__name__, ()):
        tree.splitter = "random"


@register_migration((1, 10), *_TREES)
def _migrate_tree_without_categories(tree: Any, release: Release) -> None:
    if hasattr(tree, "tree_"):
        vars(tree).setdefault("is_categorical_", None)
    if type(tree).__name__.startswith("Extra") and tree.splitter != "random":
        _disallow_nan(tree)


@register_migration((1, 9), *_FORESTS)
def _restore_forest_nan_check(forest: Any, release: Release) -> None:
    splitter = "random" if type(forest).__name__.startswith("Extra") else "best"
    if release < (1, 4) or not _has_nan_support(forest, splitter, release):
        _disallow_nan(forest)
        for tree in getattr(forest, "estimators_", ()):
            _disallow_nan(tree)


def _score_finite_samples(self: Any, X: Any) -> Any:
    check_array(X, accept_sparse="csr", dtype=np.float32)
    return super(type(self), self).score_samples(X)


@register_migration((1, 6), "IsolationForest")
def _restore_isolation_forest_nan_check(forest: Any, release: Release) -> None:
    _disallow_nan(forest, score_samples=_score_finite_samples)


def _score_sparse_nan_as_infinity(self: Any, X: Any) -> Any:
    """Score with sparse NaN replaced by infinity, which goes right as NaN did before 1.10."""
    if sparse.issparse(X):
        X = X.tocsr(copy=True)
        X.data = np.where(np.isnan(X.data), np.inf, X.data)
    return IsolationForest.score_samples(self, X)


@register_migration((1, 10), "IsolationForest")
def _restore_sparse_nan_routing(forest: Any, release: Release) -> None:
    if release >= (1, 6):  # earlier releases rejected NaN
        override_methods(forest, score_samples=_score_sparse_nan_as_infinity)


def _predict_most_probable_class(self: Any, X: Any) -> Any:
    return self.classes_[self.predict_proba(X).argmax(axis=1)]


@register_migration((1, 4), "GradientBoostingClassifier")
@register_migration((1, 5), "HistGradientBoostingClassifier")
def _restore_labels_from_proba(booster: Any, release: Release) -> str | None:
    if type(booster).__name__ not in _HIST_BOOSTERS or len(getattr(booster, "classes_", ())) != 2:
        return "predict chose labels by rounded probabilities, not by raw scores"
    override_methods(
        booster, predict=_predict_most_probable_class, **{LABELS_FROM_PROBA_ATTRIBUTE: True}
    )
    return None


@register_migration((1, 4), "GradientBoostingRegressor")
def _replace_legacy_loss(booster: Any, release: Release) -> None:
    if hasattr(booster, "estimators_"):
        booster._loss = HalfSquaredError()  # each legacy regression loss had the identity link
        booster.n_trees_per_iteration_ = 1


@register_migration((1, 8), "GradientBoostingClassifier")
def _check_prior_clipping(booster: Any, release: Release) -> str | None:
    init = getattr(booster, "init_", None)
    priors = getattr(init, "class_prior_", np.ones(1))
    predicts_one_class = getattr(init, "strategy", None) in ("constant", "most_frequent")
    if priors.min() < np.finfo(np.float32).eps or predicts_one_class:
        return "a class prior near zero in init_ was clipped at a different bound"
    return None


@register_migration((1, 4), *_HIST_BOOSTERS)
def _migrate_booster_without_preprocessor(booster: Any, release: Release) -> str | None:
    booster._preprocessor = None
    if getattr(booster, "is_categorical_", None) is not None:
        return "categorical_features were read as raw integer codes"
    return None


@register_migration((1, 6), *_HIST_BOOSTERS)
def _rename_force_all_finite(booster: Any, release: Release) -> None:
    for nested in iter_nested_objects(getattr(booster, "_preprocessor", None)):
        if isinstance(nested, functools.partial) and "force_all_finite" in nested.keywords:
            nested.keywords["ensure_all_finite"] = nested.keywords.pop("force_all_finite")
