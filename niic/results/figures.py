"""Which draws each figure shows. Matplotlib takes long to load, so each function imports its own plot."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from niic.errors import InputError
from niic.results.posterior import Posterior
from niic.results.selection import Draws, thinned
from niic.state import Matrix
from niic.stats.convergence import AutocorrelationTime, autocorrelation_time
from niic.stats.labels import circular_mean, sort_blocks, unwrap
from niic.storage.reading import ITERATION, LOG_POSTERIOR

if TYPE_CHECKING:
    from niic.plots.canvas import Figure, Quantity

Names = Sequence[str] | None

MOST_IN_CORNER = 20  # quantities, unless they are named
MOST_PANELS = 48
CORNER_NUMBERS = 300_000  # shared among the quantities, since more panels are smaller ones
TRACE_POINTS = 4000
LAG_POINTS = 2000
AUTOCORRELATION_NUMBERS = 1_000_000


def corner(posterior: Posterior, names: Names, labels: Any, truths: Any, options: dict[str, Any]) -> "Figure":
    from niic.plots import corner

    def by_name(values: Any) -> Mapping[str, Any]:
        if isinstance(values, Mapping):
            return values
        return {} if values is None else dict(zip(names or posterior.names, values))

    shown = _chosen(posterior, names, MOST_IN_CORNER, derived=True)
    quantities = [q._replace(label=by_name(labels).get(q.name)) for q in _with_derived(posterior, shown)]
    return corner.plot(quantities, [by_name(truths).get(name) for name in shown], options)


def trace(posterior: Posterior, names: Names) -> "Figure":
    from niic.plots import canvas, chains

    shown, kept = _chosen(posterior, names, MOST_PANELS), posterior.selection.kept
    draws = posterior.read(thinned(range(kept.stop), max(TRACE_POINTS // len(posterior.run.chains), 300)))
    first = min(int(np.searchsorted(draws.index, kept.start)), len(draws.index) - 1)
    height = canvas.Quantity("ln posterior", draws.rows[:, :, LOG_POSTERIOR])
    return chains.trace([*_quantities(posterior, draws, shown), height], draws.rows[0, :, ITERATION], first)


def autocorrelations(posterior: Posterior, names: Names) -> "Figure":
    """Show unthinned draws from the start if they span many autocorrelation times, else thin them all."""
    from niic.plots import chains

    shown, kept = _chosen(posterior, names, MOST_PANELS), posterior.selection.kept
    most = max(AUTOCORRELATION_NUMBERS // (len(posterior.names) + 3) // len(posterior.run.chains), 2)

    def times(draws: Draws) -> list[AutocorrelationTime]:
        return [autocorrelation_time(q.values) for q in _quantities(posterior, draws, shown)]

    quick = len(kept) > most and all(time.tau < 2 for time in times(posterior.selection.subset))
    draws = posterior.read(kept[:most]) if quick else None
    if draws is None or not all(time.reliable for time in times(draws)):
        draws = posterior.read(thinned(kept, most))
    spacing = draws.rows[0, 1, ITERATION] - draws.rows[0, 0, ITERATION]
    return chains.autocorrelations(_quantities(posterior, draws, shown), spacing)


def lags(posterior: Posterior, names: Names, lag: int) -> "Figure":
    from niic.plots import chains

    shown, kept = _chosen(posterior, names, MOST_PANELS), posterior.selection.kept
    if not 0 < lag < len(kept):
        raise InputError(f"lag = {lag} does not fit in the chain. Give a number from 1 to {len(kept) - 1}.")
    early = thinned(kept[:-lag], max(LAG_POINTS // len(posterior.run.chains), 50))
    late = range(early.start + lag, early.stop + lag, early.step)
    now, later = (_quantities(posterior, posterior.read(rows), shown) for rows in (early, late))
    return chains.lags(now, later, lag)


def tuning(posterior: Posterior) -> "Figure":
    from niic.plots import tuning

    run, history = posterior.run, posterior.run.history()
    if history.get("rounds"):
        return tuning.rounds(np.array(history["rounds"]))
    if not history.get("ladder"):
        raise InputError("The run has not recorded its tuning yet. Let it run on.")
    free, stack = {run.names[i]: i for i in run.free}, run.record["settings"].get("n_iter_a_stack")
    return tuning.ladder_history(history, free, stack, run.report.get("tuning_end"))


def predictions(posterior: Posterior) -> "Figure":
    from niic.plots import predict

    stored = posterior.extras
    if "predict" not in stored:
        raise InputError(
            "The run stored no curves. Define predict(theta, x) beside the likelihood, and give data whose "
            "first two columns are x and y."
        )
    curves = stored["predict"][posterior.is_kept(stored["predict_rows"])]
    return predict.curves_over_data(stored["predict_x"], curves, stored["data"])


def _chosen(posterior: Posterior, names: Names, most: int, derived: bool = False) -> list[str]:
    """Return the names to draw: by default the first `most` that vary."""
    if len(posterior.selection.kept) < 2:
        raise InputError("The run has saved too few draws to plot. Let it run on.")
    stored = posterior.derived_series() if derived else {}
    known = [posterior.names[i] for i in posterior.run.free]
    known += [name for name, values in stored.items() if values.size and np.isfinite(values).all()]
    names = [names] if isinstance(names, str) else list(names or known[:most])
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{unknown[0]!r} cannot be plotted. Choose from {', '.join(known)}.")
    return names


def _with_derived(posterior: Posterior, names: list[str]) -> list["Quantity"]:
    """Return parameters and derived quantities at the same draws."""
    derived = posterior.derived_series()
    if any(name in derived for name in names):
        rows = posterior.extras["derived_rows"][posterior.is_kept(posterior.extras["derived_rows"])]
        index = range(rows[0], rows[-1] + 1, int(rows[1] - rows[0]) if rows.size > 1 else 1)
    else:
        most = CORNER_NUMBERS // max(len(names), 5) // len(posterior.run.chains)
        index = thinned(posterior.selection.kept, most)
    return _quantities(posterior, posterior.read(index), names, derived)


def _quantities(
    posterior: Posterior, draws: Draws, names: list[str], derived: dict[str, Matrix] | None = None
) -> list["Quantity"]:
    """Return these quantities at `draws`, with blocks sorted and angles about their posterior mean."""
    from niic.plots.canvas import Quantity

    run, values = posterior.run, dict(derived or {})
    thetas, subset = (sort_blocks(each.thetas, run.blocks) for each in (draws, posterior.selection.subset))
    for i, (name, period) in enumerate(zip(run.names, run.periods)):
        values[name] = unwrap(thetas[..., i], period, period and circular_mean(subset[..., i], period))
    return [Quantity(name, values[name]) for name in names]
