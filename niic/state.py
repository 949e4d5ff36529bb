"""What compiled code and Python hand to each other.

`auto` asks for `Points` and is given `Values`. `classic` hands out a `Stack` and is given a `Leg`.

A rung is one chain at one temperature. A batch is some steps on every rung, then swaps. A stack is
many batches with all tuning frozen. A leg is the part of a stack that one call of the kernel runs:
how a stack is cut into legs, and how its rungs are shared among workers, never changes a result.

Chains move in the coordinates of a `Prior`, which leave out fixed parameters; `theta` is always the
user's full vector. Arrays are C-contiguous, of float64 or int64, and random streams are uint64.
"""

import ctypes
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from niic import watchdog
from niic.limits import MAX_BLOBS

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Indices = NDArray[np.int64]
Stream = NDArray[np.uint64]

# The C type of every function that the kernel calls by address: see `Target`.
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)

# How a call of the model, or a leg, ended. Zero is a failure because a callback that raises returns it.
RAISED, OK, INFINITE, NEVER_FINITE = 0, 1, 2, 3

# Columns of `Chains.states`. The coordinates start at POINT.
LOG_LIKELIHOOD, LOG_PRIOR, MARK, POINT = 0, 1, 2, 3

# Columns of `Stack.tally`. A swap is booked on the earlier rung of a pair of neighbours.
N_TALLIES = 7
STEPS, ACCEPTED, CALLS, NANS, SWAPS_TRIED, SWAPS_TAKEN, ROUND_TRIPS = range(N_TALLIES)

# Which pairs are offered a swap after a batch.
NEIGHBOURS, ANY_PAIR = 0, 1


class Prior(NamedTuple):
    """Independent priors on the free parameters, in the coordinates in which the chains move."""

    lower: Vector  # (n_free,), -inf where there is no bound
    upper: Vector
    periodic: Indices  # 1 where the coordinate wraps from upper to lower
    slot: Indices  # each coordinate's place in theta
    template: Vector  # (n_parm,), theta with the fixed values filled in
    kind: Indices  # these three belong to priors/density.py
    constants: Matrix
    table: Matrix | None
    # Where priors tie parameters together: the address of a callback that then changes theta in place.
    # Its value is 0, or NaN if theta has left the real numbers. Each process has its own two addresses.
    transform: int = 0
    transform_data: int = 0

    def part(self, columns: Indices) -> Prior:
        """Return the prior of only these coordinates."""
        rows = ("lower", "upper", "periodic", "slot", "kind", "constants")
        return self._replace(**{name: getattr(self, name)[columns] for name in rows})


class Target(NamedTuple):
    """The posterior. A callback is `int64 f(double *theta, void *data, double *value)`.

    It returns OK or RAISED, and may overwrite theta.
    """

    likelihood: int  # address of the callback for the untempered ln L, or 0 to take ln L = 0
    factor: int  # address of the callback for log_prior_factor, or 0
    data: int  # address passed to both
    prior: Prior
    vectorized: int = 0  # address of a callback for ln L at many points, with +inf where the model raised
    points_per_call: int = 1  # of that callback
    n_blobs: int = 0  # derived quantities that both callbacks write after each ln L


class Chains(NamedTuple):
    """Where the rungs are. A swap exchanges two rows of `states`; everything else stays."""

    states: Matrix  # (n_rungs, POINT + n_free)
    streams: Stream  # (n_rungs, 4)
    shared: Stream  # (4,), for batch lengths and swaps; every worker draws the same numbers from it
    clock: Indices  # (3,): steps done, the step that ends the batch in hand, batches done


class Tuning(NamedTuple):
    betas: Vector  # (n_rungs,)
    widths: Matrix  # (n_rungs, n_free), the scale of a step along each coordinate


class Plan(NamedTuple):
    """How a stack proceeds. Steps are counted on `Chains.clock`."""

    end: int  # the step at which the stack is complete
    cut: int  # no batch runs across a multiple of this
    batch: int
    jitter: int
    swap_rule: int
    n_swaps: int  # proposals after a batch; 0 means that the rungs never meet
    chain: Indices  # (n_rungs,), the number of the chain that a rung is saved as, or -1
    save_from: int  # the first step saved
    thin: int


class Stack(NamedTuple):
    """A stack in progress: all that is needed to go on with it."""

    chains: Chains
    tuning: Tuning
    plan: Plan
    tally: Matrix  # (n_rungs, N_TALLIES)
    best: Matrix  # (n_rungs, POINT + n_free), the highest ln L that each rung has held
    nan_at: Matrix  # (n_rungs, n_free), a point where the model gave NaN, if the tally counts any


class Link(NamedTuple):
    """One worker's share of the rungs, and how it meets the others after a batch."""

    first: int  # it explores rungs first..last - 1, at least one
    last: int
    worker: int
    workers: int
    board: Vector  # shared memory of `kernel.barrier.board_size`, zeroed before each leg
    gather: int  # where they share none: address of a callback that fills in a private board


class Failure(NamedTuple):
    status: int  # RAISED, INFINITE, or NEVER_FINITE where no start was found
    rung: int
    theta: Vector


class Points(NamedTuple):
    """Points at which an algorithm wants the model's values. Any worker may take any of them."""

    coordinates: Matrix  # (n, n_free)
    factor_only: bool = False  # take log_prior_factor for the likelihood, in order to normalise it


class Values(NamedTuple):
    """The model's values at some `Points`, in their order. They never depend on who computed them."""

    rows: Matrix  # columns LOG_LIKELIHOOD (NaN where the model gave it), LOG_PRIOR with its factor, any blobs
    calls: int  # of the likelihood; a point that the prior rules out needs none
    failure: Failure | None  # at the first point that failed, whose row is `rung`; the rows are then void


class Leg(NamedTuple):
    """What came of one leg, for one worker's rungs or, once joined, for all."""

    chains: Chains
    tally: Matrix
    best: Matrix
    nan_at: Matrix
    failure: Failure | None


class Scratch(NamedTuple):
    """One worker's room to work, since compiled code allocates nothing."""

    proposal: Vector  # (n_free,)
    theta: Vector  # (n_parm,)
    calls: Vector  # (1,), odd during a call of the model: see `watchdog.record`
    value: Vector  # for what a callback returns


def new_value() -> Vector:
    """Return room for all that a callback may write."""
    return np.zeros(1 + MAX_BLOBS)


def new_scratch(prior: Prior) -> Scratch:
    watched = watchdog.record(prior.template)
    return Scratch(np.zeros(prior.lower.size), theta=watched[1:], calls=watched[:1], value=new_value())


def apart(n_rungs: int, steps: int) -> Plan:
    """Plan so many steps on rungs that never swap and record nothing."""
    return Plan(steps, steps, steps, 0, NEIGHBOURS, 0, np.full(n_rungs, -1), 0, 1)


def new_stack(chains: Chains, tuning: Tuning, plan: Plan) -> Stack:
    n_rungs, n_free = tuning.widths.shape
    tally = np.zeros((n_rungs, N_TALLIES))
    return Stack(chains, tuning, plan, tally, chains.states.copy(), np.zeros((n_rungs, n_free)))


def log_likelihood_key(chain: int) -> int:
    """Return the key under which ln L at a β = 1 chain's rows, shape (n, 1), goes to a sink beside them."""
    return -1 - chain
