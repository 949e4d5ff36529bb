"""Searches for a signal, with exact answers: some fixed ones, and a new one for every seed."""

import math
from functools import partial

import numba
import numpy as np
from exact import LN_2PI, Problem, Truth, cdf, cells, normalised, peaks
from published import ordering
from scipy import optimize, special, stats

from niic import LogUniform, Normal, Uniform


def _sinusoid(theta, data):
    t, y = data
    omega, total = 2 * math.pi / theta[0], 0.0
    for i in range(t.size):
        total += (
            y[i] - theta[1] * math.cos(omega * t[i]) - theta[2] * math.sin(omega * t[i]) - theta[3]
        ) ** 2
    return -0.5 * (total + t.size * LN_2PI)


@numba.njit(fastmath=True)
def _periodogram(t, y, periods, spread):
    """Return ln p(y | period), for unit noise and three linear coefficients that are N(0, spread)."""
    out = np.empty(periods.size)
    for j, period in enumerate(periods):
        cc = cs = c1 = s1 = cy = sy = 0.0
        for i in range(t.size):
            c, s = math.cos(2 * math.pi * t[i] / period), math.sin(2 * math.pi * t[i] / period)
            cc, cs, c1, s1, cy, sy = cc + c * c, cs + c * s, c1 + c, s1 + s, cy + c * y[i], sy + s * y[i]
        d0 = t.size + spread**-2  # an LDL decomposition, the offset first
        d1, off = cc + spread**-2 - c1 * c1 / d0, cs - c1 * s1 / d0
        d2 = d0 - cc - s1 * s1 / d0 - off * off / d1
        b0 = y.sum()
        b1 = cy - c1 * b0 / d0
        b2 = sy - s1 * b0 / d0 - off * b1 / d1
        out[j] = 0.5 * (b0 * b0 / d0 + b1 * b1 / d1 + b2 * b2 / d2 - math.log(d0 * d1 * d2 * spread**6))
    return out - 0.5 * ((y * y).sum() + t.size * LN_2PI)


