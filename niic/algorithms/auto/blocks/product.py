"""A proposal that is a product of small mixtures, one for each slot and one for the shared coordinates.

A spare block has hundreds of tiny modes. One mixture of all the coordinates needs a component for every
combination of those with the shapes of the other blocks, where a product needs each only once. What a
product misses is put back by joint factors, each of which takes the place of the factors of a few slots.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto.blocks import pivots
from niic.algorithms.auto.blocks.pivots import Pivots
from niic.kernel import gaussians
from niic.kernel.gaussians import Mixture
from niic.state import Indices, Matrix, Vector


class Joint(NamedTuple):
    slots: Indices  # roaming ones among them stand for any that roam
    mixture: Mixture
    weight: float  # of the product's draws; the plain product has the rest
    examples: Matrix  # of its coordinates, from which the next fit of a ridge starts

    @property
    def is_ridge(self) -> bool:
        return len(self.examples) > 0


class Product(NamedTuple):
    pivots: Pivots
    shared: Indices  # the coordinates outside the blocks. If there are any, they are the last slot
    own: tuple[Mixture, ...]  # for each firm slot, one for all that roam, and one for the shared coordinates
    joint: tuple[Joint, ...]
    share: float  # of a walk's independent proposals
    repeats: Indices  # how often each slot is redrawn in a sweep

    @property
    def n_slots(self) -> int:
        return len(self.pivots.blocks) + bool(self.shared.size)

    @property
    def roaming(self) -> range:
        return range(self.pivots.firm, len(self.pivots.blocks))

    def columns(self, *slots: int) -> Indices:
        blocks = self.pivots.blocks
        return np.concatenate([blocks[slot] if slot < len(blocks) else self.shared for slot in slots])

    def factor(self, slot: int) -> Mixture:
        return self.own[min(slot, self.pivots.firm) if slot < len(self.pivots.blocks) else -1]

    def placings(self, joint: Joint) -> list[list[int]]:
        """Return the slots that a joint factor may cover, in every way."""
        fixed = [slot for slot in joint.slots.tolist() if slot not in self.roaming]
        ways = itertools.permutations(self.roaming, joint.slots.size - len(fixed))
        return [[*fixed, *chosen] for chosen in ways]


def log_factor(mixture: Mixture, periodic: Indices, points: Matrix, columns: Indices) -> Vector:
    return gaussians.log_density(mixture, periodic[columns], points.take(columns, axis=1))


def log_own(product: Product, periodic: Indices, points: Matrix, slots: list[int]) -> Matrix:
    return np.array([log_factor(product.factor(k), periodic, points, product.columns(k)) for k in slots])


def log_terms(product: Product, periodic: Indices, points: Matrix) -> Matrix:
    """Return ln of the density at sorted points of the plain product, and of that with each joint factor."""
    points = pivots.in_slots(product.pivots, points)
    own = log_own(product, periodic, points, list(range(product.n_slots)))
    terms = [own.sum(axis=0)]
    for joint in product.joint:
        each = [
            log_factor(joint.mixture, periodic, points, product.columns(*slots))
            + np.delete(own, slots, axis=0).sum(axis=0)
            for slots in product.placings(joint)
        ]
        terms.append(np.logaddexp.reduce(each) - math.log(len(each)))
    return np.array(terms) + math.lgamma(len(product.roaming) + 1)


def _term_shares(product: Product) -> Vector:
    weights = [joint.weight for joint in product.joint]
    return np.array([1 - sum(weights), *weights])


def log_density(product: Product, periodic: Indices, points: Matrix) -> Vector:
    terms = log_terms(product, periodic, points) + np.log(_term_shares(product))[:, None]
    return np.logaddexp.reduce(terms)  # type: ignore[no-any-return]


def draw(product: Product, periodic: Indices, n: int, rng: np.random.Generator) -> Matrix:
    """Return draws with their blocks sorted. One that must be rejected starts with NaN."""
    points, shares = np.empty((n, periodic.size)), _term_shares(product)
    for slot in range(product.n_slots):
        columns = product.columns(slot)
        points[:, columns] = gaussians.draw(product.factor(slot), periodic[columns], n, rng)
    terms = rng.choice(shares.size, n, p=shares)
    for term, joint in enumerate(product.joint, 1):
        # Which roaming slots it covers makes no difference once the blocks are sorted.
        rows, columns = np.flatnonzero(terms == term), product.columns(*joint.slots)
        points[np.ix_(rows, columns)] = gaussians.draw(joint.mixture, periodic[columns], rows.size, rng)
    return pivots.as_sorted(product.pivots, points)
