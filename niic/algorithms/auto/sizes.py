"""The run for one number of blocks, and the way between its coordinates and those of the whole model."""

import math

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto.space import Space
from niic.algorithms.auto.tuner import Auto
from niic.inputs.settings import Settings
from niic.kernel.evaluate import thetas
from niic.model.count import Count
from niic.priors.density import log_prior_of
from niic.priors.prior_set import Priors
from niic.state import LOG_PRIOR, Matrix, Points, Target, Values


class Size:
    def __init__(
        self,
        settings: Settings,
        priors: Priors,
        target: Target,
        count: Count,
        n: int,
        seed: int,
        start: Matrix | None,
    ) -> None:
        self.n, self._count, self._whole = n, count, target.prior
        unused = np.isin(target.prior.slot, count.blocks[n:])
        fixed, self._unused = unused | (target.prior.slot == count.place), np.flatnonzero(unused)
        if fixed.all():  # a run needs a coordinate, so it gets one that the model does not read
            fixed[unused.argmax()] = False
        self._columns, self._origin = np.flatnonzero(~fixed), count.middle(priors, n)
        self._log_prior = math.fsum(
            log_prior_of(target.prior, i, self._origin[i]) for i in np.flatnonzero(fixed).tolist()
        )
        bases = thetas(target.prior._replace(transform=0), self._origin[None])[0]
        own = priors.fixing({place: bases[place] for place in target.prior.slot[fixed].tolist()})
        blocks, own_seed = (
            count.blocks[:n] if n > 1 else [],
            int(np.random.default_rng([seed, n]).integers(1 << 62)),
        )
        self.run = Auto(
            settings, own, target._replace(prior=own.standard()), blocks, own_seed, self._own_start(start)
        )

    @property
    def points(self) -> Points:
        return self.run.points._replace(coordinates=self._embedded(self.run.points.coordinates))

    def absorb(self, values: Values) -> None:
        rows = values.rows.copy()
        rows[:, LOG_PRIOR] -= self._log_prior
        self.run.absorb(values._replace(rows=rows))

    def hints(self, other: Size, rng: np.random.Generator) -> Matrix:
        """Return points like another size's best peak, with more blocks from the prior or each left out."""
        space, theirs = self.run.problem.space, other.run.stored.main.peaks
        top = theirs.shapes.means[[theirs.log_masses.argmax()]]
        top = other._embedded(other.run.problem.space.standard(top)[0])
        slots = self._whole.slot.tolist()
        blocks = np.array(
            [[slots.index(i) for i in block if i in slots] for block in self._count.blocks], np.int64
        )
        if other.n > self.n:
            points = top.repeat(other.n, axis=0)
            points[:, blocks[: other.n]] = top[0, blocks[(np.arange(other.n) + np.c_[: other.n]) % other.n]]
        else:
            points = self._embedded(space.standard(space.draw(constants.HINT_DRAWS, rng))[0])
            points[:, other._columns] = top[:, other._columns]
        return space.stretch(points[:, self._columns], space.columns)

    def draws(self) -> dict[int, Matrix]:
        """Return the run's rows with the unused blocks drawn from their prior, which is their posterior."""
        rng = np.random.default_rng([self.run.seed, self.run.edition, 2])

        def to_thetas(points: Matrix) -> Matrix:
            whole = self._embedded(self.run.problem.space.standard(points)[0])
            unused = Space(self._whole.part(self._unused))
            whole[:, self._unused] = unused.standard(unused.draw(len(points), rng))[0]
            return thetas(self._whole, whole)

        return self.run.draws(to_thetas if self._unused.size else None)

    def _embedded(self, coordinates: Matrix) -> Matrix:
        points = self._origin[None].repeat(len(coordinates), axis=0)
        points[:, self._columns] = coordinates
        return points

    def _own_start(self, start: Matrix | None) -> Matrix | None:
        """Return the user's points of this size. One with no count has the blocks it gives values for."""
        if start is None:
            return None
        given = (~np.isnan(start[:, np.array(self._count.blocks)])).any(axis=2).sum(axis=1)
        counts = np.where(np.isnan(start[:, self._count.place]), given, start[:, self._count.place])
        return start[counts == self.n] if (counts == self.n).any() else None
