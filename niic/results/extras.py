"""What `derived`, `predict` and `pointwise` give, stored so that reading results never runs a model."""

from collections.abc import Callable, Sequence

import numpy as np

from niic.results.posterior import Posterior
from niic.results.saved_run import Extras
from niic.results.selection import Draws, thinned
from niic.state import Matrix, Vector, log_likelihood_key

MOST_DERIVED = 100_000
MOST_OBSERVED = 1_000_000  # numbers; larger data are not worth a copy in every results folder
MOST_POINTWISE = 20_000_000  # numbers, which take 160 MB
FEWEST_POINTWISE = 1000  # draws, whatever they take: leave-one-out fits a tail to them
CURVES = 200
CURVE_POINTS = 1000
CENTRAL_POINTS = 1200  # crowd towards the middle of the data, so that one cycle of any period is resolved
CROWDING = 12.0  # they span e¹² in their distance from the middle, and lie at most 2% of it apart
DATA_POINTS = 5000


def compute(
    derive: Callable[[Matrix], Matrix] | None,
    names: Sequence[str],
    predict: Callable[[Matrix, Vector], Matrix] | None,
    table: np.ndarray | None,
    result: Posterior,
) -> Extras:
    """Evaluate the model's optional functions at the draws, blocks sorted; at a subset if they are many.

    Curves span the first column of `table`, and its next two are kept to draw them over.
    """
    if not (names or predict) or not result.selection.subset.count:
        return {}
    draws = _all_if_few(result) if names else result.selection.subset
    thetas = np.ascontiguousarray(result.run.sorted(draws.thetas).reshape(draws.count, -1))
    rows = np.array(draws.index)
    extras: Extras = {}
    if derive and names:
        stored = result.likelihood_values_at(draws)
        if stored is not None and stored.shape[2] == 1 + len(names):
            values = stored[:, :, 1:]  # the likelihood's own blobs
        else:
            values = _at_each(derive, thetas).reshape(-1, rows.size, len(names))
        extras |= {"derived_names": np.array(names, dtype=str), "derived": values, "derived_rows": rows}
    if predict and table is not None and table.ndim == 2 and table.shape[1] > 1:
        points = table[np.isfinite(table[:, :2]).all(axis=1), :3].astype(float)
        if len(points):
            points = points[:: -(-len(points) // DATA_POINTS)]
            x = _curve_points(points[:, 0])
            picks = np.linspace(0, draws.count - 1, min(CURVES, draws.count)).astype(int)
            extras |= {
                "predict_x": x,
                "predict": np.asarray(predict(thetas[picks], x), dtype=float),
                "predict_rows": rows[picks % rows.size],
                "predict_chains": picks // rows.size,
                "data": points,
            }
    return extras


def given(n: int, rows: dict[int, Matrix]) -> Extras:
    """Return the draws for one number of blocks, however improbable, as `part.given` reads them."""
    chains = [key for key in sorted(rows) if key >= 0]
    return {
        f"given{n}.rows": np.array([rows[k] for k in chains]),
        f"given{n}.log_likelihoods": np.array([rows[log_likelihood_key(k)] for k in chains]),
    }


def observations(
    pointwise: Callable[[Matrix], Matrix] | None, observed: dict[str, np.ndarray], result: Posterior
) -> Extras:
    """Return what ArviZ needs besides the draws: the data, and ln L of each observation at each draw."""
    extras: Extras = {}
    if 0 < sum(values.size for values in observed.values()) <= MOST_OBSERVED:
        extras = {f"observed{k}": values for k, values in enumerate(observed.values())}
        extras["observed_names"] = np.array(list(observed), dtype=str)
    if pointwise and result.selection.kept:
        draws, chains = _all_if_few(result), len(result.run.chains)
        count = pointwise(result.points(draws)[:1]).size
        draws = result.read(
            thinned(draws.index, max(MOST_POINTWISE // count, 2 * FEWEST_POINTWISE) // chains)
        )
        extras["pointwise"] = _at_each(pointwise, result.points(draws)).reshape(chains, -1, count)
        extras["pointwise_rows"] = np.array(draws.index)
    return extras


def _all_if_few(result: Posterior) -> Draws:
    few = len(result.selection.kept) * len(result.run.chains) <= MOST_DERIVED
    return result.draws if few else result.selection.subset


def _at_each(function: Callable[[Matrix], Matrix], thetas: Matrix) -> Matrix:
    moved = np.append(True, (thetas[1:] != thetas[:-1]).any(axis=1))  # most rows repeat the last
    return np.asarray(function(thetas[moved]), dtype=float)[moved.cumsum() - 1]


def middle(x: Vector) -> float:
    """Return the measured x nearest to the middle of their range."""
    return float(x[np.abs(x - (x.min() + x.max()) / 2).argmin()])


def _curve_points(x: Vector) -> Vector:
    central = np.sinh(np.linspace(-CROWDING, CROWDING, CENTRAL_POINTS)) / np.sinh(CROWDING) * np.ptp(x) / 2
    central = (middle(x) + central).clip(x.min(), x.max())
    return np.unique(np.concatenate([np.linspace(x.min(), x.max(), CURVE_POINTS), central, x]))
