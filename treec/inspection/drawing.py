"""Draw a tree from left to right, with a card for each node. Lengths are in points.

Each card starts with the rule that leads to it, so no edge needs a "true" or "false" label, and
leaves stack vertically like lines of text.
"""

import textwrap
from math import isnan
from typing import Any, NamedTuple

from treec.inspection import style
from treec.inspection.nodes import Node
from treec.utils.formatting import format_percent

_PADDING = 7
_ROW_SPACING = 9
_COLUMN_SPACING = 34
_MARGIN = 16
_LINE_SPACING = 1.35  # relative to the font size
_BAR_HEIGHT = 6
_BAR_SPACING = 6  # above and below the bar, in total
_MIN_CARD_WIDTH = 110
_MAX_LINE_LENGTH = 30  # characters
_MAX_LINES = 4
_MAX_EDGE_WIDTH = 13
_MAX_LEGEND_CLASSES = 30  # with more, the legend lists only the classes that a card predicts


class _TextLine(NamedTuple):
    text: str
    size: float
    color: str = style.TEXT_COLOR
    weight: str = "normal"


class _Card(NamedTuple):
    header: list[_TextLine]  # above the bar
    footer: list[_TextLine]  # below the bar

    @property
    def lines(self) -> list[_TextLine]:
        return self.header + self.footer

    @property
    def height(self) -> float:
        text_height = sum(line.size * _LINE_SPACING for line in self.lines)
        return 2 * _PADDING + _BAR_HEIGHT + _BAR_SPACING + text_height


def draw_tree(nodes: list[Node], title: str, class_names: list[str]) -> Any:
    """Return a matplotlib figure. `class_names` is empty unless the nodes hold probabilities."""
    with style.create_figure() as figure:
        canvas = _Canvas(figure)
        colors = style.get_class_colors(len(class_names))
        cards = [_build_card(node) for node in nodes]
        # The cards of one depth form a column, and have the same width and left edge.
        max_depth = max(node.depth for node in nodes)
        widths = [float(_MIN_CARD_WIDTH)] * (max_depth + 1)
        for node, card in zip(nodes, cards, strict=True):
            text_width = max(map(canvas.measure_text, card.lines))
            widths[node.depth] = max(widths[node.depth], text_width + 2 * _PADDING)
        left_edges = [
            _MARGIN + sum(widths[:depth]) + depth * _COLUMN_SPACING for depth in range(len(widths))
        ]

        if any(node.hidden_leaf_count for node in nodes):
            title += f", down to depth {max_depth}"
        heading = _TextLine(title, 12, weight="bold")
        right = max(left_edges[-1] + widths[-1], _MARGIN + canvas.measure_text(heading))
        canvas.draw_text(heading, _MARGIN, _MARGIN)
        legend = list(zip(class_names, colors, strict=True))
        if len(legend) > _MAX_LEGEND_CLASSES:
            predicted_classes = {node.predicted_class for node in nodes}
            legend = [entry for index, entry in enumerate(legend) if index in predicted_classes]
        top = _draw_legend(canvas, legend, right)
        centers, bottom = _compute_vertical_layout(nodes, [card.height for card in cards], top)

        for node, card, bar, y in zip(
            nodes, cards, style.compute_bars(nodes), centers, strict=True
        ):
            x = left_edges[node.depth]
            class_color = None if node.predicted_class is None else colors[node.predicted_class]
            if node.parent is not None:
                fraction = node.samples / (nodes[0].samples or 1)
                line_width = 1.5 if isnan(fraction) else 0.8 + _MAX_EDGE_WIDTH * fraction
                color = style.lighten_color(class_color, 0.55) if class_color else style.LINE_COLOR
                canvas.draw_edge(x - _COLUMN_SPACING, centers[node.parent], x, y, line_width, color)
            color = class_color or style.MUTED_COLOR
            _draw_card(canvas, node, card, bar, x, y - card.height / 2, widths[node.depth], color)
        canvas.set_size(right + _MARGIN, bottom + _MARGIN)
    return figure


def _draw_card(
    canvas: "_Canvas",
    node: Node,
    card: _Card,
    bar: list[style.BarSegment],
    left: float,
    top: float,
    width: float,
    color: str,
) -> None:
    if node.is_terminal:
        fill, border = style.lighten_color(color, 0.13), color
    else:
        fill, border = "white", style.LINE_COLOR
    is_dashed = node.hidden_leaf_count > 0
    canvas.draw_rounded_box(left, top, width, card.height, fill, border, is_dashed)
    x, y = left + _PADDING, top + _PADDING
    for line in card.header:
        y = canvas.draw_text(line, x, y)
    if bar:
        bar_width = width - 2 * _PADDING
        for segment in [style.BarSegment(0.0, 1.0, style.BAR_BACKGROUND_COLOR), *bar]:
            start = x + segment.start * bar_width
            canvas.draw_rectangle(
                start, y + 2, segment.width * bar_width, _BAR_HEIGHT, segment.color
            )
    y += _BAR_HEIGHT + _BAR_SPACING
    for line in card.footer:
        y = canvas.draw_text(line, x, y)


