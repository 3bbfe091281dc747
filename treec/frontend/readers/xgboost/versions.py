"""The first XGBoost release with each behavior that affects predictions."""

NEWEST_KNOWN = (3, 5, 1)

SUMS_FROM_BASE_SCORE = (1, 3)  # before, the base score was added after the trees
LOGITRAW_BASE_IS_MARGIN = (1, 3, 1)
DART_SUMS_FROM_BASE_SCORE = (1, 4)
STORES_PARALLEL_TREE_COUNT = (1, 6)
CLASSIFIES_WITH_SOFTMAX = (1, 6)  # before, XGBClassifier misinterpreted multi:softmax outputs
DEFAULTS_UNSEEN_CODES = (1, 6)
SENDS_UNSEEN_CODES_LEFT = (1, 7, 3)
CLIPS_LOGIT_BASE = (3, 2)
DART_USES_TREE_PREDICTOR = (3, 3)
STORES_WEIGHTS_IN_MODEL = (3, 4)
STORES_UTF8_CATEGORIES = (3, 4)  # before, the offsets counted characters instead of bytes
SORTS_QUANTILES = (3, 4)
EXTENDS_VECTOR_LEAVES = (3, 4)  # to categorical splits and dart
CLIPS_LOG_BASE = (3, 5)
LOGITRAW_PROBA_IS_SIGMOID = (3, 5)
MISSING_SKIPS_CATEGORIES = (3, 5, 1)
