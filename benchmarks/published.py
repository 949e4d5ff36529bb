"""Published test problems for samplers, whose answers are known without niic.

All are written afresh from the definitions cited. "After X" means X's model with data simulated here.
"""

import math
from functools import partial

import numba
import numpy as np
from exact import LN_2PI, Problem, Truth, box, cdf, cells, empirical, normalised, product
from scipy import special, stats

from niic import Normal

BUCHNER = "Buchner, space-of-inference-spaces, image/problems.py"


def _loggamma(theta):
    n = theta.size
    a, b = 30 * theta[0] - 10, 30 * theta[0] - 20
    total = np.logaddexp(a - math.exp(a), b - math.exp(b))
    total += np.logaddexp(-0.5 * (30 * theta[1] - 10) ** 2, -0.5 * (30 * theta[1] - 20) ** 2) - LN_2PI / 2
    for i in range(2, n):
        z = 30 * theta[i] - 20
        total += z - math.exp(z) if i <= (n + 2) / 2 else -0.5 * (z * z + LN_2PI)
    return total + n * math.log(30.0) - math.log(4.0)


def loggamma(n):
    def truth():
        g, h = partial(stats.loggamma.cdf, c=1, scale=1 / 30), partial(stats.norm.cdf, scale=1 / 30)
        cdfs = [lambda x, f=f: (f(x - 1 / 3) + f(x - 2 / 3)) / 2 for f in (g, h)]
        cdfs += [partial(g if i <= (n + 2) / 2 else h, loc=2 / 3) for i in range(2, n)]
        log_z, marginals = product(cdfs, [np.linspace(0, 1, 4001)] * n)
        low = np.interp(0.5, *marginals["x0"])
        return Truth(log_z, marginals, np.array([low, low, 1 - low, 1 - low]) / 2)

    return Problem(BUCHNER, _loggamma, box(n, 0, 1), truth, label=lambda x: (x[:, :2] > 0.5) @ [2, 1])


def _beta(theta, data):
    a, b, total = data
    for i in range(theta.size):
        if not 0 < theta[i] < 1:
            return -math.inf
        total += (a[i] - 1) * math.log(theta[i]) + (b[i] - 1) * math.log1p(-theta[i])
    return total


def beta(n, flipped=False):
    """Poles at the bounds. With b near 0.1, about 3% of the mass is nearer to 1 than a double can be, and
    ln Z counts it. `flipped` moves the stronger pole of each to 0."""
    rng = np.random.RandomState(n)
    a, b = 10 ** rng.uniform(-1, 1, n), 10 ** rng.uniform(-1, 1, n)
    if flipped:
        a, b = np.minimum(a, b), np.maximum(a, b)
    grid = np.unique(np.r_[0, special.expit(np.linspace(-200, 36, 20001)), 1])

    def truth():
        beyond = float(stats.beta(b, a).cdf(1e-16).sum())  # the mass that no double can reach
        return Truth(*product([stats.beta(*ab).cdf for ab in zip(a, b)], [grid] * n), error=beyond)

    return Problem(BUCHNER, _beta, box(n, 0, 1), truth, (a, b, float(-special.betaln(a, b).sum())))


def _funnel(theta, data):
    spread, gamma = data[0], data[1]
    m, first, second = theta.size - 1, 0.0, 0.0
    for i in range(1, theta.size):
        first += theta[i]
        second += theta[i] ** 2
    form = (second - gamma * first**2 / (1 + (m - 1) * gamma)) / (1 - gamma)
    log_det = (m - 1) * math.log(1 - gamma) + math.log(1 + (m - 1) * gamma) + m * theta[0]
    log_v = (theta[0] / spread) ** 2 + 2 * math.log(spread)
    return -0.5 * (form * math.exp(-theta[0]) + log_det + log_v + theta.size * LN_2PI)


def funnel(n, spread, gamma, v_bound, x_bound, source):
    def truth():  # exact draws, less those outside the box
        rng, size = np.random.default_rng(0), 400_000
        v = spread * rng.normal(size=size)
        x = math.sqrt(gamma) * rng.normal(size=(size, 1)) + math.sqrt(1 - gamma) * rng.normal(
            size=(size, n - 1)
        )
        x *= np.exp(v / 2)[:, None]
        inside = (abs(x).max(axis=1) < x_bound) & (abs(v) < v_bound)
        log_z = math.log(inside.mean() / (2 * v_bound)) - (n - 1) * math.log(2 * x_bound)
        return Truth(
            log_z, {"x0": empirical(v, 1.0 * inside), "x1": empirical(x[:, 0], 1.0 * inside)}, error=1e-4
        )

    priors = box(n, -x_bound, x_bound) | {"x0": (-v_bound, v_bound)}
    return Problem(source, _funnel, priors, truth, np.array([spread, gamma], float))


