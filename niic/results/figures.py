"""Which draws each figure shows. Matplotlib takes long to load, so each function imports its own plot."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from niic.errors import InputError
from niic.results import blocks, extras, modes
from niic.results.posterior import Posterior
from niic.results.selection import Draws, thinned
from niic.state import Matrix, Vector
from niic.stats.convergence import AutocorrelationTime, autocorrelation_time
from niic.stats.labels import circular_mean, fullest_direction, unwrap
from niic.storage.reading import ITERATION, LOG_POSTERIOR

if TYPE_CHECKING:
    from niic.plots.canvas import Figure, Quantity

Names = Sequence[str] | None

MOST_IN_CORNER = 20  # quantities, unless they are named
MOST_PANELS = 48
CORNER_NUMBERS = 300_000  # shared among the quantities, since more panels are smaller ones
TRACE_POINTS = 4000
LAG_POINTS = 2000
SEAM = 0.01  # of a turn, at each end of an angle's range; it is clear with a tenth of its share of draws
FEWEST_IN_CYCLE = 30  # points of a curve
AUTOCORRELATION_NUMBERS = 1_000_000


def corner(
    runs: dict[str, Posterior], names: Names, labels: Any, truths: Any, options: dict[str, Any]
) -> Figure:
    from niic.plots import corner

    first, *others = runs.values()

    def by_name(values: Any) -> Mapping[str, Any]:
        if isinstance(values, Mapping):
            vectors = [name for name in first.run.vectors if np.ndim(values.get(name, 0))]
            return {
                **values,
                **{k: v for name in vectors for k, v in zip(_elements(first, name), values[name])},
            }
        return {} if values is None else dict(zip(_elements(first, names or first.names), values))

    shared = _chosen(first, names, None, derived=True)
    for other in others:
        known = _chosen(other, names, None, derived=True)
        shared = [name for name in shared if name in known]
    if not shared:
        raise InputError("These runs share no parameter, so they cannot be drawn over each other.")
    shown = shared if names else shared[:MOST_IN_CORNER]
    notes = [f"The first {len(shown)} of {len(shared)} quantities"] * (shown != shared)
    quantities, labels = {}, by_name(labels)
    for title, posterior in runs.items():
        peaks = modes.peaks(posterior, posterior.selection.subset)
        peaks = (
            peaks if peaks and posterior.modes.count > 1 else {}
        )  # the ends of a ring are no rival answers
        quantities[title] = [
            each._replace(label=labels.get(each.name, each.label), peaks=peaks.get(each.name, ()))
            for each in _with_derived(posterior, shown, "weights" in options, first)
        ]
        if posterior.run.report.get("provisional"):
            notes.append(f"{title}: provisional" if others else "Provisional")
    return corner.plot(quantities, [by_name(truths).get(name) for name in shown], "\n".join(notes), options)


def trace(posterior: Posterior, names: Names) -> Figure:
    from niic.plots import canvas, chains

    shown, kept = _chosen(posterior, names, MOST_PANELS), posterior.selection.kept
    draws = posterior.read(thinned(range(kept.stop), max(TRACE_POINTS // len(posterior.run.chains), 300)))
    first = min(int(np.searchsorted(draws.index, kept.start)), len(draws.index) - 1)
    height = canvas.Quantity("ln posterior", draws.rows[:, :, LOG_POSTERIOR])
    return chains.trace([*_quantities(posterior, draws, shown), height], _iterations(posterior, draws), first)


def autocorrelations(posterior: Posterior, names: Names) -> Figure:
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
    spacing = np.diff(_iterations(posterior, draws))[0]
    return chains.autocorrelations(_quantities(posterior, draws, shown), spacing)


def lags(posterior: Posterior, names: Names, lag: int) -> Figure:
    from niic.plots import chains

    shown, kept = _chosen(posterior, names, MOST_PANELS), posterior.selection.kept
    if not 0 < lag < len(kept):
        raise InputError(f"lag = {lag} does not fit in the chain. Give a number from 1 to {len(kept) - 1}.")
    early = thinned(kept[:-lag], max(LAG_POINTS // len(posterior.run.chains), 50))
    late = range(early.start + lag, early.stop + lag, early.step)
    now, later = (_quantities(posterior, posterior.read(rows), shown) for rows in (early, late))
    return chains.lags(now, later, lag)


def tuning(posterior: Posterior) -> Figure:
    from niic.plots import tuning

    run, history = posterior.run, posterior.run.history()
    if history.get("rounds"):
        return tuning.rounds(np.array(history["rounds"]))
    if not history.get("ladder"):
        raise InputError("The run has not recorded its tuning yet. Let it run on.")
    free, stack = {run.names[i]: i for i in run.free}, run.record["settings"].get("n_iter_a_stack")
    return tuning.ladder_history(history, free, stack, run.report.get("tuning_end"))


def counts(posterior: Posterior) -> Figure:
    from niic.plots import canvas, counts

    run, draws = posterior.run, posterior.studied
    if run.count is None or not draws.count:
        raise InputError("This figure needs the draws of a run with a count of blocks.")
    key, name = blocks.key_member(run), run.names[run.count]
    stem, first = blocks.member_names(run)[key], run.names[run.blocks[0][key]]
    keys = canvas.Quantity(
        stem, blocks.in_use(run, posterior.points(draws))[:, :, key], None, run.units.get(first)
    )
    note = "Provisional" * bool(run.report.get("provisional"))
    number = canvas.Quantity(name, keys.values, run.labels.get(name))
    return counts.plot(blocks.counts(posterior, draws) or [], number, keys, blocks.is_logarithmic(run), note)


def predictions(
    posterior: Posterior, period: Any, epoch: Any, errors: Any, labels: tuple[Any, Any]
) -> Figure:
    from niic.plots import canvas, predict

    stored = posterior.extras
    if "predict" not in stored or not posterior.is_kept(stored["predict_rows"]).any():
        raise InputError(
            "The run stored no curves for these draws. Define predict(theta, x) beside the likelihood, and "
            "give data whose first two columns are x and y."
        )
    at, data = stored["predict_x"], stored["data"]
    if errors is True and data.shape[1] < 3:
        raise InputError("The stored data have no third column. Give the errors as numbers.")
    if np.size(errors := _best_value(posterior, errors)) not in (1, len(data)):
        raise InputError(
            f"errors has {np.size(errors)} values. Give one, or one for each of {len(data)} points."
        )
    fold, words = (
        None,
        [
            canvas.Quantity(name, data, posterior.run.labels.get(name), posterior.run.units.get(name)).words()
            for name in "xy"
        ],
    )
    if set("xy") & {
        *posterior.names,
        *posterior.derived_series(),
    }:  # the labels are then not those of the data
        words = ["x", "y"]
    if period is not None:
        period, centre = _best_value(posterior, period), extras.middle(data[:, 0])
        if not (period > 0 and np.count_nonzero(np.abs(at - centre) <= period / 2) >= FEWEST_IN_CYCLE):
            raise InputError(f"The stored curves are too coarse to be folded on a period of {period:g}.")
        fold = predict.Fold(period, centre if epoch is None else _best_value(posterior, epoch), centre)
        words[0] = f"phase, for a period of {period:.7g} from {fold.epoch:.11g}"
    curves = stored["predict"][posterior.is_kept(stored["predict_rows"])]
    return predict.curves_over_data(
        at, curves, data, errors, fold, (labels[0] or words[0], labels[1] or words[1])
    )


def _best_value(posterior: Posterior, given: Any) -> Any:
    """Return what was given or, for a name, its value at the best draw: a median can lie between peaks."""
    if not isinstance(given, str):
        return given
    derived = posterior.derived_series()
    if given not in (*posterior.names, *derived):
        raise InputError(
            f"There is no {given!r}. Give a number, or one of {', '.join([*posterior.names, *derived])}."
        )
    draws = posterior.derived_draws() if given in derived else posterior.selection.subset
    values = derived[given] if given in derived else posterior.points(draws)[:, posterior.names.index(given)]
    return float(values.flat[draws.rows[:, :, LOG_POSTERIOR].argmax()])


def _iterations(posterior: Posterior, draws: Draws) -> Vector:
    """The draws of one mode come from all chains, so they are only counted."""
    return np.array(draws.index) if "part" in posterior.run.record else draws.rows[0, :, ITERATION]


def _elements(posterior: Posterior, names: Sequence[str]) -> list[str]:
    """Return the names, with each vector's replaced by those of its values."""
    vectors = {name: [posterior.names[i] for i in places] for name, places in posterior.run.vectors.items()}
    return [
        each for name in ([names] if isinstance(names, str) else names) for each in vectors.get(name, [name])
    ]


