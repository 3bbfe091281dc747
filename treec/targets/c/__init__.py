"""The C target: a header and one C99 file, with no heap and no mutable globals.

row ──▶ a row kernel or a block kernel ──▶ accumulators ──▶ finish.c.jinja ──▶ the output buffer
"""

from treec.ir import Model
from treec.ir.floats import FLOAT32
from treec.options import Options
from treec.targets.c import arrays, branches, derived, hashing, outputs, packed, syntax, tables
from treec.targets.common.render import render
from treec.targets.common.result import EmitResult
from treec.targets.common.summary import format_header_lines

_MAX_LEAVES_AS_BRANCHES = 128


def emit(model: Model, options: Options) -> dict[str, str | bytes]:
    """Return the header and the source file, in the form that `options.optimize` selects."""
    name, forest = options.name, model.forest
    if options.optimize == "size":
        plan = packed.lower(model, name)
        return EmitResult(render_files(model, name, plan), packed.describe_memory_use(plan))
    is_small = len(forest.roots) == 1 and len(forest.leaves) <= _MAX_LEAVES_AS_BRANCHES
    if options.optimize == "readable" or (is_small and options.optimize is None):
        return dict(render_files(model, name, branches.lower(model.with_derived_features, name)))
    return dict(render_files(model, name, tables.lower(model)))


def render_files(
    model: Model,
    name: str,
    plan: tables.Plan | branches.Plan | packed.Plan,
    is_native: bool = False,
) -> dict[str, str]:
    """Render `plan` as a header and a source file whose symbols start with `name`.

    If `is_native`, the source defines a Python function that receives its tables at run time.
    """
    if isinstance(plan, packed.Plan):
        source_template, scratch_bytes = "c/packed/model.c.jinja", plan.scratch_bytes
    else:
        source_template = "c/model.c.jinja"
        scratch_bytes = plan.scratch_bytes + derived.compute_scratch_bytes(model)
    context = {
        "name": name,
        "description": model.description,
        "leaf_width": model.forest.width,
        "is_float32": model.forest.accumulate_float32,
        "output_widths": {output: node.width for output, node in model.outputs.items()},
        "class_counts": [len(labels) for labels in model.classes],
        "empty_string_columns": [
            index
            for index, column in enumerate(model.columns)
            if column.is_string and not column.categories and not column.hash_function
        ],
        "form": plan.form,
        "plan": plan,
        "scratch_bytes": scratch_bytes,
        "is_native": is_native,
        "format_type": arrays.format_type,
        "format_initializers": arrays.format_initializers,
        "derived": derived.lower(model) if model.derived_features else None,
        "hashed_columns": hashing.lower(model),
        "real_type": "float" if model.precision == FLOAT32 else "double",
        "summary": [syntax.escape_comment(line) for line in format_header_lines(model)],
        "features": [syntax.format_string(feature) for feature in model.names],
        "classes": [
            syntax.format_string(str(label)) for labels in model.classes for label in labels
        ],
        "categories": {
            index: list(map(syntax.format_string, column.categories))
            for index, column in enumerate(model.columns)
            if column.categories and not column.hash_function
        },
        "base_score": list(map(repr, model.forest.base_score.tolist())),
        "outputs": plan.outputs if isinstance(plan, branches.Plan) else outputs.lower(model, name),
    }
    if not isinstance(plan, branches.Plan):
        context["model"] = model  # the table and packed templates also read the IR
    return {
        f"{name}.h": render("c/model.h.jinja", **context),
        f"{name}.c": render(source_template, **context),
    }
