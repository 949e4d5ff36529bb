"""Effective sample size, R-hat and autocorrelation time.

ESS and R-hat are the rank-normalised split statistics of Vehtari, Gelman, Simpson, Carpenter and Bürkner
(2021), as ArviZ computes them. Nothing here calls BLAS, so the bits do not depend on the thread count.
"""

import functools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from niic.limits import LARGEST_WHOLE
from niic.state import Indices, Matrix, Vector
from niic.stats.labels import Blocks, Period, sort_blocks, unwrap
from niic.stats.normal import normal_quantile

RHAT_LIMIT = 1.01  # this and the next are those of Vehtari and others
FEWEST_EFFECTIVE = 400  # draws; below this the estimates of ESS and R-hat are themselves unreliable
FEWEST_DRAWS = 8  # of a chain; below this the halves have no autocorrelation to speak of
DIRECT_LAGS = 24  # summed one by one, which is quicker than a transform if the correlation ends by then
RELIABLE_LENGTH = 50  # autocorrelation times that a chain must span before its own estimate is trusted


class Diagnostics(NamedTuple):
    """Arrays over the parameters. Where nothing can be said, `ess` is 0 and `rhat` is NaN."""

    ess: Vector  # the smaller of bulk and tail
    rhat: Vector
    stuck: NDArray[np.bool_]  # in some chain the parameter never moved

    def passed(self, target_ess: float) -> NDArray[np.bool_]:
        """Say which parameters meet the thresholds of the verdict."""
        return (self.ess >= target_ess) & (self.rhat < RHAT_LIMIT)


class Mixing(NamedTuple):
    """The diagnostics of one quantity."""

    bulk: float
    tail: float
    rhat: float
    stuck: bool


class AutocorrelationTime(NamedTuple):
    tau: float  # in draws; infinite for a series that never moved
    reliable: bool


def diagnose(
    draws: Matrix,
    periods: Sequence[Period] | None = None,
    blocks: Blocks = (),
    computed: Collection[int] = (),
) -> Diagnostics:
    """Judge `draws`, shape (chains, n, n_parm), with blocks sorted and angles taken about their mean.

    A parameter may rightly stay at one value if it is a whole number, or if its place is among those
    `computed` by a function of the user's.
    """
    draws = sort_blocks(draws, blocks)
    found = []
    for i, period in enumerate(periods or [None] * draws.shape[2]):
        series = draws[:, :, i]
        found.append(
            mixing(unwrap(series, period), are_whole(series) or (i in computed and not np.ptp(series)))
        )
    return Diagnostics(
        np.array([min(one.bulk, one.tail) for one in found]),
        np.array([one.rhat for one in found]),
        np.array([one.stuck for one in found], dtype=bool),
    )


def are_whole(values: Matrix) -> bool:
    """Very large doubles are all whole, so they do not count."""
    return bool((values == np.floor(values)).all() and (np.abs(values) <= LARGEST_WHOLE).all())


