"""ln Z for a fixed number of planets by plain importance sampling, as an independent check.

python benchmarks/importance.py PROBLEMS hd10180 6        also toi-141 2

niic's draws only shape the proposal. The likelihood and the priors are written out again here. Whatever the
proposal, the estimate of Z is unbiased, so the chance that it is e^5 times too high is under 1%.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from planets import Star, arguments, star
from scipy import cluster, special, stats

import niic

TURN, BATCH, FREEDOM = 2 * math.pi, 2000, 12


def coordinates(thetas: np.ndarray, count: int) -> np.ndarray:
    """Return ln P, K, √e cos ω, √e sin ω and λ of each planet, in which every prior is uniform."""
    points = thetas.copy()
    for first in range(0, 5 * count, 5):
        period, _, e, omega, longitude = thetas[:, first : first + 5].T
        middle = stats.circmean(longitude)
        points[:, first] = np.log(period)
        points[:, first + 2], points[:, first + 3] = np.sqrt(e) * np.cos(omega), np.sqrt(e) * np.sin(omega)
        points[:, first + 4] = middle + (longitude - middle + math.pi) % TURN - math.pi
    return points


def log_posterior(points: np.ndarray, found: Star, count: int, middles: np.ndarray) -> np.ndarray:
    """Count each λ on the turn around its middle, and the planets only in order of period."""
    times, velocities, errors, instruments = found.table.T
    offsets, jitters = points[:, 5 * count :: 2], points[:, 5 * count + 1 :: 2]
    inside = ((abs(offsets) < 20) & (jitters > 0) & (jitters < found.jitter)).all(axis=1)
    inside &= (np.diff(points[:, : 5 * count : 5]) > 0).all(axis=1)
    residuals = velocities - offsets[:, instruments.astype(int)]
    for first in range(0, 5 * count, 5):
        log_period, amplitude, x, y, longitude = points[:, first : first + 5].T[..., None]
        period, e, omega = np.exp(log_period), x * x + y * y, np.arctan2(y, x)
        allowed = (found.periods[0] < period) & (period < found.periods[1]) & (e < 0.5)
        allowed &= (
            (amplitude > 0) & (amplitude < found.amplitude) & (abs(longitude - middles[first + 4]) < math.pi)
        )
        inside, e = inside & allowed[:, 0], e * allowed
        anomaly = mean = (TURN / period * (times - times.mean()) + longitude - omega) % TURN
        for _ in range(5):
            anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
        true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
        residuals -= amplitude * (np.cos(true + omega) + e * np.cos(omega))
    variances = errors**2 + jitters[:, instruments.astype(int)] ** 2
    log_likelihood = -0.5 * (residuals**2 / variances + np.log(TURN * variances)).sum(axis=1)
    planet = math.log(found.periods[1] / found.periods[0]) * found.amplitude * 0.5 * math.pi * TURN
    volume = planet**count / math.factorial(count) * (40 * found.jitter) ** offsets.shape[1]
    return np.where(inside, log_likelihood - math.log(volume), -math.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", type=Path)
    parser.add_argument("name", choices=["hd10180", "toi-141"])
    parser.add_argument("count", type=int)
    parser.add_argument("--draws", type=int, default=300_000)
    parser.add_argument("--components", type=int, default=20)
    options, rng = parser.parse_args(), np.random.default_rng(1)
    result = niic.sample(
        **arguments(options.problems, options.name, options.count), seed=1, threads=1, progress=False
    )
    points = coordinates(result.samples[:, :-1], options.count)
    periods = cluster.vq.whiten(points[:, : 5 * options.count : 5])
    labels = cluster.vq.kmeans2(periods, options.components, minit="++", rng=rng)[1]
    groups = [each for k in np.unique(labels) if len(each := points[labels == k]) > 4 * points.shape[1]]
    parts = [stats.multivariate_t(each.mean(axis=0), np.cov(each.T), FREEDOM, seed=rng) for each in groups]
    shares = np.array([len(each) for each in groups]) / sum(map(len, groups))

    found, log_weights = star(options.problems, options.name), []
    for _ in range(options.draws // BATCH):
        draws = np.vstack([part.rvs(n) for part, n in zip(parts, rng.multinomial(BATCH, shares)) if n])
        log_densities = special.logsumexp([part.logpdf(draws) for part in parts], axis=0, b=shares[:, None])
        log_weights.append(log_posterior(draws, found, options.count, points.mean(axis=0)) - log_densities)
    top = np.max(log_weights)
    weights = np.exp(np.concatenate(log_weights) - top)
    error = weights.std() / weights.mean() / math.sqrt(weights.size)
    print(f"niic: ln Z = {result.log_evidence:.3f} ± {result.log_evidence_error:.3f}")
    print(f"Importance sampling: ln Z = {top + math.log(weights.mean()):.3f} ± {error:.3f}")


if __name__ == "__main__":
    main()
