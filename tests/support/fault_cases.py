"""Known bugs of tree exporters, each with a model and input rows that expose it.

A case is a function that returns a fitted model and rows. Its name describes the bug, and is the
key that `build_case` takes.
"""

import functools
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier as GBC
from sklearn.ensemble import GradientBoostingRegressor as GBR
from sklearn.ensemble import HistGradientBoostingClassifier as HGBC
from sklearn.ensemble import HistGradientBoostingRegressor as HGBR
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from support.models_catboost import make_catboost_classifier as CatClassifier
from support.models_catboost import make_catboost_regressor as CatRegressor

NAN, INF = np.nan, np.inf
TreeRegressor = functools.partial(DecisionTreeRegressor, random_state=0)
TreeClassifier = functools.partial(DecisionTreeClassifier, random_state=0)
ForestClassifier = functools.partial(RandomForestClassifier, random_state=0)
LIGHTGBM_PARAMS = {
    "n_estimators": 3,
    "min_child_samples": 1,
    "min_data_in_bin": 1,
    "verbose": -1,
    "n_jobs": 1,
}
XGBOOST_PARAMS = {"n_estimators": 3, "max_depth": 3, "min_child_weight": 0, "n_jobs": 1}
REGRESSORS = {
    "tree": TreeRegressor,
    "gb": functools.partial(GBR, n_estimators=3),
    "hgb": functools.partial(HGBR, max_iter=3, min_samples_leaf=1),
    "lightgbm": functools.partial(LGBMRegressor, **LIGHTGBM_PARAMS),
    "xgboost": functools.partial(XGBRegressor, **XGBOOST_PARAMS),
    "catboost": functools.partial(CatRegressor, iterations=3),
}
CLASSIFIERS = {
    "gb": functools.partial(GBC, n_estimators=1),
    "hgb": functools.partial(HGBC, max_iter=1),
    "lightgbm": functools.partial(LGBMClassifier, **{**LIGHTGBM_PARAMS, "n_estimators": 1}),
    "xgboost": functools.partial(XGBClassifier, **{**XGBOOST_PARAMS, "n_estimators": 1}),
    "catboost": functools.partial(CatClassifier, iterations=1),
}
REGRESSORS_WITH_NAN_SUPPORT = [name for name in REGRESSORS if name != "gb"]
CASES = {}
CORE_CASES = set()  # Run on every target without --full. Other cases then run on Python only.
SLOW_CASES = set()  # Run only with --full.


def register_case(*variants, slow=False):
    """Return a decorator that adds a function to CASES, once for each of `variants`.

    The case name is the function's name, followed by "-variant". The first variant is a core case,
    unless `slow` is set.
    """

    def add_case(function):
        for index, variant in enumerate(variants or [None]):
            if variants:
                name = f"{function.__name__}-{variant}"
                CASES[name] = functools.partial(function, variant)
            else:
                name = function.__name__
                CASES[name] = function
            if slow:
                SLOW_CASES.add(name)
            elif index == 0:
                CORE_CASES.add(name)
        return function

    return add_case


def build_column(*values):
    return np.array(values, dtype=float)[:, None]


def draw_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def build_scaled_tree():
    return make_pipeline(StandardScaler(), TreeRegressor())


@register_case()
def input_not_rounded_to_float32():
    model = TreeRegressor().fit(build_column(0.1, 0.2), [0, 1])
    assert model.tree_.threshold[0] > 0.15 and model.predict([[0.15]]) == 1
    return model, build_column(0.15)


@register_case(1_700_000_000, 2**24)
def rounded_where_it_must_not_be(start):
    X = start + build_column(*range(64))
    return REGRESSORS["hgb"]().fit(X, X[:, 0] % 2), X


