"""The Python interface. The command line is built from the same parts."""

import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from niic import watchdog
from niic.inputs import data as data_files
from niic.inputs import ini, peers
from niic.priors.unit_cube import either
from niic.results.progress import Display
from niic.results.result import Result
from niic.runs import Options, job, launch, nan_border
from niic.state import Matrix

if TYPE_CHECKING:
    from niic.results.grid import GridResult

Function = Callable[..., Any]
Blocks = Sequence[Sequence[str]]


def sample(
    log_likelihood: Function,
    priors: Mapping[str, Any] | None = None,
    data: Any = None,
    *,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    prior_transform: Function | None = None,
    names: Sequence[str] | None = None,
    log_prior_factor: Function | None = None,
    exchangeable: Blocks | None = None,
    count: str | None = None,
    derived: Function | None = None,
    derived_names: Sequence[str] = (),
    predict: Function | None = None,
    pointwise: Function | None = None,
    labels: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    vectorized: bool | int = False,
    threads: int | None = None,
    processes: int | None = None,
    pool: Any = None,
    progress: bool | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **keys: Any,
) -> Result:
    """Sample the posterior of `log_likelihood(theta, data)`, or `(theta)` if there is no data.

    The function may take parameters by name instead, and `args` and `kwargs` as in emcee.
    `priors` maps each parameter's name, in the order of theta, to (lower, upper), a niic prior, a frozen
    scipy.stats distribution or a fixed number, or to a function of earlier parameters that returns a prior.
    A nested sampler's `prior_transform`, with the `names` of its values, can take their place.
    `count` names a whole number that says how many of the `exchangeable` blocks the likelihood reads.
    A `vectorized` one takes theta of shape (n, parameters) and returns n values.
    A model that does not compile gets one core unless given a number of `processes`, or a `pool` with `map`.
    `keys` are those of input.ini in lower case, and `seed`. `start` also takes points or a `Result`.
    The algorithm is `auto` unless told otherwise. Draws stay in memory unless there is a `results_dir`.
    Ctrl-C stops the run. A notebook gets the draws so far, and a script a KeyboardInterrupt with a `result`.
    """
    peers.refuse_keywords(keys)
    given = either(priors, prior_transform, names)
    parts = (log_prior_factor, exchangeable, derived, derived_names, predict)
    model = (log_likelihood, given, data, *parts, args, kwargs, pointwise, labels, units, count)
    options = Options(threads, resume, overwrite, progress, processes, pool)
    return _perform(lambda: job.from_functions(keys, *model, vectorized=vectorized), options)


def run(
    path: str | os.PathLike[str] = "input.ini",
    *,
    threads: int | None = None,
    processes: int | None = None,
    pool: Any = None,
    progress: bool | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **keys: Any,
) -> Result:
    """Do as `niic run` does with this file. `keys` override the file's, as `--set` does."""

    def spelt(value: Any) -> str:
        if isinstance(value, bool):
            return str(int(value))
        return (
            ", ".join(map(str, value))
            if hasattr(value, "__len__") and not isinstance(value, str)
            else str(value)
        )

    keys, start = job.take_start(keys)
    renamed = {"init_rand_seed" if key == "seed" else key: value for key, value in keys.items()}
    overrides = [f"{key}={spelt(value)}" for key, value in renamed.items() if value is not None]
    options = Options(threads, resume, overwrite, progress, processes, pool)
    return _perform(lambda: job.from_ini(Path(path), overrides, start), options)


def load(path: str | os.PathLike[str], burn: int | None = None) -> Result:
    """Open a results folder, niic's or Nii-C's. `burn` leaves out so many of each chain's first draws."""
    return Result.from_folder(Path(path), burn)


def read_data(path: str | os.PathLike[str] = "input.ini") -> Matrix:
    """Return the table as the model of this input file receives it: columns chosen and labels coded."""
    return data_files.read(ini.read(Path(path)).settings).values


def grid(
    log_likelihood: Function,
    priors: Mapping[str, Any],
    data: Any = None,
    *,
    points: int | None = None,
    log_prior_factor: Function | None = None,
    exchangeable: Blocks | None = None,
    vectorized: bool | int = False,
    threads: int | None = None,
    processes: int | None = None,
    pool: Any = None,
) -> GridResult:
    """Evaluate the posterior of up to three free parameters on a grid with `points` along each."""
    functions = (log_likelihood, priors, data, log_prior_factor, exchangeable)
    options = Options(threads, processes=processes, pool=pool)
    return evaluate_grid(job.from_functions({}, *functions, vectorized=vectorized), points, options)


@watchdog.watching()
def evaluate_grid(inputs: job.Job, points: int | None, options: Options) -> GridResult:
    from niic.quadrature.evaluate import evaluate
    from niic.results.grid import GridResult
    from niic.runs.workers import Workers

    say = Display(False).note
    workers = Workers(inputs, options, None, say)
    model = inputs.load(say)
    found = evaluate(model, points, workers.team)
    found.reasons.extend(nan_border.reasons(model, found.nan_border))
    return GridResult(found)


def _perform(make_job: Callable[[], job.Job], options: Options) -> Result:
    done = launch.run(make_job, options, lambda done: done)
    if done.error:
        # Draws that were kept in memory would otherwise be lost with the exception.
        vars(done.error)["result"] = done.result if done.chains else None
        raise launch.shared(done.error)
    # A script that went on to its next fit would ignore Ctrl-C, or be killed outright after SIGTERM.
    interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
    if done.signal == signal.SIGTERM or (done.signal == signal.SIGINT and not interactive):
        stop = SystemExit(128 + signal.SIGTERM) if done.signal == signal.SIGTERM else KeyboardInterrupt()
        vars(stop)["result"] = done.result
        raise launch.shared(stop)
    return done.result
