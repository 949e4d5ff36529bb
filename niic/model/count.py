"""The whole number that says how many exchangeable blocks are in use."""

from typing import Any, NamedTuple

import numpy as np

from niic.errors import InputError
from niic.model.checked import Routine, differ, meaning
from niic.priors.density import log_prior_of, quantile
from niic.priors.prior_set import Priors
from niic.state import Vector

CHECKS = 2  # draws for each number, at which the unused blocks are drawn again


class Count(NamedTuple):
    name: str
    place: int  # in theta
    blocks: list[tuple[int, ...]]
    values: list[int]  # that the prior allows
    log_prior: Vector  # of each

    def middle(self, priors: Priors, n: int) -> Vector:
        """Return the standard coordinates of the prior's medians, but with the count at n."""
        prior = priors.standard()
        below = np.exp(self.log_prior)[: self.values.index(n) + 1]
        levels = np.where(prior.slot == self.place, below.sum() - below[-1] / 2, 0.5)
        return np.array([quantile(prior, i, level) for i, level in enumerate(levels)])


def declared(name: Any, priors: Priors, blocks: list[tuple[int, ...]]) -> Count | None:
    if name is None:
        return None
    if not isinstance(name, str) or name not in priors.names:
        raise InputError(
            f"COUNT is {name!r:.80}, but must name one of the parameters: {', '.join(priors.names):.300}."
        )
    if not blocks:
        raise InputError(
            f'COUNT needs the blocks that {name} counts, as EXCHANGEABLE = [("P1", "K1"), ("P2", "K2")].'
        )
    place = priors.names.index(name)
    described, (lower, upper) = priors.describe()[place], priors.bounds[place]
    if any(place in block for block in blocks):
        raise InputError(f"{name} is the COUNT of the blocks, so it cannot be in one of them.")
    if not (described.get("whole") or (lower == upper and lower % 1 == 0)) or place in priors.computed:
        raise InputError(
            f"{name} is the COUNT, and needs a prior on whole numbers, as Integer(0, {len(blocks)})."
        )
    if not 0 <= lower <= upper <= len(blocks):
        raise InputError(
            f"The prior of {name} runs from {lower:g} to {upper:g}, but EXCHANGEABLE has only "
            f"0 to {len(blocks)} blocks to count. Add blocks, or cut the prior off."
        )
    values, log_prior = np.arange(int(lower), int(upper) + 1), np.zeros(1)
    if lower < upper:
        natural = priors.natural()
        log_prior = np.array(
            [log_prior_of(natural, natural.slot.tolist().index(place), float(n)) for n in values]
        )
    possible = log_prior > -np.inf
    return Count(name, place, blocks, values[possible].tolist(), log_prior[possible])


def check(count: Count, priors: Priors, routines: list[Routine]) -> None:
    """Refuse a model that reads the unused blocks, since the runs for each number hold those fixed."""
    rng = np.random.default_rng(0)
    for n in np.repeat([n for n in count.values if n < len(count.blocks)], CHECKS):
        thetas, unused = priors.draw_bases(2, rng), np.array(count.blocks[n:]).ravel()
        thetas[:, count.place] = n
        thetas[1] = np.where(np.isin(np.arange(thetas.shape[1]), unused), thetas[1], thetas[0])
        for theta in thetas if priors.transform else ():
            assert priors.transform
            priors.transform(theta, strict=True)
        for routine in routines:
            one, other = map(routine.value, thetas)
            if routine.repeatable and differ(other, one, meaning):
                raise InputError(
                    f"With {count.name} = {n}, {routine.name} must read only the first {n} blocks, "
                    f"but changing the others took it from {one:.8g} to {other:.8g}."
                )
            if not np.isfinite(one):
                break  # the likelihood need not be defined where the factor rules a point out
