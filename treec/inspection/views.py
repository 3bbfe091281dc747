"""The Inspection class, which shows a model as text, a table, figures and an HTML page."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treec.data.rows import Rows
from treec.data.writing import serialize_frame
from treec.errors import InvalidOptionError, UnavailableError
from treec.inspection import style
from treec.inspection.descriptions import list_category_names
from treec.inspection.drawing import draw_tree
from treec.inspection.nodes import Node, find_max_depth, format_rules, list_class_names, list_nodes
from treec.inspection.regions import draw_regions
from treec.inspection.statistics import NodeStatistics
from treec.inspection.summary import describe_columns, format_headlines, format_tree_title
from treec.ir import Model
from treec.targets.common.render import render
from treec.targets.common.summary import describe_rejections
from treec.utils.atomic_write import PathLike, write_files_atomically
from treec.utils.formatting import format_number, format_table
from treec.utils.option_names import format_option

# The maximum number of nodes in each view, unless `depth` is set.
_MAX_TEXT_NODES = 130
_MAX_FIGURE_NODES = 40
_MAX_HTML_NODES = 4000

_MAX_DRAWABLE_NODES = 2100  # even if `depth` is set
_MAX_HTML_DEPTH = 200  # browsers flatten elements that are nested more than 512 deep
_MAX_SUMMARY_COLUMNS = 40


class Inspection:
    """The result of `treec.inspect`. Printing it shows the summary and the rules."""

    def __init__(
        self,
        model: Model,
        rows: Rows | None,
        label: str | None,
        tree_index: int,
        depth: int | None,
        exact: bool,
        input_paths: tuple[Path, ...],
    ) -> None:
        self._model = model
        self._statistics = NodeStatistics(model)
        self._rows = rows
        self._label = label
        self._tree_index = tree_index
        self._tree_title = format_tree_title(model, tree_index)
        self._depth = depth
        self._exact = exact
        self._input_paths = input_paths  # which no view may overwrite
        self.columns = model.names
        self.notes = list(rows.table.notes) if rows is not None and rows.table else []
        classes = [labels.tolist() for labels in model.classes]
        self.classes = classes[0] if len(classes) == 1 else classes
        forest = model.forest
        self.size = {
            "trees": len(forest.roots),
            "nodes": sum(map(len, forest.nodes_by_depth)),
            "leaves": int(forest.leaf_count[forest.roots].sum()),
            "depth": len(forest.nodes_by_depth) - 1,
        }

    def __repr__(self) -> str:
        nodes = self._list_nodes(_MAX_TEXT_NODES)
        lines = [self.summary(), "", f"{self._tree_title}:", format_rules(nodes)]
        if self._depth is None and any(node.hidden_leaf_count for node in nodes):
            max_depth = max(node.depth for node in nodes)
            lines.append(f"Cut off at depth {max_depth}. --depth shows more.")
        return "\n".join(lines)

    @property
    def importances(self) -> dict[str, float]:
        """The importance of each input column, in descending order. They add up to 1."""
        importances = self._statistics.importances
        order = np.argsort(-importances, kind="stable")
        return {self.columns[index]: float(importances[index]) for index in order}

    def summary(self) -> str:
        """Return the model's size, classes, columns and assumptions as text."""
        rows = [
            [name, description, f"{importance:.4f}"]
            for name, description, importance in describe_columns(self._model, self.importances)
        ]
        lines = [*format_headlines(self._model, self.size), ""]
        lines += format_table(
            [["Column", "Holds", "Importance"], *rows[:_MAX_SUMMARY_COLUMNS]], left_aligned_count=2
        )
        if len(rows) > _MAX_SUMMARY_COLUMNS:
            lines.append(f"  and {len(rows) - _MAX_SUMMARY_COLUMNS:,} more, which --html lists")
        return "\n".join([*lines, *self._model.assumptions])

    def rules(self) -> str:
        """Return the tree as indented rules."""
        return format_rules(self._list_nodes())

    def nodes(self) -> pd.DataFrame:
        """Return a row for each node, numbered as the source library numbers it."""
        nodes = self._list_nodes()
        frame = pd.DataFrame(
            {
                "node": [node.source_id for node in nodes],
                "parent": [
                    -1 if node.parent is None else nodes[node.parent].source_id for node in nodes
                ],
                "depth": [node.depth for node in nodes],
                "rule": [node.title for node in nodes],
                "leaf": [node.is_leaf for node in nodes],
                "samples": [node.samples for node in nodes],
                "impurity": [node.impurity for node in nodes],
            }
        )
        values = np.array([node.values for node in nodes])
        if self._statistics.has_probabilities:
            frame["prediction"] = [self.classes[node.predicted_class or 0] for node in nodes]
            value_names = [f"share_{label}" for label in self.classes]
        elif values.shape[1] > 1:
            value_names = [f"value_{index}" for index in range(values.shape[1])]
        else:
            value_names = ["value"]
        return pd.concat([frame, pd.DataFrame(values, columns=value_names)], axis=1)

    def node_table(self) -> str:
        """Return the table of `nodes` as text."""
        frame = self.nodes()
        frame.insert(0, "rule", frame.pop("rule"))
        rows = [
            [format_number(value) if isinstance(value, float) else value for value in row]
            for row in frame.to_dict("split")["data"]
        ]
        return "\n".join(format_table([list(frame.columns), *rows]))

    def to_dict(self) -> dict[str, Any]:
        """Return the data that `treec inspect --json` prints."""
        used_columns = set(self._model.used_columns)
        importances = self.importances
        columns = [
            {
                "name": column.name,
                "levels": list_category_names(column) if column.is_string else None,
                "used": index in used_columns,
                "refuses": describe_rejections(column),
                "importance": importances[column.name],
            }
            for index, column in enumerate(self._model.columns)
        ]
        return {
            "model": self._model.description,
            "size": self.size,
            "classes": self.classes,
            "columns": columns,
            "tree": self._tree_index,
            "nodes": self.nodes().to_dict("records"),
        }

    def draw(self, path: PathLike | None = None) -> Any:
        """Return the tree as a matplotlib figure, and save it to `path` (SVG or PNG) if set."""
        nodes = self._list_nodes(_MAX_FIGURE_NODES)
        if len(nodes) > _MAX_DRAWABLE_NODES:
            raise InvalidOptionError(
                f"{len(nodes):,} nodes are too many to draw. Lower {format_option('depth')}."
            )
        figure = draw_tree(nodes, self._tree_title, self._list_legend_classes())
        self._save_figure(figure, path)
        return figure

    def regions(
        self, path: PathLike | None = None, x: str | None = None, y: str | None = None
    ) -> Any:
        """Return the decision regions as a figure, and save it if `path` is set.

        The columns `x` and `y` default to the most important ones.
        """
        if self._rows is None:
            raise InvalidOptionError(
                f"The regions are drawn over the range of some rows. Give {format_option('data')}."
            )
        figure = draw_regions(self._model, self._rows, self._choose_axes(x, y), self._label)
        self._save_figure(figure, path)
        return figure

    def html(self, path: PathLike | None = None, x: str | None = None, y: str | None = None) -> str:
        """Return a self-contained HTML page, with the figures if matplotlib is installed."""
        nodes = self._list_nodes(_MAX_HTML_NODES, _MAX_HTML_DEPTH)
        class_names = self._list_legend_classes()
        figure_depth = find_max_depth(self._statistics, self._tree_index, _MAX_FIGURE_NODES)
        top_nodes = self._list_nodes(_MAX_FIGURE_NODES, figure_depth)
        try:
            figures = {"The top of the tree": draw_tree(top_nodes, self._tree_title, class_names)}
            can_draw_regions = self._model.prediction.width == 1 and len(self.columns) > 1
            if self._rows is not None and can_draw_regions:
                figures["Decision regions"] = self.regions(None, x, y)
        except UnavailableError as error:
            figures = {}
            self.notes.append(f"The page has no pictures: {error}")
        page = render(
            "report/report.html.jinja",
            title=self._model.description,
            headlines=[*format_headlines(self._model, self.size), *self._model.assumptions],
            columns=describe_columns(self._model, self.importances),
            tree_title=self._tree_title,
            classes=list(zip(class_names, style.get_class_colors(len(class_names)), strict=True)),
            nodes=nodes,
            bars=style.compute_bars(nodes),
            figures={
                title: base64.b64encode(style.render_figure(figure, "svg")).decode()
                for title, figure in figures.items()
            },
        )
        if path is not None:
            write_files_atomically({path: page.encode()}, self._input_paths)
        return page

    def save(
        self,
        nodes: PathLike | None = None,
        draw: PathLike | None = None,
        regions: PathLike | None = None,
        html: PathLike | None = None,
        x: str | None = None,
        y: str | None = None,
    ) -> None:
        """Write each view whose path is set. If one of them fails, write none."""
        draws_regions = self._rows is not None and (regions or html)
        if (x or y or self._label) and not draws_regions:
            raise InvalidOptionError(
                f"{format_option('x')}, {format_option('y')} and {format_option('label')} are "
                f"for the regions. Give {format_option('data')} and {format_option('regions')}."
            )
        contents = {}
        if nodes is not None:
            contents[nodes] = serialize_frame(self.nodes(), Path(nodes))
        if draw is not None:
            contents[draw] = style.render_for_path(self.draw(), Path(draw))
        if regions is not None:
            contents[regions] = style.render_for_path(self.regions(None, x, y), Path(regions))
        if html is not None:
            contents[html] = self.html(None, x, y).encode()
        write_files_atomically(contents, self._input_paths)

    def _list_nodes(self, max_nodes: int | None = None, max_depth: int | None = None) -> list[Node]:
        """Return the tree's nodes. The option `depth` overrides `max_nodes`, not `max_depth`."""
        depth = self._depth
        if depth is None and max_nodes is not None:
            depth = find_max_depth(self._statistics, self._tree_index, max_nodes)
        if depth is not None and max_depth is not None:
            depth = min(depth, max_depth)
        return list_nodes(self._statistics, self._tree_index, depth, self._exact)

    def _choose_axes(self, x: str | None, y: str | None) -> list[str]:
        """Return `x` and `y`, with the most important other columns in place of unset ones."""
        unset_count = sum(1 for name in (x, y) if not name)
        defaults = [name for name in self.importances if name not in (x, y)][:unset_count]
        defaults.sort(key=self.columns.index)
        names = []
        for name in (x, y):
            if name:
                names.append(name)
            elif defaults:
                names.append(defaults.pop(0))
        return names

    def _save_figure(self, figure: Any, path: PathLike | None) -> None:
        if path is not None:
            content = style.render_for_path(figure, Path(path))
            write_files_atomically({path: content}, self._input_paths)

    def _list_legend_classes(self) -> list[str]:
        return list_class_names(self._model) if self._statistics.has_probabilities else []
