"""The mean, standard deviation and quantiles of one quantity's draws."""

import numpy as np

from niic.state import Vector
from niic.stats.digits import QUANTILES
from niic.stats.labels import Period, circular_mean, unwrap


def estimates(values: Vector, period: Period = None) -> dict[str, float | None]:
    """Describe the finite values, an angle about its mean direction. What cannot be known is None."""
    values = values[np.isfinite(values)]
    if not values.size:
        return dict.fromkeys(["mean", "sd", *QUANTILES])
    centre = circular_mean(values, period) if period else None
    ordered = np.sort(unwrap(values, period, centre))
    scale = (ordered[-1] - ordered[0]) or 1.0  # so that squares neither overflow nor vanish
    scaled = (ordered - ordered[0]) / scale
    places = np.array(list(QUANTILES.values())) * (ordered.size - 1)
    return {
        "mean": ordered[0] + scale * scaled.mean() if centre is None else centre,
        "sd": scale * scaled.std(ddof=1) if ordered.size > 1 else None,
        **dict(zip(QUANTILES, np.interp(places, np.arange(ordered.size), ordered))),
    }
