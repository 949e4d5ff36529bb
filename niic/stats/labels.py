"""Undo the arbitrary choices in a draw: which turn an angle is on, and which block comes first."""

from collections.abc import Sequence

import numpy as np

from niic.state import Indices, Matrix, Vector

Period = tuple[float, float] | None
Blocks = Sequence[Sequence[int]] | Indices


def sort_blocks(draws: Matrix, blocks: Blocks, count: int | None = None) -> Matrix:
    """Return `draws`, shape (..., n_parm), with the exchangeable blocks in order of their first members.

    If the number in use has the place `count`, the others stay behind them.
    """
    if len(blocks) < 2:
        return draws
    columns = np.asarray(blocks)
    keys = draws[..., columns[:, 0]]
    if count is not None:
        keys = np.where(np.arange(len(columns)) < draws[..., [count]], keys, np.inf)
    order = np.argsort(keys, axis=-1, kind="stable")
    ordered = draws.copy()
    ordered[..., columns] = np.take_along_axis(draws[..., columns], order[..., None], axis=-2)
    return ordered


def circular_mean(angles: Vector, period: tuple[float, float], weights: Vector | None = None) -> float:
    """Return the mean direction, within the period's range."""
    lower, upper = period
    radians = (angles - lower) * (2 * np.pi / (upper - lower))
    direction = np.arctan2(*(np.average(part(radians), weights=weights) for part in (np.sin, np.cos)))
    return float(lower + direction / (2 * np.pi) % 1.0 * (upper - lower))


def fullest_direction(angles: Vector, period: tuple[float, float]) -> float:
    """Return the direction opposite the emptiest hundredth of the angles, within the period's range."""
    lower, turn = period[0], period[1] - period[0]
    ordered, k = np.sort((angles - lower) % turn), max(angles.size // 100, 1)
    round_again = np.append(ordered, ordered[:k] + turn)
    first = int((round_again[k:] - ordered).argmax())
    first += int(np.diff(round_again[first : first + k + 1]).argmax())
    return float(lower + (round_again[first] + round_again[first + 1] + turn) / 2 % turn)


def unwrap(values: Vector, period: Period, centre: float | None = None) -> Vector:
    """Move angles by whole turns to within half a turn of `centre`, by default their mean direction."""
    if period is None or values.size == 0:
        return values
    turn = period[1] - period[0]
    if centre is None:
        centre = circular_mean(values, period)
    return values - turn * np.round((values - centre) / turn)
