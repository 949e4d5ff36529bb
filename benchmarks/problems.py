"""Real problems with published answers, as arguments for `niic.sample`.

    problem = problems.load(folder, "hd164922")
    result = niic.sample(**problem.arguments, seed=1)
    checks = problem.compare(result)

`folder` holds the public data, which is not part of this repository: hd164922/ and k2-24/ from RadVel,
eprv3/ from the EPRV3 Evidence Challenge, posteriordb/, nist/ from NIST's StRD, and nii-c/fit_orbit/.
"""

import functools
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from niic import LogUniform, Normal, Uniform, kepler

TURN = 2.0 * math.pi
LOG_TURN = math.log(TURN)
ANGLE = Uniform(0.0, TURN, periodic=True)


class Check(NamedTuple):
    what: str
    found: float
    reference: str
    passed: bool | None  # None where the figure is only reported


class Problem(NamedTuple):
    arguments: dict[str, Any]
    compare: Callable[[Any], list[Check]]  # of a Result


def near(what, found, reference, tolerance):
    found = math.nan if found is None else float(found)
    return Check(what, found, f"{reference:.7g} ± {tolerance:.2g}", abs(found - reference) <= tolerance)


def problem(log_likelihood, priors, data, compare, **more):
    return Problem({"log_likelihood": log_likelihood, "priors": priors, "data": data, **more}, compare)


def columns(path):
    return tuple(np.loadtxt(path, ndmin=2).T.copy())


def planets(count, **priors):
    """Return the priors of so many planets alike, and their blocks."""
    blocks = [tuple(f"{name}{k}" for name in priors) for k in range(1, count + 1)]
    return {name: prior for block in blocks for name, prior in zip(block, priors.values())}, blocks


def subtract_planets(residuals, times, theta, count):
    for first in range(0, 5 * count, 5):
        period, amplitude, e, omega, longitude = theta[first : first + 5]
        motion, phase = TURN / period, longitude - omega
        for i in range(times.size):
            residuals[i] -= kepler.radial_velocity(motion * times[i] + phase, e, omega, amplitude)


def hd_likelihood(theta, data):
    times, velocities, variances, ends = data
    residuals = velocities.copy()
    subtract_planets(residuals, times, theta, 2)
    total = times.size * LOG_TURN
    for k in range(3):
        own, known = residuals[ends[k] : ends[k + 1]], variances[ends[k] : ends[k + 1]]
        offset, jitter = theta[10 + k], theta[13 + k]
        for i in range(own.size):
            variance = known[i] + jitter**2
            total += (own[i] - offset) ** 2 / variance + math.log(variance)
    return -0.5 * total


def hd_newton_likelihood(theta, data):
    """The same, with Kepler's equation solved as most codes do: Newton's method, one epoch at a time."""
    times, velocities, variances, ends = data
    total = times.size * LOG_TURN
    for k in range(3):
        for i in range(ends[k], ends[k + 1]):
            residual = velocities[i] - theta[10 + k]
            for first in (0, 5):
                period, amplitude, e, omega, longitude = theta[first : first + 5]
                mean = (TURN * times[i] / period + longitude - omega) % TURN
                anomaly = mean + 0.85 * e * np.sign(math.sin(mean))
                for _ in range(50):
                    step = (anomaly - e * math.sin(anomaly) - mean) / (1.0 - e * math.cos(anomaly))
                    anomaly -= step
                    if abs(step) < 1e-10:
                        break
                true = 2.0 * math.atan(math.sqrt((1.0 + e) / (1.0 - e)) * math.tan(0.5 * anomaly))
                residual -= amplitude * (math.cos(true + omega) + e * math.cos(omega))
            variance = variances[i] + theta[13 + k] ** 2
            total += residual**2 / variance + math.log(variance)
    return -0.5 * total


def hd_checks(samples, log_evidence):
    """Compare equally weighted draws, in either labelling, with importance sampling of the same model."""
    inner = np.where(samples[:, :1] < samples[:, 5:6], samples[:, :5], samples[:, 5:10])
    return [
        near("outer period", np.median(np.maximum(samples[:, 0], samples[:, 5])), 1198.6, 2.0),
        near("inner period", np.median(inner[:, 0]), 75.73, 0.02),
        near("share with inner e > 0.5", np.mean(inner[:, 2] > 0.5), 0.16, 0.06),
        near("ln Z", log_evidence, -1047.37, 0.3),
    ]


