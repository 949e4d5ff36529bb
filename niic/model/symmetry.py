"""Exchangeable blocks: reading their names, and checking that they really can trade places."""

from typing import Any

import numpy as np

from niic.errors import InputError
from niic.model.checked import Routine, differ, meaning
from niic.model.count import Count
from niic.priors.prior_set import Priors
from niic.state import Matrix


def blocks(given: Any, priors: Priors, counted: bool) -> tuple[Priors, list[tuple[int, ...]]]:
    """Return the priors, in coordinates that can trade places, and each block's places in theta."""
    if given is None:
        return priors, []
    shape = f'EXCHANGEABLE must be a list of blocks, such as [("P1", "K1"), ("P2", "K2")], not {given!r:.80}.'
    if not isinstance(given, list | tuple):
        raise InputError(shape)
    named = [(block,) if isinstance(block, str) else block for block in given]
    if not all(isinstance(block, list | tuple) and block for block in named):
        raise InputError(shape)
    named = _with_elements(named, priors)
    members = [name for block in named for name in block]
    for name in members:
        if name not in priors.names:
            raise InputError(f"EXCHANGEABLE names {name!r}, which is not among {', '.join(priors.names)}.")
        if members.count(name) > 1:
            raise InputError(f"EXCHANGEABLE names {name} twice. A parameter belongs to one block at most.")
    if len({len(block) for block in named}) > 1:
        raise InputError("The blocks of EXCHANGEABLE differ in length, so they cannot trade places.")
    if len(named) < 2 - counted:
        return priors, []
    described = {each.pop("name"): each for each in priors.describe()}
    vectors = {name: described[name].pop("vector", None) for name in members}
    if weights := {vectors[name] for name in members if described[name]["kind"] == "dirichlet"}:
        priors = Priors(priors.given, weights)
    places = [[priors.names.index(name) for name in block] for block in named]
    for block, own in zip(named[1:], places[1:]):
        for first, other in zip(named[0], block):
            if described[first] != described[other]:
                raise InputError(
                    f"EXCHANGEABLE pairs {first} with {other}, but their priors differ, so they cannot trade "
                    "places. Give them one prior, or leave EXCHANGEABLE out."
                )
        if not priors.can_exchange(places[0], own):
            raise InputError(
                f"EXCHANGEABLE says that ({', '.join(named[0])}) and ({', '.join(block)}) can trade places, "
                "but the priors order them or tell them apart. Give them one prior, or leave it out."
            )
    return priors, list(map(tuple, places))


def _with_elements(named: list[Any], priors: Priors) -> list[Any]:
    """Write out the vectors. A lone block of vectors stands for a block of each of their elements."""

    def elements(name: Any) -> list[Any]:
        return priors.names[priors.parameters[name].places] if name in list(priors.parameters) else [name]

    if len(named) == 1 and len(lengths := {len(elements(name)) for name in named[0]}) > 1:
        raise InputError(
            f"The vectors of EXCHANGEABLE have {min(lengths)} and {max(lengths)} values, not one length."
        )
    if len(named) == 1:
        return list(zip(*map(elements, named[0])))
    return [[each for name in block for each in elements(name)] for block in named]


def check(
    blocks: list[tuple[int, ...]],
    count: Count | None,
    likelihood: Routine,
    factor: Routine | None,
    points: Matrix,
) -> None:
    """Refuse blocks that the likelihood tells apart: sorting them would mix up different things."""
    for theta in points if likelihood.repeatable and blocks else ():
        before = likelihood.value(theta)
        for block in blocks[1 : int(theta[count.place]) if count else None]:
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
