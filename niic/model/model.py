"""A checked model: all that a run needs from the user's files or functions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from niic.errors import ModelError
from niic.model import errors
from niic.model.callbacks import rejectable
from niic.model.checked import SWITCH, Routine
from niic.model.count import Count
from niic.model.vectorized import VectorizedRoutine
from niic.priors.prior_set import Priors
from niic.state import INFINITE, NEVER_FINITE, RAISED, Failure, Matrix, Prior, Target, Vector

REJECT = "If such points should count as impossible, set On_error to reject. A saved run can then be resumed."


@dataclass
class Model:
    priors: Priors
    log_likelihood: Routine
    log_prior_factor: Routine | None
    blocks: list[tuple[int, ...]]  # exchangeable parameters, by their places in theta
    table: np.ndarray | None  # the data file's, or else x, y and perhaps the error of y
    notes: list[str]
    derived_names: tuple[str, ...]
    derived: Callable[[Matrix], Matrix]
    predict: Callable[[Matrix, Any], Matrix] | None
    non_finite: str | None  # where the data holds nan or inf
    observed: dict[str, np.ndarray] = field(default_factory=dict)
    pointwise: Callable[[Matrix], Matrix] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    count: Count | None = None
    hashes: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)

    @property
    def likelihood(self) -> int:
        return self.log_likelihood.callback.address

    @property
    def factor(self) -> int:
        return self.log_prior_factor.callback.address if self.log_prior_factor else 0

    @property
    def data(self) -> int:
        return self.log_likelihood.callback.data

    def target(self, prior: Prior) -> Target:
        """Return the posterior with this process's addresses, for a prior that another may have made."""
        routine = self.log_likelihood
        many = (routine.many.address, routine.size) if isinstance(routine, VectorizedRoutine) else ()
        prior = self.priors.with_transform(prior)
        return Target(self.likelihood, self.factor, self.data, prior, *many)._replace(n_blobs=self.n_blobs)

    @property
    def n_blobs(self) -> int:
        """How many derived quantities the likelihood itself returns."""
        return self.log_likelihood.source.n_blobs if self.log_likelihood.source else 0

    @property
    def kind(self) -> str:
        return self.log_likelihood.kind

    @property
    def thread_safe(self) -> bool:
        transform = self.priors.transform
        return all(routine.kind == "compiled" for routine in self._routines) and (
            not transform or transform.compiled
        )

    @property
    def seconds_per_call(self) -> float:
        transform = self.priors.transform
        return sum(routine.seconds + (transform.seconds if transform else 0.0) for routine in self._routines)

    @property
    def interrupted(self) -> bool:
        """Whether a call failed by KeyboardInterrupt, which asks to stop and is no fault of the model."""
        errors = [error for routine in self._routines for error in routine.callback.raised.values()]
        transform = self.priors.transform
        return any(
            isinstance(error, KeyboardInterrupt) for error in [*errors, transform and transform.raised]
        )

    @property
    def _routines(self) -> list[Routine]:
        """In the order in which the kernel calls them."""
        return [routine for routine in (self.log_prior_factor, self.log_likelihood) if routine]

    def error(self, failure: Failure) -> ModelError:
        """Explain a failure. Only the process that met it knows why a function with state raised."""
        error = self._cause(failure)
        if rejectable(error.__cause__):
            error.args = (f"{error}\n{REJECT}",)
        return error

    def _cause(self, failure: Failure) -> ModelError:
        point = errors.show_point(self.priors.names, failure.theta)
        if failure.status == RAISED and self.priors.transform and np.isnan(failure.theta).all():
            advice = f'The machine code of the priors failed. To see why, put {SWITCH} = "off" beside them.'
            return ModelError(str(self.priors.transform.raised or advice))
        if failure.status == NEVER_FINITE:
            return self._no_start(failure.theta, point)
        for routine in self._routines:
            if routine.callback.exception_at(failure.theta) is not None:
                return routine.fault(failure.theta)
        try:
            for routine in self._routines:
                routine.value(failure.theta)
        except ModelError as error:
            return error
        if failure.status == INFINITE:
            return errors.infinite(self.log_likelihood.name, point)
        return self.log_likelihood.fault(failure.theta)

    def _no_start(self, theta: Vector, point: str) -> ModelError:
        for routine in self._routines:
            with np.errstate(all="ignore"):
                value = routine.callback(theta)
            if value is None or not np.isfinite(value):
                break
        if routine.source is not None and routine.source.reject and (error := routine.replay(theta)):
            raised = errors.raised(routine.name, error, point)
            return ModelError(f"The model is never finite at the starting points tried: {raised}")
        return self.never_finite(f"at the starting points tried: {routine.name} returned {value} at {point}")

    def never_finite(self, where: str) -> ModelError:
        cause = f" {self.non_finite.rstrip('.')}." if self.non_finite else ""
        return ModelError(
            f"The model is never finite {where}.{cause} "
            "Check the model and the data, or narrow the priors to where it is defined."
        )

    def recheck(self, thetas: Matrix) -> None:
        """Compare the machine code with the interpreter at these draws, the best first."""
        for routine in self._routines:
            routine.recheck(np.atleast_2d(thetas))

    @property
    def builds(self) -> dict[str, str]:
        return {routine.name: routine.build for routine in self._routines}

    def use_builds(self, builds: dict[str, str]) -> None:
        """Run each function as a stored run did, since builds differ in their last digits."""
        for routine in self._routines:
            self.notes += routine.use(builds.get(routine.name, routine.build))
