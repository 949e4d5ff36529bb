import re
import subprocess
import sys

import made_up
import numpy as np
import pytest
from matplotlib.figure import Figure

import niic
from niic.errors import InputError
from niic.plots import save
from niic.results import extras
from niic.results.result import Result

HISTORY = {
    "ladder": [np.array([0.1, 1.0])] * 4,
    "swaps": [np.array([500.0 * k, 0.3]) for k in (1, 2, 3, 4)],
    "widths": [np.ones((2, 2))] * 5,
}


def labels(figure):
    return {label for axes in figure.axes for label in (axes.get_xlabel(), axes.get_ylabel())}


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_every_figure_is_written_whatever_the_names_hold(tmp_path):
    names, settings = [r"$\nonsense{$", "_a_b^c"], {"n_iter_a_stack": 500}
    result = made_up.in_memory(made_up.gaussian(), HISTORY, names=names, settings=settings)
    table = np.random.default_rng(0).normal(size=(30, 2))
    result.extras = extras.compute(None, (), lambda thetas, x: thetas[:, :1] * x, table, result)
    paths = save.save_all(result.figures(), tmp_path / "plots", "pdf")
    assert {path.stem for path in paths} == {"corner", "trace", "autocorrelation", "lag", "tuning", "predict"}
    assert all(path.read_bytes().startswith(b"%PDF") for path in paths)
    assert {r"\$\nonsense{\$", "_a_b^c"} <= labels(result.plot_corner())
    assert [entry.get_text() for entry in result.plot_tuning().axes[-1].get_legend().get_texts()] == names


def test_the_corner_plot_shows_sorted_blocks_and_whole_angles():
    rng = np.random.default_rng(0)
    pairs = rng.permuted(rng.normal([-3, 3], 0.2, (4000, 2)), axis=1)
    thetas = np.column_stack([pairs, rng.normal(2, 5, 4000) % 360, np.full(4000, 7.0)])
    priors = {"x2": {"periodic": True, "lower": 0, "upper": 360}, "x3": {"fixed": True}}
    result = made_up.in_memory([made_up.rows(thetas)], priors=priors, exchangeable=[["x0"], ["x1"]])
    figure = result.plot_corner(truths={"x0": -2.9})
    first, second, angle = figure.axes[::4]
    assert first.get_xlim()[1] < 0 < second.get_xlim()[0] and np.ptp(angle.get_xlim()) < 45
    assert first.lines[0].get_xdata()[0] == -2.9


def test_a_whole_number_keeps_to_its_steps_and_its_title_gives_the_share():
    rng = np.random.default_rng(0)
    thetas = np.column_stack([rng.normal(size=4000), rng.permutation([2.0] * 3800 + [3.0] * 200)])
    figure = made_up.in_memory([made_up.rows(thetas)]).plot_corner()
    inner = figure.axes[2].collections[-1].allsegs[-1]
    assert figure.axes[3].get_title() == "x1\n$2$ (95%)" and figure.axes[3].get_xlim() == (1.5, 3.5)
    assert np.vstack(inner)[:, 1].max() < 2.6


def test_the_trace_shades_what_was_discarded():
    result = made_up.in_memory(made_up.gaussian(n_parm=1, first=101)).discard(500)
    (shade,) = result.plot_trace().axes[0].patches
    assert (shade.get_x(), shade.get_width()) == (101, 500)


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_stuck_tiny_and_far_off_parameters_are_drawn():
    chains = made_up.gaussian(n=300, n_parm=3)
    chains[0][:, :3] = chains[0][:, :3] * [0, 1e-200, 1e-4] + [5, 0, 2459123.4567]
    result = made_up.in_memory(chains)
    for figure in (
        result.plot_trace(),
        result.plot_autocorrelation(),
        result.plot_lag(),
        result.plot_corner(),
    ):
        figure.canvas.draw()
    assert all(re.fullmatch(r"2459123\.45\d+", tick.get_text()) for tick in figure.axes[-1].get_xticklabels())


