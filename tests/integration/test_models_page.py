"""docs/models.md lists exactly the classes in the registries, and its examples run."""

import re

import pytest
from support.paths import ROOT

from treec.frontend.readers.sklearn import functions, stacking, transformed_target
from treec.frontend.registry import ADAPTERS, DECLARATIONS, FORMATS, MODELS, STEPS, import_readers

import_readers()

PAGE = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")


def get_section(title):
    return re.search(rf"^#+ {title}\n(.*?)^#", PAGE, re.M | re.S)[1]


def iter_table_rows(*titles):
    """Yield the class names and the lowercase remainder of each table row under `titles`."""
    for title in titles:
        for first_column, description in re.findall(r"^\| (`.*?) \|(.*)", get_section(title), re.M):
            yield re.findall(r"`(\w+)`", first_column), description.lower()


def get_class_names(registry, *packages):
    return {key.partition(".")[2] for key in registry if key.startswith(packages)}


def test_page_lists_registered_sklearn_models_and_steps():
    models, steps = (
        list(iter_table_rows("scikit-learn's models", "Meta-estimators")),
        list(iter_table_rows("Steps")),
    )
    models += [
        (class_names, description)
        for class_names, description in steps
        if "also as the model" in description
    ]
    steps += [
        (class_names, description)
        for class_names, description in models
        if "also as a step" in description
    ]
    for documented, registry in ((models, MODELS), (steps, STEPS)):
        assert {name for class_names, _ in documented for name in class_names} == get_class_names(
            registry, "sklearn", "imblearn"
        )


def test_page_lists_registered_boosting_classes_and_formats():
    table = [
        (class_names, description.split("|")[0].strip())
        for class_names, description in iter_table_rows("Boosting libraries")
    ]
    documented = {f"{library}.{name}" for class_names, library in table for name in class_names}
    excluded_prefixes = ("sklearn.", "imblearn.", "treec.")
    assert documented == {
        key for key in MODELS | STEPS | ADAPTERS if not key.startswith(excluded_prefixes)
    }
    assert {library for _, library in table} == {name.split()[0].lower() for name in FORMATS}


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Final estimators for stacking", stacking.FINAL_ESTIMATORS),
        ("Supported functions", functions.SUPPORTED_FUNCTIONS),
        (
            "Inverse target transforms",
            [function.__name__ for function in transformed_target._INVERSE_FUNCTIONS if function],
        ),
    ],
)
def test_section_lists_supported_names(title, expected):
    first_paragraph = get_section(title).strip().partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", first_paragraph)) == set(expected)


def test_page_examples_run():
    code_blocks = re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)
    assert code_blocks
    try:
        exec("\n".join(code_blocks), {"__name__": "example"})
    finally:
        DECLARATIONS.clear()