def _round_mixture(theta, data):
    constants, centres, widths = data
    top, total = -math.inf, 0.0
    for k in range(constants.size):
        square = 0.0
        for i in range(theta.size):
            square += (theta[i] - centres[k, i]) ** 2
        term = constants[k] - 0.5 * square / widths[k] ** 2
        if term > top:
            top, total = term, total * math.exp(top - term) + 1
        elif term > top - 40:
            total += math.exp(term - top)
    return top + math.log(total)


def round_mixture(masses, centres, widths, bound, source):
    masses, centres, widths = (np.array(a, float) for a in (masses, centres, widths))
    n = centres.shape[1]
    constants = np.log(masses) - n * (np.log(widths) + LN_2PI / 2)

    def label(x):
        return np.argmax(
            [k - 0.5 * ((x - c) ** 2).sum(1) / w**2 for k, c, w in zip(constants, centres, widths)], 0
        )

    def truth():
        x = np.linspace(-bound, bound, 4001)
        tables = stats.norm.cdf(x, centres[..., None], widths[:, None, None])
        inside = tables[..., -1] - tables[..., 0]
        weights = masses * inside.prod(axis=1)
        log_z, weights = math.log(weights.sum()) - n * math.log(2 * bound), weights / weights.sum()
        tables = (tables - tables[..., :1]) / inside[..., None]
        return Truth(log_z, {f"x{i}": (x, weights @ tables[:, i]) for i in range(n)}, weights)

    return Problem(source, _round_mixture, box(n, -bound, bound), truth, (constants, centres, widths), label)


def spike(n, shift, source):
    return round_mixture([1, 100], [[0] * n, [shift] * n], [0.1, 0.01], 0.5, source)


def gmm40():
    centres = np.random.default_rng(0).uniform(-40, 40, (40, 2))
    return round_mixture([1 / 40] * 40, centres, [1.313] * 40, 50, "after Midgley and others 2023 (FAB)")


def _many_well(theta):
    total = 0.0
    for i in range(0, theta.size, 2):
        total += -(theta[i] ** 4) + 6 * theta[i] ** 2 + 0.5 * theta[i] - 0.5 * theta[i + 1] ** 2
    return total