@register_case("float32", "mixed")
def fitted_on_float32(dtype_variant):
    X = pd.DataFrame(draw_noise(600, 2).round(2) + 7, columns=["a", "b"], dtype=np.float32)
    if dtype_variant == "mixed":
        X = X.assign(count=np.arange(600) % 5)
    return build_scaled_tree().fit(X[:200], draw_noise(200)), X


@register_case(1.0, 1e-30, 1e30)
def too_few_digits(scale):
    X = scale * build_column(1.000001, 1.000002, 1.000003, 1.000004)
    model = REGRESSORS["hgb"]().fit(X, [0, 1, 0, 2])
    assert len(set(model.predict(X))) == 3
    return model, X


@register_case()
def too_few_digits_in_float32():
    X = build_column(1.000001, 1.000002)
    return TreeClassifier().fit(X, [0, 1]), X


@register_case("xgboost", "tree", "gb", "hgb", "lightgbm", "catboost")
def less_for_less_or_equal(library):
    return REGRESSORS[library]().fit(build_column(0, 2, 0, 2), [0, 1, 0, 1]), build_column(0, 1, 2)


@register_case()
def scaler_undone_by_algebra():
    X = (1e6 + 3 * draw_noise(900, 1)).round(2)
    return build_scaled_tree().fit(X[:200], draw_noise(200, seed=1)), X


@register_case("xgboost", "gb", "lightgbm", "catboost", slow=True)
def sum_drifts(library):
    X = draw_noise(200, 3)
    round_params = {"iterations" if library == "catboost" else "n_estimators": 1000}
    depth_params = {"depth" if library == "catboost" else "max_depth": 2}
    return REGRESSORS[library](**round_params, **depth_params).fit(
        X, 1e6 + 30 * draw_noise(200, seed=1)
    ), X[:80]


@register_case(*REGRESSORS_WITH_NAN_SUPPORT)
def learned_direction_of_gaps(library):
    X = np.tile(build_column(1, 2, 3, 4, NAN), (4, 2))
    X[:10, 0], X[10:, 1] = 0, 0
    y = [*[0, 0, 5, 5, 5] * 2, *[9, 9, 2, 2, 9] * 2]
    return REGRESSORS[library]().fit(X, y), np.vstack([X, [[NAN, NAN]]])


@register_case("lightgbm", *(name for name in REGRESSORS if name != "lightgbm"))
def gaps_only_after_training(library):
    X = build_column(-3, -2, -1, 1, 2, 3, 4, 5)
    return REGRESSORS[library]().fit(X, X[:, 0] ** 2 + X[:, 0]), build_column(NAN, 0)


@register_case()
def zero_as_missing():
    X = build_column(-2, -1, 0, 0, 1, 2, NAN)
    model = REGRESSORS["lightgbm"](zero_as_missing=True).fit(X, [1, 1, 9, 9, 1, 9, 9])
    assert model.predict(build_column(1e-40)) != model.predict(build_column(1e-30))
    return model, build_column(0, -0.0, 1e-40, -1e-40, 1e-30, -1e-30, NAN)


@register_case()
def a_marker_for_missing():
    model = REGRESSORS["xgboost"](missing=-999).fit(build_column(-999, 1, 2, 3), [9, 0, 0, 9])
    assert model.predict(build_column(-999)) != model.predict(build_column(-998))
    return model, build_column(-999, -999.00001, -998, -1000, NAN)


@register_case(1, 0)
def sparse_zeros_are_missing(sparse_threshold):
    row_indices = np.arange(240)
    X = pd.DataFrame({"shop": [f"s{n}" for n in row_indices % 30], "change": row_indices % 7 - 3.0})
    preprocessor = make_column_transformer(
        (OneHotEncoder(), ["shop"]), remainder="passthrough", sparse_threshold=sparse_threshold
    )
    y = 3 * (row_indices % 30 == 4) + 2 * (X.change == 0) + (X.change > 1)
    return make_pipeline(preprocessor, REGRESSORS["xgboost"]()).fit(X, y), X


