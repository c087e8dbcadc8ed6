"""Figures are legible at any panel size, and plot the values of their input."""

from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.report.figure_layout import render_grid
from negcal_assets.report.figures import FIGURES, render_figure
from negcal_assets.report.published_figure import render_published_figure
from negcal_assets_tests.report.helpers import MARKUP_TEXT, simulate_report_data
from negcal_assets_tests.shared_data import CHECKOUT


def extract_svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def measure_text_boxes(figure):
    """Return the string and bounding box of every visible text in `figure`."""
    FigureCanvasAgg(figure).draw()
    texts = list(figure.texts)
    for axes in figure.axes:
        texts += [*axes.texts, axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = axis.get_major_ticks()
            texts += [tick.label1 for tick in ticks if low <= tick.get_loc() <= high]
    return [(text.get_text(), text.get_window_extent()) for text in texts if text.get_text()]


@pytest.mark.parametrize(("dataset_count", "arm_count"), [(1, 1), (16, 7), (250, 3)])
def test_text_does_not_overlap_or_exceed_the_figure_width(dataset_count, arm_count):
    datasets = [f"A_LONG_PROTEIN_{index}_HepG2" for index in range(dataset_count)]
    models = ["my_long_model_name_v2", "kmer2"]
    data = simulate_report_data(datasets, list(PROTOCOLS)[:arm_count], models)
    for plot in FIGURES.values():

        def plot_and_check(grid, plot=plot):
            plot(data, grid)
            boxes, right_edge = measure_text_boxes(grid.figure), grid.figure.bbox.x1
            assert [text for text, box in boxes if box.x0 < 0 or box.x1 > right_edge] == []
            overlaps = [
                (text, other_text)
                for (text, box), (other_text, other_box) in combinations(boxes, 2)
                if box.overlaps(other_box)
            ]
            assert overlaps == []

        render_grid(plot_and_check, data.source_label, ())


def test_each_dataset_is_plotted_at_its_value_in_its_models_panel():
    data = simulate_report_data(list("ABCD"), models=["cnn", "kmer4", "kmer2"])
    table = data.dataset_results

    def plot_and_check(grid):
        FIGURES["datasets"](data, grid)
        assert len(grid.figure.axes) == 4
        for model, axes in zip(["cnn", "kmer4"], grid.figure.axes[1::2], strict=True):
            datasets = [label.get_text() for label in axes.get_yticklabels()]
            rows = table[(table.model == model) & (table.estimator == "cross_fit")]
            expected = rows.set_index(["arm", "dataset"]).contribution
            series = [line for line in axes.lines if line.get_marker() != "None"]
            assert len({line.get_marker() for line in series}) == 3  # color is never the only cue
            for arm, line in zip(data.arms, series, strict=True):
                assert np.array_equal(line.get_xdata(), expected[arm][datasets])

    render_grid(plot_and_check, "", ())


def test_names_are_literal_and_user_rcparams_are_ignored():
    data = simulate_report_data(["<b>$\\x$&amp;", "蛋白", MARKUP_TEXT])
    default_svg = render_figure(data, "datasets", ["svg"])["svg"]
    assert {"<b>$\\x$&amp;", "蛋白"} <= set(extract_svg_texts(default_svg))
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight"}):
        assert render_figure(data, "datasets", ["svg"])["svg"] == default_svg


def test_readme_figure_has_the_published_values_and_their_source_label():
    texts = extract_svg_texts((CHECKOUT / "docs" / "main-figure.svg").read_bytes())
    assert texts == extract_svg_texts(render_published_figure())
    assert {"+0.0282", "+0.0671", "+0.0139"} <= set(texts)
    assert sum(text.startswith("The paper's published values") for text in texts) == 2
