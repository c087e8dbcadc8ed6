"""Layout and rendering of a figure as a grid of equal panels, which a narrow page can stack."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type MarkerStyle = dict[str, Any]  # keyword arguments of matplotlib's Line2D

COLUMN_COUNT = 2
DPI = 200
# Lengths are in inches, and margins are those of one panel.
PANEL_WIDTH = 3.9
LEFT_MARGIN, RIGHT_MARGIN, TOP_MARGIN, BOTTOM_MARGIN = 1.12, 0.16, 0.5, 0.52
LEGEND_ROW_HEIGHT = 0.17
TEXT_COLOR, GRAY, LIGHT_GRAY = "#1b1f24", "#666d76", "#d5d9de"
_RC_PARAMS: Any = {
    "font.size": 8.5,
    "font.family": "DejaVu Sans",  # ships with matplotlib
    "text.parse_math": False,  # a $ in a name is literal
    "text.hinting": "none",
    "text.color": TEXT_COLOR,
    "axes.edgecolor": GRAY,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GRAY,
    "ytick.color": GRAY,
    "xtick.labelcolor": TEXT_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
    "svg.fonttype": "none",
    "svg.hashsalt": "negcal",  # makes SVG ids, and so the file's bytes, deterministic
}


class PanelGrid:
    """A figure of panels at fixed coordinates, with `source_label` in each panel's subtitle.

    Automatic layout is avoided because measuring the text takes as long as drawing it.
    """

    def __init__(self, source_label: str) -> None:
        from matplotlib.figure import Figure

        self.figure = Figure(dpi=DPI)
        self._source_label = source_label

    def create_panels(
        self, titles: Sequence[str], axes_height: float, legend_row_count: int = 0
    ) -> list[Axes]:
        """Size the figure, and return one Axes per title in row-major order.

        Args:
            titles: Each panel's heading, optionally followed by a newline and a subtitle.
            axes_height: The height of the plotting area, in inches.
            legend_row_count: The number of legend rows to reserve below each panel.
        """
        bottom_margin = (
            BOTTOM_MARGIN + LEGEND_ROW_HEIGHT * legend_row_count + 0.06 * bool(legend_row_count)
        )
        panel_height = TOP_MARGIN + axes_height + bottom_margin
        axes_width = PANEL_WIDTH - LEFT_MARGIN - RIGHT_MARGIN
        figure_width = min(COLUMN_COUNT, len(titles)) * PANEL_WIDTH
        figure_height = math.ceil(len(titles) / COLUMN_COUNT) * panel_height
        self.figure.set_size_inches(figure_width, figure_height)
        inches = self.figure.dpi_scale_trans
        panels = []
        for index, title in enumerate(titles):
            row, column = divmod(index, COLUMN_COUNT)
            left, top = column * PANEL_WIDTH, figure_height - row * panel_height
            axes = self.figure.add_axes(
                (
                    (left + LEFT_MARGIN) / figure_width,
                    (top - TOP_MARGIN - axes_height) / figure_height,
                    axes_width / figure_width,
                    axes_height / figure_height,
                )
            )
            # With fixed title and label positions, matplotlib does not measure every tick label.
            axes.set_title("", y=1)
            axes.xaxis.set_label_coords(0.5, -0.28 / axes_height)
            axes.yaxis.set_label_coords(-0.62 / axes_width, 0.5)
            axes.locator_params(nbins=4)
            heading, _, subtitle = title.partition("\n")
            heading = f"{ascii_lowercase[index % 26]}\N{EN SPACE}{heading}"
            subtitle = " · ".join(filter(None, [self._source_label, subtitle]))
            self.figure.text(left + 0.05, top - 0.17, heading, weight="bold", transform=inches)
            self.figure.text(left + 0.05, top - 0.34, subtitle, size=7.5, c=GRAY, transform=inches)
            panels.append(axes)
        return panels

    def add_legend(
        self, axes: Axes, entries: Sequence[tuple[str, MarkerStyle]], column_count: int
    ) -> None:
        """Draw `entries`, each a label and its marker's style, below `axes`."""
        from matplotlib.lines import Line2D

        left, bottom = axes.get_position().p0 * self.figure.get_size_inches()
        inches = self.figure.dpi_scale_trans
        column_width = (PANEL_WIDTH - 0.3) / column_count
        for index, (label, style) in enumerate(entries):
            row, column = divmod(index, column_count)
            x = left - LEFT_MARGIN + 0.25 + column * column_width
            y = bottom - BOTTOM_MARGIN - 0.08 - row * LEGEND_ROW_HEIGHT
            self.figure.add_artist(Line2D([x], [y], transform=inches, **style))
            self.figure.text(x + 0.1, y, label, size=7.5, va="center_baseline", transform=inches)


def render_grid(
    plot: Callable[[PanelGrid], None], source_label: str, formats: Sequence[str]
) -> dict[str, bytes]:
    """Call `plot` on a new PanelGrid, and return the figure's bytes in each of `formats`.

    The formats are `svg` and `png`. The user's matplotlib settings are ignored.
    """
    import matplotlib

    images = {}
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcParams.update({**matplotlib.rcParamsDefault, **_RC_PARAMS, "backend": "agg"})
        # SVG stores a name as text, so the viewer supplies any glyph that this font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        grid = PanelGrid(source_label)
        plot(grid)
        for image_format in formats:
            options: Any = {"metadata": {"Date": None, "Creator": None, "Type": None}}
            if image_format == "png":
                options = {"pil_kwargs": {"compress_level": 2}}
            buffer = io.BytesIO()
            grid.figure.savefig(buffer, format=image_format, **options)
            images[image_format] = buffer.getvalue()
    if "svg" in images:
        fonts_with_fallbacks = b"'DejaVu Sans', Verdana, sans-serif"
        images["svg"] = images["svg"].replace(b"'DejaVu Sans'", fonts_with_fallbacks)
    return images


def render_warmup_figure() -> None:
    """Render and discard a small figure, which loads matplotlib and its font in this process."""

    def plot(grid: PanelGrid) -> None:
        grid.create_panels(["warm-up"], 0.5)

    render_grid(plot, "", ("svg", "png"))
