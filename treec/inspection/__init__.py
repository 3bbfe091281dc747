"""`treec inspect` and `treec explain`: text and figures that describe a model, from its IR."""

from treec.inspection.explanation import Explanation, explain
from treec.inspection.overview import inspect
from treec.inspection.views import Inspection

__all__ = ["Explanation", "Inspection", "explain", "inspect"]