def hd164922(folder):
    table = np.loadtxt(folder / "hd164922" / "data.dat")
    times, velocities, errors, instruments = table[np.argsort(table[:, 3], kind="stable")].T.copy()
    data = (times - 2456000.0, velocities, errors**2, np.searchsorted(instruments, np.arange(4)))
    priors, blocks = planets(2, P=LogUniform(2, 5000), K=(0, 20), e=(0, 0.9), w=ANGLE, lam=ANGLE)
    priors |= {f"gamma_{name}": (-10, 10) for name in "kja"} | {f"jitter_{name}": (0, 10) for name in "kja"}

    def compare(result):
        return hd_checks(result.samples, result.log_evidence)

    return problem(hd_likelihood, priors, data, compare, exchangeable=blocks)


def subtract_orbit(first, second, times, elements, period):
    cos_i, e, node, omega, phase, mass = elements
    node, omega, phase = math.radians(node), math.radians(omega), math.radians(phase)
    size = mass * (period / 365.25) ** (2.0 / 3.0)  # in µas, for one solar mass at 3 pc
    cw, sw, cn, sn = math.cos(omega), math.sin(omega), math.cos(node), math.sin(node)
    a, b = size * (cw * cn - sw * sn * cos_i), size * (cw * sn + sw * cn * cos_i)
    minor = size * math.sqrt(1.0 - e * e)
    f, g = minor * (-sw * cn - cw * sn * cos_i), minor * (-sw * sn + cw * cn * cos_i)
    motion = TURN / period
    for i in range(times.size):
        sin, cos = kepler.eccentric_sin_cos(motion * times[i] - phase, e)
        first[i] -= b * (cos - e) + g * sin
        second[i] -= a * (cos - e) + f * sin


def orbit_likelihood(theta, data):
    times, first, second = data[0], data[1].copy(), data[2].copy()
    subtract_orbit(first, second, times, theta[:6], theta[7])
    subtract_orbit(first, second, times, theta[8:14], theta[14])
    squares = 0.0
    for i in range(times.size):
        squares += first[i] ** 2 + second[i] ** 2
    return -0.5 * squares / theta[6] ** 2 - times.size * (LOG_TURN + 2.0 * math.log(theta[6]))


def fit_orbit(folder):
    times, values = columns(folder / "nii-c" / "fit_orbit" / "pdata.dat")
    degrees, period = Uniform(0, 360, periodic=True), LogUniform(0.5, 3000)
    shape = {"cosi": (0, 1), "e": (0, 0.5), "node": degrees, "w": degrees, "M": degrees}
    shape["mass"] = LogUniform(0.1, 1000)
    one, two = ({f"{name}{k}": prior for name, prior in shape.items()} for k in (1, 2))
    priors = {**one, "noise": LogUniform(0.1, 10), "P1": period, **two, "P2": period}

    def compare(result):
        median = dict(zip(result.names, np.median(result.samples, axis=0)))
        best = result.summary()["best"]["log_likelihood"]
        return [
            Check("best ln L", best, "above -416; the peak is -410.6", best > -416.0),
            near("inner period", median["P1"], 125.950, 0.002),
            near("outer period", median["P2"], 366.0, 0.2),
            near("inner mass", median["mass1"], 314.6, 0.2),
            near("outer mass", median["mass2"], 14.75, 0.1),
            near("share of the aliases", np.mean(result["P1"] < 10), 0.044, 0.015),
            Check("ln Z", result.log_evidence or math.nan, "seeds agree to 0.3", None),
        ]

    data = (times[::2], values[::2], values[1::2])
    return problem(orbit_likelihood, priors, data, compare, exchangeable=[("P1", *one), ("P2", *two)])


def eprv_likelihood(theta, data):
    """theta ends with the number of planets, the jitter and the offset."""
    times, basis, eigenvalues, velocities, ones = data
    count = int(theta[-3])
    signal = np.zeros(times.size)
    for first in range(0, 5 * count, 5):
        period, amplitude, e, omega, longitude = theta[first : first + 5]
        motion, phase = TURN / period, longitude - omega
        for i in range(times.size):
            signal[i] += kepler.radial_velocity(motion * times[i] + phase, e, omega, amplitude - 1.0)
    # In the eigenvectors' basis the noise is white.
    residuals = velocities - theta[-1] * ones
    if count:
        for row in range(0, times.size, 4):
            a = b = c = d = 0.0
            for i in range(times.size):
                a += basis[row, i] * signal[i]
                b += basis[row + 1, i] * signal[i]
                c += basis[row + 2, i] * signal[i]
                d += basis[row + 3, i] * signal[i]
            for k, projection in enumerate((a, b, c, d)):
                residuals[row + k] -= projection
    total = times.size * LOG_TURN
    for i in range(times.size):
        variance = eigenvalues[i] + (theta[-2] - 1.0) ** 2
        total += residuals[i] ** 2 / variance + math.log(variance)
    return -0.5 * total


