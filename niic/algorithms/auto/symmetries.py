"""Symmetries that the user has not declared.

Where no state crosses the ladder, all ladders may settle on the same one of several mirror modes, such as one
labelling of two planets, and ln Z would be short by the logarithm of their number. So before the search
ends, the usual symmetries are tried on the chains' last states.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto.rounds import Record
from niic.algorithms.auto.scouts import NEW_MODE, surprise
from niic.kernel.evaluate import first_chains
from niic.priors.prior_set import Priors
from niic.state import ARCHIVE_STATE, MARK, POINT, Failure, Indices, Matrix, Prior, Target, Tuning, Vector

MOST = 500

Column = tuple[int, ...]  # the coordinates that play one part in each of several blocks


class Mirror(NamedTuple):
    source: Indices
    sign: Vector
    shift: Vector

    def of(self, states: Matrix, periodic: Indices) -> Matrix:
        images = states[:, POINT:][:, self.source] * self.sign + self.shift
        return np.hstack([states[:, :POINT], np.where(periodic, images % 1.0, images)])


def unseen(record: Record, pooled: Tuning, priors: Priors, target: Target) -> tuple[list[Matrix], int]:
    """Return each ladder's draws as seen in a symmetry that leads to a new mode, and the calls spent."""
    prior, draws, calls = target.prior, record.settled().cold[..., ARCHIVE_STATE:], 0
    # The last draws are a fair sample of the known modes. The best might lie in a tail of the mixture.
    tried, mirrors, cold = draws[:, -1], candidates(priors, prior), pooled.betas.size - 1
    images = np.array([mirror.of(tried, prior.periodic) for mirror in mirrors])
    surprises = surprise(pooled, cold, np.concatenate(images), prior).reshape(images.shape[:2])
    for mirror, image, excess in zip(mirrors, images, surprises - surprise(pooled, cold, tried, prior)):
        if excess.max() > 2 * NEW_MODE:
            calls += 1
            if holds(target, image[excess.argmax()]):
                return [mirror.of(states, prior.periodic) for states in draws], calls
    return [], calls


def holds(target: Target, image: Vector) -> bool:
    """Spend one call to see whether the image of a state has that state's likelihood and prior."""
    found = first_chains(target, 1, 0, image[POINT:])
    return not isinstance(found, Failure) and np.allclose(found[0].states[0, :MARK], image[:MARK], 1e-9, 0.01)


def candidates(priors: Priors, prior: Prior) -> list[Mirror]:
    """Return exchanges of blocks whose priors are alike, then reflections, with and without a half turn."""
    same, ones, zeros = np.arange(prior.lower.size), np.ones(prior.lower.size), np.zeros(prior.lower.size)
    sources = dict.fromkeys(itertools.islice(_exchanges(priors), MOST))
    found = [Mirror(np.array(source), ones, zeros) for source in sources]
    bounded = np.isfinite(prior.lower) & np.isfinite(prior.upper)
    ends = np.add(prior.lower, prior.upper, out=zeros.copy(), where=bounded)
    for turned, i in itertools.islice(itertools.product([-1, *np.flatnonzero(prior.periodic)], same), MOST):
        found.append(
            Mirror(same, np.where(same == i, -1.0, 1.0), ends * (same == i) + 0.5 * (same == turned))
        )
    return found


def _exchanges(priors: Priors) -> Iterator[tuple[int, ...]]:
    """Yield each way of exchanging two blocks made of a run of columns, as the source of each coordinate."""
    free = [prior for prior in priors.describe() if not prior["fixed"]]
    for columns in _layouts(
        [prior["name"] for prior in free], [repr({**prior, "name": ""}) for prior in free]
    ):
        for length in range(len(columns), 0, -1):
            for first, other in itertools.product(
                range(len(columns) - length + 1), range(1, len(columns[0]))
            ):
                source = list(range(len(free)))
                for column in columns[first : first + length]:
                    source[column[other - 1]], source[column[other]] = column[other], column[other - 1]
                yield tuple(source)


def _layouts(names: list[str], shapes: list[str]) -> Iterator[list[Column]]:
    """Yield guesses at the columns: by name, as in P1 and P2 or K_b and K_c, and then by order alone."""
    by_stem, by_shape = defaultdict(list), defaultdict(list)
    for i, (name, shape) in enumerate(zip(names, shapes)):
        by_stem[re.sub(r"\d+|(?<=_)[a-z]$", "", name), shape].append(i)
        by_shape[shape].append(i)
    for count in range(2, 9):
        alike = [members for members in by_shape.values() if len(members) % count == 0]
        guesses = [
            [tuple(members) for members in by_stem.values() if len(members) == count],
            [tuple(m[k :: len(m) // count]) for m in alike for k in range(len(m) // count)],
            [tuple(m[k : k + count]) for m in alike for k in range(0, len(m), count)],
        ]
        yield from (sorted(columns) for columns in guesses if columns)
