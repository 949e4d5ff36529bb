"""A small normalising flow: a map with a known Jacobian that makes a posterior more Gaussian.

First a coordinate may have a parent, on which its mean and its scale depend. That straightens a bent ridge
and opens a funnel. A parent has no parent itself, so the map is easily undone. Then each coordinate goes to
its normal score, by straight lines between knots, which deals with skew, heavy tails and separate wells.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.compile.jit import compiled, inline
from niic.state import Indices, Matrix, Vector

# Columns of `Flow.curves`. With u the parent's offset from CENTRE in units of SPREAD, the mean has terms in
# 1, u² and u³, and ln of the scale in 1, u and u².
CENTRE, SPREAD, MEAN, SCALE = 0, 1, 2, 5
MEAN_REACH, SCALE_REACH = 6.0, 3.0  # of u, beyond which the powers are held, since no draws tell of them


class Flow(NamedTuple):
    parents: Indices  # (n_free,), or -1
    curves: Matrix  # (n_free, 8)
    slopes: Matrix  # (n_free, n_free), of each mean on the coordinates that have no parent
    knots: Matrix  # (n_free, n_knots), increasing
    scores: Matrix  # the normal scores there, equal to the knots where a coordinate is left as it is


def identity(n_free: int, n_knots: int = 2) -> Flow:
    knots = np.tile(np.linspace(0.0, 1.0, n_knots), (n_free, 1))
    return Flow(np.full(n_free, -1), np.zeros((n_free, 8)), np.zeros((n_free, n_free)), knots, knots.copy())


@inline
def forward(flow: Flow, x: Vector) -> float:
    """Map x in place, and return ln of the Jacobian."""
    log_jacobian = _condition(flow, x, False)
    return log_jacobian + _interpolate(flow.knots, flow.scores, x)


@inline
def backward(flow: Flow, x: Vector) -> None:
    _interpolate(flow.scores, flow.knots, x)
    _condition(flow, x, True)


@compiled
def _forward_all(flow: Flow, points: Matrix) -> None:
    for row in range(len(points)):
        forward(flow, points[row])


def apply(flow: Flow, points: Matrix) -> Matrix:
    mapped = np.array(points, order="C")
    _forward_all(flow, mapped)
    return mapped


def _condition(flow: Flow, x: Vector, undo: bool) -> float:
    log_jacobian = 0.0
    for i in range(x.size):
        if flow.parents[i] >= 0:
            curve = flow.curves[i]
            u = (x[flow.parents[i]] - curve[CENTRE]) / curve[SPREAD]
            held = min(max(u, -MEAN_REACH), MEAN_REACH)
            mean = curve[MEAN] + held * held * (curve[MEAN + 1] + held * curve[MEAN + 2])
            for j in range(x.size):
                mean += flow.slopes[i, j] * x[j]
            log_scale = curve[SCALE] + held * curve[SCALE + 1] + min(u * u, SCALE_REACH**2) * curve[SCALE + 2]
            x[i] = mean + x[i] * math.exp(log_scale) if undo else (x[i] - mean) * math.exp(-log_scale)
            log_jacobian -= log_scale
    return log_jacobian


def _interpolate(source: Matrix, image: Matrix, x: Vector) -> float:
    log_jacobian, slopes = 0.0, 1.0
    for i in range(x.size):
        if source[i, 0] == image[i, 0] and source[i, 1] == image[i, 1]:
            continue
        first, size = 0, source.shape[1] - 1
        while size > 1:
            half = size >> 1
            first += half if source[i, first + half] <= x[i] else 0
            size -= half
        slope = (image[i, first + 1] - image[i, first]) / (source[i, first + 1] - source[i, first])
        x[i] = image[i, first] + slope * (x[i] - source[i, first])
        slopes *= slope
        if not 1e-100 < slopes < 1e100:
            log_jacobian, slopes = log_jacobian + math.log(slopes), 1.0
    return log_jacobian + math.log(slopes)
