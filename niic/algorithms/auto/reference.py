"""Learning a mixture from draws: split them like a tree, prune what does not pay, then polish."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto.gaussians import Cloud, Fit, halves, refine
from niic.kernel.mixture import NEAREST
from niic.state import Components, Indices, Matrix, Vector

WARP_GAIN = 0.05  # in ln density, for each point
FEW = 5  # components that are allowed however little the points are worth: one for each ladder, and one more


@dataclass
class Branch:
    rows: Indices
    patience: int  # splits that may still fail to pay, as the first ones do in a lattice of modes
    credit: float = 0.0  # its share of the net gain of the splits that led to it
    children: list["Branch"] = field(default_factory=list)
    soft_gain: float = 0.0  # in log-likelihood, were the children to share their points
    hard_gain: float = 0.0  # were each point to keep to one
    cost: float = 0.0

    def prune(self, price: float) -> tuple[float, list[Indices]]:
        """Return the net gain of the best subtree, and its leaves."""
        options = [(0.0, [self.rows])]
        if self.children:
            options.append((self.soft_gain - price * self.cost, [child.rows for child in self.children]))
            (left, these), (right, those) = (child.prune(price) for child in self.children)
            options.append((self.hard_gain - price * self.cost + left + right, these + those))
        return max(options, key=lambda option: option[0])


class Reference(NamedTuple):
    parts: Components
    warped: Indices
    claims: Matrix  # (n_components, n)
    log_densities: Vector
    widths: Vector  # each coordinate's typical spread within one component


def learn_reference(cloud: Cloud, bounded: np.ndarray, most: int, patience: int) -> Reference:
    """Fit a mixture, first warping those `bounded` coordinates, from 0 to 1, in which that helps."""
    points, n_free = cloud.points, cloud.widths.size
    warped, log_jacobians = np.zeros(n_free, bool), np.zeros(len(points))
    if bounded.any():
        inside = np.where(bounded, points, 0.5).clip(NEAREST, 1 - 1e-16)
        left, right = np.log(inside), np.log1p(-inside)
        gain = np.log((inside.std(axis=0) + NEAREST) / ((left - right).std(axis=0) + NEAREST))
        helped = bounded & (gain - (left + right).mean(axis=0) > WARP_GAIN) & (np.ptp(inside, axis=0) > 0)
        if helped.any():
            other = cloud._replace(
                points=np.where(helped, left - right, points), widths=np.where(helped, 1.0, cloud.widths)
            )
            stretch = -(left + right)[:, helped].sum(axis=1)
            # A warp bends straight ridges, which may cost more than each coordinate alone has gained.
            if _whole(other).log_densities[0].sum() + stretch.sum() > _whole(cloud).log_densities[0].sum():
                cloud, warped, log_jacobians = other, helped, stretch
    fit = learn_mixture(cloud, most, patience)
    log_widths = np.log((fit.parts.roots[:, :n_free] ** 2).sum(axis=2)) / 2
    widths = np.exp((fit.sizes[0][:, None] * log_widths).sum(axis=0) / fit.sizes[0].sum())
    widths[warped] = points[:, warped].std(axis=0)
    return Reference(
        fit.parts, warped.astype(np.int64), fit.claims, fit.log_densities[0] + log_jacobians, widths
    )


def _whole(cloud: Cloud) -> Fit:
    return refine(cloud, np.ones((1, len(cloud.points))), 1)


def learn_mixture(cloud: Cloud, most: int, patience: int) -> Fit:
    """Fit at most `most` Gaussians, as many as the points' worth can support."""
    n = len(cloud.points)
    most = min(most, FEW + int(n * cloud.worth / (cloud.widths.size + 2)))
    whole = _whole(cloud)
    branches = [Branch(np.arange(n), patience)]
    for index, branch in enumerate(branches):
        if len(branches) < (2 + bool(patience)) * most and branch.patience >= 0 and branch.rows.size >= 8:
            part = cloud._replace(points=cloud.points[branch.rows], novelty=cloud.novelty[branch.rows])
            _split(branch, part, _whole(part) if index else whole, patience)
            branches += branch.children
    price = 1.4
    while len(leaves := branches[0].prune(price)[1]) > most:
        price *= 1.3
    if len(leaves) == 1:
        return whole
    claims = np.zeros((len(leaves), n))
    for claim, rows in zip(claims, leaves):
        claim[rows] = 1.0
    fit = refine(cloud, claims, 4)
    in_use = fit.sizes[0] >= 0.5
    return fit if in_use.all() else refine(cloud, fit.claims[in_use], 1)


def _split(branch: Branch, cloud: Cloud, one: Fit, patience: int) -> None:
    claims, promise = halves(cloud, one.parts)
    optimism = _optimism(one, cloud)
    # Cutting a plain Gaussian in two promises 0.09 for each point, and gains nothing.
    if not claims[1].any() or (branch.patience == 0 and promise < 0.1 * branch.rows.size + optimism / 3):
        return
    two = refine(cloud, claims, 3)
    first = two.claims[0] > 0.5
    if first.all() or not first.any():
        return
    branch.soft_gain, branch.hard_gain = (two.log_densities - one.log_densities).sum(axis=1).tolist()
    branch.cost = max(_optimism(two, cloud) - optimism, cloud.widths.size * (cloud.widths.size + 3) / 2 + 1)
    credit = min(branch.credit, 0.0) + (branch.soft_gain + branch.hard_gain) / 2 - branch.cost
    left = patience if credit > 0 else branch.patience - 1
    branch.children = [Branch(branch.rows[side], left, credit * side.mean()) for side in (first, ~first)]


def _optimism(fit: Fit, cloud: Cloud) -> float:
    """Return by how much a fit's log-likelihood on its own points exceeds that on fresh ones (Akaike's)."""
    n_free, total = cloud.widths.size, 0.0
    for size, distinct in fit.sizes.T.tolist():
        worth = min(distinct, size * cloud.worth)
        total += size * n_free * min((n_free + 3) / 2 / worth * (1 + min(1, n_free / worth)), 2.0)
    return total


def gather(references: list[Reference]) -> tuple[Components, Indices]:
    """Return the components of all the mixtures, and each mixture's first one and count."""
    counts = np.array([len(reference.claims) for reference in references])
    parts = Components(*map(np.concatenate, zip(*(reference.parts for reference in references))))
    return parts, np.column_stack([np.cumsum(counts) - counts, counts])


def repeats(points: Matrix, widths: Vector) -> Indices:
    """Count the points that share each one's place along the narrowest axes, which a stuck chain keeps."""
    counts = np.ones(len(points), np.int64)
    for axis in widths.argsort(kind="stable")[:2]:
        _, which, alike = np.unique(points[:, axis], return_inverse=True, return_counts=True)
        counts = np.maximum(counts, alike[which])
    return counts
