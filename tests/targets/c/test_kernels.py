"""Every C kernel is bit-exact with the source model on every SIMD path."""

import functools
import platform
import subprocess

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__
from sklearn import ensemble, tree
from support.checks import assert_exact, require_executable
from support.paths import SUPPORT_DIRECTORY
from support.toolchains import require_toolchain

import treec
from treec.driver import build_ir
from treec.options import Options
from treec.targets.c import tables

ROW_COUNTS = (0, 1, 2, 7, 50, 511, 512, 513, 1100)
STRICT_FLAGS = "-std=c99 -Wall -Wextra -pedantic -Werror"
SANITIZER_FLAGS = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
SIMD_PATHS = {  # compiler flags, and numpy's name for the required CPU feature
    "portable": ("-Dmodel_PORTABLE", None),
    "baseline": ("", None),
    "avx2": ("-march=x86-64-v3", "AVX2"),
    "avx512": ("-march=x86-64-v4", "AVX512_SKX"),
    "avx512vbmi": ("-march=icelake-server", "AVX512_ICL"),
}
RUNNABLE_PATHS = [
    simd_path
    for simd_path, (_, cpu_feature) in SIMD_PATHS.items()
    if not cpu_feature or __cpu_features__[cpu_feature]
]


def _define_hgb(
    leaf_count,
    iteration_count=12,
    estimator_class=ensemble.HistGradientBoostingRegressor,
    **options,
):
    return lambda: estimator_class(
        max_iter=iteration_count, max_leaf_nodes=leaf_count, min_samples_leaf=2, **options
    )


def _define_forest(tree_count, estimator_class=ensemble.RandomForestRegressor, **options):
    return lambda: estimator_class(tree_count, random_state=0, **options)


def _define_booster(module, class_name, **options):
    return lambda: getattr(pytest.importorskip(module), class_name)(**options)


_CATBOOST_OPTIONS = {
    "iterations": 24,
    "verbose": 0,
    "allow_writing_files": False,
    "thread_count": 1,
}
# Each value: a model factory, the column count, the dtype, and the kernel constants that must be
# nonzero (or, with a leading "!", zero).
KERNELS = {
    "sliced": (_define_hgb(31, 60), 6, "float64", "IS_BIT_SLICED MIN_BLOCK_ROWS_SIMD !IS_FACTORED"),
    "sliced, 64 leaves": (_define_hgb(64), 6, "float32", "IS_BIT_SLICED"),
    "sliced, 200 leaves": (_define_hgb(200), 6, "float64", "IS_BIT_SLICED"),
    "sliced, wide rows": (_define_hgb(31, 100), 70, "float32", "IS_BIT_SLICED"),
    "swept, 40 columns": (_define_hgb(16, 150, max_bins=60), 40, "float32", "MIN_BLOCK_ROWS_SIMD"),
    "sliced, sets": (
        _define_hgb(31, 60, categorical_features=[0, 1]),
        6, "float64", "HAS_SETS MIN_BLOCK_ROWS_SIMD",
    ),
    "sliced, many ranks": (
        _define_forest(200, ensemble.ExtraTreesRegressor, max_depth=4),
        4, "float64", "MIN_BLOCK_ROWS_SIMD",
    ),
    "sliced, classes": (
        _define_hgb(8, estimator_class=ensemble.HistGradientBoostingClassifier),
        6, "float32", "IS_BIT_SLICED",
    ),
    "sliced, vector leaves": (
        _define_forest(20, ensemble.RandomForestClassifier, max_depth=5),
        6, "float64", "IS_BIT_SLICED",
    ),
    "sliced, float32 sums": (
        _define_booster("xgboost", "XGBRegressor", n_estimators=15, n_jobs=1),
        6, "float32", "IS_BIT_SLICED",
    ),
    "factored": (
        _define_forest(200, ensemble.ExtraTreesRegressor, max_depth=8), 6, "float32", "IS_FACTORED",
    ),
    "symmetric": (
        _define_booster("catboost", "CatBoostRegressor", **_CATBOOST_OPTIONS),
        6, "float32", "IS_SYMMETRIC",
    ),
    "walked by bits": (
        lambda: tree.DecisionTreeRegressor(max_depth=9),
        20, "float64", "!IS_BIT_SLICED COMPARES_BITS",
    ),
    "walked by ranks": (
        _define_forest(30), 3, "float64", "!IS_BIT_SLICED !COMPARES_BITS IS_UNBALANCED",
    ),
    "walked, vector leaves": (
        _define_forest(9, ensemble.ExtraTreesClassifier),
        20, "float32", "!IS_BIT_SLICED COMPARES_BITS IS_UNBALANCED",
    ),
    "walked, sets": (
        _define_hgb(400, 5, categorical_features=[0, 1]), 6, "float64", "!IS_BIT_SLICED HAS_SETS",
    ),
}  # fmt: skip
CORE_KERNELS = ("sliced, sets", "symmetric", "walked by ranks")
every_kernel = pytest.mark.parametrize(
    "kernel",
    [
        pytest.param(name, marks=[] if name in CORE_KERNELS else pytest.mark.full)
        for name in KERNELS
    ],
)