@register_case(*REGRESSORS_WITH_NAN_SUPPORT)
def infinite_threshold(library):
    X = build_column(1, 2, 3, NAN, NAN, NAN)
    float32_max = np.finfo(np.float32).max
    model = REGRESSORS[library]().fit(X, np.isnan(X[:, 0]) * 1.0)
    return model, build_column(NAN, float32_max, -float32_max, 1e39, -1e39, INF, -INF)


@register_case("lightgbm", "hgb", "xgboost", "catboost")
def a_set_read_as_a_cut(library):
    codes = np.arange(700) % 70
    categories = [f"level {code}" for code in codes]
    X = pd.DataFrame({"x": draw_noise(700), "kind": pd.Categorical(categories)})
    categorical_params = {
        "lightgbm": {"min_data_per_group": 1, "cat_smooth": 1},
        "xgboost": {"enable_categorical": True},
        "catboost": {"cat_features": ["kind"]},
    }
    model = REGRESSORS[library](**categorical_params.get(library, {})).fit(
        X, (codes % 3 == 0) * 1.0
    )
    assert model.predict(X[:3]).argmax() == 0 == model.predict(X[3:6]).argmax()
    return model, X[:72].assign(kind=pd.Categorical([*categories[:70], "unseen", None]))


@register_case("lightgbm", "xgboost")
def odd_category_codes(library):
    X = build_column(*range(6)).repeat(10, axis=0)
    if library == "lightgbm":
        model = REGRESSORS[library](categorical_column=[0], min_data_per_group=1, cat_smooth=1)
    else:
        model = REGRESSORS[library](enable_categorical=True, feature_types=["c"])
    codes = build_column(
        0, NAN, -1, -0.5, 0.7, 3.99999999, 5, 31, 32, 5000, 2**24, 2**32, 2**32 + 3
    )
    return model.fit(X, X[:, 0] % 3 == 0), codes


@register_case()
def an_encoders_special_codes():
    def build_frame(*values):
        return pd.DataFrame({"kind": pd.Series(values, dtype=object)})

    encoder = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-7, encoded_missing_value=99
    )
    model = make_pipeline(encoder, TreeRegressor()).fit(
        build_frame("a", "b", "nan", NAN), [1, 2, 3, 4]
    )
    return model, build_frame("a", NAN, "nan", "None", "new")


@register_case()
def names_rewritten_or_colliding():
    names = ["a.b", "a_b", "A_B", "select", "class", "int", "1st", "年龄", "收入", 'it\'s "x"']
    names += ["back\\slash", "two\nlines", "*/", "n" * 63 + "1", "n" * 63 + "2", "row", "sums"]
    X = pd.DataFrame(np.eye(len(names)), columns=names)
    X.loc[len(X)] = 0.0
    return TreeRegressor().fit(X, [*2.0 ** np.arange(len(names)), 0]), X


@register_case()
def votes_for_mean_probabilities():
    X = draw_noise(300, 3)
    model = ForestClassifier(3, max_depth=2).fit(X, draw_noise(300, seed=1) + X[:, 0] / 3 > 0)
    votes = sum(tree.predict(X) for tree in model.estimators_)
    assert ((votes >= 2) != model.predict(X)).any()
    return model, X


@register_case(2, 3)
def ties(class_count):
    X = draw_noise(400, 3)
    labels = np.random.default_rng(0).integers(class_count, size=40)
    model = ForestClassifier({2: 10, 3: 9}[class_count]).fit(X[:40], labels)
    is_tied = np.ptp(model.predict_proba(X), axis=1) == 0
    assert is_tied.any()
    return model, X[is_tied]


@register_case("gb", "hgb", "lightgbm", "xgboost", "catboost")
def a_raw_score_of_zero(library):
    X = build_column(0, 0, 1, 1)
    model = CLASSIFIERS[library]().fit(X, [0, 1, 0, 1])
    assert (model.predict_proba(X) == 0.5).all()
    return model, X


