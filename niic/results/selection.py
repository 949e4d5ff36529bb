"""Which saved rows count as draws from the posterior, and bounded subsets of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from niic.errors import InputError
from niic.results.saved_run import SavedRun
from niic.state import Matrix
from niic.stats.convergence import burn_in
from niic.storage.reading import LOG_POSTERIOR, rows_through

SUBSET = 8000  # draws that a long run is judged by: quick to read, and 20 times the ESS that it needs
SUBSET_PER_CHAIN = 256  # the fewest, since R-hat is biased upwards in short chains
STUDY = 8_000_000  # numbers read for a full summary, which bounds its time and memory


@dataclass(frozen=True)
class Draws:
    """The same rows of every β = 1 chain."""

    index: range
    rows: Matrix  # (chains, len(index), n_parm + 3)

    @property
    def thetas(self) -> Matrix:
        return self.rows[:, :, :LOG_POSTERIOR]

    @property
    def count(self) -> int:
        return self.rows.shape[0] * self.rows.shape[1]


class Selection(NamedTuple):
    kept: range  # rows of each chain; chains of unequal length are cut to the shortest
    tuning: int  # rows of each chain that were made during tuning, kept or not
    subset: Draws  # evenly spaced kept rows, on which the verdict rests
    notes: list[str]  # what was left out, and why


def take(run: SavedRun, index: range) -> Draws:
    rows = np.empty((len(run.chains), len(index), len(run.names) + 3))
    for k, chain in enumerate(run.chains):
        rows[k] = chain.take(index)
    return Draws(index, rows)


def thinned(rows: range, most: int) -> range:
    return rows[:: max(1, -(-len(rows) // max(most, 1)))]


def study(run: SavedRun, kept: range) -> range:
    """Return the rows that a full summary reads: all of them, up to a bound."""
    most = max(STUDY // (len(run.names) + 3), 16 * run.target_ess)
    return thinned(kept, most // max(len(run.chains), 1))


def select(run: SavedRun, burn: int | None) -> Selection:
    """Leave out the starting point, the tuning, and `burn` draws or else an evident burn-in."""
    size = min((chain.size for chain in run.chains), default=0)
    start = tuning = 0
    if size and run.facts.has_burn_in:
        start = min(rows_through(run.chains[0], 0), size)
        tuning = min(rows_through(run.chains[0], run.report.get("tuning_end") or 0), size)
    notes = []
    each = " of each chain" if len(run.chains) > 1 else ""
    first = start
    if start < tuning < size:
        first = tuning
        notes.append(f"The first {tuning - start:,} draws{each} were made during tuning, and are left out.")
    if burn and start + burn > first:
        if start + burn >= size:
            raise InputError(
                f"A burn-in of {burn:,} would leave nothing: a chain has {size - start:,} draws."
            )
        first = start + burn
        notes = [f"The first {burn:,} draws{each} are left out, as asked."]

    kept = range(first, size)
    most = max(SUBSET // max(len(run.chains), 1), SUBSET_PER_CHAIN)
    # A run that stops itself has judged all its draws, and saves few enough to read them all again.
    subset = take(run, study(run, kept) if run.facts.stops_itself else thinned(kept, most))
    if burn is None and run.facts.has_burn_in:
        cut = burn_in(subset.rows[:, :, LOG_POSTERIOR])
        if cut:
            subset = Draws(subset.index[cut:], subset.rows[:, cut:])
            kept = range(subset.index.start, size)
            which = "next" if notes else "first"
            notes.append(f"The {which} {kept.start - first:,} draws{each} are a burn-in, and are left out.")
    return Selection(kept, tuning if tuning > start else 0, subset, notes)
