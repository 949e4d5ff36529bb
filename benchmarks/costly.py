"""Three fits whose real likelihoods are slow, on simulated data, as arguments of `niic.sample`."""

import math

import numpy as np

from niic import LogUniform, Normal

POPULATION, DAYS, STEPS_PER_DAY = 1e6, 120, 4


def _cases(contact, incubation, recovery, seeds, reported, lockdown):
    """Daily cases of an SEIR epidemic, whose contacts are cut on day 45."""
    susceptible, exposed, infectious, cases = POPULATION, seeds, 0.0, np.zeros(DAYS)
    for step in range(DAYS * STEPS_PER_DAY):
        day = step // STEPS_PER_DAY
        infected = contact * (lockdown if day >= 45 else 1.0) * infectious * susceptible / POPULATION
        infected, ill = infected / STEPS_PER_DAY, exposed / incubation / STEPS_PER_DAY
        susceptible, exposed = susceptible - infected, exposed + infected - ill
        infectious += ill - infectious / recovery / STEPS_PER_DAY
        cases[day] += reported * ill
    return cases


def _epidemic(theta, observed):
    means, size, total = _cases(theta[0], theta[1], theta[2], theta[3], theta[4], theta[5]), theta[6], 0.0
    for day in range(DAYS):
        n, mean = observed[day], means[day] + 0.1
        total += math.lgamma(n + size) - math.lgamma(size) - math.lgamma(n + 1)
        total += size * math.log(size / (size + mean)) + n * math.log(mean / (size + mean))
    return total


def epidemic():
    """Negative binomial counts of an epidemic, in seven parameters."""
    means = _cases(0.6, 4.0, 5.0, 20.0, 0.3, 0.25) + 0.1
    observed = np.random.default_rng(1).negative_binomial(15, 15 / (15 + means)).astype(float)
    priors = {"contact": (0.1, 2), "incubation": Normal(4, 1, 1), "recovery": Normal(5, 1.5, 1)}
    priors |= {"seeds": LogUniform(1, 1000), "reported": (0.05, 1), "lockdown": (0, 1)}
    return {"log_likelihood": _epidemic, "priors": priors | {"size": LogUniform(1, 100)}, "data": observed}


def _lensed(t, epoch, impact, crossing, source, blend, acceleration):
    tau = (t - epoch) / crossing
    squared = tau**2 + (impact + acceleration * tau**2) ** 2
    return source * (squared + 2) / np.sqrt(squared * (squared + 4)) + blend


def _microlensing(theta, data):
    t, flux, errors = data
    model = _lensed(t, theta[0], theta[1], theta[2], theta[3], theta[4], theta[5])
    return -0.5 * np.sum(((flux - model) / errors / theta[6]) ** 2) - t.size * math.log(theta[6])


def microlensing():
    """A blended event with a slightly bent track, in seven parameters. ln L lacks its constants."""
    rng = np.random.default_rng(2)
    t = np.sort(rng.uniform(0, 300, 400))
    flux = _lensed(t, 162.0, 0.25, 28.0, 0.6, 0.4, 0.02)
    errors = 0.03 * np.sqrt(flux)
    priors = {"epoch": (100, 200), "impact": (0, 1.5), "crossing": LogUniform(1, 300), "source": (0, 3)}
    priors |= {"blend": (-2, 2), "acceleration": Normal(0, 0.05), "scale": LogUniform(0.3, 3)}
    data = t, flux + 1.1 * errors * rng.normal(size=t.size), errors
    return {"log_likelihood": _microlensing, "priors": priors, "data": data}


def _moduli(z, matter, w0, wa):
    """Distance moduli in a flat universe, but for a constant. The redshifts are in rising order."""
    moduli, distance, before = np.empty(z.size), 0.0, 0.0
    for i in range(z.size):
        a = 1 / (1 + (z[i] + before) / 2)
        dark = (1 - matter) * a ** (-3 * (1 + w0 + wa)) * math.exp(-3 * wa * (1 - a))
        distance, before = distance + (z[i] - before) / math.sqrt(matter / a**3 + dark), z[i]
        moduli[i] = 5 * math.log10((1 + z[i]) * distance)
    return moduli


def _supernovae(theta, data):
    z, magnitude, stretch, colour = data
    model = _moduli(z, theta[0], theta[1], theta[2]) + theta[3] - theta[4] * stretch + theta[5] * colour
    variances = theta[6] ** 2 + (0.04 + 0.08 * z) ** 2 + (theta[7] / z) ** 2
    return -0.5 * np.sum((magnitude - model) ** 2 / variances + np.log(2 * np.pi * variances))


def supernovae():
    """Dark energy from 500 standardised supernovae, in eight parameters."""
    rng = np.random.default_rng(3)
    z = np.sort(0.01 + 1.2 * rng.random(500) ** 2)
    stretch, colour = rng.normal(0, [[1.0], [0.08]], (2, z.size))
    noise = rng.normal(0, np.sqrt(0.1**2 + (0.04 + 0.08 * z) ** 2 + (0.002 / z) ** 2))
    magnitude = _moduli(z, 0.3, -1.0, 0.0) + 23.8 - 0.14 * stretch + 3.1 * colour + noise
    priors = {"matter": (0, 0.7), "w0": (-3, 0), "wa": (-5, 3), "M": (22, 26), "alpha": (0, 0.5)}
    priors |= {"beta": (1, 5), "scatter": LogUniform(0.01, 1), "flow": (0, 0.01)}
    return {"log_likelihood": _supernovae, "priors": priors, "data": (z, magnitude, stretch, colour)}


OWN = {"epidemic": epidemic, "microlensing": microlensing, "supernovae": supernovae}