def _chosen(posterior: Posterior, names: Names, most: int | None, derived: bool = False) -> list[str]:
    """Return the names to draw: by default the first `most` that vary, and are known at every draw."""
    if len(posterior.selection.kept) < 2:
        raise InputError("The run has saved too few draws to plot. Let it run on.")
    stored = posterior.derived_series() if derived else {}
    free = [posterior.names[i] for i in posterior.run.free]
    if not names:
        usable = [
            name for name, each in stored.items() if each.size and np.isfinite(each).all() and np.ptp(each)
        ]
        idle = [posterior.names[i] for i in posterior.run.idle]
        return [name for name in (*free, *usable) if name not in idle][:most] or free[:most]
    known = free + [name for name, values in stored.items() if np.isfinite(values).any()]
    names = _elements(posterior, names)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{unknown[0]!r} cannot be plotted. Choose from {', '.join(known)}.")
    return names


def _with_derived(
    posterior: Posterior, names: list[str], every_draw: bool, like: Posterior
) -> list[Quantity]:
    """Return parameters and derived quantities at the same draws."""
    derived, kept = posterior.derived_series(), posterior.selection.kept
    if any(name in derived for name in names):
        draws = posterior.derived_draws()
    else:
        most = CORNER_NUMBERS // max(len(names), 5) // len(posterior.run.chains)
        draws = posterior.read(kept if every_draw else thinned(kept, most))
    return _quantities(posterior, draws, names, derived, like)


