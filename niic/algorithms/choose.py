"""From the key `Algorithm` to a tuner."""

from collections.abc import Sequence

from niic.algorithms.base import Tuner
from niic.inputs.settings import Settings
from niic.priors.prior_set import Priors
from niic.state import Target


def new_tuner(
    settings: Settings,
    priors: Priors,
    likelihood: int,
    factor: int,
    data: int,
    blocks: Sequence[Sequence[int]],
    seed: int,
) -> Tuner:
    if settings.algorithm == "auto":
        from niic.algorithms.auto.tuner import Auto

        return Auto(settings, priors, Target(likelihood, factor, data, priors.standard()), blocks, seed)
    from niic.algorithms.classic.tuner import Classic

    return Classic(settings, priors, Target(likelihood, factor, data, priors.natural()), seed)