def sinusoid(n, span, scatter, period, amplitude, spread, shortest, seed, source):
    """`n` nights in `span` days, each observed at midnight with a `scatter` in days, and unit noise."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.choice(span, n, replace=False)) - span // 2 + scatter * rng.normal(size=n)
    y = amplitude * np.sin(2 * np.pi * t / period + 1) + rng.normal(size=n)

    def truth():
        size = int(span / shortest * max(60, 6 * amplitude * math.sqrt(n)))
        edges, f = cells(1 / shortest, 1 / 1000, size)
        prior = np.log(edges[:-1] / edges[1:]) / math.log(1000 / shortest)
        log_z, m = normalised(_periodogram(t, y, 1 / f, spread) + np.log(prior * size))
        return Truth(log_z, {"P": cdf(1 / edges, m)}, **peaks("P", 1 / edges, m))

    priors = {"P": LogUniform(shortest, 1000)} | {name: Normal(0, spread) for name in "ABC"}
    return Problem(source, _sinusoid, priors, truth, (t, y))


def positive_amplitude(gy, gg, top):
    """Return ln of the mean of exp(a gy - a^2 gg / 2) for a uniform from 0 to `top`."""
    root = np.sqrt(gg)
    z = gy / root
    return (
        z * z / 2
        + np.log(special.ndtr(z) - special.ndtr(z - top * root) + 1e-300)
        + LN_2PI / 2
        - np.log(top * root)
    )


def _transit(theta, running):
    """Half-hourly fluxes centred on t = 0, given as their running sum."""
    n, count, dip = running.size - 1, 0.0, 0.0
    reach = int(n / 96 / theta[0]) + 2
    for k in range(-reach, reach + 1):
        middle = 48 * theta[0] * (k + theta[1]) + n // 2
        first, last = min(max(math.ceil(middle - 2.88), 0), n), min(max(math.ceil(middle + 2.88), 0), n)
        count += last - first
        dip -= running[last] - running[first]
    return theta[2] * (dip - 0.5 * theta[2] * count)


def transit(days, sigmas):
    """A box of 0.12 d every 3.7 d in half-hourly fluxes. ln L is relative to no transit."""
    t, rng = np.arange(-24 * days, 24 * days) / 48, np.random.default_rng(5)
    shape = 1.0 * (abs((t / 3.7 - 0.3 + 0.5) % 1 - 0.5) < 0.06 / 3.7)
    y = rng.normal(size=t.size)
    y -= shape * (sigmas / math.sqrt(shape.sum()) + shape @ y / shape.sum())

    def truth():  # ln L is constant between the phases at which a point enters or leaves the box
        cuts = 3.7 + np.array([-1.35, 1.35]) / days  # the grid is fine between these, and coarse elsewhere
        edges = np.unique(np.r_[np.linspace(0, math.log(10), 1500), np.linspace(*np.log(cuts), 1000)])
        periods, signs, terms = np.exp((edges[1:] + edges[:-1]) / 2), np.repeat([1.0, -1.0], t.size), []
        for period in periods:
            events = np.r_[t - 0.06, t + 0.06] / period % 1
            order, wrapped = events.argsort(), events[: t.size] > events[t.size :]
            count = wrapped.sum() + np.cumsum(signs[order])
            dip = -y[wrapped].sum() - np.cumsum((signs * np.r_[y, y])[order])
            lengths = np.diff(events[order], append=events[order[0]] + 1)
            terms.append(math.log(lengths @ np.exp(positive_amplitude(dip, count.clip(1e-9), 5))))
        log_z, m = normalised(terms + np.log(np.diff(edges) * periods.size / math.log(10)))
        weights = np.bincount(np.searchsorted(cuts, periods), m)
        return Truth(log_z, {"P": cdf(np.exp(edges), m)}, weights, ("P", cuts), 0.005)

    priors = {"P": LogUniform(1, 10), "phase": (0, 1), "depth": (0, 5)}
    return Problem(
        "after Kovacs, Zucker and Mazeh 2002", _transit, priors, truth, np.append(0.0, np.cumsum(y))
    )


def _waves(theta, data):
    t, y = data
    total = 0.0
    for i in range(t.size):
        model = 0.0
        for k in range(0, theta.size, 3):
            model += theta[k + 1] * math.sin(2 * math.pi * theta[k] * t[i] + theta[k + 2])
        total += (y[i] - model) ** 2
    return -0.5 * total / 0.09


def waves(signals, tops, seed):
    """Strong sinusoids (frequency, amplitude, phase) whose frequencies have unlike upper bounds, so that the
    labellings are equal modes but not a symmetry of the prior."""
    rng, k = np.random.default_rng(seed), len(signals)
    t = np.sort(rng.uniform(0, 100, 60))
    y = sum(a * np.sin(2 * np.pi * f * t + p) for f, a, p in signals) + rng.normal(0, 0.3, 60)

    def truth():  # one labelling by importance sampling, times k!
        def residuals(x):
            return (y - sum(a * np.sin(2 * np.pi * f * t + p) for f, a, p in x.reshape(k, 3))) / 0.3

        fit = optimize.least_squares(residuals, np.ravel(signals).astype(float))
        proposal = stats.multivariate_t(fit.x, np.linalg.inv(fit.jac.T @ fit.jac), df=12, seed=1)
        x, function = proposal.rvs(50_000), numba.njit(_waves)
        log_z, _ = normalised(np.array([function(row, (t, y)) for row in x]) - proposal.logpdf(x))
        count = math.factorial(k)
        log_z += math.log(count / math.prod(tops)) - k * math.log(15 * 2 * math.pi)
        return Truth(log_z, {}, np.full(count, 1 / count), error=0.003)

    priors = {}
    for j, top in enumerate(tops):
        priors |= {f"f{j}": (0, top), f"A{j}": (0, 15), f"p{j}": Uniform(0, 2 * math.pi, periodic=True)}
    return Problem(WEAK, _waves, priors, truth, (t, y), lambda x: ordering(x[:, ::3]))


ALIASES, JOKER, WEAK = (
    "after Dawson and Fabrycky 2010",
    "after Price-Whelan and others 2017",
    "after Bretthorst 1988",
)

SIGNALS = {
    "sine-aliases": partial(sinusoid, 25, 1000, 0.002, 7.3, 8.0, 10.0, 0.2, 1, ALIASES),
    "sine-sparse": partial(sinusoid, 6, 1000, 0.1, 23.1, 10.0, 10.0, 2.0, 2, JOKER),
    "sine-aliases-strong": partial(sinusoid, 25, 3000, 0.0002, 7.3, 50.0, 50.0, 0.3, 1, ALIASES),
    "sine-weak": partial(sinusoid, 60, 3650, 0.1, 0.83, 1.2, 3.0, 0.5, 3, WEAK),
    "sine-survey": partial(sinusoid, 60, 3650, 0.1, 0.083, 1.6, 3.0, 0.04, 3, WEAK),
    "waves-3": partial(waves, [(0.31, 9, 1), (0.83, 6, 2), (1.47, 4, 4)], [2, 2.000001, 2.000002], 0),
    "transit": partial(transit, 27, 7.0),
    "transit-1yr": partial(transit, 365, 8.0),
}


def _polar(theta, data):
    """The sinusoid again, by its amplitude and its phase at the first observation."""
    t, y = data
    omega, total = 2 * math.pi / theta[0], 0.0
    for i in range(t.size):
        total += (y[i] - theta[1] * math.cos(omega * (t[i] - t[0]) - theta[2]) - theta[3]) ** 2
    return -0.5 * (total + t.size * LN_2PI)


def _two_sinusoids(theta, data):
    t, y = data
    one, other, total = 2 * math.pi / theta[0], 2 * math.pi / theta[3], 0.0
    for i in range(t.size):
        model = theta[1] * math.cos(one * t[i]) + theta[2] * math.sin(one * t[i])
        total += (y[i] - model - theta[4] * math.cos(other * t[i]) - theta[5] * math.sin(other * t[i])) ** 2
    return -0.5 * (total + t.size * LN_2PI)


@numba.njit(fastmath=True)
def pair_periodogram(t, y, periods, spread):
    """Return ln p(y | two periods), for unit noise and four linear coefficients that are N(0, spread)."""
    out, factor, white = np.empty((periods.size, periods.size)), np.zeros((4, 4)), np.zeros(4)
    phases = np.outer(2 * np.pi / periods, t)
    cos, sin = np.cos(phases), np.sin(phases)
    cc, ss, cs = (cos * cos).sum(1) + spread**-2, (sin * sin).sum(1) + spread**-2, (cos * sin).sum(1)
    cy, sy = (cos * y).sum(1), (sin * y).sum(1)
    for j in range(periods.size):
        for k in range(j + 1):
            a = b = c = d = 0.0
            for i in range(t.size):
                a, b = a + cos[k, i] * cos[j, i], b + cos[k, i] * sin[j, i]
                c, d = c + sin[k, i] * cos[j, i], d + sin[k, i] * sin[j, i]
            rows = (
                (cc[j], 0.0, 0.0, 0.0),
                (cs[j], ss[j], 0.0, 0.0),
                (a, b, cc[k], 0.0),
                (c, d, cs[k], ss[k]),
            )
            right, squares, volume = (cy[j], sy[j], cy[k], sy[k]), 0.0, 1.0
            for m in range(4):  # Cholesky's factor, and the data in its basis
                white[m] = right[m]
                for n in range(m + 1):
                    rest = rows[m][n]
                    for p in range(n):
                        rest -= factor[m, p] * factor[n, p]
                    factor[m, n] = rest / factor[n, n] if n < m else math.sqrt(rest)
                    white[m] -= factor[m, n] * white[n] if n < m else 0.0
                white[m] /= factor[m, m]
                squares, volume = squares + white[m] ** 2, volume * factor[m, m] * spread
            out[j, k] = out[k, j] = 0.5 * squares - math.log(volume)
    return out - 0.5 * ((y * y).sum() + t.size * LN_2PI)


def _log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def observing_times(rng, n, span):
    """Observe at any time, or nightly: on any nights, in yearly seasons, or in a few runs."""
    nights, kind = np.arange(span), rng.integers(4)
    if kind == 0:
        return np.sort(rng.uniform(0, span, n)) - span / 2
    if kind == 2:
        nights = nights[nights % 365 < 150]
    elif kind == 3:
        nights = np.unique(rng.choice(span, 5)[:, None] + np.arange(n))
    scatter = _log_uniform(rng, 1e-4, 0.1)
    return np.sort(rng.choice(nights, n, replace=False) + scatter * rng.normal(size=n)) - span / 2


def frequency_grid(shortest, longest, size):
    """Return the periods at the edges and the middles of even cells of frequency, and ln of their prior."""
    edges, middles = cells(1 / shortest, 1 / longest, size)
    return (
        1 / edges,
        1 / middles,
        np.log(np.log(edges[:-1] / edges[1:]) / math.log(longest / shortest) * size),
    )


def random_search(seed):
    """A quarter have two signals. The others have one, of any strength down to nothing."""
    rng = np.random.default_rng([seed, 2027])
    count = 2 if rng.random() < 0.25 else 1
    n = int(_log_uniform(rng, 7, 80) if count == 1 else _log_uniform(rng, 16, 50))
    span = int(_log_uniform(rng, 100, 3000) if count == 1 else _log_uniform(rng, 60, 150))
    shortest, longest = (_log_uniform(rng, 0.3, 3) if count == 1 else _log_uniform(rng, 0.7, 2)), 2.0 * span
    t = observing_times(rng, n, span)
    strengths = np.array([_log_uniform(rng, 2, 100 if count == 1 else 20) for _ in range(count)])
    amplitudes = strengths * math.sqrt(2 / n)
    y = rng.normal(size=n)
    for amplitude in amplitudes:
        y += amplitude * np.sin(2 * np.pi * (t / _log_uniform(rng, shortest, longest / 8) + rng.random()))
    spread = amplitudes.max() * _log_uniform(rng, 0.7, 4)
    size = int(np.ptp(t) / shortest * max(12, 2.5 * strengths.max()))  # over one point in each peak's width
    period, linear, plain = LogUniform(shortest, longest), Normal(0, spread), rng.random() < 0.5

    def one_truth():
        edges, periods, log_prior = frequency_grid(shortest, longest, 4 * size)
        log_z, masses = normalised(_periodogram(t, y, periods, spread) + log_prior)
        return Truth(log_z, {"P": cdf(edges, masses)}, **peaks("P", edges, masses))

    def two_truth():
        edges, periods, log_prior = frequency_grid(shortest, longest, size)
        log_z, masses = normalised(pair_periodogram(t, y, periods, spread) + log_prior + log_prior[:, None])
        masses = masses.sum(axis=0)
        return Truth(log_z, {}, error=0.003, **peaks("P0", edges, masses))

    if count == 2:
        priors = {
            name: prior
            for k in "01"
            for name, prior in {f"P{k}": period, f"A{k}": linear, f"B{k}": linear}.items()
        }
        options = {"exchangeable": [tuple(priors)[:3], tuple(priors)[3:]]} if plain else {}

        def shuffled(draws):
            """Declared blocks come sorted, and the answer is about either period."""
            return np.where(np.arange(len(draws))[:, None] % 2 * plain, np.roll(draws, 3, axis=1), draws)

        return Problem("random", _two_sinusoids, priors, two_truth, (t, y), view=shuffled, options=options)
    if plain:
        return Problem(
            "random", _sinusoid, {"P": period, "A": linear, "B": linear, "C": linear}, one_truth, (t, y)
        )
    # Two normal coefficients are a Rayleigh amplitude and a uniform phase, so the answer is the same.
    priors = {
        "P": period,
        "K": stats.rayleigh(scale=spread),
        "phase": Uniform(0, 2 * math.pi, periodic=True),
        "C": linear,
    }
    return Problem("random", _polar, priors, one_truth, (t, y))
