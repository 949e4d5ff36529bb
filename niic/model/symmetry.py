"""Exchangeable blocks: reading their names, and checking that they really can trade places."""

from typing import Any

import numpy as np

from niic.errors import InputError
from niic.model.checked import Routine, differ, meaning
from niic.priors.prior_set import Priors
from niic.state import Matrix


def blocks(given: Any, priors: Priors) -> list[tuple[int, ...]]:
    """Return each block's places in theta."""
    if given is None:
        return []
    shape = f'EXCHANGEABLE must be a list of blocks, such as [("P1", "K1"), ("P2", "K2")], not {given!r:.80}.'
    if not isinstance(given, list | tuple):
        raise InputError(shape)
    named = [(block,) if isinstance(block, str) else block for block in given]
    if not all(isinstance(block, list | tuple) and block for block in named):
        raise InputError(shape)
    members = [name for block in named for name in block]
    for name in members:
        if name not in priors.names:
            raise InputError(f"EXCHANGEABLE names {name!r}, which is not among {', '.join(priors.names)}.")
        if members.count(name) > 1:
            raise InputError(f"EXCHANGEABLE names {name} twice. A parameter belongs to one block at most.")
    if len({len(block) for block in named}) > 1:
        raise InputError("The blocks of EXCHANGEABLE differ in length, so they cannot trade places.")
    if len(named) < 2:
        return []
    described = {prior.pop("name"): prior for prior in priors.describe()}
    for block in named[1:]:
        for first, other in zip(named[0], block):
            if described[first] != described[other]:
                raise InputError(
                    f"EXCHANGEABLE pairs {first} with {other}, but their priors differ, so they cannot trade "
                    "places. Give them one prior, or leave EXCHANGEABLE out."
                )
    return [tuple(priors.names.index(name) for name in block) for block in named]


def check(blocks: list[tuple[int, ...]], likelihood: Routine, factor: Routine | None, points: Matrix) -> None:
    """Refuse blocks that the likelihood tells apart: sorting them would mix up different things."""
    for theta in points if likelihood.repeatable and blocks else ():
        before = likelihood.value(theta)
        for block in blocks[1:]:
            swapped = np.array(theta)
            swapped[[*blocks[0], *block]] = theta[[*block, *blocks[0]]]
            if factor is not None and not np.isfinite(factor.value(swapped)):
                continue
            after = likelihood.value(swapped)
            if differ(after, before, meaning):
                one, other = (", ".join(likelihood.names[i] for i in each) for each in (blocks[0], block))
                raise InputError(
                    f"EXCHANGEABLE says that ({one}) and ({other}) can trade places, but that changes "
                    f"ln L from {before:.8g} to {after:.8g}. List all of each block, in the same order."
                )
