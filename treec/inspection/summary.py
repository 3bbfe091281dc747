"""The text that describes a whole model: its size, classes and columns, and a tree's title."""

from treec.inspection.descriptions import format_category, list_category_names
from treec.inspection.nodes import list_class_names
from treec.ir import Column, Model
from treec.targets.common.summary import RejectionKind, list_rejections
from treec.utils.formatting import escape_unprintable, format_count, format_list

_MAX_CATEGORIES = 5
_MAX_CATEGORY_LENGTH = 20
_MAX_CLASSES = 30


def format_headlines(model: Model, size: dict[str, int]) -> list[str]:
    """Return the lines that give the model's `size`, and its classes or number of outputs."""
    lines = [
        f"{model.description}: {format_count(size['nodes'], 'node')}, "
        f"{format_count(size['leaves'], 'leaf', 'leaves')}, depth {size['depth']}."
    ]
    for output_index, classes in enumerate(model.classes):
        heading = f"Classes of output {output_index}" if len(model.classes) > 1 else "Classes"
        labels = [escape_unprintable(str(label)) for label in classes]
        lines.append(f"{heading}: {format_list(labels, _MAX_CLASSES)}")
    if not model.classes:
        lines.append(f"Predicts {format_count(model.prediction.width, 'number')}.")
    return lines


def format_tree_title(model: Model, tree_index: int) -> str:
    forest = model.forest
    if len(forest.roots) == 1:
        return "The tree"
    title = f"Tree {tree_index} of {len(forest.roots):,}"
    if not forest.output_offset.any() or forest.width != 1:
        return title
    output_offset = forest.output_offset[tree_index]
    accumulator_count = len(forest.base_score)
    class_counts = [len(classes) for classes in model.classes]
    if model.raw.op == "accumulators" and class_counts == [accumulator_count]:
        return f"{title}, which adds to the score of {list_class_names(model)[output_offset]}"
    return f"{title}, which adds to sum {output_offset} of {accumulator_count}"


def describe_columns(model: Model, importances: dict[str, float]) -> list[tuple[str, str, float]]:
    """Return each column's name, description and importance, in the order of `importances`."""
    used_columns = set(model.used_columns)
    descriptions = {
        column.name: _describe_column(column) if index in used_columns else "not used"
        for index, column in enumerate(model.columns)
    }
    return [
        (escape_unprintable(name), descriptions[name], importance)
        for name, importance in importances.items()
    ]


def _describe_column(column: Column) -> str:
    description = "numbers"
    if column.is_string:
        categories = [format_category(_truncate_name(name)) for name in list_category_names(column)]
        description = f"text: {format_list(categories, _MAX_CATEGORIES)}"
    # Nearly every model rejects huge numbers, so that is omitted.
    rejected = [
        rejection.description
        for rejection in list_rejections(column)
        if rejection.kind is not RejectionKind.OVERFLOW
    ]
    return f"{description}; refuses {' and '.join(rejected)}" if rejected else description


def _truncate_name(name: str) -> str:
    return f"{name[:_MAX_CATEGORY_LENGTH]}..." if len(name) > _MAX_CATEGORY_LENGTH else name