def many_well(n):
    def truth():
        edges, x = cells(-5, 5, 4000)
        (a, well), (b, plain) = normalised(-(x**4) + 6 * x**2 + 0.5 * x), normalised(-0.5 * x**2)
        marginals = {f"x{i}": cdf(edges, plain if i % 2 else well) for i in range(n)}
        return Truth(
            n / 2 * (a + b), marginals, stats.binom.pmf(np.arange(n // 2 + 1), n // 2, well[x < 0].sum())
        )

    source = "Midgley and others 2023 (FAB); modes are grouped by their number of left wells"
    return Problem(source, _many_well, box(n, -5, 5), truth, label=lambda x: (x[:, ::2] < 0).sum(axis=1))


def _means(theta, y):
    total = 0.0
    for i in range(y.size):
        density = 1e-300
        for k in range(theta.size):
            density += math.exp(-0.5 * ((y[i] - theta[k]) / 0.55) ** 2)
        total += math.log(density)
    return total - y.size * (math.log(0.55 * theta.size) + LN_2PI / 2)


def ordering(x):
    """Number the k! orders of each row."""
    k = x.shape[1]
    return sum((x[:, i + 1 :] < x[:, [i]]).sum(axis=1) * math.factorial(k - 1 - i) for i in range(k))


def label_switching(k, declared):
    centres, rng = 3.0 * np.arange(k) - 1.5 * (k - 1), np.random.default_rng(k)
    groups = rng.normal(centres[:, None], 0.55, (k, 16))
    y, count = groups.ravel(), math.factorial(k)

    def truth():  # one mode by importance sampling, times k!
        proposal = stats.multivariate_t(groups.mean(axis=1), 0.55**2 / 16, df=12, seed=1)
        x, function = proposal.rvs(100_000), numba.njit(_means)
        log_z, w = normalised(np.array([function(row, y) for row in x]) - proposal.logpdf(x))
        marginals = {f"x{i}": empirical(x[:, i], w) for i in range(k)}
        weights = None if declared else np.full(count, 1 / count)
        return Truth(log_z + math.log(count / 20**k), marginals, weights, error=w.std() * w.size**0.5)

    options = {"exchangeable": [(f"x{i}",) for i in range(k)]} if declared else {}
    source = "after Jasra, Holmes and Stephens 2005, and Lee and others 2010 (k = 4)"
    return Problem(source, _means, box(k, -10, 10), truth, y, ordering, np.sort, options)


def _horseshoe(theta, y):
    total = 0.0
    for j in range(y.size):
        total -= 0.5 * ((y[j] - theta[0] * theta[1 + j] * theta[1 + y.size + j]) ** 2 + LN_2PI)
    return total


def horseshoe():
    y, law = np.array([0.3, -1.1, 0.6, -0.2, 1.4, 3.0, -6.0, 12.0]), stats.halfcauchy()

    def truth():
        edges, s = cells(-14, 14, 700)
        prior = law.pdf(np.exp(s)) * np.exp(s) * 0.04
        parts = stats.norm.pdf(y[:, None, None], 0, np.hypot(1, np.exp(s[:, None] + s))) * prior
        sums = parts.sum(axis=2)
        masses = sums.prod(axis=0) * prior
        marginals = {f"l{j}": cdf(np.exp(edges), masses / sums[j] @ parts[j]) for j in range(8)}
        return Truth(math.log(masses.sum()), marginals | {"tau": cdf(np.exp(edges), masses)})

    priors = {"tau": law} | {f"l{j}": law for j in range(8)} | {f"z{j}": Normal(0, 1) for j in range(8)}
    return Problem("after Carvalho, Polson and Scott 2010, non-centred", _horseshoe, priors, truth, y)


def _rings(theta, data):
    r1, w1, r2, w2 = data
    big = -0.5 * ((math.hypot(theta[0], theta[1]) - r1) / w1) ** 2 - math.log(r1 * w1)
    small = -0.5 * ((math.hypot(theta[0] - r1, theta[1]) - r2) / w2) ** 2 - math.log(r2 * w2)
    return np.logaddexp(big, small) - 1.5 * LN_2PI


def rings(r1, w1, r2, w2):
    """Two thin rings of equal mass, the small one centred on the rim of the large."""

    def label(x):
        across, up = x[:, 0] - r1, x[:, 1]
        quarter = 1 + (across > 0) + 2 * (up > 0)
        return quarter * (abs(np.hypot(across, up) - r2) < 5 * w2)

    truth = partial(Truth, math.log(2), {}, np.array([4, 1, 1, 1, 1]) / 8)
    return Problem(
        "a kind reported against DNest4", _rings, box(2, -0.5, 0.5), truth, np.array([r1, w1, r2, w2]), label
    )


PUBLISHED = {
    "loggamma-10": partial(loggamma, 10),
    "beta-10": partial(beta, 10),
    "funnel-20": partial(funnel, 20, 1, 0.95, 10, 10, "Lange 2023 (nautilus); Karamanis 2022 (pocoMC)"),
    "neal-funnel-10": partial(funnel, 10, 3, 0, 15, 300, "Neal 2003, in a box"),
    "skilling-20": partial(spike, 20, 0, "Skilling 2006"),
    "brewer-20": partial(spike, 20, 0.031, "Brewer, Partay and Csanyi 2011 (DNest)"),
    "tawn-10": partial(
        round_mixture, [0.2, 0.8], [[-10] * 10, [10] * 10], [3, 1], 30, "Tawn, Roberts and Rosenthal 2020"
    ),
    "gmm-40": gmm40,
    "many-well-16": partial(many_well, 16),
    "many-well-32": partial(many_well, 32),
    "labels-4": partial(label_switching, 4, False),
    "labels-6": partial(label_switching, 6, False),
    "labels-6-declared": partial(label_switching, 6, True),
    "horseshoe-17": horseshoe,
    "rings": partial(rings, 0.3, 1e-3, 0.006, 2e-5),
}
