"""Resolve the classes and functions that a model file names, through an allow-list.

The list contains the classes that have a reader, and the helpers that restore their state. Any
other name resolves to a `Placeholder`. That is harmless for an object that only took part in
fitting, such as a scorer, and raises an error that names the object if `predict` needs it.
"""

import importlib
import operator
from collections.abc import Container
from typing import Any

from treec.errors import UnavailableError
from treec.frontend.libraries import PICKLE_SUBSTITUTES
from treec.frontend.placeholder import Placeholder
from treec.frontend.registry import DECLARATIONS, PICKLE_ALLOWLIST, format_class_key
from treec.utils.option_names import format_option

_NUMPY_SCALARS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_LOSSES = (
    "AbsoluteError ExponentialLoss HalfBinomialLoss HalfGammaLoss HalfMultinomialLoss "
    "HalfPoissonLoss HalfSquaredError HalfTweedieLoss HalfTweedieLossIdentity HuberLoss PinballLoss"
)
_PUBLIC_MODULES = {
    f"sklearn.{name}"
    for name in (
        "compose decomposition ensemble feature_selection frozen impute model_selection pipeline "
        "preprocessing random_projection tree"
    ).split()
}
_SAMPLER_MODULES = tuple(
    f"imblearn.{name}" for name in "base combine over_sampling under_sampling".split()
)
# Pickle protocols 0 to 2 store the Python 2 names.
_PYTHON_2_BUILTINS = {"long": "int", "unicode": "str", "xrange": "range"}
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_DISTRIBUTION_NAMES = {"imblearn": "imbalanced-learn"}
# Module → the names in it that are needed to restore fitted state.
_ALLOWED_HELPERS = {
    "_codecs": "encode",
    "builtins": "bool bytearray bytes complex dict float frozenset int list object range set "
    "slice str",
    "collections": "OrderedDict defaultdict",
    "copyreg": "_reconstructor",
    "functools": "partial",
    "numpy": f"dtype ndarray object_ str_ {_NUMPY_SCALARS}",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy._core.numeric": "_frombuffer",
    "numpy.random._generator": "Generator",
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64 PCG64DXSM",
    "numpy.random._philox": "Philox",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random._sfc64": "SFC64",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "pandas": "Index NA RangeIndex StringDtype",
    "pandas._libs.arrays": "__pyx_unpickle_NDArrayBacked",
    "pandas._libs.missing": "NA",
    "pandas.arrays": "ArrowStringArray StringArray",
    "pandas.core.indexes.base": "Index _new_Index",
    "pyarrow.lib": "_restore_array py_buffer type_for_alias",
    "sklearn._loss.link": "HalfLogitLink IdentityLink Interval LogitLink LogLink MultinomialLogit",
    "sklearn._loss.loss": _LOSSES,
    "sklearn.dummy": "DummyClassifier DummyRegressor",
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils.validation": "check_array",
}


def get_trust_hint() -> str:
    return f"If you trust the file, add {format_option('trust', True)}."


class NameResolver:
    """Resolves the names in one file.

    `supported_classes` contains "package.Class" for each class that has a reader.
    """

    def __init__(self, supported_classes: Container[str], trust: bool) -> None:
        self.trust = trust
        self.is_from_numpy_1 = False
        self._supported_classes = supported_classes
        self._placeholders: dict[tuple[str, str], type[Placeholder]] = {}

    def resolve_name(self, module: str, name: str) -> Any:
        """Return the object `module.name` if it is allowed, or else a placeholder class."""
        self.is_from_numpy_1 |= module.startswith("numpy.core.")
        module, name = _normalize_name(module, name)
        allowlists = (_ALLOWED_HELPERS, PICKLE_ALLOWLIST)
        if any(name in allowlist.get(module, "").split() for allowlist in allowlists):
            return _import_allowed_object(module, name)
        if format_class_key(module, name) in self._supported_classes:
            public_class = _import_public_class(module, name)
            if public_class is not None:
                return public_class
        for declared in DECLARATIONS:
            if _get_module_and_name(declared) == (module, name):
                return declared
        if not self.trust:
            hint = f"treec runs no code that a file names. {get_trust_hint()}"
            return self._get_placeholder(module, name, hint)
        try:
            return _import_object(module, name)
        except (AttributeError, ImportError):
            return self._get_placeholder(module, name, "Run treec where that can be imported.")

    def finish_loading(self) -> None:
        """Make each later call of a placeholder raise `UntrustedModelError`."""
        for placeholder in self._placeholders.values():
            placeholder.is_loading = False

    def _get_placeholder(self, module: str, name: str, hint: str) -> type[Placeholder]:
        if (module, name) not in self._placeholders:
            namespace: dict[str, Any] = {"__module__": module}
            if module.startswith(_SAMPLER_MODULES):
                namespace["fit_resample"] = None  # a Pipeline skips a step with this attribute
            placeholder: type[Placeholder] = type(name, (Placeholder,), namespace)
            placeholder.qualified_name = f"{module}.{name}"
            placeholder.hint = hint
            self._placeholders[module, name] = placeholder
        return self._placeholders[module, name]


def _normalize_name(module: str, name: str) -> tuple[str, str]:
    """Translate a name from Python 2 or numpy 1 to its current form."""
    if module == "__builtin__":
        name = _PYTHON_2_BUILTINS.get(name, name)
    return _PYTHON_2_MODULES.get(module, module.replace("numpy.core", "numpy._core")), name


def _get_module_and_name(definition: Any) -> tuple[str | None, str | None]:
    name = getattr(definition, "__qualname__", getattr(definition, "__name__", None))
    return getattr(definition, "__module__", None), name


def _import_object(module: str, name: str) -> Any:
    return operator.attrgetter(name)(importlib.import_module(module))


def _import_allowed_object(module: str, name: str) -> Any:
    try:
        if module in PICKLE_SUBSTITUTES:
            return PICKLE_SUBSTITUTES[module](_import_object(module, name))
        return _import_object(module, name)
    except ModuleNotFoundError:
        package = module.partition(".")[0]
        distribution = _DISTRIBUTION_NAMES.get(package, package)
        raise UnavailableError(
            f"The model needs {distribution}, which is not installed. "
            f"Run: pip install {distribution}"
        ) from None


def _import_public_class(module: str, name: str) -> type | None:
    """Import a class from its public module, so that a file cannot choose what is imported."""
    public_module = ".".join(module.split(".")[:2])
    if public_module not in _PUBLIC_MODULES:
        return None
    attribute = getattr(importlib.import_module(public_module), name, None)
    return attribute if isinstance(attribute, type) else None