def predict_raw_scores(model, X):
    for method in ("decision_function", "predict_proba"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    return model.predict(X)


@functools.cache
def fit_kernel_case(kernel):
    """Return the model, X with NaN and infinities, the raw scores, and the invalid row mask."""
    create_model, column_count, dtype, _ = KERNELS[kernel]
    rng = np.random.default_rng(0)
    model = create_model()
    X = rng.normal(size=(3500, column_count)).astype(dtype)
    X[:, :2] = rng.integers(40, size=(len(X), 2))
    y = np.sin(X).sum(axis=1) + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.03] = np.nan
    if "Classifier" in repr(model):
        y = np.digitize(y, [-1, 1])
    model.fit(X[:2400], y[:2400])
    X = X[2400:]
    X[1::50, -1], X[7::50, 2] = np.inf, -np.inf
    accepts_infinity = not hasattr(model, "criterion")
    invalid_row_mask = np.isinf(X).any(axis=1) & (not accepts_infinity)
    valid_scores = predict_raw_scores(model, X[~invalid_row_mask]).reshape(
        (~invalid_row_mask).sum(), -1
    )
    scores = np.full((len(X), valid_scores.shape[1]), np.nan)
    scores[~invalid_row_mask] = valid_scores
    return model, X, scores, invalid_row_mask


def assert_bit_exact(kernel, directory, compiler, flags, emulator=()):
    model, X, scores, invalid_row_mask = fit_kernel_case(kernel)
    treec.compile(model, "c", optimize="speed", example=X).save(directory)
    size_flags = f"-DCOLUMNS={X.shape[1]} -DSCORES={scores.shape[1]} -I."
    driver_path = SUPPORT_DIRECTORY / "batches.c"
    build_command = [
        require_executable(compiler),
        *f"{flags} {size_flags}".split(),
        driver_path,
        "model.c",
        "-lm",
    ]
    require_toolchain(*build_command)
    process = subprocess.run(build_command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    input_bytes = b"".join(X[:row_count].tobytes() for row_count in ROW_COUNTS)
    process = subprocess.run(
        [*emulator, directory / "a.out", *map(str, ROW_COUNTS)],
        input=input_bytes,
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr.decode()
    output = process.stdout
    for row_count in ROW_COUNTS:
        actual = np.frombuffer(output, count=scores[:row_count].size).reshape(
            scores[:row_count].shape
        )
        np.testing.assert_array_equal(actual, scores[:row_count])
        statuses = np.array(list(output[actual.nbytes :][:row_count]))
        np.testing.assert_array_equal(statuses != 0, invalid_row_mask[:row_count])
        output = output[actual.nbytes + row_count :]


@every_kernel
def test_expected_kernel_is_selected(kernel):
    model, X, *_ = fit_kernel_case(kernel)
    constants = tables.lower(build_ir(model, Options(example=X))).tables.constants
    for constant in KERNELS[kernel][-1].split():
        is_expected = not constant.startswith("!")
        assert bool(constants.get(constant.lstrip("!"))) == is_expected, constant
    assert_exact(model, "c", optimize="speed", example=X)


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.full)])
@pytest.mark.parametrize("simd_path", RUNNABLE_PATHS)
@every_kernel
def test_every_simd_path_is_bit_exact(kernel, simd_path, compiler, tmp_path):
    assert_bit_exact(kernel, tmp_path, compiler, f"{STRICT_FLAGS} -O2 {SIMD_PATHS[simd_path][0]}")


@every_kernel
def test_avx512vbmi_path_compiles_on_any_x86_host(kernel, tmp_path):
    if platform.machine() != "x86_64":
        pytest.skip("The compiler is not for x86-64.")
    model, X, *_ = fit_kernel_case(kernel)
    treec.compile(model, "c", optimize="speed", example=X).save(tmp_path)
    flags = [*STRICT_FLAGS.split(), SIMD_PATHS["avx512vbmi"][0]]
    require_toolchain("gcc", *flags, "-fsyntax-only")
    subprocess.run(
        [require_executable("gcc"), *flags, "-fsyntax-only", tmp_path / "model.c"], check=True
    )


@every_kernel
def test_neon_path_is_bit_exact(kernel, tmp_path):
    if platform.machine() in ("aarch64", "arm64"):
        assert_bit_exact(kernel, tmp_path, "cc", f"{STRICT_FLAGS} -O2")
    else:
        emulator = [require_executable("qemu-aarch64")]
        flags = f"{STRICT_FLAGS} -O2 -static"
        assert_bit_exact(kernel, tmp_path, "aarch64-linux-gnu-gcc", flags, emulator)


@pytest.mark.full
@pytest.mark.parametrize("simd_path", RUNNABLE_PATHS)
@every_kernel
def test_sanitizers_report_no_errors(kernel, simd_path, tmp_path):
    assert_bit_exact(kernel, tmp_path, "clang", f"{SANITIZER_FLAGS} {SIMD_PATHS[simd_path][0]}")


@pytest.mark.full
@every_kernel
def test_fused_multiply_add_is_bit_exact(kernel, tmp_path):
    assert_bit_exact(
        kernel, tmp_path, "gcc", f"-O3 -ffp-contract=fast {SIMD_PATHS[RUNNABLE_PATHS[-1]][0]}"
    )
