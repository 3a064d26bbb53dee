"""Heat maps, error bands and the legibility of rank axes."""

import io
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.analysis.sweeps import compute_metric_scores
from ensemble_cli.experiments.analysis.tuning import compute_sensitivity
from ensemble_cli.reports.figures.heat_map import draw_heat_map
from ensemble_cli.reports.figures.layout import freeze_layout
from ensemble_cli.reports.figures.plot import render_figure
from ensemble_cli.reports.figures.ranks import plot_critical_difference
from ensemble_cli.reports.figures.sensitivity import plot_sensitivity
from ensemble_cli.reports.figures.style import (
    ERROR_BAND_NOTE,
    create_panel_grid,
    use_figure_style,
    use_file_style,
)
from ensemble_cli.reports.figures.sweep_curves import plot_sweep
from tests.reports.synthetic_results import FAILED, make_noisy_scores, make_results

VIRIDIS = matplotlib.colormaps["viridis"]


@pytest.fixture(autouse=True)
def apply_figure_style():
    with use_figure_style():
        yield


def plot_tuned_method(scores):
    return plot_sensitivity(compute_sensitivity(ScoreMatrix(make_results(scores), "nmi"), "m"))


def test_each_cell_of_a_heat_map_has_the_colour_of_its_value():
    values = np.random.default_rng(0).choice([0, 0.3, 1, np.nan], (9, 12), p=[0.6, 0.2, 0.1, 0.1])
    figure = Figure(figsize=(12, 9), dpi=10)
    draw_heat_map(figure.add_axes((0, 0, 1, 1)), values, ScalarMappable(Normalize(0, 1), VIRIDIS))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    cell_centres = np.asarray(canvas.buffer_rgba())[-5::-10, 5::10] / 255
    np.testing.assert_allclose(cell_centres, VIRIDIS.with_extremes(bad="#d9d9d9")(values), atol=0.005)


def test_heat_maps_share_a_scale_and_are_vector_graphics():
    settings = [f"m[a={a},b={b}]" for a in (1, 2) for b in (1, 2)]
    scores = {
        "low": dict(zip(settings, [[0.1], [0.1], [0.5], [FAILED]], strict=True)),
        "high": dict(zip(settings, [[0.5], [0.9], [0.5], [0.5]], strict=True)),
    }
    plot = plot_tuned_method(scores)
    low, high, _, colour_bar = plot.figure.axes
    assert colour_bar.get_ylim() == (0.1, 0.9)
    np.testing.assert_allclose(low.collections[0].get_facecolor(), VIRIDIS([0.0, 0.5]), atol=0.01)
    np.testing.assert_allclose(high.collections[0].get_facecolor(), VIRIDIS([0.5, 1.0]), atol=0.01)
    assert b"/Subtype /Image" not in render_figure(plot).files["pdf"]


def test_only_outer_heat_maps_list_the_hyperparameter_values():
    settings = {f"m[a={a},b={b}]": [0.1 * a * b] for a in (1, 2) for b in (3, 4)}
    *panels, _ = plot_tuned_method(dict.fromkeys("abcde", settings)).figure.axes  # two rows of three
    assert [axes.yaxis.get_visible() for axes in panels] == [True, False, False] * 2
    assert [axes.xaxis.get_visible() for axes in panels] == [False] * 3 + [True] * 3
    assert [label.get_text() for label in panels[3].get_xticklabels()] == ["3", "4"]
    assert [label.get_text() for label in panels[3].get_yticklabels()] == ["1", "2"]


def test_a_frozen_layout_equals_matplotlibs_own():
    extents = []
    for is_frozen in (True, False):
        figure, panels = create_panel_grid(list("abcde"), "x", "y")
        figure.set_dpi(100)
        for index, axes in enumerate(panels):
            axes.set(xticks=[0, 1], yticks=[0, 10**index])
        if is_frozen:
            freeze_layout(figure, 100)
        figure.draw_without_rendering()
        artists = [*panels, panels[0].yaxis.label, panels[-1].xaxis.label]
        extents.append([artist.get_window_extent().extents for artist in artists])
    np.testing.assert_allclose(*extents, atol=0.5)


