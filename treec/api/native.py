"""`treec.native`: load a model's C kernel behind scikit-learn's prediction methods."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from treec.api.lazy_driver import build_ir, load_estimator
from treec.options import ScoringOptions, check_keywords, collect_options
from treec.runtime.predictor import Predictor
from treec.utils.docstrings import fill_docstring


@check_keywords
@fill_docstring
def native(
    model: Any,
    threads: int = 1,
    on_invalid: str = "raise",
    *,
    example: Any = None,
    input_dtype: DTypeLike | None = None,
    columns: Sequence[str] = (),
    category_columns: Sequence[str] = (),
    missing: float | None = None,
    from_step: str | None = None,
    trust: bool = False,
    decimal: str | None = None,
    na: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    strip: bool | None = None,
) -> Predictor:
    """Build a model's C kernel for this machine, and load it as a predictor.

    Parameters
    ----------
    {model}
    threads : int, default=1
        The maximum number of threads among which a large batch is split.
    {on_invalid}
    {options}

    Returns
    -------
    Predictor
        An object with the source model's prediction methods. It is thread-safe and picklable.
    """
    options = collect_options(locals())
    scoring_options = ScoringOptions(threads, on_invalid)
    return Predictor(load_estimator(model, options), options, scoring_options, build_ir)
