"""A call of the model that never returns."""

import os
import re
import signal
import sys
import time

import pytest
import rig

import niic
from niic import watchdog
from niic.errors import ModelError

ENDLESS = """
def log_likelihood(theta, data):
    x = theta[0]
    while {low} < theta[0] < {high} and x != 7.0:
        x = 0.5 * x + 0.25
    return -(theta[0] ** 2) + 0.0 * x
"""
# The program, with less patience.
HURRIED = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
from niic import watchdog as w
from niic.cli.main import main
w.POLL, w.ECHO, w.SILENT, w.IMPATIENT, w.TERMINATED, w.OVERDUE = 0.03, 0.1, 1.0, 0.2, 1.0, 1.0
main()
"""


@pytest.mark.parametrize(
    ("command", "signals", "status", "why"),
    [
        (["check"], [signal.SIGINT] * 2, 130, "Ctrl-C"),
        (["run", "--threads", "2"], [signal.SIGTERM], 143, "SIGTERM"),
        (["run", "--set", "Max_seconds=0.1"], [], 1, "Max_seconds"),
    ],
)
def test_the_process_ends_and_names_the_point(project, command, signals, status, why):
    # The first checks meet the wide range, and only the run meets the narrow one.
    low, high = (0.3, 0.301) if signals == [signal.SIGTERM] else (0.0, 5.0)
    project.model.write_text(ENDLESS.format(low=low, high=high))
    project.configure(N_iter=1_000_000)
    process = rig.start([sys.executable, "-c", HURRIED, *command, "input.ini"], project.folder)
    try:
        if signals:
            assert any("press Ctrl-C twice" in line for line in process.stderr)
        for number in signals:
            os.kill(process.pid, number)
            time.sleep(0.3)
        process.wait(rig.TIMEOUT)
    finally:
        process.kill()
    found = re.search(rf"Error: One call .* at a = (\S+), b = .*{why}", rig.finish(process).stderr)
    assert process.returncode == status and low < float(found[1]) < high


def test_plain_python_is_interrupted_with_its_line_and_the_process_lives(monkeypatch):
    def endless(theta):
        while theta[0] > 0.0 and not os.environ.get("NIIC_NEVER_SET"):
            pass
        return 0.0

    monkeypatch.setattr(watchdog, "OVERDUE", 0.1)
    with pytest.raises(ModelError, match=r"(?s)CallTooLong at x = 0\..*in endless"):
        niic.sample(endless, {"x": (-1, 1)}, max_seconds=0.1, progress=False)
    assert signal.set_wakeup_fd(-1) == -1


def test_a_slow_model_is_left_to_finish_its_calls(monkeypatch):
    """The limit is six times too short for the last call, but a model has been that slow before."""
    monkeypatch.setattr(watchdog, "POLL", 0.01)
    monkeypatch.setattr(watchdog, "OVERDUE", 0.05)
    monkeypatch.setattr(watchdog.Watchdog, "_end", lambda *args: ended.append(args))
    ended, call = [], watchdog.record([0.0])
    with watchdog.watching():
        for limit in (None, 0.01):
            watchdog.current().limit(limit)
            call[0] += 1
            time.sleep(0.3)
            call[0] += 1
    assert not ended
