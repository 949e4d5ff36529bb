"""The examples about planets, against the same likelihoods written from their definitions."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize
from scipy.spatial.transform import Rotation
from scipy.stats import norm

from niic.compile import vectorise
from niic.errors import ModelError
from niic.inputs import data, ini
from niic.model.load import from_files

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name, *overrides):
    read = ini.read(EXAMPLES / name / "input.ini", overrides)
    model = from_files(read, data.read(read.settings))
    assert (model.kind, model.notes, read.unused()) == ("compiled", [], [])
    return model


def assert_same(model, definition):
    for theta in model.priors.draw(3, np.random.default_rng(1)):
        assert model.log_likelihood.value(theta) == pytest.approx(definition(theta, model.table), rel=1e-9)


def anomaly(mean, e):
    return optimize.newton(lambda x: x - e * np.sin(x) - mean, mean, lambda x: 1 - e * np.cos(x), tol=1e-11)


def test_fit_orbit():
    def definition(theta, table):
        sky = 0.0
        for cos_i, e, node, omega, phase, mass, period in (np.delete(theta[:8], 6), theta[8:]):
            angle = anomaly(2 * np.pi * table[::2, 0] / period - np.radians(phase), e)
            plane = np.column_stack([np.cos(angle) - e, np.sqrt(1 - e * e) * np.sin(angle), 0 * angle])
            turn = Rotation.from_euler("ZXZ", [node, np.degrees(np.arccos(cos_i)), omega], degrees=True)
            sky += mass * (period / 365.25) ** (2 / 3) * turn.apply(plane)[:, [1, 0]]
        return norm.logpdf(table[:, 1], sky.ravel(), theta[6]).sum()

    assert_same(load("fit_orbit"), definition)


def test_hier_r():
    def definition(theta, table):
        gamma, (c, scatter, y_error, x_error), growth = theta[0], np.exp(theta[1:5]), theta[5]
        total = 0.0
        for start, count in table[:200].astype(int):
            x, y = table[start : start + count].T
            mean = c * x.mean() ** gamma
            about_law = norm.logpdf(y.mean(), mean, scatter * mean**growth)
            total += np.sum(norm.logpdf(x, x.mean(), x_error) + norm.logpdf(y, y.mean(), y_error) + about_law)
        return total

    assert_same(load("hier_R"), definition)


@pytest.mark.parametrize(("planets", "instruments"), [(3, 2), (1, 1)])
def test_radial_velocity(planets, instruments):
    def definition(theta, table):
        times, velocities, errors = table.T[:3]
        which = table[:, 3].astype(int) if instruments > 1 else 0
        mean, jitter = theta[5 * planets : -1].reshape(-1, 2)[which].T
        for period, amplitude, e, omega, longitude in theta[: 5 * int(theta[-1])].reshape(-1, 5):
            angle = anomaly(2 * np.pi * (times - times.mean()) / period + longitude - omega, e)
            true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(angle / 2))
            mean = mean + amplitude * (np.cos(true + omega) + e * np.cos(omega))
        return norm.logpdf(velocities, mean, np.hypot(errors, jitter)).sum()

    columns = [] if instruments > 1 else ["Data_columns=0,1,2"]
    model = load("radial_velocity", f"planets_max={planets}", f"instruments={instruments}", *columns)
    assert len(model.blocks) == planets
    assert_same(model, definition)


@pytest.mark.skipif(not vectorise.variants(), reason="there is no vector maths library")
def test_the_loop_that_looks_up_instruments_is_vectorised(monkeypatch, tmp_path):
    restore, texts = vectorise.restore, []
    monkeypatch.setenv("NIIC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(vectorise, "restore", lambda module: texts.append(str(module)) or restore(module))
    load("radial_velocity", "planets_max=4", "instruments=1", "Data_columns=0,1,2")
    assert re.search(r"call .*@_ZGV\w+_log\(", "".join(texts))


def test_the_wrong_number_of_instruments_is_refused():
    with pytest.raises(ModelError, match="number of instruments"):
        load("radial_velocity", "instruments=3")


@pytest.mark.parametrize("name", ["fit_orbit", "hier_R", "radial_velocity"])
def test_the_script_makes_the_data(name, tmp_path):
    (committed,) = (EXAMPLES / name).glob("*.dat")
    for script in (EXAMPLES / name).glob("*.py"):
        shutil.copy(script, tmp_path)
    subprocess.run([sys.executable, tmp_path / "simulate.py"], check=True)
    assert (tmp_path / committed.name).read_text() == committed.read_text()
