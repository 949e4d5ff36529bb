"""How narrow a mode can `auto` find? Two Gaussians of equal weight, one narrower in every dimension.

Each cell gives the runs that found both, and then the narrow one's basin over the smallest basin that the
search claims to find. Where that ratio is above 1, 95% of runs or more should succeed.
"""

import argparse
import math

import numpy as np
from calibration import as_problem, attempt
from targets import mixture

from niic.algorithms.auto.forecast import prior_draws

SEARCHES = [("normal", 1e-3), ("normal", 1e-4), ("deep", 1e-5)]  # with the narrow mode's share of the volume
HALF_WIDTH, APART = 10, 10


def needle(n, volume, seed=0):
    """The modes are placed at random, since `auto` would find one that is the other's mirror image."""
    rng = np.random.default_rng(seed)
    middle, direction = rng.uniform(-1, 1, n), rng.normal(size=n)
    step = direction * APART / 2 / np.linalg.norm(direction)
    covariances = [np.eye(n), np.eye(n) * volume ** (2 / n)]
    return mixture([0.5, 0.5], [middle - step, middle + step], covariances, HALF_WIDTH)


def basin(n, volume):
    """Return the share of the prior in which the narrow mode is the higher, which is a ball."""
    variance = volume ** (2 / n)
    squared = variance / (1 - variance) * (APART**2 / (1 - variance) - 2 * math.log(volume))
    return (math.pi * squared) ** (n / 2) / math.gamma(n / 2 + 1) / (2 * HALF_WIDTH) ** n


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(3001, 3001 + parser.parse_args().seeds)
    heads = (f"`{search}`, volume {volume:g}" for search, volume in SEARCHES)
    print(f"| Parameters | {' | '.join(heads)} |\n{'|---' * 4}|")
    for n in (2, 4, 8):
        cells = []
        for search, volume in SEARCHES:
            problems = {seed: as_problem(needle(n, volume, seed)) for seed in seeds}
            outcomes = [attempt(each, each.truth(), seed, search=search) for seed, each in problems.items()]
            ratio = basin(n, volume) * prior_draws(n, search) / -math.log(0.05)
            cells.append(f"{sum(o.converged and not o.wrong for o in outcomes)}/{len(seeds)} ({ratio:.2g})")
        print(f"| {n} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
