"""The colors that all views use, and the creation and rendering of matplotlib figures."""

import colorsys
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from treec.errors import InvalidOptionError, OutputError, import_optional
from treec.inspection.nodes import Node

TEXT_COLOR = "#1b1f24"
MUTED_COLOR = "#57606a"
LINE_COLOR = "#b6bec7"
BAR_BACKGROUND_COLOR = "#dfe3e8"
# The Okabe-Ito palette, which people with color blindness can distinguish.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd22", "#555555")
_DPI = 150
_MAX_SIDE_PIXELS = 12_000
_MIN_SEGMENT_WIDTH = 0.002  # as a fraction of the bar; less than a pixel
_RC_PARAMS = {
    "text.parse_math": False,  # a column may be named "$ per m^2 in $"
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "svg.fonttype": "none",
    "svg.hashsalt": "treec",
}


class BarSegment(NamedTuple):
    """A part of a bar whose total width is 1."""

    start: float
    width: float
    color: str


def get_class_colors(class_count: int) -> list[str]:
    """Return a color for each class: the palette, and then hues spaced by the golden ratio."""
    extra_colors = (
        colorsys.hls_to_rgb(index * 0.618 % 1, 0.4 + index % 3 / 10, 0.6)
        for index in range(class_count)
    )
    return [*_PALETTE, *map(_format_hex_color, extra_colors)][:class_count]


def lighten_color(color: str, opacity: float) -> str:
    """Return `color` as it appears over white at `opacity`."""
    channels = bytes.fromhex(color[1:])
    return _format_hex_color(1 - opacity * (1 - channel / 255) for channel in channels)


def _format_hex_color(channels: Iterable[float]) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def compute_bars(nodes: list[Node]) -> list[list[BarSegment]]:
    """Return the segments of each node's bar.

    A bar shows the class probabilities, or else the node's value relative to the tree's range.
    """
    if nodes[0].predicted_class is not None:
        colors = get_class_colors(len(nodes[0].values))
        bars = []
        for node in nodes:
            segments = map(BarSegment, np.cumsum(node.values) - node.values, node.values, colors)
            bars.append([segment for segment in segments if segment.width > _MIN_SEGMENT_WIDTH])
        return bars
    if len(nodes[0].values) > 1:
        return [[] for _ in nodes]
    values = np.array([node.values[0] for node in nodes])
    minimum, maximum = min(values.min(), 0), max(values.max(), 0)
    *positions, zero = (np.append(values, 0) - minimum) / (maximum - minimum or 1)
    positive_color, negative_color = _PALETTE[:2]
    bars = []
    for position in positions:
        color = negative_color if position < zero else positive_color
        bars.append([BarSegment(min(position, zero), abs(position - zero), color)])
    return bars


@contextmanager
def create_figure() -> Iterator[Any]:
    """Yield a figure that needs no display, and does not change pyplot's state."""
    matplotlib = import_optional("matplotlib", "plot")
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(facecolor="white")


def render_for_path(figure: Any, path: Path) -> bytes:
    """Render `figure` in the image format that the suffix of `path` names."""
    suffix = path.suffix.lower()
    if suffix not in (".svg", ".png"):
        raise InvalidOptionError(
            f"Unsupported image format for {path.name}. End the name in .svg or .png."
        )
    return render_figure(figure, suffix.removeprefix("."))


def render_figure(figure: Any, image_format: str) -> bytes:
    """Render `figure` as "svg" or "png"."""
    from matplotlib import rc_context

    buffer = io.BytesIO()
    with rc_context(_RC_PARAMS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if image_format == "svg":
            figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        else:
            _check_glyphs(figure)
            dpi = min(_DPI, _MAX_SIDE_PIXELS / max(figure.get_size_inches()))
            figure.savefig(buffer, format=image_format, dpi=dpi)
    return buffer.getvalue()


def _check_glyphs(figure: Any) -> None:
    """Reject text that a PNG would show as empty boxes. An SVG file uses its viewer's fonts."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    charmap = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    characters = set("".join(text.get_text() for text in figure.findobj(Text))) - {"\n"}
    unsupported = sorted(character for character in characters if ord(character) not in charmap)
    if unsupported:
        raise OutputError(f"The font for PNG lacks {unsupported[0]!r}. Draw an .svg file instead.")