LABELS = {
    "scattered": [7, -1, 300],
    "bool": [False, True, True],
    "digits": ["10", "9", "10"],
    "quoted": ["it's", 'caf\u00e9 "x"', "\\"],
}


@register_case(*LABELS)
def index_for_label(label_type):
    return TreeClassifier().fit(build_column(0, 1, 2), LABELS[label_type]), build_column(0, 1, 2)


@register_case("tree", "xgboost", "catboost")
def only_the_first_output(library):
    X = build_column(*range(8))
    params = {}
    if library == "catboost":
        params = {"loss_function": "MultiRMSE", "allow_const_label": True}
    model = REGRESSORS[library](**params)
    return model.fit(X, np.c_[X, -X, 100 + 0 * X]), X


@register_case("xgboost", "gb", "hgb", "lightgbm", "catboost")
def base_score_of_two_classes(library):
    X = draw_noise(200, 2)
    return CLASSIFIERS[library]().fit(X, np.argsort(np.argsort(X[:, 0])) < 10), X[:40]


@register_case("xgboost", "gb", "hgb", "lightgbm", "catboost")
def base_score_of_three_classes(library):
    X = draw_noise(200, 2)
    return CLASSIFIERS[library]().fit(X, np.digitize(X[:, 0], [1, 1.7])), X[:40]


COUNT_PARAMS = {
    "xgboost": {"objective": "count:poisson"},
    "lightgbm": {"objective": "poisson"},
    "hgb": {"loss": "poisson"},
    "gb": {"init": "zero"},
}


@register_case(*COUNT_PARAMS)
def base_score_of_counts(library):
    X = draw_noise(100, 2)
    return REGRESSORS[library](**COUNT_PARAMS[library]).fit(X, (3000 + 90 * X[:, 0]).round()), X[
        :40
    ]


# The model fixtures in support.models cover the other losses.
LINK_MODELS = {
    "logistic-regressor": XGBRegressor(objective="reg:logistic", **XGBOOST_PARAMS),
    "sigmoid": LGBMRegressor(objective="binary", sigmoid=0.3, **LIGHTGBM_PARAMS),
    "reg_sqrt": LGBMRegressor(reg_sqrt=True, **LIGHTGBM_PARAMS),
    "exponential": GBC(loss="exponential", n_estimators=2),
    "logitraw": XGBClassifier(objective="binary:logitraw", **XGBOOST_PARAMS),
}


@register_case(*LINK_MODELS)
def link_guessed_from_the_class(link):
    X = draw_noise(60, 2)
    return LINK_MODELS[link].fit(X, X[:, 0] if link == "reg_sqrt" else (X[:, 0] > 0) * 1), X


@register_case("tree", "gb", "hgb", "lightgbm", "xgboost")
def a_constant_target(library):
    return REGRESSORS[library]().fit(build_column(1, 2, 3), [2.5] * 3), build_column(0, 2)


@register_case("one-row", "one-class", "bare-leaves")
def no_split_at_all(variant):
    X, y = {
        "one-row": ([1], [3]),
        "one-class": ([1, 2], [3, 3]),
        "bare-leaves": ([1, 2, 3], [0, 0, 1]),
    }[variant]
    model = ForestClassifier(8).fit(build_column(*X), y)
    assert min(tree.tree_.node_count for tree in model.estimators_) == 1
    return model, build_column(0, 2.5, 9)


@register_case()
def minus_two_taken_for_a_leaf():
    model = TreeRegressor().fit(build_column(-3, -1), [0, 1])
    assert model.tree_.threshold[0] == -2
    return model, build_column(-3, -2, -1)


@register_case()
def a_set_of_thousands_of_levels():
    codes = np.arange(12_000) % 6000
    model = REGRESSORS["xgboost"](
        n_estimators=1,
        max_depth=1,
        enable_categorical=True,
        feature_types=["c"],
        max_cat_threshold=9999,
        max_cat_to_onehot=1,
    )
    model.fit(build_column(*codes), codes % 2)
    assert len(set(model.predict(build_column(*range(0, 6000, 2))))) == 1
    return model, build_column(*range(0, 6100, 7))


