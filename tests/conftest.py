import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Pytest rewrites only the modules that are imported after this call.
pytest.register_assert_rewrite("support")

from support.library_versions import excludes_installed_release  # noqa: E402

# A thread pool in each xdist worker would oversubscribe the CPU.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the whole matrix and the slow checks")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    items[:] = [item for item in items if not is_for_other_release(item)]


def is_for_other_release(item):
    """Return whether a `requires` marker of `item` excludes the installed release.

    A test whose library is not installed stays selected, and is skipped.
    """
    markers = item.iter_markers("requires")
    return any(
        excludes_installed_release(specifier) for marker in markers for specifier in marker.args
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def use_temporary_cache(tmp_path_factory):
    os.environ["TREEC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data_directory():
    if not os.environ.get("TREEC_DATA"):
        pytest.skip("TREEC_DATA is not set to the directory of public data sets")
    return Path(os.environ["TREEC_DATA"])
