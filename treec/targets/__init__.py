"""From the IR to files. Python decides names, widths and layout, and templates hold the syntax."""

from typing import TYPE_CHECKING

from treec.errors import UnsupportedModelError
from treec.options import Options
from treec.targets.registry import TARGETS
from treec.utils.option_names import format_option
from treec.utils.progress import report_stage

if TYPE_CHECKING:  # `treec --help` reads the registry, and must not import numpy
    from treec.ir import Model

Files = dict[str, str | bytes]


def emit(model: "Model", target: str, options: Options) -> Files:
    """Generate the files of the target named `target`, and return their contents by file name."""
    report_stage(f"Writing the {target} target")
    if not TARGETS[target].can_hash_strings:
        _check_category_names(model, target)
    files: Files = TARGETS[target].import_emitter()(model, options)
    return files


def _check_category_names(model: "Model", target: str) -> None:
    """Reject a model that stores only the hash of some category."""
    column = max(model.columns, key=lambda column: column.unnamed_count)
    if column.unnamed_count:
        raise UnsupportedModelError(
            f"The model knows {column.unnamed_count:,} of the {len(column.codes):,} categories of "
            f"{column.name!r} only by a hash, which {target.upper()} cannot compute. Pass rows "
            "that contain every category, such as the training rows, with "
            f"{format_option('example')}."
        )
