"""The `niic` program: from arguments to an exit status. Under a launcher only rank 0 parses and speaks."""

import gc
import os
import signal
import sys
import time
from typing import TYPE_CHECKING

from niic.errors import NiicError
from niic.parallel import launcher
from niic.results.progress import Display, printable
from niic.runs.launch import from_leader, together
from niic.runs.request import Request

if TYPE_CHECKING:
    from niic.parallel.ranks import Leader
    from niic.runs.job import Job


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    try:
        status = _perform()
    except NiicError as error:
        status = _complain(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        status = 1
    except OSError as error:
        status = _complain(NiicError(f"{error.filename}: {error.strerror}." if error.filename else error))
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    gc.freeze()  # nor is there any worth seeking on the way out
    sys.exit(status)


def _perform() -> int:
    if sys.argv[1:2] != ["run"] and launcher.rank():
        return 0  # only a run has work for more than one rank
    task = from_leader(_parse) if sys.argv[1:2] == ["run"] else _parse()
    return _run(task) if isinstance(task, Request) else task


def _parse() -> Request | int:
    """Carry out any command but a run, which all ranks must do together."""
    from niic.cli.commands import app

    requests: list[Request] = []
    try:
        app(prog_name="niic", obj=requests)
    except SystemExit as stop:
        if not requests:
            return int(stop.code or 0)
    return requests[0]


def _run(request: Request) -> int:
    def make_job() -> "Job":
        from niic.runs.job import from_ini

        return from_ini(request.path, request.overrides)

    def lead(ranks: "Leader | None") -> int:
        from niic.results import report
        from niic.runs import driver

        # Rank 0 says everything before the others leave, since a launcher may kill it once they fail.
        began, display = time.monotonic(), Display(not request.quiet, plain=ranks is not None)
        options = driver.Options(request.threads, request.resume, request.overwrite)
        try:
            done = driver.lead(make_job(), options, display, ranks)
            if done.error:
                raise done.error
            if stopped_by := done.record["stopped_by"]:
                larger = f" and a larger {stopped_by}" * (stopped_by == "Max_calls")
                display.note(f"Stopped by {stopped_by}. To go on, run again with --resume{larger}.")
            if stopped_by in signal.Signals.__members__:
                return 128 + signal.Signals[stopped_by]
            if not request.quiet:
                print(report.short(done.result, time.monotonic() - began), flush=True)
        except NiicError as error:
            return _complain(error)
        return 0

    return together(make_job, lead)


def _complain(error: NiicError) -> int:
    if launcher.rank():
        time.sleep(2)  # MPI did not start, and leaving now could get rank 0 killed before it has said why
    else:
        print(printable(f"Error: {error}"), file=sys.stderr, flush=True)
    return error.exit_status
