import shutil
import subprocess

import made_up
import numpy as np
import pytest

from niic.stats.digits import interval

NAMES = ["m_star", "[Fe/H]", r"<b>$\input{x}&|#~^", "Δα--ω₁", "tiny"]


@pytest.fixture
def result():
    thetas = np.random.default_rng(0).normal([1, -0.2, 0, 5, 3e-20], [0.05, 0.1, 0, 1, 1e-21], (4000, 5))
    priors = {
        "m_star": {"kind": "log-uniform", "lower": 0.1, "upper": 10.0},
        "[Fe/H]": {"kind": "normal", "mean": 0.0, "sd": 0.5, "lower": -1.0, "upper": None},
        NAMES[2]: {"kind": "fixed", "fixed": True},
    }
    text = {"labels": {"tiny": r"$\sigma_v$ at 50%"}, "units": {"m_star": "%", "[Fe/H]": "µm s⁻¹ M☉ °"}}
    return made_up.in_memory([made_up.rows(thetas)], names=NAMES, priors=priors, **text)


def exported(result, path):
    result.export(path)
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("quantiles", "written"),
    [
        ((3.5003, 3.5227, 3.5461), "3.523 (+0.023, -0.022)"),
        ((0.12, 0.51, 1.74), "0.51 (+1.23, -0.39)"),
        ((2457582.9291, 2457582.9302, 2457582.9313), "2457582.9302 (+0.0011, -0.0011)"),
        ((1e-4, 0.012, 5.31), "0.0120 (+5.3, -0.0119)"),
        ((2.9e-20, 3.01e-20, 3.2e-20), "3.01e-20 (+0.19e-20, -0.11e-20)"),
        ((2.0, 3.0, 3.0), "3 (+0, -1)"),
    ],
)
def test_digits_follow_the_errors(quantiles, written):
    assert interval(*quantiles).text() == written


def test_latex_keeps_names_and_units_as_text_and_labels_as_mathematics(result, tmp_path):
    table = exported(result, tmp_path / "table.tex")
    low, median, high = np.quantile(result["m_star"], [0.16, 0.5, 0.84])
    estimate = f"${median:.3f}^{{+{high - median:.3f}}}_{{-{median - low:.3f}}}$"
    assert rf"m\_star & \% & Log-uniform(0.1, 10) & {estimate}" in table
    assert r"$\sigma_v$ at 50\%" in table and r"\times 10^{-20}" in table and r"\input" not in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(result, tmp_path):
    result.export(tmp_path / "table.tex")
    paper = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    done = subprocess.run(["pdflatex", "-halt-on-error", paper], cwd=tmp_path, input=b"", capture_output=True)
    assert done.returncode == 0, done.stdout


def test_markdown_and_the_notebook_keep_names_as_text(result, tmp_path):
    table = exported(result, tmp_path / "table.md")
    assert r"| \[Fe/H\] | µm s⁻¹ M☉ ° | Normal(0, 0.5) on (−1, ∞) |" in table
    assert r"| \<b\>\$\\input{x}\&\|#\~^ |  | fixed | 0 |" in table
    assert "<table>" in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()


def test_a_table_gives_each_peak_and_says_if_the_run_has_not_converged(tmp_path):
    result = made_up.in_memory(made_up.comb(), status="failed")
    table, lightest = exported(result, tmp_path / "table.md"), np.median(result["x0"][result["x0"] > 4.78])
    assert "3 peaks" in table and f"{lightest:.5f}" in table and "NOT CONVERGED" in table
    assert "<table>" not in made_up.in_memory(made_up.gaussian(n=0))._repr_html_()
