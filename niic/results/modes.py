"""The modes of a posterior and the peaks of each quantity, as the summary gives them."""

from typing import Any

import numpy as np

from niic.results.posterior import Posterior
from niic.results.selection import Draws
from niic.state import Indices, Matrix
from niic.stats.estimates import estimates
from niic.stats.labels import Period
from niic.stats.modes import Modes, weight
from niic.storage.reading import LOG_POSTERIOR


def describe(posterior: Posterior, draws: Draws) -> list[dict[str, Any]]:
    """Return each mode's weight, best draw and own table, from the heaviest to the lightest."""
    if not draws.count:
        return []
    run, points, heights = posterior.run, posterior.points(draws), draws.rows[:, :, LOG_POSTERIOR].ravel()
    labels, log_likelihood = posterior.modes.label(points), posterior.log_likelihood_at(draws)
    derived = {name: series.ravel() for name, series in posterior.derived_series().items()}
    derived_labels: Any = 0
    if posterior.modes.count > 1 and any(values.size for values in derived.values()):
        derived_labels = posterior.modes.label(posterior.points(posterior.derived_draws()))
    found = []
    for k in heaviest_first(labels):
        rows = np.flatnonzero(labels == k)
        best = rows[heights[rows].argmax()]
        columns = zip(run.names, points[rows].T, run.periods)
        found.append(
            _weight((labels == k).reshape(len(run.chains), -1))
            | {
                "log_likelihood": None if log_likelihood is None else log_likelihood.flat[best],
                "log_posterior": heights[best],
                "point": dict(zip(run.names, points[best])),
                "parameters": {name: estimates(values, period) for name, values, period in columns},
                "derived": {
                    name: estimates(values[derived_labels == k].ravel()) for name, values in derived.items()
                },
            }
        )
    return found


def heaviest_first(labels: Indices) -> list[int]:
    sizes = np.bincount(labels)
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()


def peaks(posterior: Posterior, draws: Draws) -> dict[str, list[dict[str, Any]]]:
    """Return, by name, the weight and the table of each peak of a quantity that has several, in order."""
    run, found = posterior.run, {}
    if draws.count:
        points = posterior.points(draws)
        for i, labels in posterior.modes.peaks(points).items():
            found[run.names[i]] = _peaks(points[:, i].reshape(len(run.chains), -1), labels, run.periods[i])
    for name, series in posterior.derived_series().items():
        if own := peaks_of(series, None):
            found[name] = own
    return found


def peaks_of(series: Matrix, period: Period) -> list[dict[str, Any]]:
    """Return the peaks of one quantity, shape (chains, n), if it has several."""
    column = series[np.isfinite(series)][:, None]
    labels = Modes(column, np.zeros(column.size), [period]).peaks(column).get(0) if column.size else None
    return (
        [] if labels is None else _peaks(series if column.size == series.size else column.T, labels, period)
    )


def _peaks(series: Matrix, labels: Indices, period: Period) -> list[dict[str, Any]]:
    insides = (labels.reshape(series.shape) == k for k in np.unique(labels))
    return [_weight(inside) | estimates(series[inside], period) for inside in insides]


def _weight(inside: np.ndarray) -> dict[str, Any]:
    return {"weight": inside.mean(), "error": weight(inside).error}
