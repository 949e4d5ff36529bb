"""Does one run say how many signals there are? Each seed is a new problem, with exact sums for 0 to 2.

python benchmarks/counts.py --seeds 20
"""

import argparse
import concurrent.futures
import math
import time

import numpy as np
from exact import LN_2PI, cells, normalised
from scipy import special
from signals import frequency_grid, observing_times, pair_periodogram, positive_amplitude

import niic

WIDTH, TALLEST, CHANNELS = 1.5, 5.0, 100  # of the lines, in channels and units of the noise


def _sinusoids(theta, data):
    t, y = data
    residuals = y.copy()
    for first in range(1, 1 + 3 * int(theta[0]), 3):
        omega = 2 * math.pi / theta[first]
        for i in range(t.size):
            residuals[i] -= theta[first + 1] * math.cos(omega * t[i]) + theta[first + 2] * math.sin(
                omega * t[i]
            )
    return -0.5 * ((residuals * residuals).sum() + t.size * LN_2PI)


def sinusoids(rng):
    """Up to two, from lost in the noise to plain, at irregular times."""
    n, span, shortest = int(rng.integers(25, 60)), int(rng.integers(60, 150)), rng.uniform(0.7, 2)
    t, longest, spread = observing_times(rng, n, span), 2.0 * span, rng.uniform(0.7, 3)
    y = rng.normal(size=n)
    for strength in rng.uniform(2.5, 7, rng.integers(3)):
        period = shortest * (longest / 8 / shortest) ** rng.random()
        y += strength * math.sqrt(2 / n) * np.sin(2 * np.pi * (t / period + rng.random()))

    _, periods, log_prior = frequency_grid(shortest, longest, int(16 * np.ptp(t) / shortest))
    basis = np.stack([f(np.outer(2 * np.pi / periods, t)) for f in (np.cos, np.sin)], axis=1) * spread
    precisions, projections = np.eye(2) + basis @ basis.transpose(0, 2, 1), basis @ y
    gains = (projections * np.linalg.solve(precisions, projections[..., None])[..., 0]).sum(axis=1)
    none = -0.5 * (y @ y + n * LN_2PI)
    one = none + normalised(0.5 * (gains - np.linalg.slogdet(precisions)[1]) + log_prior)[0]
    two = normalised(pair_periodogram(t, y, periods, spread) + log_prior + log_prior[:, None])[0]
    block = {
        "P": niic.LogUniform(shortest, longest),
        "A": niic.Normal(0, spread),
        "B": niic.Normal(0, spread),
    }
    return _sinusoids, (t, y), block, {}, np.array([none, one, two])


def _lines(theta, y):
    total = 0.0
    for i in range(y.size):
        model = theta[5]
        for first in range(1, 1 + 2 * int(theta[0]), 2):
            model += theta[first] * math.exp(-0.5 * ((i - theta[first + 1]) / WIDTH) ** 2)
        total += (y[i] - model) ** 2
    return -0.5 * (total + y.size * LN_2PI)


def lines(rng):
    """Up to two emission lines on a level continuum. A third of the pairs are blended."""

    def profiles(centres):
        return np.exp(-0.5 * ((np.arange(CHANNELS) - centres[:, None]) / WIDTH) ** 2)

    centres = rng.uniform(5, CHANNELS - 5, 2)
    centres[1] = centres[0] + rng.uniform(1, 3) * WIDTH if rng.random() < 1 / 3 else centres[1]
    count = rng.integers(3)
    y = rng.uniform(1, 4.5, count) @ profiles(centres[:count]) + rng.normal() + rng.normal(size=CHANNELS)

    # The continuum has a unit normal prior, which adds 1 to the covariance of every pair of channels.
    precision, shapes = np.eye(CHANNELS) - 1 / (CHANNELS + 1), profiles(cells(0, CHANNELS, 6 * CHANNELS)[1])
    none = -0.5 * (y @ precision @ y + math.log(CHANNELS + 1) + CHANNELS * LN_2PI)
    gy, gg = shapes @ precision @ y, shapes @ precision @ shapes.T
    own = gg.diagonal()
    one = normalised(positive_amplitude(gy, own, TALLEST))[0]
    each = [
        normalised((a * gy - a * a * own / 2)[:, None] + positive_amplitude(gy - a * gg, own, TALLEST))[0]
        for a in cells(0, TALLEST, 50)[1]
    ]
    block = {"height": (0, TALLEST), "centre": (0, CHANNELS)}
    return (
        _lines,
        y,
        block,
        {"level": niic.Normal(0, 1)},
        none + np.array([0, one, normalised(np.array(each))[0]]),
    )


def problem(seed):
    """Return the arguments of `niic.sample`, and the exact ln Z of each count."""
    function, data, block, shared, log_z = (lines, sinusoids)[seed % 2](np.random.default_rng([seed, 17]))
    blocks = [[f"{name}{k}" for name in block] for k in (1, 2)]
    priors = {"n": niic.Integer(0, 2)} | {
        name: prior for names in blocks for name, prior in zip(names, block.values())
    }
    arguments = {"log_likelihood": function, "priors": priors | shared, "data": data}
    return arguments | {"exchangeable": blocks, "count": "n"}, log_z


def attempt(seed):
    (arguments, log_z), begun = problem(seed), time.process_time()
    summary = niic.sample(**arguments, seed=seed, threads=1, progress=False, max_calls=2e7).summary()
    exact, counts = special.softmax(log_z), summary["counts"]
    found = np.array([each["probability"] for each in counts])
    values, errors = (np.array([each["log_evidence"][key] for each in counts]) for key in ("value", "error"))
    figures = [
        " ".join(f"{x:{form}}" for x in xs)
        for xs, form in ((exact, ".3f"), (found, ".3f"), ((values - log_z) / errors, "+.1f"))
    ]
    row = [
        seed,
        arguments["log_likelihood"].__name__[1:],
        summary["converged"],
        *figures,
        f"{summary['likelihood_calls']:,}",
        f"{time.process_time() - begun:.1f}",
    ]
    return row, summary["converged"], abs(found - exact).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1001)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    heads = ["Seed", "Signals", "Converged", "Exact", "Found", "ln Z off, in errors", "Calls", "Seconds"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    outcomes = []
    with concurrent.futures.ProcessPoolExecutor(options.jobs) as pool:
        for row, *outcome in pool.map(attempt, range(options.first_seed, options.first_seed + options.seeds)):
            print(f"| {' | '.join(map(str, row))} |", flush=True)
            outcomes.append(outcome)
    converged, misses = zip(*outcomes)
    print(
        f"{sum(converged)} of {options.seeds} converged. The worst probability is off by {max(misses):.3f}."
    )


if __name__ == "__main__":
    main()