# log10 Z under the broad prior: by quadrature with no planet, else the teams' median and scatter.
EPRV3 = {
    1: [(-211.977, None), (-193.66, 0.37), (-174.10, 0.87), (-174.54, 0.98)],
    2: [(-197.110, None), (-167.97, 1.03), (-166.00, 0.61), (-167.14, 1.43)],
    3: [(-169.644, None), (-163.31, 0.12), (-159.52, 0.44), (-160.31, 1.13)],
}


def eprv3(folder, number, count):
    from scipy import stats

    times, velocities, errors = columns(folder / "eprv3" / f"rvs_{number:04}.txt")
    lag = times[:, None] - times
    covariance = 3.0 * np.exp(-0.5 * (np.sin(np.pi * lag / 20.0) ** 2 / 0.25 + (lag / 50.0) ** 2))
    eigenvalues, vectors = np.linalg.eigh(covariance + np.diag(errors**2))
    data = (times - times.mean(), vectors.T, eigenvalues, velocities @ vectors, vectors.sum(axis=0))
    # A Rayleigh density cut at 1. The priors of K and J are log-uniform in 1 + K and 1 + J.
    scale = 0.2 * math.sqrt(2.0)
    rayleigh = stats.truncweibull_min(2.0, 0.0, 1.0 / scale, scale=scale)
    shape = {"P": LogUniform(1.25, 1e4), "1+K": LogUniform(1, 1000), "e": rayleigh, "w": ANGLE, "lam": ANGLE}
    priors, blocks = planets(count, **shape)
    priors |= {"n": count, "1+J": LogUniform(1, 100), "C": (-1000, 1000)}
    reference, scatter = EPRV3[number][count]

    def compare(result):
        found = (result.log_evidence or math.nan) / math.log(10.0)
        check = near("log10 Z", found, reference, 2.0 * scatter if count else 0.02)
        return [check._replace(passed=None) if count == 3 else check]

    return problem(eprv_likelihood, priors, data, compare, exchangeable=blocks if count > 1 else None)


def k2_likelihood(theta, data):
    inner, outer, days, velocities, variances = data
    k1, k2 = math.exp(theta[0]), math.exp(theta[1])
    residuals = velocities + k1 * inner + k2 * outer - (theta[2] + theta[3] * days) * days
    weights = 1.0 / (variances + theta[4] ** 2)
    whole = weights.sum()
    offset = (residuals * weights).sum() / whole
    total = ((residuals - offset) ** 2 * weights - np.log(weights / TURN)).sum()
    return 0.5 * (math.log(TURN / whole) - total)


def k2_24(folder):
    times, velocities, errors = columns(folder / "k2-24" / "data.dat")
    inner, outer = (
        np.sin(TURN * (times - 2072.79438) / 20.885258),
        np.sin(TURN * (times - 2082.62516) / 42.363011),
    )
    wide = Normal(math.log(5.0), 10.0)
    priors = {"lnK1": wide, "lnK2": wide, "slope": Normal(0, 1), "curv": Normal(0, 0.1)}
    priors["jit"] = Normal(math.log(3.0), 0.5)
    data = (inner, outer, times - 2420.0, velocities, errors**2)
    return problem(
        k2_likelihood, priors, data, lambda result: [near("ln Z", result.log_evidence, -103.35, 0.05)]
    )


def line_likelihood(theta, data):
    y, x = data
    squares = 0.0
    for i in range(y.size):
        squares += (y[i] - theta[0] - theta[1] * x[i]) ** 2
    return -0.5 * (squares / theta[2] ** 2 + y.size * LOG_TURN) - y.size * math.log(theta[2])


def schools_likelihood(theta, data):
    y, sigma = data
    total = 0.0
    for j in range(8):
        total += ((y[j] - theta[8] - theta[9] * theta[j]) / sigma[j]) ** 2 + math.log(TURN * sigma[j] ** 2)
    return -0.5 * total