def _build_card(node: Node) -> _Card:
    rule = f"{node.rule.column} {node.rule.condition}" if node.rule else node.title
    rule = rule.replace(" <= ", " ≤ ").replace(" >= ", " ≥ ")
    header = [_TextLine(text, 10, weight="bold") for text in _wrap_text(rule)]
    if node.rule and node.rule.suffix:
        header.append(_TextLine(node.rule.suffix, 8, style.MUTED_COLOR))
    prediction = node.prediction_text
    if node.predicted_class is not None:
        prediction += f"  ({format_percent(node.values[node.predicted_class])})"
    if node.is_terminal:
        footer = [_TextLine(text, 10, weight="bold") for text in _wrap_text(f"→ {prediction}")]
    else:
        footer = [_TextLine(text, 9) for text in _wrap_text(prediction)]
    details = filter(None, [node.support_text, node.truncation_text])
    footer += [_TextLine(text, 8, style.MUTED_COLOR) for text in details]
    return _Card(header, footer)


def _wrap_text(text: str) -> list[str]:
    # A comparison operator stays on the same line as its number.
    for operator in "<>≤≥":
        text = text.replace(f" {operator} ", f" {operator}\N{NO-BREAK SPACE}")
    lines = textwrap.wrap(text, _MAX_LINE_LENGTH, max_lines=_MAX_LINES, placeholder=" …")
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines] or [""]


def _draw_legend(canvas: "_Canvas", entries: list[tuple[str, str]], right: float) -> float:
    """Draw (class name, color) `entries`, wrapped at `right`. Return the y position below them."""
    x, y = float(_MARGIN), _MARGIN + 22.0
    for name, color in entries:
        line = _TextLine(textwrap.shorten(name, 40, placeholder="…") or name, 9)
        width = 14 + canvas.measure_text(line)
        if x > _MARGIN and x + width > right:
            x, y = _MARGIN, y + 15
        canvas.draw_rectangle(x, y + 1, 10, 10, color)
        canvas.draw_text(line, x + 14, y)
        x += width + 14
    return y + (24 if entries else 4)


def _compute_vertical_layout(
    nodes: list[Node], heights: list[float], top: float
) -> tuple[list[float], float]:
    """Return each card's vertical center, and the bottom of the last card.

    Terminal nodes are stacked, and each parent is centered between its children.
    """
    centers = [0.0] * len(nodes)
    children: list[list[int]] = [[] for _ in nodes]
    max_split_height = max(
        (height for height, node in zip(heights, nodes, strict=True) if not node.is_terminal),
        default=0,
    )
    for index, node in enumerate(nodes):
        if node.parent is not None:
            children[node.parent].append(index)
        if node.is_terminal:  # a split spans at least two of these rows, so it always fits
            row_height = max(heights[index], max_split_height)
            centers[index] = top + row_height / 2
            top += row_height + _ROW_SPACING
    for index in reversed(range(len(nodes))):
        if children[index]:
            centers[index] = sum(centers[child] for child in children[index]) / 2
    return centers, top - _ROW_SPACING


class _Canvas:
    """Axes on which one unit is one point, with the origin at the top left corner."""

    def __init__(self, figure: Any) -> None:
        from matplotlib import font_manager, patches, path, textpath

        self._patches = patches
        self._path_class = path.Path
        self._font_class = font_manager.FontProperties
        self._text_to_path = textpath.TextToPath()
        self._figure = figure
        self._axes = figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()

    def measure_text(self, line: _TextLine) -> float:
        """Return the width of `line`."""
        font = self._font_class(size=line.size, weight=line.weight)
        return float(self._text_to_path.get_text_width_height_descent(line.text, font, False)[0])

    def draw_text(self, line: _TextLine, x: float, top: float) -> float:
        """Draw `line`, and return the top of the next line."""
        properties = {"size": line.size, "color": line.color, "weight": line.weight}
        self._axes.text(x, top + line.size, line.text, zorder=4, **properties)
        return top + line.size * _LINE_SPACING

    def draw_rectangle(self, x: float, y: float, width: float, height: float, color: str) -> None:
        patch = self._patches.Rectangle((x, y), width, height, fc=color, lw=0, zorder=3)
        self._axes.add_artist(patch)

    def draw_rounded_box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        fill: str,
        border: str,
        is_dashed: bool,
    ) -> None:
        properties: dict[str, Any] = {"fc": fill, "ec": border, "ls": "--" if is_dashed else "-"}
        box_style = "round,pad=0,rounding_size=5"
        patch = self._patches.FancyBboxPatch(
            (x, y), width, height, box_style, zorder=2, **properties
        )
        self._axes.add_artist(patch)

    def draw_edge(
        self, x0: float, y0: float, x1: float, y1: float, width: float, color: str
    ) -> None:
        middle_x = (x0 + x1) / 2
        codes = [self._path_class.MOVETO, *[self._path_class.CURVE4] * 3]
        curve = self._path_class([(x0, y0), (middle_x, y0), (middle_x, y1), (x1, y1)], codes)
        self._axes.add_artist(self._patches.PathPatch(curve, fill=False, ec=color, lw=width))

    def set_size(self, width: float, height: float) -> None:
        self._axes.set(xlim=(0, width), ylim=(height, 0))
        self._figure.set_size_inches(width / 72, height / 72)
