"""The user's own workers: anything with `map`.

A pool cannot be told to send something to each worker. So a task only names the model, and a worker that
lacks it reads it from a file or, if it is on another host, asks for it.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import platform
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from niic.errors import InputError, MachineError, NiicError
from niic.kernel.loop import alone, begin_batch, end_batch, shares
from niic.parallel import agreement, batches
from niic.parallel.base import Explain, Model, Order, Outcome, combine, work
from niic.state import Chains, Link, Matrix, Points, Prior, Target, Values

SHORTEST_PIECE = 0.01  # seconds; a task of Dask costs a few milliseconds
TRIALS = 4  # tasks that look for workers that spoil each other's values, before the run begins
KEPT = 2  # models that a worker keeps, so that two runs can share a pool

Job = Callable[[Target, Explain], Any]


class Recipe(NamedTuple):
    load: Callable[[], Model]
    prior: Prior
    builds: dict[str, str]
    trial: agreement.Trial
    run: bytes  # random, so that no worker keeps a model from before its files were edited


class Task(NamedTuple):
    job: Job
    digest: str  # of the pickled recipe
    path: str
    recipe: bytes | None


class Answer(NamedTuple):
    worker: tuple[str, int, int]  # its host, process and thread
    done: bool  # not if it lacks the model
    value: Any = None
    error: NiicError | None = None


class Pool:
    signal = 0

    def __init__(self, pool: Any, model: Model, recipe: Recipe, path: Path) -> None:
        self._pool, self._path, self._recipe = pool, path, pickle.dumps(recipe, pickle.HIGHEST_PROTOCOL)
        path.write_bytes(self._recipe)
        self._digest = hashlib.sha256(self._recipe).hexdigest()
        self.target, self.explain = model.target(recipe.prior), model.error
        self._batches = batches.Batches(self.target, self.explain, self._spread, SHORTEST_PIECE)
        self._seconds_per_call, self._thread_safe = model.seconds_per_call, model.thread_safe
        self.workers: set[tuple[str, int, int]] = set()

    @property
    def size(self) -> int:
        """The workers seen so far that can call the model at once. Each gets several tasks, so it grows."""
        return max(len({worker if self._thread_safe else worker[:2] for worker in self.workers}), 1)

    def on_each_host(self, action: Callable[[], None]) -> None:
        action()

    def evaluate(self, points: Points) -> Values:
        return self._batches.evaluate(points, max(self.size, 2))

    def _spread(self, points: Points, cuts: list[int], _workers: int) -> list[batches.Piece]:
        # The pieces are of one length, because multiprocessing hands them out in runs.
        jobs = [
            functools.partial(
                batches.evaluate_piece, points=batches.part(points, range(a, a + cuts[1])), first=a
            )
            for a in range(0, cuts[-1], cuts[1])
        ]
        return self.map(jobs)

    def run(self, order: Order) -> Outcome:
        """A pool's workers cannot meet, so each batch of each rung is a task, and the leader swaps."""
        stack, rungs = order.stack, order.stack.tuning.betas.size
        if self._seconds_per_call * stack.plan.batch * rungs < 2 * SHORTEST_PIECE:
            return work(self.target, self.explain, order, alone(stack))
        rows: dict[int, list[Matrix]] = {}
        end = int(stack.chains.clock[0]) + order.steps
        stack = stack._replace(chains=Chains._make(array.copy() for array in stack.chains))
        while (now := int(stack.chains.clock[0])) < end:
            begin_batch(stack.chains, stack.plan)
            apart = stack._replace(plan=stack.plan._replace(n_swaps=0))
            steps = Order(apart, min(int(stack.chains.clock[1]), end) - now, None)
            links = [Link(*part, 0, 1, np.zeros(0), 0) for part in shares(stack, rungs)]
            outcome = combine(self.map([functools.partial(work, order=steps, link=link) for link in links]))
            if outcome.error:
                return outcome
            leg = outcome.leg
            stack = stack._replace(chains=leg.chains, tally=leg.tally, best=leg.best, nan_at=leg.nan_at)
            end_batch(stack)
            for chain, block in outcome.stored.items():
                rows.setdefault(chain, []).append(block)
        write = order.write or (lambda _chain, block: block)
        return Outcome(leg, {chain: write(chain, np.concatenate(rows[chain])) for chain in rows}, None)

    def map(self, jobs: Sequence[Job]) -> list[Any]:
        values: dict[int, Any] = {}
        lacking = 0
        while left := [number for number in range(len(jobs)) if number not in values]:
            tasks = [
                Task(jobs[number], self._digest, str(self._path), self._recipe if k < lacking else None)
                for k, number in enumerate(left)
            ]
            try:
                answers: list[Answer] = list(self._pool.map(serve, tasks))
            except Exception as error:
                raise MachineError(f"The pool failed with {type(error).__name__}: {error}") from error
            for number, answer in zip(left, answers, strict=True):
                if answer.error:
                    raise answer.error
                if answer.done:
                    values[number] = answer.value
            self.workers |= {answer.worker for answer in answers}
            lacking = len({answer.worker[:2] for answer in answers if not answer.done})
        return [values[number] for number in range(len(jobs))]


@contextlib.contextmanager
def joined(pool: Any, model: Model, prior: Prior, load: Callable[[], Model]) -> Iterator[Pool]:
    trial = agreement.trial(model, model.target(prior))
    with tempfile.TemporaryDirectory(prefix="niic") as folder:
        team = Pool(
            pool, model, Recipe(load, prior, model.builds, trial, os.urandom(16)), Path(folder, "model")
        )
        team.map([functools.partial(_check, trial, worker) for worker in range(TRIALS)])
        yield team


_models: dict[str, tuple[Model, Target]] = {}
_lock = threading.RLock()


def serve(task: Task) -> Answer:
    """Carry out one task on one of the pool's workers."""
    worker = platform.node(), os.getpid(), threading.get_ident()
    try:
        with _lock:
            if (loaded := _models.get(task.digest) or _load(task)) is None:
                return Answer(worker, False)
        model, target = loaded
        # Workers may be threads, and two calls at once in plain Python or C can spoil each other's values.
        with contextlib.nullcontext() if model.thread_safe else _lock:
            return Answer(worker, True, task.job(target, model.error))
    except NiicError as error:
        return Answer(worker, True, error=error)


def _load(task: Task) -> tuple[Model, Target] | None:
    content = task.recipe or b""
    with contextlib.suppress(OSError):
        content = content or Path(task.path).read_bytes()
    if hashlib.sha256(content).hexdigest() != task.digest:
        return None
    recipe: Recipe = pickle.loads(content)
    try:
        model = recipe.load()
    except NiicError as error:
        raise type(error)(f"On a worker of the pool: {error}\n{agreement.IF_ALONE_WORKS}") from None
    model.use_builds(recipe.builds)
    target = model.target(recipe.prior)
    _check(recipe.trial, 0, target, model.error)  # a worker may join at any time
    while len(_models) >= KEPT:
        del _models[next(iter(_models))]
    _models[task.digest] = model, target
    return model, target


def _check(trial: agreement.Trial, worker: int, target: Target, _explain: Explain) -> None:
    if difference := trial.differs(target, worker):
        raise InputError(
            f"The pool does not give the values of one worker: {difference} in the pool. {agreement.CLASH} "
            "Otherwise its workers have another version of the model or of a file that it reads."
        )
