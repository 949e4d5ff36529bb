"""Each measurement is its instrument's true offset, with Gaussian noise of a known size."""

import numpy as np


def log_likelihood(offset, data):
    measured, error = data[:, 0], data[:, 1]
    return np.sum(-0.5 * ((measured - offset) / error) ** 2 - np.log(error * np.sqrt(2.0 * np.pi)))
