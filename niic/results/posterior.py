"""The draws of a saved run that count. Nothing is read until it is asked for."""

from functools import cached_property
from pathlib import Path

import numpy as np

from niic.errors import InputError
from niic.results import selection as rows
from niic.results.saved_run import SavedRun
from niic.results.selection import Draws, Selection
from niic.state import Matrix, Vector
from niic.stats.modes import Modes
from niic.storage.reading import LOG_POSTERIOR


class Posterior:
    def __init__(self, run: SavedRun, burn: int | None = None, folder: Path | None = None) -> None:
        if burn is not None and (not isinstance(burn, int | np.integer) or burn < 0):
            raise InputError(f"burn = {burn!r} is not a number of draws. Give a whole number, 0 or more.")
        self.run, self.burn, self.folder = run, burn, folder
        self.extras = run.extras

    @property
    def names(self) -> list[str]:
        return self.run.names

    @property
    def status(self) -> str | None:
        """One of "running", "stopped", "failed" and "finished"; None where Nii-C's files do not tell."""
        return self.run.record["status"]  # type: ignore[no-any-return]

    @cached_property
    def samples(self) -> Matrix:
        """Every draw that counts, shape (draws, parameters), chain after chain, with its blocks sorted."""
        return self.points(self.draws).copy()

    @cached_property
    def unsorted_samples(self) -> Matrix:
        """`samples` with the exchangeable blocks as they were drawn."""
        return self.draws.thetas.reshape(self.draws.count, len(self.names)).copy()

    def points(self, draws: Draws) -> Matrix:
        """Return these draws as `samples` would."""
        return self.run.sorted(draws.thetas).reshape(draws.count, len(self.names))

    @cached_property
    def modes(self) -> Modes:
        subset = self.selection.subset
        points = self.points(subset).copy()
        points[:, self.run.idle] = 0.0
        return Modes(points, subset.rows[:, :, LOG_POSTERIOR].ravel(), self.run.periods)

    @property
    def log_posterior(self) -> Vector:
        """ln prior + ln L at each row of `samples`."""
        return self.draws.rows[:, :, LOG_POSTERIOR].flatten()

    @property
    def log_likelihood(self) -> Vector | None:
        """ln L at each row of `samples`; None if the folder does not hold it."""
        found = self.log_likelihood_at(self.draws)
        return None if found is None else found.flatten()

    def log_likelihood_at(self, draws: Draws) -> Matrix | None:
        found = self.likelihood_values_at(draws)
        return None if found is None else found[:, :, 0]

    def likelihood_values_at(self, draws: Draws) -> Matrix | None:
        """Return ln L and any blobs that were stored with it, shape (chains, n, 1 + blobs)."""
        columns, last = self.run.log_likelihoods, max(draws.index[-1:], default=-1)
        if not columns or len(columns) < len(self.run.chains) or any(each.size <= last for each in columns):
            return None
        return np.array([each.take(draws.index) for each in columns])

    @property
    def derived(self) -> dict[str, Vector]:
        """The derived quantities at each row of `samples`; at a subset if a `classic` run is long."""
        return {name: series.flatten() for name, series in self.derived_series().items()}

    def derived_series(self) -> dict[str, Matrix]:
        """Return each derived quantity, shape (chains, n), at those stored draws that are kept."""
        if "derived" not in self.extras:
            return {}
        values = self.extras["derived"][:, self.is_kept(self.extras["derived_rows"])]
        return {str(name): values[:, :, i] for i, name in enumerate(self.extras["derived_names"])}

    def derived_draws(self) -> Draws:
        """Return the rows at which `derived_series` is known. They are unevenly spaced in a part of a run."""
        known = self.extras["derived_rows"][self.is_kept(self.extras["derived_rows"])]
        index = range(known[0], known[-1] + 1, int(np.gcd.reduce(np.diff(known))) or 1)
        return Draws(range(known.size), self.read(index).rows[:, (known - known[0]) // index.step])

    def is_kept(self, index: np.ndarray) -> np.ndarray:
        return (self.selection.kept.start <= index) & (index < self.selection.kept.stop)

    @property
    def log_evidence(self) -> float | None:
        return (self.run.report.get("log_evidence") or {}).get("value")

    @property
    def log_evidence_error(self) -> float | None:
        return (self.run.report.get("log_evidence") or {}).get("error")

    @cached_property
    def selection(self) -> Selection:
        return rows.select(self.run, self.burn)

    @cached_property
    def draws(self) -> Draws:
        """All the kept rows."""
        return self.read(self.selection.kept)

    @cached_property
    def studied(self) -> Draws:
        """The kept rows, evenly thinned if they are too many for a summary."""
        return self.read(rows.study(self.run, self.selection.kept))

    def read(self, index: range) -> Draws:
        """Return these rows of each chain, from memory if they have been read before."""
        for known in (self.selection.subset, vars(self).get("studied"), vars(self).get("draws")):
            if known and all(row in known.index for row in (*index[:2], *index[-1:])):
                first, step = (
                    (index.start - known.index.start) // known.index.step,
                    index.step // known.index.step,
                )
                return Draws(index, known.rows[:, first :: step or 1][:, : len(index)])
        return rows.take(self.run, index)