def _quantities(
    posterior: Posterior,
    draws: Draws,
    names: list[str],
    derived: dict[str, Matrix] | None = None,
    like: Posterior | None = None,
) -> list[Quantity]:
    """Return these quantities at `draws`, with blocks sorted, and angles on the turn that suits `like`."""
    from niic.plots.canvas import Quantity

    run, values, like = posterior.run, dict(derived or {}), like or posterior
    thetas, known = run.sorted(draws.thetas), like.points(like.selection.subset)
    peaks = like.modes.peaks(known) if any(run.periods) else {}
    for i, (name, period) in enumerate(zip(run.names, run.periods)):
        values[name] = thetas[..., i]
        if period and name in names:
            angles, several = known[:, like.names.index(name)], like.names.index(name) in peaks
            values[name] = unwrap(values[name], period, _centre(angles, period, several))
    return [Quantity(name, values[name], run.labels.get(name), run.units.get(name)) for name in names]


def _centre(angles: Vector, period: tuple[float, float], several_peaks: bool) -> float:
    """Return the middle of the turn on which to show an angle, so that no peak is cut in two."""
    if not several_peaks:
        return circular_mean(angles, period)
    middle, turn = sum(period) / 2, period[1] - period[0]
    at_ends = np.abs(angles - middle) > (0.5 - SEAM) * turn
    return middle if at_ends.mean() < SEAM / 5 else fullest_direction(angles, period)
