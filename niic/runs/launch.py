"""Where a run begins. Under a launcher rank 0 leads it, and the other ranks work for rank 0."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from niic.errors import MachineError
from niic.parallel import launcher
from niic.runs import Options

if TYPE_CHECKING:
    from niic.parallel.ranks import Leader
    from niic.runs.driver import Completed
    from niic.runs.job import Job


def rank() -> int:
    """Return this process's number under a launcher, or 0. A script uses it to print or plot only once."""
    launched = launcher.detect()
    if launched and launched.rank is None:
        from niic.parallel import mpi

        with contextlib.suppress(MachineError):  # a run reports that
            return int(mpi.world(launched).rank)
    return (launched and launched.rank) or 0


def from_leader[T](make: Callable[[], T]) -> T:
    """Return on every rank what `make` returns on rank 0. The others import NumPy meanwhile."""
    launched = launcher.detect()
    if launched is None:
        return make()

    from niic.parallel import blas_threads, mpi

    # MPI starts before any slow import, because the ranks spin there until the last one has come.
    world = mpi.world(launched)
    if world.rank < world.with_cores:
        blas_threads.import_numpy_idle()
    if world.rank:
        return world.receive(0)  # type: ignore[no-any-return]
    value = make()
    world.send(value, range(1, world.size))
    return value


def run[T](make_job: Callable[[], Job], options: Options, conclude: Callable[[Completed], T]) -> T:
    """Carry out a run, and return on every rank what `conclude` makes of it on the leading process."""

    def lead(ranks: Leader | None) -> T:
        from niic.runs import driver  # the other ranks are spared this import

        return conclude(driver.lead(make_job, options, ranks))

    # A pool may be made of the launcher's other ranks, which then never come here.
    return together(make_job, lead) if options.pool is None else lead(None)


def together[T](make_job: Callable[[], Job], lead: Callable[[Leader | None], T]) -> T:
    """Call `lead` on the leading process, and return or raise on every rank what it did."""
    launched = launcher.detect()
    if launched is None:
        return lead(None)

    from niic.parallel import mpi

    world = mpi.world(launched)
    with world.watching():
        if ending := world.sleep_if_spare():
            value, error = ending
        elif world.rank:
            from niic.parallel import ranks

            value, error = ranks.follow(world, lambda: make_job().load(lambda note: None))
        else:
            from niic.parallel import ranks

            leader, value, error = ranks.Leader(world), None, None
            try:
                value = lead(leader)
            except BaseException as caught:
                error = caught
            leader.end(value, error)
    if error:
        raise shared(error)
    return value


def shared(error: BaseException) -> BaseException:
    """Mark an error that every rank raises, so that only rank 0 prints it if nobody catches it."""
    vars(error)["on_every_rank"] = True
    return error
