"""The XGBoost releases that changed what a saved model predicts.

A document is read with the semantics of its own `version`. The installed release is a reference
for it only if no change between the two affects that model.
"""

from collections.abc import Callable

from treec.errors import UnavailableError, import_optional
from treec.frontend.libraries import Version, check_saved_version, format_version, parse_version
from treec.frontend.readers.xgboost import versions
from treec.frontend.readers.xgboost.document import Document
from treec.frontend.readers.xgboost.versions import NEWEST_KNOWN

_OLDEST_REFERENCE = (3, 2)

MIN_BASE_SCORE = 1e-6  # in the releases that clip the base score
CLIPPED_LOG_OBJECTIVES = ("count:poisson", "reg:tweedie")
LOGISTIC_OBJECTIVES = ("binary:logistic", "reg:logistic")


def is_base_score_added_last(document: Document) -> bool:
    """Return whether the saving release adds the base score after summing the trees."""
    if document.is_dart:
        return document.version < versions.DART_SUMS_FROM_BASE_SCORE
    return document.version < versions.SUMS_FROM_BASE_SCORE


def is_dart_rounded_through_base(document: Document) -> bool:
    """Return whether in-place prediction adds and subtracts the base score at each dart leaf."""
    wrapper = document.wrapper
    is_dart_in_place = bool(document.is_dart and wrapper and wrapper.predicts_in_place)
    return is_dart_in_place and document.version < versions.DART_USES_TREE_PREDICTOR


def _is_classifier_with_objective(document: Document, objective: str) -> bool:
    wrapper = document.wrapper
    return bool(wrapper and wrapper.is_classifier and document.objective == objective)


def _has_extreme_base_score(document: Document) -> bool:
    scores = document.base_score
    if document.objective in LOGISTIC_OBJECTIVES:
        return bool(((scores < MIN_BASE_SCORE) | (scores > 1 - MIN_BASE_SCORE)).any())
    return False


def _has_non_ascii_categories(document: Document) -> bool:
    columns = document.categories.values()
    return any(not str(category).isascii() for column in columns for category in column)


def _has_missing_with_categories(document: Document) -> bool:
    wrapper = document.wrapper
    category_counts = map(len, document.categories.values())
    return wrapper is not None and any(wrapper.missing in range(count) for count in category_counts)


def _has_unseen_code_rule(document: Document) -> bool:
    has_categorical_splits = any(tree.category_sets for tree in document.trees)
    return has_categorical_splits and document.version >= versions.DEFAULTS_UNSEEN_CODES


def _has_extended_vector_leaves(document: Document) -> bool:
    return any(tree.category_sets and tree.value.shape[1] > 1 for tree in document.trees)


# Each change's release, its description, and a predicate for the models that it affects.
_CHANGES: list[tuple[Version, str, Callable[[Document], object]]] = [
    (versions.SUMS_FROM_BASE_SCORE, "the order of summation", lambda document: True),
    (
        versions.LOGITRAW_BASE_IS_MARGIN,
        "the base score of binary:logitraw",
        lambda document: document.objective == "binary:logitraw",
    ),
    (
        versions.DART_SUMS_FROM_BASE_SCORE,
        "the order of summation",
        lambda document: document.is_dart,
    ),
    (
        versions.STORES_PARALLEL_TREE_COUNT,
        "the number of trees per round",
        lambda document: document.wrapper and document.parallel_tree_count > 1,
    ),
    (versions.SENDS_UNSEEN_CODES_LEFT, "unseen category codes", _has_unseen_code_rule),
    (versions.CLIPS_LOGIT_BASE, "a base score near 0 or 1", _has_extreme_base_score),
    (
        versions.DART_USES_TREE_PREDICTOR,
        "dart",
        lambda document: (
            document.is_dart
            and (document.wrapper or document.version >= versions.DART_USES_TREE_PREDICTOR)
        ),
    ),
    (
        versions.STORES_WEIGHTS_IN_MODEL,
        "the storage of dart's weights",
        lambda document: document.is_dart and document.version >= versions.STORES_WEIGHTS_IN_MODEL,
    ),
    (versions.STORES_UTF8_CATEGORIES, "categories that are not ASCII", _has_non_ascii_categories),
    (
        versions.SORTS_QUANTILES,
        "the order of quantiles",
        lambda document: document.objective == "reg:quantileerror" and len(document.base_score) > 1,
    ),
    (versions.EXTENDS_VECTOR_LEAVES, "vector leaves", _has_extended_vector_leaves),
    (
        versions.CLIPS_LOG_BASE,
        "a base score near 0",
        lambda document: (
            document.objective in CLIPPED_LOG_OBJECTIVES
            and document.base_score.min() < MIN_BASE_SCORE
        ),
    ),
    (
        versions.LOGITRAW_PROBA_IS_SIGMOID,
        "predict_proba of binary:logitraw",
        lambda document: _is_classifier_with_objective(document, "binary:logitraw"),
    ),
    (
        versions.MISSING_SKIPS_CATEGORIES,
        "`missing` in categorical columns",
        _has_missing_with_categories,
    ),
]


def get_installed_version() -> Version:
    return parse_version(import_optional("xgboost", "xgboost").__version__)


def check_known_version(version: Version) -> None:
    """Reject a newer release unless it is installed, since only the self-check can validate it."""
    if version <= NEWEST_KNOWN:
        return
    try:
        installed = get_installed_version()
    except UnavailableError:
        installed = None
    check_saved_version("XGBoost", version, NEWEST_KNOWN, installed)


def require_equivalent_release(document: Document) -> None:
    """Raise UnavailableError unless the installed release predicts as the saving one did."""
    saved, installed = document.version, get_installed_version()
    if saved[:2] != installed[:2] and not _OLDEST_REFERENCE <= installed[:2] <= NEWEST_KNOWN[:2]:
        raise create_unavailable_error(saved, "may predict differently")
    for version, description, is_affected in _CHANGES:
        if (saved >= version) != (installed >= version) and is_affected(document):
            raise create_unavailable_error(saved, f"differs in {description}")


def create_unavailable_error(saved: Version, reason: str) -> UnavailableError:
    version, installed = format_version(saved), format_version(get_installed_version())
    return UnavailableError(
        f"The model was saved by XGBoost {version}, and the installed {installed} {reason}. "
        f"It compiles as {version} predicts. To verify it, run: pip install xgboost=={version}"
    )
