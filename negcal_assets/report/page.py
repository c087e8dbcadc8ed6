"""The content of a report, and its rendering as one self-contained HTML page."""

import base64
import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from negcal_assets.report.data import ReportData
from negcal_assets.report.figure_layout import COLUMN_COUNT, PANEL_WIDTH
from negcal_assets.report.tables import Table, build_arm_mean_tables

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
POINTS_PER_INCH = 72


@dataclass(frozen=True)
class ControlSection:
    """One control's row of results/controls/index.tsv, with its table if it has one."""

    name: str
    status: str
    reason: str
    description: str
    table: Table | None


@dataclass(frozen=True, eq=False)
class Page:
    """The content of a study's or an audit's report. The template escapes all of its text.

    Attributes:
        subject: The page's title and subtitle.
        figure_svgs: Each figure's SVG, by its key in `figures.FIGURES`.
        summary: The opening paragraphs.
        gap_description: What one point in the match quality figure measures.
        exclusion_tables: The datasets, cells and rows that have no result, with the reasons.
        reporting_practices: The paragraphs for each of the paper's five practices, in order.
    """

    subject: str
    data: ReportData
    figure_svgs: Mapping[str, bytes]
    summary: list[str]
    notes: list[str]
    arm_descriptions: Mapping[str, str]
    gap_description: str
    results_table: Table
    spans_table: Table
    exclusion_tables: list[Table]
    gate_tables: list[Table]
    gate_notes: list[str]
    paper_tables: list[Table]
    paper_notes: list[str]
    reporting_practices: list[list[str]]
    methods_text: str
    inputs_table: Table
    controls: list[ControlSection] = field(default_factory=list)
    is_simulated: bool = False
    is_audit: bool = False

    def render_html(self) -> str:
        """Return the page with its figures, stylesheet and script inlined."""
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        script = (TEMPLATE_DIRECTORY / "report.js").read_text("utf-8")
        return environment.get_template("report.html").render(
            vars(self),
            inline_svgs={name: _inline_svg(name, svg) for name, svg in self.figure_svgs.items()},
            arm_mean_tables=build_arm_mean_tables(self.data),
            version=metadata.version("negcal"),
            stylesheet=(TEMPLATE_DIRECTORY / "report.css").read_text("utf-8"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


class InlineSvg(NamedTuple):
    """A figure's SVG elements, and one `viewBox` per panel so that the page can reflow them."""

    body: str
    view_boxes: list[str]


def _inline_svg(name: str, svg: bytes) -> InlineSvg:
    """Prefix the ids in `svg` with `name`, to keep them unique in the page, and locate panels."""
    match = re.search(r'viewBox="0 0 \S+ (\S+)"[^>]*>(.*)</svg>', svg.decode(), re.DOTALL)
    assert match is not None
    figure_height, body = float(match[1]), match[2]
    # Substitute only inside tags. Text cannot look like a tag: matplotlib escapes angle brackets.
    id_pattern = re.compile(r'( id="|href="#|url\(#)')
    body = re.sub(r"<[^>]+>", lambda tag: id_pattern.sub(rf"\1{name}-", tag[0]), body)
    panel_count = body.count(f'<g id="{name}-axes_')
    width = POINTS_PER_INCH * PANEL_WIDTH
    height = figure_height / math.ceil(panel_count / COLUMN_COUNT)
    view_boxes = [
        f"{index % COLUMN_COUNT * width:g} {index // COLUMN_COUNT * height:g} {width:g} {height:g}"
        for index in range(panel_count)
    ]
    return InlineSvg(re.sub(r">\s+<", "><", body), view_boxes)
