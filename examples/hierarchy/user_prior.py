"""The offsets are drawn from one population, whose mean and spread are unknown too."""

from niic import Normal, Vector


def priors(ini):
    n = ini["instruments"]
    return {
        "mean": Normal(0, 10),
        "spread": Normal(0, 5, lower=0),
        "offset": lambda mean, spread: Vector(Normal(mean, spread), n),
    }
