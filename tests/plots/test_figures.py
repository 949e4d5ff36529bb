import subprocess
import sys

import made_up
import numpy as np
import pytest

from niic.errors import InputError
from niic.plots import save
from niic.results import extras
from niic.results.result import Result
from niic.storage import layout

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
    assert {path.stem for path in paths} == set(layout.FIGURES)
    assert all(path.read_bytes().startswith(b"%PDF") for path in paths)
    assert set(names) <= labels(result.plot_corner())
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
    assert {"x0", "x1 / 1e-200", "(x2 − 2459123.456) / 1e-4"} <= labels(figure)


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
