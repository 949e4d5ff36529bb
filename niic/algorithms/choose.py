"""From the key `Algorithm` to a tuner."""

from collections.abc import Callable, Sequence

from niic.algorithms.base import AnyTuner
from niic.errors import InputError
from niic.inputs.settings import Settings
from niic.model.count import Count
from niic.priors.prior_set import Priors
from niic.state import Matrix, Prior, Target


def new_tuner(
    settings: Settings,
    priors: Priors,
    target: Callable[[Prior], Target],
    blocks: Sequence[Sequence[int]],
    seed: int,
    start: Matrix | None = None,
    count: Count | None = None,
) -> AnyTuner:
    if settings.algorithm == "auto":
        from niic.algorithms.auto.forecast import largest_size
        from niic.algorithms.auto.tuner import Auto

        if (size := int(priors.free.sum())) > largest_size:
            raise InputError(
                f"The model has {size:,} free parameters, and Algorithm auto takes at most {largest_size:,}, "
                "since its memory and time grow faster than their square. Fix some, or use Algorithm classic."
            )
        if count:
            from niic.algorithms.auto.counting import Counting

            return Counting(settings, priors, target(priors.standard()), count, seed, start)
        return Auto(settings, priors, target(priors.standard()), blocks, seed, start)
    from niic.algorithms.classic.tuner import Classic

    return Classic(settings, priors, target(priors.natural()), seed)
