"""Whole numbers and joint priors in a whole run, against closed forms.

The model is one product of independent parts, so that one compilation serves them all. A mean passes
within 5 standard errors and ln Z within 5 stated errors: correct code fails on one seed in 10,000.
"""

import math
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import niic
from niic import InputError, Integer, ModelError, Normal, Ordered, Vector
from niic.model import symmetry
from niic.priors.prior_set import Priors

EXAMPLE = Path(__file__).parents[2] / "examples/hierarchy"

PRIORS = {
    "pinned": Integer(1, 5),
    "n": stats.randint(0, 4),
    "o": Ordered((0, 1), 2),
    "g": stats.multivariate_normal([1, 0], [[2, 1], [1, 2]]),
    "z": lambda g: Vector(Normal(g[0], 1), 1),
}


def log_likelihood(pinned, n, o, z):
    return -100.0 * (pinned - 2) ** 2 + n * math.log(0.5) + math.log(o[0]) - 0.5 * z[0] ** 2


# Each factor of L is conjugate to its prior.
LOG_Z = -math.log(5) + math.log(15 / 32) + math.log(1 / 3) - 0.5 * math.log(4) - 1 / 8
MEANS = {
    "pinned": 2,
    "n": 11 / 15,
    "o[0]": 0.5,
    "o[1]": 0.75,
    "g[0]": 0.5,
    "g[1]": -0.25,
    "z[0]": 0.25,
}


def misses(result, means):
    found = result.summary()["parameters"]
    errors = {name: found[name]["sd"] / math.sqrt(found[name]["ess_bulk"]) or 1e-9 for name in means}
    return max(abs(found[name]["mean"] - mean) / errors[name] for name, mean in means.items())


def sample(**keys):
    return niic.sample(log_likelihood, PRIORS, seed=1, progress=False, **{"threads": 1} | keys)


CLASSIC = {"algorithm": "classic", "n_iter": 100_000, "n_beta": 1, "n_stoptune": 20_000, "init_gp_ratio": 0.1}


@pytest.mark.parametrize("keys", [{}, CLASSIC], ids=["auto", "classic"])
def test_every_kind_matches_its_closed_form(keys):
    result = sample(**keys)
    assert result.converged, result.reasons
    assert misses(result, MEANS) < 5
    assert misses(result, {"o[0]": 1 / 3}) > 5  # the prior's mean
    if not keys:
        assert abs(result.log_evidence - LOG_Z) < 5 * result.log_evidence_error


def test_classic_starts_at_the_parameters_given_and_is_the_same_on_processes():
    start = [2, 3, 0.2, 0.6, 1.0, -1.0, 0.5]
    keys = {"algorithm": "classic", "n_iter": 2000, "n_beta": 2, "loci_init": True, "init_loci": start}
    alone = sample(**keys)
    assert alone.run.history()["start"][0] == pytest.approx(start)
    assert np.array_equal(sample(**keys, threads=None, processes=2).samples, alone.samples)
    with pytest.raises(InputError, match="priors rule out"):
        sample(**keys | {"init_loci": [2, 3, 0.6, 0.2, *start[4:]]})


def test_the_hierarchical_example_matches_quadrature(tmp_path):
    y, error = np.loadtxt(EXAMPLE / "offsets.dat").T
    assert np.c_[y, error] == pytest.approx(
        runpy.run_path(str(EXAMPLE / "simulate.py"))["simulate"](), abs=1e-3
    )
    mean, spread = np.meshgrid(np.arange(-10, 20, 0.1), np.arange(0.05, 20, 0.1))
    terms = stats.norm.logpdf(mean, 0, 10) + stats.halfnorm.logpdf(spread, 0, 5)
    terms += stats.norm.logpdf(y, mean[..., None], np.hypot(error, spread[..., None])).sum(axis=-1)
    first = (y[0] * spread**2 + mean * error[0] ** 2) / (spread**2 + error[0] ** 2)
    exact = {"mean": mean, "spread": spread, "offset[0]": first}
    result = niic.run(EXAMPLE / "input.ini", results_dir=tmp_path, threads=1, progress=False)
    assert result.converged, result.reasons
    assert misses(result, {name: (special.softmax(terms) * each).sum() for name, each in exact.items()}) < 5
    assert (
        abs(result.log_evidence - special.logsumexp(terms) - math.log(0.01)) < 5 * result.log_evidence_error
    )


def test_an_edit_inside_a_dependent_prior_is_not_resumed(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "copy", ignore=shutil.ignore_patterns("results"))
    keys = {"threads": 1, "progress": False, "algorithm": "classic", "n_iter": 1000}
    niic.run(folder / "input.ini", **keys)
    prior = folder / "user_prior.py"
    prior.write_text(
        prior.read_text().replace("(mean, spread)", "(mean, 2 * spread)") + 'NIIC_COMPILE = "off"\n'
    )
    with pytest.raises(InputError, match="prior"):
        niic.run(folder / "input.ini", resume=True, **keys)


def test_a_prior_transform_in_a_file_gives_the_evidence(tmp_path):
    (tmp_path / "input.ini").write_text("Algorithm: auto\ninit_rand_seed: 1\n")
    (tmp_path / "user_logll.py").write_text("def log_likelihood(x):\n    return -2.0 * (x[0] - x[1]) ** 2\n")
    (tmp_path / "user_prior.py").write_text(
        "NAMES = ['x', 'constant']\n\ndef prior_transform(u):\n    return 20 * u[0] - 10, 0.25\n"
    )
    result = niic.run(tmp_path / "input.ini", threads=1, progress=False)
    assert result.converged, result.reasons
    assert misses(result, {"x": 0.25}) < 5
    assert abs(result.log_evidence - math.log(math.sqrt(math.pi / 2) / 20)) < 5 * result.log_evidence_error


@pytest.mark.parametrize("fault", [math.nan, None])
def test_a_prior_that_fails_only_during_the_run_is_reported(fault):
    def transform(u, faults=[fault]):  # noqa: B006 (which numba cannot compile)
        return [u[0] if u[0] < 0.9999 else faults[0] + 1]

    def run():
        keys = {"algorithm": "classic", "n_iter": 3000, "n_beta": 1, "seed": 1, "progress": False}
        return niic.sample(lambda t: 1e3 * t[0], prior_transform=transform, names=["a"], **keys)

    if fault is None:
        with pytest.raises(ModelError, match=r"prior_transform raised TypeError at u = \[0\.9999"):
            run()
    else:
        assert run().summary()["nan_calls"] > 0


def blocks(priors, exchangeable):
    return symmetry.blocks(exchangeable, Priors(priors), counted=False)[1]


def test_a_lone_block_of_vectors_stands_for_their_elements():
    priors = {
        "P": Vector(stats.expon(), 2),
        "w": lambda: Vector(Normal(0, 1), 2),
        "f": stats.dirichlet([2, 2]),
    }
    assert blocks(priors, [("P", "w", "f")]) == [(0, 2, 4), (1, 3, 5)]


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"P": Ordered((0, 1), 2)}, "order them or tell them apart"),
        ({"P": Vector((0, 1), 2), "k": lambda P: (0, P[0])}, "order them or tell them apart"),
        ({"P": stats.dirichlet([1, 2])}, "priors differ"),
    ],
)
def test_blocks_that_the_priors_tell_apart_are_refused(priors, words):
    with pytest.raises(InputError, match=words):
        blocks(priors, ["P"])


def test_a_grid_refuses_what_it_cannot_integrate():
    with pytest.raises(InputError, match="continuous parameters whose priors are independent"):
        niic.grid(np.sum, {"n": Integer(0, 3)})
