"""From what the user asked for to a team of threads, processes or ranks, or the user's pool."""

import annotationlib
import contextlib
import functools
import io
import pickle
import time
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from niic.errors import InputError, MachineError
from niic.limits import MAX_CHAINS
from niic.model.checked import SWITCH
from niic.parallel import launcher
from niic.parallel.base import Team
from niic.parallel.threads import Threads
from niic.runs import Options
from niic.runs.job import Job, Say
from niic.state import Prior

if TYPE_CHECKING:
    from niic.model.model import Model
    from niic.parallel.ranks import Leader

WORTH_PROCESSES = 1e-4  # seconds a call, above which a run takes long enough to repay starting them
BUSY_ENOUGH = 0.5  # of their time in the model; workers that spend less are too many


class Workers:
    """Made before the model is loaded, so that other processes get it as it was before any call."""

    def __init__(self, job: Job, options: Options, ranks: Leader | None, say: Say) -> None:
        _check(options)
        self._options, self._ranks, self._say = options, ranks, say
        self._processes = 1 if ranks else int(options.processes or 1)
        self._load = _packed(job) if self._processes > 1 or options.pool is not None else None
        self.description = ""

    @contextlib.contextmanager
    def team(self, model: Model, prior: Prior, chains: int | None = None) -> Iterator[Team]:
        """An algorithm that has `chains` can give work to no more workers than that."""
        options, size = self._options, self._ranks.world.size if self._ranks else self._processes
        name = "ranks" if self._ranks else "processes"
        if self._ranks and max(options.threads or 1, options.processes or 1) > 1:
            self._say("Under a launcher each rank is one worker, so threads and processes have no effect.")
        usable = self._ranks.usable(model) if self._ranks else size
        if (used := min(usable, chains or size)) < size:
            need = "Each needs a chain" if used == chains else "With a compiled model each needs a core"
            self._say(f"{size - used} of the {size} {name} cannot be used. {need}.")
            size = size if self._ranks else used
        with contextlib.ExitStack() as held:
            if options.pool is not None:
                yield held.enter_context(self._pool(model, prior))
            elif size > 1:
                self.description = f"{size} {name}"
                leader = self._ranks or held.enter_context(self._started(size))
                yield held.enter_context(self._timed(leader, model, prior))
            else:
                yield held.enter_context(self._threads(model, prior))

    def _started(self, size: int) -> contextlib.AbstractContextManager[Leader]:
        from niic.parallel import processes

        assert self._load
        return processes.started(size, self._load)

    @contextlib.contextmanager
    def _timed(self, leader: Leader, model: Model, prior: Prior) -> Iterator[Team]:
        with leader.begin(model, prior):
            began = time.perf_counter()
            yield leader
        busy = leader.batches.seconds / (time.perf_counter() - began)
        if 0 < busy < BUSY_ENOUGH * leader.size:
            self._say(
                f"On average only {busy:.1f} of the {leader.size} workers were calling the model, since its "
                "batches of points were too small or too quick to share further. Fewer would do as well."
            )

    @contextlib.contextmanager
    def _pool(self, model: Model, prior: Prior) -> Iterator[Team]:
        from niic.parallel import pool

        assert self._load
        self.description = "the given pool"
        with pool.joined(self._options.pool, model, prior, self._load) as team:
            if len(team.workers) > team.size:
                self._say(
                    "Some of the pool's workers are threads of one process. They take turns, since two calls "
                    "at once in plain Python or C can spoil each other's values. Give each worker a process."
                )
            yield team

    def _threads(self, model: Model, prior: Prior) -> Threads:
        asked, cores = int(self._options.threads or self._options.processes or 0), launcher.cores()
        count = (asked or cores) if model.thread_safe else 1
        if count < asked:
            self._say(
                "This model runs on one thread. It is plain Python or C, where two calls at once can spoil "
                f"each other's values. For more cores, give {_option(asked)}."
            )
        elif not asked and count < cores and model.seconds_per_call > WORTH_PROCESSES:
            self._say(
                f"This model is slow enough to gain from all {cores} cores. Unless it writes to a file of a "
                f"fixed name, give {_option(cores)}."
            )
        self.description = f"{'up to ' * (count > 1 and not asked)}{count} thread{'s' * (count > 1)}"
        return Threads(model.target(prior), model.error, count, None if asked else model.seconds_per_call)


def _option(processes: int) -> str:
    return f"--processes {processes}, or processes={processes} in Python"


def _check(options: Options) -> None:
    counts = {"threads": options.threads, "processes": options.processes}
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and 1 <= count <= MAX_CHAINS):
            raise InputError(f"{name} = {count!r} must be a whole number from 1 to {MAX_CHAINS}.")
    given = [name for name, count in counts.items() if (count or 1) > 1]
    given += ["pool"] * (options.pool is not None)
    if len(given) > 1:
        raise InputError(f"A run has one kind of worker, so give only one of {' and '.join(given)}.")
    if options.pool is not None and not callable(getattr(options.pool, "map", None)):
        raise InputError(f"pool = {options.pool!r:.80} has no method map. For a number, give processes=.")
    if hasattr(options.pool, "get_executor"):
        raise InputError("A Dask client's map gives futures. Give pool=client.get_executor().")


def _packed(job: Job) -> functools.partial[Model]:
    """Return a function that loads the job's model in any process, and that `pickle` can send."""
    import cloudpickle

    switches: list[tuple[types.FunctionType, str]] = []

    class Pickler(cloudpickle.Pickler):
        """A function takes along only the global variables that it reads, so the switch is sent apart."""

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, types.FunctionType):
                _quote_unknown_annotations(value)
                if SWITCH in value.__globals__:
                    switches.append((value, value.__globals__[SWITCH]))
            return super().reducer_override(value)

    content = io.BytesIO()
    try:
        Pickler(content, pickle.HIGHEST_PROTOCOL).dump((job.loader, switches))
    except Exception as error:
        raise InputError(
            f"The model cannot be sent to other processes: {error}. Let the likelihood open such a thing at "
            "its first call, or put the model in user_logll.py, which each process loads for itself."
        ) from None
    return functools.partial(_unpacked, content.getvalue())


def _quote_unknown_annotations(function: types.FunctionType) -> None:
    """cloudpickle evaluates them, although they may name things that exist only for a type checker."""
    try:
        annotationlib.get_annotations(function)
    except NameError:
        function.__annotations__ = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)


def _unpacked(content: bytes) -> Model:
    try:
        loader, switches = pickle.loads(content)
    except Exception as error:
        raise MachineError(f"The model cannot be unpickled: {type(error).__name__}: {error}") from None
    for function, switch in switches:
        function.__globals__[SWITCH] = switch
    return loader(lambda note: None)  # type: ignore[no-any-return]
