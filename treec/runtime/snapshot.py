"""A frozen copy of an estimator, which later calls of `fit` or `set_params` do not affect."""

import io
import pickle
from types import FunctionType
from typing import Any

from treec.errors import UnsupportedModelError, summarize_error

_PICKLE_ERRORS = (pickle.PicklingError, AttributeError, TypeError)


class Snapshot:
    """Holds pickled bytes, since `copy.deepcopy` drops a LightGBM Booster's best iteration.

    Classes and functions are held by reference, so that lambdas and local classes work too.
    """

    def __init__(self, estimator: Any) -> None:
        self._references: list[Any] | bytes = []
        self._pickle_error = ""
        references = self._references
        file = io.BytesIO()

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if not isinstance(value, type | FunctionType):
                    return None
                references.append(value)
                return len(references) - 1

        try:
            Pickler(file, pickle.HIGHEST_PROTOCOL).dump(estimator)
        except _PICKLE_ERRORS as error:
            self._pickle_error = summarize_error(error)
        self._content = file.getvalue()

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the references separately, so that a worker imports their modules on demand."""
        if isinstance(self._references, bytes):
            return vars(self)
        try:
            return vars(self) | {"_references": pickle.dumps(self._references)}
        except _PICKLE_ERRORS as error:
            return {"_references": b"", "_content": b"", "_pickle_error": summarize_error(error)}

    def load_estimator(self) -> Any:
        """Return a new copy of the estimator."""
        if self._pickle_error:
            raise UnsupportedModelError(
                "These rows need another build of the model, and its estimator could not be "
                f"copied ({self._pickle_error}). Create the predictor with such rows as example=."
            )
        references = self._references
        references = pickle.loads(references) if isinstance(references, bytes) else references

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> Any:
                return references[index]

        return Unpickler(io.BytesIO(self._content)).load()