def save_text(text, use_style):
    """Return the unhinted width of `text` in pixels, and its PDF."""
    with use_style(), matplotlib.rc_context({"text.hinting": "no_hinting"}):
        figure, pdf = Figure(), io.BytesIO()
        width = figure.text(0, 0.5, text).get_window_extent().width
        figure.savefig(pdf, format="pdf")
    return width, pdf.getvalue()


def test_the_subset_font_is_smaller_and_keeps_the_kerning():
    width, pdf = save_text("AVATAR 0.5 ± 0.1 †", use_file_style)
    full_width, full_pdf = save_text("AVATAR 0.5 ± 0.1 †", use_figure_style)
    assert width == pytest.approx(full_width, abs=0.5)
    assert len(pdf) < 0.9 * len(full_pdf)


def test_other_characters_fall_back_to_the_whole_font():
    width, pdf = save_text("Größe λ", use_file_style)
    assert width == pytest.approx(save_text("Größe λ", use_figure_style)[0], abs=0.5)
    assert b"LastResort" not in pdf


def get_band_limits(plot):
    """Return the distinct y values of the only band."""
    (band,) = plot.figure.axes[0].collections
    return np.unique(band.get_paths()[0].vertices[:, 1])


def test_bands_span_one_standard_error_and_say_so():
    # The standard error of two scores is half of their difference.
    (sweep,) = compute_metric_scores(make_results({"d": {"a": [0.4, 0.6]}}, sizes=(5, 10)), "nmi").sweeps
    sweep_plot = plot_sweep(sweep)
    assert get_band_limits(sweep_plot) == pytest.approx([0.4, 0.41, 0.6, 0.61])
    tuning_plot = plot_tuned_method({"d": {"m[a=2]": [0.1, 0.2], "m[a=1]": [0.5, 0.9]}})
    assert get_band_limits(tuning_plot) == pytest.approx([0.1, 0.2, 0.5, 0.9])
    assert sweep_plot.figure.get_supxlabel() == tuning_plot.figure.get_supxlabel() == ERROR_BAND_NOTE


def test_single_repeat_has_no_band():
    (sweep,) = compute_metric_scores(make_results({"d": {"a": [0.4]}}, sizes=(5, 10)), "nmi").sweeps
    figure = plot_sweep(sweep).figure
    assert (len(figure.axes[0].collections), figure.get_supxlabel()) == (0, "")


@pytest.mark.parametrize(
    ("n_methods", "prefix"), [(13, "m"), (13, "W" * 20), (50, "method(alpha=0.5, lam=0.01) ")]
)
def test_critical_difference_diagram_has_no_overlapping_or_clipped_text(n_methods, prefix):
    methods = [f"{prefix}{index}" for index in range(n_methods)]
    matrix = ScoreMatrix(make_results(make_noisy_scores("abcdefghijklmnopqrst", methods, 1)), "nmi")
    plot = plot_critical_difference(matrix, matrix.ranking)
    plot.figure.draw_without_rendering()
    (axes,) = plot.figure.axes
    boxes = [text.get_window_extent() for text in axes.texts]
    boxes += [label.get_window_extent().padded(2, 0) for label in axes.get_xticklabels()]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(box.x0 >= 0 and box.x1 <= plot.figure.bbox.x1 for box in boxes)
    assert axes.bbox.width / plot.figure.dpi > 3


def test_bars_of_the_row_diagram_span_the_groups():
    # Ranks 1 to 20 on 30 datasets: Nemenyi's critical difference is 3.544 √(20 · 21 / 180) = 5.41.
    row = {f"m{rank}": [1 / rank] for rank in range(20, 0, -1)}
    matrix = ScoreMatrix(make_results({str(index): row for index in range(30)}), "nmi")
    figure = plot_critical_difference(matrix, matrix.ranking).figure
    bars = figure.findobj(lambda artist: artist.get_gid() == "group")
    assert [bar.get_ydata().tolist() for bar in bars] == [[first, first + 5] for first in range(15)]
