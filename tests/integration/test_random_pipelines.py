"""Random pipelines, options and rows. TREEC_EXAMPLES sets the example count of the full run."""

import inspect
import os
import re
import warnings

import numpy as np
import pytest
from hypothesis import given, note, reject, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor
from support.checks import ENGINES, assert_exact
from support.models import make_numeric_data
from support.pipeline_strategies import (
    CONTEXT_DEPENDENT_OPTIONS,
    ESTIMATOR_CLASSES,
    ESTIMATOR_OPTION_VALUES,
    PipelineCase,
)

import treec
from treec.frontend import known_options, registry

registry.import_readers()

# The rejections that docs/models.md lists. Any other rejection is a bug.
REJECTION_PATTERN = re.compile(
    "copy=False|passthrough=False|multiplies float32 logits|transformer_weights would|stored zero|"
    r"cannot fold \w+ over|missing_values=pd\.NA|back and forth|saw different classes|"
    "members do not predict|has no decision_function|rejects every value|strings reach|"
    "only one class|cannot invert the transformer, PowerTransformer|float32 columns"
)
MIN_ACCEPTED_FRACTION = 0.8
# These options control fitting or output names, and `predict` never reads them.
FIT_ONLY_OPTIONS = """
    aggressive_elimination check_inverse cv error_score factor feature_name_combiner
    flatten_transform importance_getter max_resources max_samples memory min_resources n_candidates
    n_iter n_jobs norm_order oob_score param_distributions param_grid pre_dispatch random_state
    resource return_train_score scoring shuffle store_cv_results subsample tol transform_input
    validation_fraction verbose verbose_feature_names_out warm_start n_iter_no_change criterion
""".split()
SEPARATELY_TESTED_OPTIONS = ["inv_kw_args", "prefit", "refit"]  # in test_sklearn_options.py
SUPPORTED_SKLEARN_CLASSES = [
    key.split(".")[1] for key in registry.MODELS | registry.STEPS if key.startswith("sklearn.")
]


def check_pipeline(random, engine, outcomes):
    case = PipelineCase(random)
    note(f"{case.model!r}\n{case.rows!r}")
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            case.model.fit(case.X.copy(), case.y).predict(case.X.copy())
    except Exception:
        reject()  # the library rejects this combination of options and data
    try:
        assert_exact(case.model, engine, case.rows, probes=200)
    except treec.TreecError as error:
        assert REJECTION_PATTERN.search(str(error)), error
        outcomes.append(False)
    else:
        outcomes.append(True)


def check_pipelines(example_count, use_true_random, engines):
    outcomes = []

    @settings(max_examples=example_count)
    @given(st.randoms(use_true_random=use_true_random), st.sampled_from(engines))
    def check_example(random, engine):
        check_pipeline(random, engine, outcomes)

    check_example()
    assert len(outcomes) >= example_count / 2
    assert np.mean(outcomes) >= MIN_ACCEPTED_FRACTION


def test_python_matches_source_on_random_pipelines():
    check_pipelines(40, False, ["python"])


@pytest.mark.full
def test_every_target_matches_source_on_random_pipelines():
    check_pipelines(int(os.environ.get("TREEC_EXAMPLES", 120)), True, list(ENGINES))


@pytest.mark.parametrize("class_name", SUPPORTED_SKLEARN_CLASSES)
def test_every_option_is_known_and_tested(class_name):
    assert not known_options.find_unknown_options(ESTIMATOR_CLASSES[class_name])
    covered_options = {
        *ESTIMATOR_OPTION_VALUES.get(class_name, ()),
        *CONTEXT_DEPENDENT_OPTIONS,
        *FIT_ONLY_OPTIONS,
        *SEPARATELY_TESTED_OPTIONS,
    }
    assert set(inspect.signature(ESTIMATOR_CLASSES[class_name]).parameters) <= covered_options


def test_unknown_option_is_rejected_by_name(monkeypatch):
    monkeypatch.setattr(
        known_options, "find_unknown_options", lambda estimator_class: {"ccp_alpha": 0.0}
    )
    assert treec.compile(
        DecisionTreeRegressor(max_depth=2).fit(*make_numeric_data()), "python"
    ).files
    with pytest.raises(treec.TreecError, match="does not know the option ccp_alpha"):
        treec.compile(DecisionTreeRegressor(ccp_alpha=0.1).fit(*make_numeric_data()), "python")