def test_what_cannot_be_drawn_is_refused(tmp_path):
    result = made_up.in_memory(made_up.gaussian())
    for call, words in [
        (lambda: result.plot_trace(["y"]), "x0, x1"),
        (result.plot_predict, "Define predict"),
        (lambda: save.save_all(result.figures(), tmp_path, "bmp"), "png"),
        (
            lambda: save.save_all(made_up.in_memory(made_up.gaussian(n=0)).figures(), tmp_path),
            "nothing to plot",
        ),
    ]:
        with pytest.raises(InputError, match=words):
            call()


def test_summaries_load_no_heavy_library_and_figures_leave_matplotlib_alone(tmp_path):
    script = """
import sys
from niic.plots import save
from niic.results.result import Result

result = Result.from_folder(sys.argv[1])
repr(result), str(result)
assert not {"scipy", "numba", "matplotlib"} & set(sys.modules)

import matplotlib.pyplot as plt

before = dict(plt.rcParams)
save.save_all(result.figures(), result.folder)
assert dict(plt.rcParams) == before and not plt.get_fignums()
"""
    folder = made_up.write(tmp_path, made_up.gaussian(n_parm=1))
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (folder / "corner.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_the_rounds_of_a_search_are_drawn_against_the_calls(tmp_path):
    made_up.write(tmp_path, made_up.gaussian(n=0), algorithm="auto", report={"ladder": None})
    (tmp_path / "rounds.dat").write_text("1000 -9e5 0 nan nan\n3000 -12 2 -21.5 0.3\n9000 -11 3 -20 0.02\n")
    result = Result.from_folder(tmp_path)
    best, peaks, evidence = result.plot_tuning().axes
    assert peaks.lines[0].get_xydata().tolist() == [[1000, 0], [3000, 2], [9000, 3]]
    assert evidence.lines[0].get_ydata()[-1] == -20 and best.get_ylim()[0] > -100
    assert list(result.figures()) == ["tuning"]


def made_of(*columns, **options):
    return made_up.in_memory([made_up.rows(np.column_stack(columns))], **options)


def histogram(axes):
    """Return the corners of the top of the last histogram drawn."""
    corners = axes.patches[-1].get_xy()
    return corners[1 : len(corners) // 2 + 1].T


def test_titles_give_the_median_and_interval_and_axes_hold_the_bulk():
    rng = np.random.default_rng(0)
    jitter, amplitude = rng.exponential(0.74, 4000), 10 ** rng.uniform(-5, 2, 4000)
    text = {"labels": {"x0": r"$\sigma$"}, "units": {"x0": "m/s"}}
    first, second, third = (
        made_of(jitter, amplitude, rng.standard_cauchy(4000), **text).plot_corner().axes[::4]
    )
    low, median, high = np.quantile(jitter, [0.16, 0.5, 0.84])
    assert (
        first.get_title() == f"$\\sigma$\n${median:.2f}^{{+{high - median:.2f}}}_{{-{median - low:.2f}}}$ m/s"
    )
    assert [axes.get_xscale() for axes in (first, second, third)] == ["linear", "log", "linear"]
    assert 10 < np.ptp(third.get_xlim()) < 50


def test_a_light_peak_far_from_the_rest_is_in_view():
    z = np.random.default_rng(0).normal(size=4000)
    (axes,) = made_of(np.exp(0.05 * z) * np.where(np.arange(4000) % 50, 1, 300)).plot_corner().axes
    assert axes.get_xscale() == "log" and axes.get_xlim()[1] > 300 and "(98%)" in axes.get_title()


def test_bins_resolve_a_comb():
    (axes,) = made_up.in_memory(made_up.comb()).plot_corner(["x0"]).axes
    x, heights = histogram(axes)
    assert np.diff(np.unique(x)).max() < 0.0008 and np.interp(4.767, x, heights) == 0
    assert "3 peaks" in axes.get_title()


def test_keywords_of_corner_have_their_usual_effect():
    result = made_up.in_memory(made_up.gaussian())
    options = {
        "range": [(-9, 9), 0.5],
        "bins": 6,
        "quantiles": [0.1],
        "title_fmt": ".4f",
        "plot_datapoints": True,
    }
    options |= {"title_quantiles": [0.1, 0.5, 0.9], "label_kwargs": {"fontsize": 17}}
    first, _, joint, second = result.plot_corner(**options).axes
    assert first.get_xlim() == (-9, 9) and np.unique(histogram(first)[0]).size == 7
    assert second.get_xlim() == pytest.approx(np.quantile(result["x1"], [0.25, 0.75]))
    assert [line.get_xdata()[0] for line in first.lines] == pytest.approx([np.quantile(result["x0"], 0.1)])
    assert f"{np.median(result['x0']):.4f}" in first.get_title()
    assert len(joint.lines[0].get_xdata()) == 2000 and joint.xaxis.label.get_fontsize() == 17
    assert not result.plot_corner(["x0"], show_titles=False).axes[0].get_title()


def test_runs_are_laid_over_each_other_in_what_they_share():
    z = np.random.default_rng(0).normal(size=(2, 4000))
    runs = {"$a": made_of(*z, names=["u", "v"]), "b": made_of(20 + z[0, :1000], names=["v"])}
    (axes,) = niic.plot_corner(runs).axes
    assert axes.get_xlim()[0] < -2 and axes.get_xlim()[1] > 22 and axes.get_xlabel() == "v"
    heights = [patch.get_xy()[:, 1].max() for patch in axes.patches]
    assert 0.7 * axes.get_ylim()[1] < min(heights) < max(heights) < axes.get_ylim()[1]
    assert [entry.get_text() for entry in axes.get_legend().get_texts()] == ["$a", "b"]
    with pytest.raises(InputError, match="share no parameter"):
        niic.plot_corner([runs["b"], made_of(z[0])])


def test_predictions_have_a_band_error_bars_and_residuals_and_can_be_folded():
    rng = np.random.default_rng(0)
    result, t = made_of(rng.normal(5, 0.2, 2000), np.full(2000, 0.31)), rng.uniform(0, 3000, 40)
    noise = rng.normal(size=40)
    table = np.column_stack([t, 5 * np.sin(2 * np.pi * t / 0.31) + noise, np.ones(40)])

    def predict(thetas, x):
        return thetas[:, :1] * np.sin(2 * np.pi * x / thetas[:, 1:])

    result.extras = extras.compute(None, (), predict, table, result)
    upper, lower = result.plot_predict(period="x1", epoch=0).axes
    phases, median = upper.lines[1].get_data()
    # The median of 200 amplitudes has a standard error of 0.018, and their 16% quantile one of 0.021.
    assert median == pytest.approx(5 * np.sin(2 * np.pi * phases), abs=0.08) and np.diff(phases).max() < 0.02
    assert upper.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(5.2, abs=0.1)
    assert lower.lines[0].get_ydata() == pytest.approx(noise, abs=0.08) and upper.containers[0].has_yerr
    result.extras["data"][:, 2] = 1000  # no error, but some other variable
    assert not result.plot_predict().axes[0].containers[0].has_yerr


def test_a_figure_replaces_only_one_that_niic_wrote(tmp_path):
    blank = {"corner": Figure}
    (path,) = save.save_all(blank, tmp_path)
    save.save_all(blank, tmp_path)
    path.write_text("edited by hand")
    with pytest.raises(InputError, match=r"corner\.png exists.*overwrite=True"):
        save.save_all(blank, tmp_path)
    assert path.read_text() == "edited by hand"
    save.save_all(blank, tmp_path, overwrite=True)
    assert path.read_bytes().startswith(b"\x89PNG")