def latent(theta, x):
    """Return the Gaussian process's values, by a Cholesky factorisation written out."""
    factor, values = np.zeros((x.size, x.size)), np.zeros(x.size)
    for i in range(x.size):
        for j in range(i + 1):
            rest = theta[1] ** 2 * math.exp(-0.5 * ((x[i] - x[j]) / theta[0]) ** 2)
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(rest + 1e-10) if i == j else rest / factor[j, j]
            values[i] += factor[i, j] * theta[2 + j]
    return values


def poisson_likelihood(theta, data):
    x, counts, constant = data
    values = latent(theta, x)
    return (counts * values - np.exp(values)).sum() - constant


def mixture_likelihood(theta, y):
    mu1, mu2, sigma1, sigma2, share = theta
    height1, height2 = math.log(share / sigma1), math.log((1.0 - share) / sigma2)
    total = -0.5 * y.size * LOG_TURN
    for i in range(y.size):
        one = height1 - 0.5 * ((y[i] - mu1) / sigma1) ** 2
        two = height2 - 0.5 * ((y[i] - mu2) / sigma2) ** 2
        total += max(one, two) + math.log(1.0 + math.exp(-min(abs(one - two), 40.0)))
    return total


def ordered(theta):
    return 0.0 if theta[0] < theta[1] else -math.inf


def posteriordb(folder, name):
    from scipy import stats

    folder = folder / "posteriordb" / name
    data, more, listed = columns(folder / "data.dat"), {}, lambda samples: samples
    half_normal = Normal(0, 2, 0, math.inf)
    if name == "eight_schools_noncentered":
        function = schools_likelihood
        priors = {f"z{j}": Normal(0, 1) for j in range(1, 9)} | {
            "mu": Normal(0, 5),
            "tau": stats.halfcauchy(0, 5),
        }

        def listed(samples):
            return np.hstack([samples[:, 8:9] + samples[:, 9:] * samples[:, :8], samples[:, 8:]])

    elif name == "gp_pois_regr":
        function, data = poisson_likelihood, (*data, sum(math.lgamma(k + 1.0) for k in data[1]))
        priors = {"rho": stats.gamma(25, scale=0.25), "alpha": half_normal}
        priors |= {f"z{j}": Normal(0, 1) for j in range(1, 12)}

        def listed(samples):
            rho, alpha = samples[:, 0, None, None], samples[:, 1, None, None]
            covariance = alpha**2 * np.exp(-0.5 * ((data[0][:, None] - data[0]) / rho) ** 2) + 1e-10 * np.eye(
                11
            )
            return np.hstack(
                [samples[:, :2], (np.linalg.cholesky(covariance) @ samples[:, 2:, None])[..., 0]]
            )

    elif name == "low_dim_gauss_mix":
        function, data, more = mixture_likelihood, data[0], {"log_prior_factor": ordered}
        priors = {"mu1": Normal(0, 2), "mu2": Normal(0, 2), "sigma1": half_normal, "sigma2": half_normal}
        priors["theta"] = stats.beta(5, 5)
    elif name == "kidscore_momiq":  # wide boxes stand for the improper priors
        function = line_likelihood
        priors = {"beta1": (-1000, 1000), "beta2": (-100, 100), "sigma": stats.halfcauchy(0, 2.5)}
    else:
        function, data = line_likelihood, (np.log(data[0]), data[1])
        priors = {"beta1": (-100, 100), "beta2": (-10, 10), "sigma": (0, 100)}
    reference = json.loads((folder / "reference.json").read_text())

    def compare(result):
        draws = listed(result.samples)
        means, sds = (np.array([each[key] for each in reference.values()]) for key in ("mean", "sd"))
        shift, ratio = (draws.mean(axis=0) - means) / sds, draws.std(axis=0) / sds
        worst, widest = np.argmax(abs(shift)), np.argmax(abs(ratio - 1.0))
        return [
            near(f"worst mean, in sd ({list(reference)[worst]})", shift[worst], 0.0, 0.1),
            near(f"worst ratio of sds ({list(reference)[widest]})", ratio[widest], 1.0, 0.1),
        ]

    return problem(function, priors, data, compare, **more)


