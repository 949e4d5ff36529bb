"""What compiled code and Python hand to each other.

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

# Columns of `Chains.states` and of the archive. The coordinates start at POINT.
LOG_LIKELIHOOD, LOG_PRIOR, MARK, POINT = 0, 1, 2, 3

# The kinds of step. `classic` takes only MIRROR.
MIRROR, JUMP, WALK, SHUFFLE, CREEP, SWING, SWAY, NUDGE, REDRAW, HALF_TURN, PERMUTE, REPLACE, CLIMB = range(13)
N_MOVES = 13

# Columns of `Stack.tally`. A swap is booked on the earlier rung of a pair of neighbours.
STEPS, ACCEPTED, CALLS, NANS, SWAPS_TRIED, SWAPS_TAKEN, SWAP_CHANCE, ROUND_TRIPS = range(8)
JUMPS, BRIDGE_THERE, BRIDGE_BACK = 8, 9, 10
MOVE_CALLS = 11
MOVE_DISTANCE = MOVE_CALLS + N_MOVES
N_TALLIES = MOVE_DISTANCE + N_MOVES

# Columns of `Leg.archive` that come before a copy of the rung's state.
ARCHIVE_RUNG, ARCHIVE_JUMPS, ARCHIVE_THERE, ARCHIVE_BACK, ARCHIVE_STATE = range(5)

# Which pairs are offered a swap after a batch.
NEIGHBOURS, ANY_PAIR, EVEN_ODD = 0, 1, 2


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
    shapes: Matrix  # (n_rungs, n_free, n_free) where the rungs take CLIMB steps, else (n_rungs, 0, 0)


class Components(NamedTuple):
    """The components of some mixtures. Each is a Gaussian with a small share of heavy tail."""

    means: Matrix  # (n_components, n_free)
    roots: Matrix  # Cholesky factors of the covariances, padded with zeros to a multiple of four rows
    whiteners: Matrix  # their inverses
    log_scales: Vector  # minus ln of each factor's determinant


class Moves(NamedTuple):
    """What `auto` has learnt about how to step."""

    odds: Matrix  # (n_rungs, N_MOVES), cumulative probabilities of the moves
    spans: Indices  # (n_rungs, 2), the first of the components in a rung's mixture, and their count
    log_shares: Matrix  # (n_rungs, 1 + the largest count), ln weight of the prior, then of each component
    warped: Indices  # (n_rungs, n_free), 1 where the mixture describes a coordinate's log odds
    log_evidence: Vector  # (n_rungs,), a guess that centres the bridge sums
    picks: Vector  # (n_free,), cumulative probabilities of redrawing each coordinate
    blocks: Indices  # (n_blocks, block size), exchangeable coordinates
    components: Components

    def of(self, rungs: Indices) -> "Moves":
        """Return the moves of new rungs that are copies of these ones."""
        by_rung = ("odds", "spans", "log_shares", "warped", "log_evidence")
        return self._replace(**{name: getattr(self, name)[rungs] for name in by_rung})


class Tuning(NamedTuple):
    betas: Vector  # (n_rungs,)
    widths: Matrix  # (n_rungs, n_free), the scale of a step along each coordinate
    moves: Moves | None  # None takes only MIRROR steps


class Plan(NamedTuple):
    """How a stack proceeds. Steps are counted on `Chains.clock`."""

    end: int  # the step at which the stack is complete
    cut: int  # no batch runs across a multiple of this
    batch: int
    jitter: int
    swap_rule: int
    n_swaps: int  # proposals after a batch; 0 means that the rungs never meet
    ladder: int  # rungs in one ladder; EVEN_ODD never pairs rungs of different ladders
    effort: Indices  # (n_rungs,), a rung rests through all but its last this many steps of a batch
    chain: Indices  # (n_rungs,), the number of the chain that a rung is saved as, or -1
    save_from: int  # the first step saved
    thin: int
    archive_every: Indices  # (n_rungs,), steps between the states kept for the tuner, or 0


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
    archive: Matrix  # rows of ARCHIVE_STATE + POINT + n_free; each rung's are in order of time
    failure: Failure | None


class Scratch(NamedTuple):
    """One worker's room to work, since compiled code allocates nothing."""

    proposal: Vector  # (n_free,)
    theta: Vector  # (n_parm,)
    calls: Vector  # (1,), odd during a call of the model: see `watchdog.record`
    value: Vector  # for what a callback returns
    folded: Vector  # a point with its exchangeable blocks in order
    order: Indices  # (n_blocks,), where those blocks came from
    offset: Vector  # these two are padded like `Components.roots`
    noise: Vector
    terms: Matrix  # (2, 3, components): see `kernel.mixture.weigh`


def new_value() -> Vector:
    """Return room for all that a callback may write."""
    return np.zeros(1 + MAX_BLOBS)


def new_scratch(prior: Prior, moves: Moves | None) -> Scratch:
    n_free = prior.lower.size
    n_blocks, n_components = (len(moves.blocks), moves.log_shares.shape[1]) if moves else (0, 0)
    watched = watchdog.record(prior.template)
    return Scratch(
        proposal=np.zeros(n_free),
        theta=watched[1:],
        calls=watched[:1],
        value=new_value(),
        folded=np.zeros(n_free),
        order=np.zeros(n_blocks, dtype=np.int64),
        offset=np.zeros(n_free + 3),
        noise=np.zeros(n_free + 3),
        terms=np.zeros((2, 3, n_components)),
    )


def apart(n_rungs: int, steps: int) -> Plan:
    """Plan so many steps on rungs that never swap and record nothing."""
    zeros = np.zeros(n_rungs, np.int64)
    return Plan(steps, steps, steps, 0, NEIGHBOURS, 0, n_rungs, zeros + steps, zeros - 1, 0, 1, zeros)


def new_stack(chains: Chains, tuning: Tuning, plan: Plan) -> Stack:
    n_rungs, n_free = tuning.widths.shape
    tally = np.zeros((n_rungs, N_TALLIES))
    return Stack(chains, tuning, plan, tally, chains.states.copy(), np.zeros((n_rungs, n_free)))


def log_likelihood_key(chain: int) -> int:
    """Return the key under which ln L at a β = 1 chain's rows, shape (n, 1), goes to a sink beside them."""
    return -1 - chain
