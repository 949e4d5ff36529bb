"""The cost of one call of a likelihood in niic, beside the same function under a plain `numba.njit`.

Both are called from a compiled loop, as in a run. Each figure is the best of several repeats.
"""

import argparse
import math
import time

import numba
import numpy as np
import problems

from niic import kepler
from niic.compile.jit import compiled
from niic.compile.primitives import call_model
from niic.model.load import from_functions

PRIORS = {"a": (1, 5), "b": (1, 5), "d": (1, 3)}
THETA = np.array([3.5, 4.0, 2.0])


def regression(theta, data):
    a, b, d = theta
    squares = 0.0
    for i in range(len(data)):
        squares += (data[i, 1] - a * data[i, 0] - b) ** 2
    return -0.5 * squares / d**2 - len(data) * math.log(d)


def regression_by_terms(theta, data):
    a, b, d = theta
    total = 0.0
    for i in range(len(data)):
        total += -0.5 * ((data[i, 1] - a * data[i, 0] - b) / d) ** 2 - math.log(d)
    return total


def regression_by_arrays(theta, data):
    a, b, d = theta
    return -0.5 * np.sum((data[:, 1] - a * data[:, 0] - b) ** 2) / d**2 - len(data) * math.log(d)


def sines_and_exponentials(theta, data):
    total = 0.0
    for i in range(len(data)):
        x = data[i, 0]
        total += (data[i, 1] - theta[0] * math.sin(theta[1] * x) * math.exp(-x / theta[2])) ** 2
    return -0.5 * total


def orbits(theta, data):
    total = 0.0
    for i in range(len(data)):
        total += kepler.radial_velocity(theta[0] * data[i, 0], 0.1 * theta[1], theta[2], 1.0)
    return total


def constant(theta, data):
    return 0.0


@compiled
def repeat(address: int, theta: np.ndarray, data: int, value: np.ndarray, calls: int) -> None:
    for _ in range(calls):
        call_model(address, theta, data, value)


@numba.njit
def repeat_in_numba(function, theta, data, calls):
    total = 0.0
    for _ in range(calls):
        theta[0] += 1e-12  # so that the call cannot be lifted out of the loop
        total += function(theta, data)
    return total


def best(run, seconds):
    """Return the least time a call that `run(calls)` takes, in batches of about a millisecond."""

    def once(calls):
        start = time.perf_counter()
        run(calls)
        return (time.perf_counter() - start) / calls

    once(1)
    calls = max(1, int(1e-3 / once(20)))
    calls = max(1, int(1e-3 / once(calls)))
    return min(once(calls) for _ in range(int(1000 * seconds)))


def in_niic(function, data, seconds, priors=PRIORS, theta=THETA):
    model = from_functions(function, priors, data)
    return best(lambda calls: repeat(model.likelihood, theta, model.data, np.zeros(1), calls), seconds)


def in_numba(function, data, seconds, theta=THETA):
    strict = numba.njit(function)
    return best(lambda calls: repeat_in_numba(strict, theta.copy(), data, calls), seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    seconds = 0.05 if parser.parse_args().quick else 1.0
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 1000)
    data = np.column_stack([x, 3.5 * x + 4 + rng.normal(0, 2, x.size)])

    def row(name, ours, theirs):
        print(f"{name:34} {ours * 1e9:9,.0f} {theirs * 1e9:10,.0f} {theirs / ours:6.1f}")

    print(f"{'1,000 points':34} {'niic, ns':>9} {'numba, ns':>10} {'ratio':>6}")
    for function in (regression, regression_by_terms, regression_by_arrays, sines_and_exponentials):
        row(
            function.__name__.replace("_", " "),
            in_niic(function, data, seconds),
            in_numba(function, data, seconds),
        )

    # Two planets at 401 epochs, from three instruments. numba gets the usual Newton loop.
    series = (rng.uniform(-3000, 3000, 401), rng.normal(0, 5, 401), np.ones(401), np.array([0, 52, 328, 401]))
    theta = np.array([1200, 7, 0.1, 2, 1, 75.7, 2, 0.3, 1, 4, 0, 0, 1, 3, 3, 1.0])
    priors = {f"p{k}": (value, value + 0.1) for k, value in enumerate(theta)}
    ours = in_niic(problems.hd_likelihood, series, seconds, priors, theta)
    row("two planets, 401 epochs", ours, in_numba(problems.hd_newton_likelihood, series, seconds, theta))
    print(f"\nOne solution of Kepler's equation: {in_niic(orbits, data, seconds) * 1e9 / len(data):.1f} ns")

    def directly(calls):
        for _ in range(calls):
            constant(THETA, data)

    globals()["NIIC_COMPILE"] = "off"
    added = in_niic(constant, data, seconds) - best(directly, seconds)
    print(f"Added to a call of plain Python: {added * 1e9:.0f} ns")


if __name__ == "__main__":
    main()