@register_case("all-positive", "far-below-zero")
def one_sided_margins(variant):
    X = draw_noise(80, 2)
    model = GBC(init="zero", n_estimators=2, max_depth=2).fit(X, X[:, 0] + X[:, 1] > 0)
    for stage in model.estimators_[:, 0]:
        values = stage.tree_.value
        values[:] = np.abs(values) if variant == "all-positive" else values - 100
    margins = model.decision_function(X)
    if variant == "all-positive":
        assert margins.min() > 0
    else:
        assert margins.max() < -19
    return model, X


@register_case(5000, 1200, slow=True)
def stumps(tree_count):
    X = draw_noise(60, 3)
    return GBR(n_estimators=tree_count, max_depth=1, learning_rate=0.01).fit(
        X, draw_noise(60, seed=1)
    ), X


@register_case(slow=True)
def a_chain_1500_deep():
    X = np.eye(1501)[:, :-1]
    model = TreeRegressor().fit(X, np.arange(1501.0))
    assert model.get_depth() == 1500
    return model, X[::100]


@register_case()
def a_deep_tree_behind_an_imputer_and_an_encoder():
    X = pd.DataFrame({"kind": [f"k{n}" for n in range(31)] + [NAN], "x": [NAN, *[1.0] * 31]})
    categorical_steps = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder())
    preprocessor = make_column_transformer((categorical_steps, ["kind"]), (SimpleImputer(), ["x"]))
    model = make_pipeline(preprocessor, TreeRegressor()).fit(X, np.arange(32.0))
    assert model[-1].get_depth() >= 30
    return model, X


@register_case()
def a_split_on_column_299():
    X = np.zeros((2, 300))
    X[1, 299] = 1
    return TreeRegressor().fit(X, [0, 1]), X


@register_case()
def leaves_of_every_size():
    X = np.random.default_rng(0).integers(40, size=(60, 2)) * 1.0
    model = GBR(n_estimators=200, max_depth=1).fit(X, draw_noise(60))
    for magnitude, stage in zip(np.logspace(-12, 9, 200), model.estimators_[:, 0], strict=True):
        stage.tree_.value[:] *= magnitude / np.abs(stage.tree_.value).max()
    return model, X


@functools.cache
def build_case(name):
    """Return the fitted model and the input rows of the case called `name`."""
    with warnings.catch_warnings(action="ignore"):
        return CASES[name]()


def enumerate_tree_shapes(leaf_count):
    """Return every binary tree with `leaf_count` leaves, as nested pairs. A leaf is None."""
    if leaf_count == 1:
        return [None]
    return [
        (left, right)
        for left_count in range(1, leaf_count)
        for left in enumerate_tree_shapes(left_count)
        for right in enumerate_tree_shapes(leaf_count - left_count)
    ]


def fit_tree_of_shape(shape, rng):
    """Return a regression tree with the structure `shape` and random leaf values.

    Column i holds the branch taken at depth i, so the fit has no choice of split.
    """
    paths, stack = [], [(shape, ())]
    while stack:
        node, path = stack.pop()
        if node is None:
            paths.append(path)
        else:
            stack += [(child, (*path, branch)) for branch, child in enumerate(node)]
    X = np.array([[*path, *[0] * (4 - len(path))] for path in paths], dtype=float)
    # In the target, the branch at each depth outweighs all deeper branches.
    tree = TreeRegressor().fit(X, X @ 100.0 ** -np.arange(4))
    tree.tree_.value[:] = rng.normal(size=tree.tree_.value.shape)
    assert sorted(tree.decision_path(X).sum(axis=1).flat) == sorted(len(path) + 1 for path in paths)
    return tree
