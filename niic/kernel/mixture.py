"""The density of a rung's learnt mixture, and draws from its components.

A component is a Gaussian, with a share of Student's t of the same shape so that no tail is out of reach.
It describes points whose exchangeable blocks are in order, and stands for all their permutations alike.
Along a periodic coordinate it is cut off half a turn from its mean. Draws that break either rule are
rejected, so the density is exact although it integrates to a little under one.
Where mass lies against a bound, the coordinate is warped to its log odds, in which that mass has a peak.
"""

import math

import numpy as np

from niic.compile.jit import compiled, inline
from niic.kernel.rng import normal, uniform
from niic.priors.density import log_prior
from niic.state import Components, Indices, Matrix, Moves, Prior, Scratch, Stream, Vector, new_scratch

NEAREST = 1e-300  # to a bound, so that the log odds are finite
TAIL_SHARE = 0.08  # of Student's t with four degrees of freedom

# Rows of the terms that `weigh` leaves. Their column 0 holds ln of the whole density, and of the Jacobian.
CLAIM, DISTANCE, TAIL = 0, 1, 2


@inline
def turn(offset: float, periodic: int) -> float:
    """Return the shorter way round. Periodic coordinates run from 0 to 1."""
    return offset - np.floor(offset + 0.5) if periodic else offset


def fold(blocks: Indices, warped: Indices, x: Vector, folded: Vector, order: Indices) -> float:
    """Copy x, warped and with its blocks sorted by their first member. Return ln of the Jacobian."""
    for i in range(x.size):
        folded[i] = x[i]
    for block in range(len(blocks)):
        at = block
        while at > 0 and x[blocks[order[at - 1], 0]] > x[blocks[block, 0]]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = block
    for block in range(len(blocks)):
        for member in range(blocks.shape[1]):
            folded[blocks[block, member]] = x[blocks[order[block], member]]
    log_jacobian = 0.0
    for i in range(x.size):
        if warped[i]:
            left, right = math.log(max(folded[i], NEAREST)), math.log(max(1.0 - folded[i], NEAREST))
            folded[i] = left - right
            log_jacobian -= left + right
    return log_jacobian


def unfold(blocks: Indices, warped: Indices, folded: Vector, order: Indices, x: Vector) -> bool:
    """Undo `fold`. Return False if no point folds to this one."""
    for i in range(x.size):
        if warped[i]:
            folded[i] = 1.0 / (1.0 + math.exp(-folded[i]))
            if not NEAREST < folded[i] < 1.0:
                return False
        x[i] = folded[i]
    for block in range(len(blocks)):
        if block and folded[blocks[block - 1, 0]] > folded[blocks[block, 0]]:
            return False
        for member in range(blocks.shape[1]):
            x[blocks[order[block], member]] = folded[blocks[block, member]]
    return True


@inline
def four_rows(lower: Matrix, i: int, vector: Vector) -> tuple[float, float, float, float]:
    """Multiply rows i to i + 3 of a triangular matrix by a vector, so that no sum waits for another."""
    a = b = c = d = 0.0
    for j in range(i + 4):
        a += lower[i, j] * vector[j]
        b += lower[i + 1, j] * vector[j]
        c += lower[i + 2, j] * vector[j]
        d += lower[i + 3, j] * vector[j]
    return a, b, c, d