def mixing(series: Matrix, discrete: bool = False) -> Mixing:
    """Judge one quantity, shape (chains, n). If it is `discrete`, it may rightly stay at one value."""
    if series.shape[1] < FEWEST_DRAWS or not np.isfinite(series).all():
        return Mixing(0.0, 0.0, math.nan, False)
    if not discrete and (series == series[:, :1]).all(axis=1).any():
        return Mixing(0.0, 0.0, math.nan, True)
    half = series.shape[1] // 2
    halves = np.concatenate([series[:, :half], series[:, -half:]])
    order = np.argsort(halves, axis=None)
    ordered = halves.ravel()[order]
    if discrete and ordered[0] == ordered[-1]:
        return Mixing(series.size, series.size, 1.0, False)
    scores = _normal_scores(ordered, order).reshape(halves.shape)
    median = 0.5 * ordered[ordered.size // 2 - 1] + 0.5 * ordered[ordered.size // 2]
    distances = np.abs(ordered - median)
    nearest = np.argsort(distances, kind="stable")  # quick, since it only merges two sorted runs
    folded = _normal_scores(distances[nearest], order[nearest]).reshape(halves.shape)
    if series.size > halves.size:
        ordered = np.sort(series, axis=None)
    low, high = (ordered[int(share * (ordered.size - 1))] for share in (0.05, 0.95))
    # Where a twentieth of the draws tie at the maximum, `<=` would hold for all and show nothing.
    tails = (halves <= low, halves <= high if high < ordered[-1] else halves < high)
    # A discrete quantity that is nearly always at one value may have only one tail.
    telling = [inside for inside in tails if not discrete or inside.any() != inside.all()]
    tail = min(_ess(inside.astype(np.float64)) for inside in telling or tails)
    return Mixing(_ess(scores), tail, float(np.fmax(_rhat(scores), _rhat(folded))), False)


def autocorrelation(series: Matrix) -> Vector:
    """Return the autocorrelation of `series`, shape (chains, n), at lags 0 to n - 1.

    Variance between the chains counts as correlation that never decays. All ones if nothing moved.
    """
    spread = np.ptp(series)
    if not spread > 0:
        return np.ones(series.shape[1])
    return _correlation((series - series.min()) / spread)  # so that squares neither overflow nor vanish


def autocorrelation_time(series: Vector | Matrix, correlation: Vector | None = None) -> AutocorrelationTime:
    """Return the integrated autocorrelation time of one chain, or of several with shape (chains, n).

    A short chain makes it come out too small, so `reliable` asks for 50 such times in each chain.
    `correlation` saves the work if `autocorrelation(series)` is at hand.
    """
    series = np.atleast_2d(series)
    if series.shape[1] < FEWEST_DRAWS or not 0 < np.ptp(series) < math.inf:
        return AutocorrelationTime(math.inf, False)
    tau = _integrate(autocorrelation(series) if correlation is None else correlation, series.size)
    return AutocorrelationTime(tau, series.shape[1] >= RELIABLE_LENGTH * tau)


def burn_in(log_posterior: Matrix) -> int:
    """Return how many first draws of the chains, shape (chains, n), are an evident climb; at most half.

    A climb is evident if it starts well below anything in the second halves. It is taken to last twice as
    long as the chain needed to reach their median.
    """
    half = log_posterior.shape[1] // 2
    if half < FEWEST_DRAWS:
        return 0
    settled = np.sort(log_posterior[:, half:], axis=None)
    median = settled[settled.size // 2]
    evident = median - 1.5 * (median - settled[0])
    arrived = log_posterior >= median
    arrivals = np.where(arrived.any(axis=1), arrived.argmax(axis=1), half).tolist()
    climbs = [steps for chain, steps in zip(log_posterior, arrivals) if (chain[:steps] < evident).any()]
    return min(2 * max(climbs, default=0), half)


@functools.cache
def _normal_quantiles() -> tuple[Vector, Vector]:
    """Tabulate the normal quantile against the log odds, where it is nearly straight."""
    log_odds = np.linspace(0.0, math.sqrt(28.0), 400) ** 2
    return log_odds, -np.array([normal_quantile(log_p) for log_p in (-np.logaddexp(0.0, log_odds)).tolist()])


@functools.lru_cache(maxsize=1)
def _score_of_each_rank(size: int) -> Vector:
    """Return the normal quantiles of the ranks 0.5, 1, 1.5... Ties have the half ranks."""
    ranks = np.arange(1, 2 * size + 1) / 2
    log_odds = np.log((ranks - 0.375) / (size + 0.625 - ranks))
    return np.copysign(np.interp(np.abs(log_odds), *_normal_quantiles()), log_odds)


def _normal_scores(ordered: Vector, places: Indices) -> Vector:
    """Return the normal quantiles of the ranks of sorted values, each at its place. Ties share a rank."""
    first = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    edges = np.flatnonzero(first)
    scores = np.empty(ordered.size)
    scores[places] = _score_of_each_rank(ordered.size)[edges[:-1] + edges[1:]][first[:-1].cumsum() - 1]
    return scores


def _rhat(series: Matrix) -> float:
    n = series.shape[1]
    means = series.mean(axis=1)
    centred = series - means[:, None]
    within = np.einsum("ij,ij", centred, centred) / (series.size - len(series))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.sqrt((n - 1) / n + means.var(ddof=1) / within))


def _ess(series: Matrix) -> float:
    if series.min() == series.max():
        return 0.0
    return series.size / _integrate(_correlation(series, all_lags=False), series.size)


def _correlation(series: Matrix, all_lags: bool = True) -> Vector:
    """Return the correlation at all lags, or at least as far as `_integrate` will read."""
    chains, n = series.shape
    means = series.mean(axis=1)
    centred = np.zeros((chains, n + DIRECT_LAGS))  # the zeros keep the chains apart when they are joined
    np.subtract(series, means[:, None], out=centred[:, :n])
    joined = centred.ravel()

    def product(lag: int) -> float:
        return float(np.einsum("i,i", joined[: joined.size - lag], joined[lag:])) / series.size

    variance = product(0)
    total = variance + (((means - means.mean()) ** 2).sum() / (chains - 1) if chains > 1 else 0.0)
    offset = 1.0 - variance * n / (n - 1) / total
    first = [1.0]
    for lag in range(1, 0 if all_lags else min(DIRECT_LAGS, n - 1)):
        first.append(offset + product(lag) / total)
        if lag % 2 and first[-2] + first[-1] <= 0:
            return np.array([*first, 0.0])
    # The shortest of these lengths that leaves room for every lag; all transform quickly.
    size = min(odd << ((2 * n - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
    spectrum = np.fft.rfft(centred[:, :n], size)
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), size)[:n] / n
    correlation = offset + covariance / total
    correlation[0] = 1.0
    return correlation


def _integrate(correlation: Vector, draws: int) -> float:
    """Sum the correlations by Geyer's rule: in pairs, made to decrease, for as long as they are positive."""
    count = (correlation.size - 1) // 2
    pairs = correlation[: 2 * count : 2] + correlation[1 : 2 * count : 2]
    spent = pairs <= 0
    end = int(np.argmax(spent)) if spent.any() else count - 1
    tau = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + max(correlation[2 * end], 0.0)
    return max(float(tau), 1 / math.log10(draws))
