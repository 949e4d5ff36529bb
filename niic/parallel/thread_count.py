"""How many threads pay off. Results do not depend on the count, so it is found by trying."""

from collections.abc import Hashable

WORTH_A_THREAD = 5e-6  # seconds of likelihood in a batch; a meeting costs one or two microseconds
SHORTEST = 5e-4  # a shorter leg is mostly Python, which threads only slow down
SETTLE = 0.02  # the least time between trials
THRIFT = 50  # a trial that lost a second is followed by this many without one
MARGIN = 0.95


class Headcount:
    """Now and then runs one leg on twice or half as many threads, and keeps the faster count."""

    def __init__(self, most: int, seconds_per_call: float, calls_per_batch: float) -> None:
        self.most, self.seconds_per_call = most, seconds_per_call
        self.count = max(1, min(most, int(seconds_per_call * calls_per_batch / WORTH_A_THREAD)))
        self._kind: Hashable = None
        self._cost = seconds_per_call  # wall time for each call in the last leg at `count`
        self._wait = self._pause = SETTLE
        self._upward = True

    def choose(self, kind: Hashable, calls: float) -> int:
        """Return the threads for a leg of about so many calls. Only legs of one `kind` are compared."""
        if calls * self._cost * self.count < SHORTEST:
            return 1
        if self._wait > 0 or kind != self._kind:
            return self.count
        more, fewer = min(2 * self.count, self.most), (self.count + 1) // 2
        if self.seconds_per_call / fewer > MARGIN * self._cost:
            fewer = self.count  # the likelihood alone would take longer
        self._upward = not self._upward
        return more if fewer == self.count or (self._upward and more > self.count) else fewer

    def note(self, kind: Hashable, threads: int, seconds: float, calls: float) -> None:
        cost = seconds / max(calls, 1)
        if threads == self.count:
            self._kind, self._cost = kind, cost
            self._wait -= seconds
        elif kind == self._kind and self._wait <= 0 and calls * self._cost * self.count >= SHORTEST:
            # The pause grows by steps, since one slow leg may be a fluke, such as a compilation.
            self._wait = self._pause = max(SETTLE, min(THRIFT * (cost - self._cost) * calls, 8 * self._pause))
            if cost < MARGIN * self._cost:
                self.count, self._cost = threads, cost
