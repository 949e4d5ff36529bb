"""Groups of like blocks among the draws, such as a planet's, and the share of the draws that hold each.

Sorting the blocks mixes up different things whenever a spare block passes a real one. So the blocks of all
draws are pooled, and groups are sought along one member, such as the period.
"""

from typing import NamedTuple

import numpy as np

from niic.state import Indices, Matrix, Vector
from niic.stats.valleys import place, valleys

MOST_VALUES = 20_000  # examined for valleys; more would be so correlated that their clumps passed for peaks
BINS, BACKGROUND_BINS, CONTRAST = 40, 0.3, 3.0  # a group is so many times denser than that quantile of bins
NEAR = 0.005  # of the prior's range; peaks this close that exclude each other are teeth of one comb
TOGETHER = 0.25  # of the rarer one's draws; if the other is there in fewer, they exclude each other
LEAST_SHARE = 0.03  # of the draws; rarer groups are too many to list, and too few draws describe each
WIDEST, CERTAIN = (
    0.1,
    0.8,
)  # of the range; a wider group is only uneven background, unless it is nearly always there


class Group(NamedTuple):
    present: np.ndarray  # for each draw
    blocks: Indices  # the one that stands for it, in each draw where it is present


def groups(keys: Matrix, span: float) -> list[Group]:
    """Return the groups in order. `keys` has a row for each draw, with NaN for an unused block.

    `span` is the range that the prior allows them.
    """
    found = []
    for low, high in _stretches(keys, span):
        inside = (low <= keys) & (keys <= high)
        counts = inside.sum(axis=1)
        # Signals that overlap are told apart by order. One that is seldom split keeps its nearest block.
        usual = max(int(np.median(counts)), 1)
        nearest = np.where(inside, np.abs(keys - np.median(keys[inside])), np.inf).argsort(axis=1)[:, :usual]
        chosen = np.take_along_axis(np.where(inside, keys, np.inf), nearest, axis=1)
        for rank, blocks in enumerate(np.take_along_axis(nearest, chosen.argsort(axis=1), axis=1).T):
            present = counts > rank
            wide = np.ptp(np.quantile(keys[present, blocks[present]], [0.16, 0.84])) > WIDEST * span
            if present.mean() >= (CERTAIN if wide else LEAST_SHARE):
                found.append(Group(present, blocks[present]))
    return found


def _stretches(keys: Matrix, span: float) -> list[tuple[float, float]]:
    ordered = np.unique(keys[:: -(-keys.size // MOST_VALUES)])
    ordered = ordered[~np.isnan(ordered)]
    if ordered.size < 2:
        return [(value, value) for value in ordered.tolist()]
    background = float(np.quantile(np.histogram(ordered, BINS)[0], BACKGROUND_BINS) * BINS / np.ptp(ordered))
    if np.ptp(ordered) < WIDEST * span:
        background = 0.0
    found: list[tuple[float, float]] = []
    for part in np.split(
        ordered, np.searchsorted(ordered, [place(each, ordered) for each in valleys(ordered)])
    ):
        low, high = _densest(part, CONTRAST * background)
        if found and low - found[-1][1] < NEAR * span and _exclude(keys, found[-1], (low, high)):
            low = found.pop()[0]
        found.append((low, high))
    return found


def _densest(ordered: Vector, level: float) -> tuple[float, float]:
    """Return the stretch that holds the most values beyond those that a density of `level` would give it."""
    excess = np.arange(ordered.size) - level * (ordered - ordered[0])
    last = int((excess - np.minimum.accumulate(excess)).argmax())
    return ordered[excess[: last + 1].argmin()], ordered[last]


def _exclude(keys: Matrix, *stretches: tuple[float, float]) -> bool:
    one, other = (((low <= keys) & (keys <= high)).any(axis=1) for low, high in stretches)
    return bool((one & other).sum() <= TOGETHER * min(one.sum(), other.sum()))
