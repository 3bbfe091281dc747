"""Wrappers for scikit-learn's private functions.

Each wrapper imports on use, so a rename upstream fails one feature and not every model.
"""

from typing import Any

import sklearn

from treec.errors import UnavailableError


def get_output_container(step: Any) -> str:
    """Return what `set_output` selects for `step`: "default", "pandas" or "polars"."""
    try:
        from sklearn.utils._set_output import _auto_wrap_is_configured, _get_output_config
    except ImportError:
        step_config = getattr(step, "_sklearn_output_config", {})
        container = step_config.get("transform", sklearn.get_config()["transform_output"])
        if container == "default":
            return "default"
        raise UnavailableError(
            f"treec cannot read set_output(transform={container!r}) with scikit-learn "
            f"{sklearn.__version__}. Upgrade treec, or refit without set_output."
        ) from None
    if not _auto_wrap_is_configured(step):
        return "default"
    return str(_get_output_config("transform", step)["dense"])
