"""The Python samplers, each given a likelihood on the unit cube, and set to about 2,000 effective draws.

ESS is Kish's count of the weighted draws, or for chains the least of ArviZ's bulk ESS. The draws of the
samplers that give weights count as independent, which flatters them.
"""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from niic.model.load import from_functions
from niic.state import CALLBACK

ESS = 2000


class Answer(NamedTuple):
    draws: np.ndarray  # (chains, n, parameters)
    calls: int
    log_evidence: float = math.nan
    weights: np.ndarray | None = None

    @property
    def ess(self) -> float:
        import arviz

        if self.weights is not None:
            return self.weights.sum() ** 2 / (self.weights**2).sum()
        return min(float(arviz.ess(self.draws[..., i])) for i in range(self.draws.shape[2]))


def as_loaded(log_likelihood: Callable, priors: dict, data=None):
    """Return ln L of theta as niic calls it, compiled if it can be, and the checked priors."""
    model = from_functions(log_likelihood, priors, data)
    call, point, value = CALLBACK(model.likelihood), np.empty(len(model.priors.names)), np.empty(1)
    source, destination = point.ctypes.data, value.ctypes.data

    def loaded(theta):
        point[:] = theta
        call(source, model.data, destination)
        return value[0]

    return loaded, model.priors


class TooManyCalls(Exception):
    pass


class Cube:
    """A likelihood of `n` numbers from 0 to 1, which counts its calls."""

    def __init__(self, log_likelihood: Callable, n: int, most_calls: float = math.inf) -> None:
        self.log_likelihood, self.n, self.most_calls, self.calls = log_likelihood, n, most_calls, 0

    def __call__(self, u: np.ndarray) -> float:
        self.calls += 1
        if self.calls > self.most_calls:
            raise TooManyCalls
        return self.log_likelihood(u)

    def answer(self, points: np.ndarray, **more) -> Answer:
        return Answer(points, self.calls, **more)


def run_emcee(cube: Cube, seed: int) -> Answer:
    """Started in a ball round a peak, as its tutorial advises."""
    import emcee

    np.random.seed(seed)
    peak = optimize.minimize(lambda u: -cube(u), np.random.uniform(0.4, 0.8, cube.n), method="Nelder-Mead").x
    sampler = emcee.EnsembleSampler(32, cube.n, cube)
    sampler.run_mcmc(peak + 1e-4 * np.random.randn(32, cube.n), 4000)
    return cube.answer(sampler.get_chain(discard=1000).swapaxes(0, 1))


def run_reddemcee(cube: Cube, seed: int) -> Answer:
    import reddemcee

    np.random.seed(seed)
    betas = [*np.geomspace(1, 1e-5, 15), 0.0]
    sampler = reddemcee.PTSampler(
        32, cube.n, cube, lambda u: 0.0 if u.min() >= 0 and u.max() <= 1 else -np.inf, betas
    )
    sampler.run_mcmc(np.random.uniform(size=(len(betas), 32, cube.n)), 2500, 2)
    evidence = sampler.get_evidence_ss(discard=2000)[0]
    return cube.answer(sampler.get_chain(discard=2000)[0].swapaxes(0, 1), log_evidence=evidence)


def run_dynesty(cube: Cube, seed: int) -> Answer:
    import dynesty

    sampler = dynesty.NestedSampler(cube, lambda u: u, cube.n, rstate=np.random.default_rng(seed))
    sampler.run_nested(print_progress=False)
    found = sampler.results
    return cube.answer(found.samples[None], log_evidence=found.logz[-1], weights=found.importance_weights())


def run_nautilus(cube: Cube, seed: int) -> Answer:
    """With the fewest live points that its manual advises."""
    import nautilus

    sampler = nautilus.Sampler(lambda u: u, cube, n_dim=cube.n, n_live=1000, seed=seed)
    sampler.run(n_eff=ESS)
    points, log_weights, _ = sampler.posterior()
    return cube.answer(points[None], log_evidence=sampler.log_z, weights=np.exp(log_weights))


def run_pocomc(cube: Cube, seed: int) -> Answer:
    import pocomc

    sampler = pocomc.Sampler(pocomc.Prior([stats.uniform()] * cube.n), cube, random_state=seed)
    sampler.run(n_total=ESS, n_evidence=ESS, progress=False)
    points, weights = sampler.posterior()[:2]
    return cube.answer(points[None], log_evidence=sampler.evidence()[0], weights=weights)


def run_ultranest(cube: Cube, seed: int) -> Answer:
    import ultranest

    np.random.seed(seed)
    logging.getLogger("ultranest").addHandler(logging.NullHandler())
    sampler = ultranest.ReactiveNestedSampler(
        [f"u{i}" for i in range(cube.n)], lambda u: max(cube(u), -1e300)
    )
    found = sampler.run(min_ess=ESS, show_status=False, viz_callback=False)
    draws = found["weighted_samples"]
    return cube.answer(draws["points"][None], log_evidence=found["logz"], weights=draws["weights"])


SAMPLERS: dict[str, Callable[[Cube, int], Answer]] = {
    "emcee": run_emcee,
    "reddemcee": run_reddemcee,
    "dynesty": run_dynesty,
    "nautilus": run_nautilus,
    "pocomc": run_pocomc,
    "ultranest": run_ultranest,
}
