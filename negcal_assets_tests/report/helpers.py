"""Browser helpers and simulated result tables for the report tests."""

from itertools import groupby, product
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from negcal_assets.report.data import ReportData
from negcal_assets.stats.panel import PAPER_ARMS, Panel
from negcal_assets.stats.verdict import add_verdicts

# Contains HTML, Jinja, matplotlib mathtext and spreadsheet syntax, all of which must stay literal.
MARKUP_TEXT = '"><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}$\\x$=1+1'


def open_report(tab, path):
    tab.page.goto(Path(path).as_uri())
    return tab.page


def assert_no_side_effects(tab):
    """Assert that the page caused no error, dialog or request, and has no injected element."""
    assert (tab.errors, tab.dialogs) == ([], [])
    assert set(tab.requests) == {tab.page.url}
    assert (tab.page.locator("script").count(), tab.page.locator("img").count()) == (1, 0)


def simulate_report_data(datasets, arms=PAPER_ARMS, models=("kmer4", "kmer2")):
    rng, rows = np.random.default_rng(0), []
    for dataset, (arm_index, arm) in product(datasets, enumerate(arms)):
        baseline_auroc = rng.uniform(0.55, 0.75) + 0.1 * (arm_index % 3)
        for model, estimator in product(models, ("cross_fit", "two_stage")):
            contribution = rng.normal(0.012 * (estimator == "two_stage"), 0.002)
            contribution += (model != "kmer2") * rng.exponential(0.15) * (1 - baseline_auroc)
            rows.append(
                {
                    "dataset": dataset,
                    "protein": dataset,
                    "arm": arm,
                    "model": model,
                    "estimator": estimator,
                    "composition_auroc": baseline_auroc,
                    "contribution": contribution,
                    "model_auroc": baseline_auroc + contribution - 0.02,
                    "ci_low": contribution - 0.01,
                    "ci_high": contribution + 0.01,
                    "is_inverted": False,
                }
            )
    rows_by_cell = groupby(rows, itemgetter("dataset", "arm"))
    table = pd.DataFrame(row for _, cell in rows_by_cell for row in add_verdicts(list(cell)))
    cells = table[["dataset", "arm"]].drop_duplicates()
    gaps = cells.assign(gc=rng.gamma(4, 0.01, len(cells)), dinuc=rng.gamma(9, 0.05, len(cells)))
    return ReportData.from_panel(Panel(table), gaps, "SIMULATED DATA")
