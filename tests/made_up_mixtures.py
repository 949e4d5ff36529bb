"""A mixture with every feature: a periodic coordinate, and components on both sides of a flow."""

import numpy as np

from niic.kernel import flow
from niic.kernel.gaussians import Mixture, gaussians

PERIODIC = np.array([0, 0, 1])


def mixture():
    bent = flow.identity(3, 5)
    bent.parents[1], bent.slopes[1, 0] = 0, 0.3
    bent.curves[1] = [0.1, 0.8, 0.2, 0.3, -0.02, -0.3, 0.25, 0.02]
    bent.knots[0], bent.scores[0] = [-3, -1, 0, 0.5, 3], [-2, -1.2, 0.1, 1.3, 2.5]
    means = np.array([[0.0, 0.5, 0.95], [0.3, 0.0, 0.8], [-0.5, 1.0, 0.5]])
    root = np.array([[0.8, 0.3, 0.05], [0.0, 0.7, -0.05], [0.0, 0.0, 0.2]])
    return Mixture(
        gaussians(means, root * [[[1.0]], [[1.2]], [[1.5]]]),
        np.log([0.3, 0.5, 0.2]),
        np.array([0, 1, 0]),
        bent,
    )
