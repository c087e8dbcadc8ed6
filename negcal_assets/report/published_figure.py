"""The README's figure: python -m negcal_assets.report.published_figure > docs/main-figure.svg"""

import sys

import pandas as pd

from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.report.data import ReportData
from negcal_assets.report.figures import render_figure
from negcal_assets.stats.panel import Panel


def render_published_figure() -> bytes:
    """Return the main figure, as SVG, of the values that the paper published for its 4-mer."""
    table = pd.read_csv(RESOURCES_DIRECTORY / "published.tsv", sep="\t")
    data = ReportData.from_panel(
        Panel(table[table.model == "kmer4"]),
        match_quality=pd.DataFrame({"arm": []}),
        source_label="The paper's published values",
    )
    return render_figure(data, "main", ["svg"])["svg"]


if __name__ == "__main__":
    sys.stdout.buffer.write(render_published_figure())
