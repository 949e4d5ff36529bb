"""The `niic` program: from arguments to an exit status. Under a launcher only rank 0 parses and speaks."""

import gc
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from niic import errors
from niic.errors import NiicError
from niic.results.progress import Display, printable
from niic.runs import Options, launch

if TYPE_CHECKING:
    from niic.runs.driver import Completed
    from niic.runs.job import Job

Request = tuple[Path, list[str], dict[str, Any]]  # the arguments of `_run`, which all ranks are sent


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    errors.in_a_shell = True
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
    finally:
        errors.in_a_shell = False
    gc.freeze()  # nor is there any worth seeking on the way out
    sys.exit(status)


def _perform() -> int:
    if sys.argv[1:2] != ["run"] and launch.rank():
        return 0  # only a run has work for more than one rank
    task = launch.from_leader(_parse) if sys.argv[1:2] == ["run"] else _parse()
    return task if isinstance(task, int) else _run(*task)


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


def _run(path: Path, overrides: list[str], options: dict[str, Any]) -> int:
    def make_job() -> Job:
        from niic.runs import job  # spare ranks never import this, nor NumPy

        return job.from_ini(path, overrides)

    def conclude(done: Completed) -> int:
        """Say everything before the other ranks leave, since a launcher may kill rank 0 once they fail."""
        try:
            if done.error:
                raise done.error
            if stopped_by := done.record["stopped_by"]:
                larger = f" and a larger {stopped_by}" * (stopped_by == "Max_calls")
                Display(False).note(f"Stopped by {stopped_by}. To go on, run again with --resume{larger}.")
            if stopped_by in signal.Signals.__members__:
                return 128 + signal.Signals[stopped_by]
            if options["progress"]:
                print(repr(done.result), flush=True)
        except NiicError as error:
            return _complain(error)
        return 0

    return launch.run(make_job, Options(**options), conclude)


def _complain(error: NiicError) -> int:
    if launch.rank():
        time.sleep(2)  # MPI did not start, and leaving now could get rank 0 killed before it has said why
    else:
        print(printable(f"Error: {error}"), file=sys.stderr, flush=True)
    return error.exit_status