CURVES = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1.0 / b[2]),
    "BoxBOD": lambda b, x: b[0] * (1.0 - np.exp(-b[1] * x)),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
    "Rat43": lambda b, x: b[0] / (1.0 + np.exp(b[1] - b[2] * x)) ** (1.0 / b[3]),
}


def mgh09_by_quadrature(x, y, priors, points=160):
    """Return ln Z and the mass near the certified fit. b1 and the noise integrate out in closed form."""
    from scipy import special, stats

    (_, b1_max), *boxes, noise = priors.values()
    edges = [np.geomspace(1e-4, high, points + 1) for _, high in boxes]
    b2, b3, b4 = np.meshgrid(*(np.sqrt(e[1:] * e[:-1]) for e in edges), indexing="ij", sparse=True)
    shapes = [(u * u + u * b2) / (u * u + u * b3 + b4) for u in x]
    squares, overlap = sum(f * f for f in shapes), sum(f * v for f, v in zip(shapes, y))
    b1, rest, dof = overlap / squares, y @ y - overlap**2 / squares, x.size - 1
    spread = np.sqrt(rest / squares / dof)
    inside = stats.t.cdf((b1_max - b1) / spread, dof) - stats.t.cdf(-b1 / spread, dof)
    cells = math.prod(np.ix_(*(np.diff(e) / e[-1] for e in edges)))
    mass = (math.pi * rest) ** (-dof / 2) / np.sqrt(squares) * inside * cells
    scale = special.gammaln(dof / 2) - math.log(2 * b1_max * math.log(noise.upper / noise.lower))
    return math.log(mass.sum()) + scale, mass[(b2 < 2) & (b3 < 1) & (b4 < 1)].sum() / mass.sum()


def nist(folder, name):
    curve, data = CURVES[name], columns(folder / "nist" / name / "data.dat")
    reference = json.loads((folder / "nist" / name / "reference.json").read_text())

    def log_likelihood(theta, data):
        x, y = data
        squares = 0.0
        for i in range(x.size):
            squares += (y[i] - curve(theta, x[i])) ** 2
        return -0.5 * (squares / theta[-1] ** 2 + x.size * LOG_TURN) - x.size * math.log(theta[-1])

    # Each box runs from 0 to twice the farthest of NIST's two starts and its certified value.
    priors = {
        key: tuple(sorted((0.0, 2.0 * max(given["start1"], given["start2"], given["value"], key=abs))))
        for key, given in reference["parameters"].items()
    }
    priors["s"] = LogUniform(1e-6 * data[1].std(), 10.0 * data[1].std())
    certified = np.array([given["value"] for given in reference["parameters"].values()])
    peak = -0.5 * reference["n"] * (1.0 + LOG_TURN + math.log(reference["rss"] / reference["n"]))

    def compare(result):
        if name == "MGH09":
            # In a box that holds NIST's far start, nearly all the mass lies away from the best fit.
            evidence, share = mgh09_by_quadrature(*data, priors)
            found = np.mean((result.samples[:, 1:4] < [2, 1, 1]).all(axis=1))
            return [
                near("ln Z, against quadrature", result.log_evidence, evidence, 0.05),
                near("mass near the certified fit", found, share, 0.003),
                Check(
                    "best ln L", result.summary()["best"]["log_likelihood"], f"the peak is {peak:.2f}", None
                ),
            ]
        ranks = np.mean(result.samples[:, :-1] < certified, axis=0)
        return [
            near("most extreme rank of a certified value", ranks[np.argmax(abs(ranks - 0.5))], 0.5, 0.49),
            near("best ln L", result.summary()["best"]["log_likelihood"], peak, 1.0),
        ]

    return problem(log_likelihood, priors, data, compare)


POSTERIORS = [
    "eight_schools_noncentered",
    "gp_pois_regr",
    "kidscore_momiq",
    "logearn_height",
    "low_dim_gauss_mix",
]
BUILDERS = {
    "hd164922": hd164922,
    "fit_orbit": fit_orbit,
    **{f"eprv3-{k}-{n}": functools.partial(eprv3, number=k, count=n) for k in EPRV3 for n in range(4)},
    "k2-24": k2_24,
    **{name: functools.partial(posteriordb, name=name) for name in POSTERIORS},
    **{name: functools.partial(nist, name=name) for name in CURVES},
}


def load(folder, name) -> Problem:
    """Build one of BUILDERS. eprv3-K-N is data set K with N planets."""
    return BUILDERS[name](Path(folder))