@inline
def distance(whitener: Matrix, mean: Vector, periodic: Indices, x: Vector, offset: Vector) -> float:
    """Return the squared Mahalanobis distance of x from a component."""
    for i in range(x.size):
        offset[i] = turn(x[i] - mean[i], periodic[i])
    total = 0.0
    for quad in range(len(whitener) // 4):
        a, b, c, d = four_rows(whitener, 4 * quad, offset)
        total += (a * a + b * b) + (c * c + d * d)
    return total


def weigh(prior: Prior, moves: Moves, rung: int, x: Vector, scratch: Scratch, terms: Matrix) -> None:
    """Fill in `terms`, shape (3, 1 + components), for the rung's mixture at x.

    Column m + 1 gets the chance that component m, of all the components, made x, and its squared distance.
    """
    parts, (first, count) = moves.components, moves.spans[rung]
    terms[DISTANCE, 0] = fold(moves.blocks, moves.warped[rung], x, scratch.folded, scratch.order)
    half = 0.5 * x.size
    tail_scale = math.log(TAIL_SHARE / (1.0 - TAIL_SHARE)) + math.lgamma(half + 2.0) - half * math.log(2.0)
    top = -math.inf
    for m in range(count):
        part, log_share = first + m, moves.log_shares[rung, m + 1]
        squared = 0.0
        if log_share > -math.inf:
            squared = distance(
                parts.whiteners[part], parts.means[part], prior.periodic, scratch.folded, scratch.offset
            )
        height = log_share + parts.log_scales[part]
        terms[DISTANCE, m + 1] = squared
        terms[CLAIM, m + 1] = height - 0.5 * squared
        terms[TAIL, m + 1] = height + tail_scale - (half + 2.0) * math.log(1.0 + 0.25 * squared)
        top = max(top, terms[CLAIM, m + 1], terms[TAIL, m + 1])
    total = 0.0
    for m in range(1, count + 1):
        terms[CLAIM, m] = _exp(terms[CLAIM, m] - top) + _exp(terms[TAIL, m] - top)
        total += terms[CLAIM, m]
    for m in range(1, count + 1):
        terms[CLAIM, m] /= total
    for blocks in range(2, len(moves.blocks) + 1):
        total /= blocks
    learnt = top + math.log((1.0 - TAIL_SHARE) * total) - half * math.log(2.0 * math.pi)
    learnt += terms[DISTANCE, 0]
    plain = moves.log_shares[rung, 0] + log_prior(prior, x)
    terms[CLAIM, 0] = max(learnt, plain) + math.log(1.0 + _exp(-abs(learnt - plain)))


def claims_on(prior: Prior, moves: Moves, rungs: Indices, points: Matrix) -> Matrix:
    """Return, for each point, ln of the density of its rung's mixture and then each component's claim."""
    out = np.zeros((len(points), 1 + moves.spans[rungs, 1].max()))
    _fill_claims(prior, moves, rungs, np.ascontiguousarray(points), new_scratch(prior, moves), out)
    return out


@compiled
def _fill_claims(
    prior: Prior, moves: Moves, rungs: Indices, points: Matrix, scratch: Scratch, out: Matrix
) -> None:
    terms = scratch.terms[0]
    for row in range(len(points)):
        weigh(prior, moves, rungs[row], points[row], scratch, terms)
        for m in range(1 + moves.spans[rungs[row], 1]):
            out[row, m] = terms[CLAIM, m]


@inline
def _exp(x: float) -> float:
    return math.exp(x) if x > -37.0 else 0.0


def scatter(
    parts: Components,
    part: int,
    periodic: Indices,
    keep: float,
    scale: float,
    stream: Stream,
    scratch: Scratch,
) -> tuple[bool, float]:
    """Keep a share of `scratch.folded`'s offset from a component's mean, and add noise of its shape.

    Return whether the result lies within half a turn of the mean, and the noise's squared length.
    """
    mean, root, x, noise = parts.means[part], parts.roots[part], scratch.folded, scratch.noise
    squared = 0.0
    for i in range(x.size):
        noise[i] = scale * normal(stream)
        squared += noise[i] * noise[i]
    # From the last rows up, so that the product can take the place of the noise.
    for quad in range(len(root) // 4):
        i = len(root) - 4 - 4 * quad
        noise[i], noise[i + 1], noise[i + 2], noise[i + 3] = four_rows(root, i, noise)
    near = True
    for i in range(x.size):
        offset = keep * turn(x[i] - mean[i], periodic[i]) + noise[i]
        x[i] = mean[i] + offset
        if periodic[i]:
            near &= abs(offset) < 0.5
            x[i] -= np.floor(x[i])
    return near, squared


@inline
def spread(stream: Stream) -> float:
    """Return the scale that turns a Gaussian draw into a draw from a component."""
    if uniform(stream) >= TAIL_SHARE:
        return 1.0
    return math.sqrt(-2.0 / math.log(uniform(stream) * uniform(stream)))
