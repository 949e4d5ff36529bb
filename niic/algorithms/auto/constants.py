"""The tuning constants of `auto`, each with its reason."""

from niic.stats.convergence import RHAT_LIMIT

# ---- The verdict
ESS_MARGIN, RHAT = 1.005, RHAT_LIMIT - 0.0005  # so that rounding in the chain files cannot undo a verdict
EVIDENCE_ERROR = 0.03  # the scatter of ln Z; 2,000 independent draws give about 0.02
UNSEEN = 0.01  # bound on the share of the posterior not found; 2,000 draws weigh a mode only as well as this
QUICK_UNSEEN = 0.07  # six witnesses of a single peak: the fewest that exclude its twin with 95% confidence
SIGNAL_WITNESSES = 9  # of the best signal; one as easy to find is then missed 1 time in 256
ALIAS_WITNESSES = 14  # likewise along a rough coordinate, for a lower alias that is half as easy to find
NEW_MASS = 0.001  # share of the posterior that makes a peak worth a look; well below what the draws resolve
FRINGE_WEIGHT = 10.0  # a draw with this importance weight, over the mean, is where the mixture is thin
FAR_WEIGHT, FAR_SHARE = 30.0, 0.005  # with this one it is nearly absent, and about one walker may be there
MIXED, VISITS = 8, 25  # effective draws of each walker, and separate visits, that make a region well sampled
LONG_EXCURSION = 1 / 3  # of a walk; after shorter ones, where the walkers began is soon forgotten
LAPLACE_ERROR = 1.5  # in ln of a peak's mass, for each parameter: every axis four times too long
SCORE_LIMIT = 3.5  # standard errors; chance passes it about 1 time in 2,000

# ---- How far the search goes
DEPTHS = {"quick": 0, "normal": 1, "deep": 100}  # multiples of the draws from the prior below
LEAST_DRAWS, DRAWS_PER_PARAMETER, MOST_DRAWS = 4000, 1100, 15_000  # basins shrink as parameters are added
FIRST_DRAWS = 1024  # enough that the first climbs start in the best hundredth of the prior
FIRST_CLIMBS = 9  # the witnesses that a single peak needs
LEAST_CLIMBS = 4  # of a later round, so that workers have something to share
STALLED = 0.7  # of the unseen mass; a round of half as many climbs again should leave less than this
DRAWS_PER_CLIMB = 32  # later climbs start lower, where more basins have a share
CLIMB_CALLS = 400_000  # of one round of climbs, which bounds what a checkpoint must remember
ROUND_DRAWS = 200_000  # likewise for its draws
TEMPERED_RATIO = 3  # draws from the prior for each tempered one; near a peak those are many times denser
TEMPERED_PEAKS = 16  # the largest peaks, around which draws are made at every temperature
NEARBY_DRAWS = 2500  # for each further peak, a quarter of what a walk gives to a lone one
MOST_NEARBY, NEARBY_WIDTH = 60_000, 2.0  # the second in a peak's widths, since walkers seldom go further
LIKE_DRAWS = 256  # with like predictions, whose scatter is the unit of surprise
SURPRISE, GREAT_SURPRISE = 1.0, 3.0  # in that unit; a tenth of all draws pass the first
TESTED_PER_CLIMB = 12  # a test for a valley costs four calls, and a climb hundreds
VALLEY_PLACES, VALLEY_DEPTH = (0.03, 0.1, 0.3, 0.6), 0.5  # on the way to its peak; a narrow basin ends early
DRAWS_PER_SUSPECT = 10_000  # their climbs then cost about a tenth as much as the draws
SEARCH_PASSES = 4  # over the same draws, since each new peak explains some and so uncovers the next
MUCH_HIGHER = 3.0  # a rise of the best peak after which its surroundings are examined again

# ---- Coordinates and climbs
MARGIN = 0.1  # of the prior's range; it leaves most of the prior unstretched
FIRST_AXIS = 1e-5  # of the prior's spread; below the width of a period's peak, and far above rounding
DIFFERENCE_STEP = 0.5  # of an axis; long enough to step over noise, and short enough for a bend
AXIS_GROWTH, AXIS_SHRINKAGE = 4.0, 100.0  # in one iteration; growth is slow since it acts as a trust region
STRAIGHT_ITERATIONS = 3  # most climbs are nearly over by then, and the others are on a bent ridge
CLIMB_ITERATIONS = 150  # walkers carry on from a climb that needs more
LEAST_GAIN = 0.03  # in ln posterior; a climb that gains less is within a quarter of an axis of the top
LEAST_PROGRESS = 0.005  # of its distance below the best peak; at that pace it would never get there
MARGIN_MOVE = 0.1  # in ln of the gap to a bound; a climb that changes one by less has come to rest there
STALLS = 3  # iterations without gain, after which a climb ends although its axes have not settled
RIDGE_STEPS = 1000  # each way; a longer ridge would need more components than a mixture can afford
SHARED_AXES = 20  # parameters, beyond which a climb borrows the best peak's axes, since its own cost n²/2

# ---- Peaks
SAME_PEAK, SAME_HEIGHT = 1.5, 1.5  # squared distance for each parameter, and ln height: a peak's own bulk
NEGLIGIBLE_PEAK = 20.0  # ln of its mass below the largest; no error of Laplace's method makes that up
NEGLIGIBLE_SHARE = 1e-4  # of the smallest peaks together, left out of the mixture; under one draw's worth
MOST_PEAKS, PEAK_NUMBERS = 5000, 2_000_000  # the second bounds the memory of their shapes
SHOULDERS, SHOULDER_DEPTH = 32, 10.0  # quadratics from the climbs' paths, and ln of their mass below the peak
OVERLAP = 0.05  # share of a peak's draws that another could have made, for the two to be one mode
LIKE_VOLUME = 1.5  # ln of the ratio; climbs to one irregular peak scatter by this, more in many dimensions
COVERED, COVERED_PER_DIMENSION = 10.0, 0.05  # importance weight at a peak that the mixture still reaches
IMAGE_DEPTH = 5.0  # ln of how much lower an image may be and still be worth a climb
SAME_IMAGE = 0.1  # ln of the difference in height, within which an image needs no climb
MAPS_PER_PARAMETER = 30  # candidates for a symmetry, at one call each

# ---- Scans for a signal
LINE_POINTS, BUMPS = 40, 6  # noise has 13 local maxima among so many points, and a smooth curve a few
CLOSE = 0.1  # of the line's spacing; a trend then hides ten times less, and a smooth curve seldom turns there
RIPPLE = 0.005  # of the trend over two spacings, below which a bump may be the noise of an ODE solver
ANCHORS = 10  # for each size of bump measured; the error is then below the step between sizes
PARTNER_DRAWS, PARTNER_LOSS = 24, 0.3  # a partner keeps under this share of its hold on ln L
SETTLING_ITERATIONS = 3  # enough for amplitudes and noise levels to forget the signal
SCAN_PRIOR_SHARE = 0.15  # of a scan's points follow the prior, in case the sizes of the bumps are wrong
SHORTEST_SCAN, SCAN_CLIMBS = 4, 1.5  # points; and the longest, in climbs, of which a trial makes so many
BY_MASS = 0.3  # weight of the peaks' masses, beside their need for witnesses, in where trials start
CROWDED, SPARSE = 0.5, 0.2  # shares of trials that end high, beyond which scans are halved or doubled
SAME_VALUE, SAME_LANDING = 4.0, 4.0  # widths, and ln height, within which a trial has found a peak
SCAN_CALLS = 800_000  # of one round of trials, which bounds what a checkpoint must remember
LEAST_SIGNAL = 1.0  # in ln posterior, above that without a signal; one mixture covers a lower bump anyway
BROAD = 5.0  # bumps that a component must span to stand for the background, which needs no search

# ---- Walks
WALKERS, CHAINS = 256, 4  # a local step is then a batch for hundreds of workers; chains are runs of walkers
FIRST_STEPS = 8  # enough to tell whether the Laplace approximation is good
GROWTH = 0.7  # a new walk is this share of all before it, so that no early walk costs much
GOOD_EFFICIENCY = 0.3  # effective draws for each step, which a new mixture is unlikely to beat
BURN_IN = 0.12  # of a walk; walkers start from draws of the walk before, so little is needed
BRIDGE_OFFSET = 2.5  # ln of how many more independent draws the mixture supplies than the walkers
ESS_AIM, LEAST_EXTENSION = 1.08, 1.15  # the ESS is itself uncertain by about so much
NEARLY = 0.8  # of the goal, by a rough ESS; below this the exact one, which is slow, is not worked out
AFRESH = 0.9  # with more of the posterior in new peaks, the earlier draws are of no use
BADLY_FAR = 0.2  # with more of its draws beyond the mixture, a walk says little about the posterior
SAVED_STEPS = 48  # of each walker; a longer walk is thinned
STEPS_AT_ONCE = 2048  # bounds what a checkpoint must remember
LOCAL_SHARE = 0.2  # of the steps; enough to find where a good mixture ends
SPREADING, BUSY_LOCAL_SHARE = 0.03, 0.5  # with more of the draws in the fringe, walkers explore from there
SHAPED_SHARE = 0.7  # of local steps take a component's shape, and the rest move one coordinate
SMALLEST_STEP = 0.03  # of the usual size, for where a component is far too wide
OUTLIERS, OUTLIER_WEIGHT = 4, 100.0  # proposals that are climbed from after a walk, if they weigh so much
BULK = 0.02  # NaN matters where the mixture's density is above this quantile of its values at the draws
WALK_SHARE = 0.3  # of the search's calls go to walks while it lasts, unless the mixture is poor
STALE = 3  # growth of the calls after which provisional draws are made again, at a small share of the cost
TROUBLE, ANNEALS = 4, 2  # walks that do not settle, after which annealing is tried; a third try is too dear
ANNEALING_DRAWS, ANNEALING_STAGES = 4096, 150
ANNEALING_ESS, ANNEALING_TRIES = 2.5, 4  # effective draws of each walker at a temperature, and walks for that
ANNEALING_KEPT = 0.5  # of the draws' worth at each fall of temperature, as is usual
SCOUTS, SCOUT_STEPS, SCOUT_DRAWS = 128, 12, 256  # a few percent of a short run, and enough to go 4 widths out
SCOUT_CAP = 100.0  # times the fringe's weight; beyond it they roam freely, and are not drawn into a corner
SCOUT_EMPHASIS = 5.0  # a tail goes on beyond where they stop, and usually holds a few times what they weigh
RESCOUT = 3  # growth of a walk after which its fringe shows edges that it did not before

# ---- The mixture
PEAK_SHARE, SHOULDER_SHARE, PRIOR_SHARE = 0.05, 0.05, 0.01  # kept for what the draws may have missed
FIRST_SHARES = (0.6, 0.3, 0.03)  # of the peaks by mass, evened out with the shoulders, and at half width
EARLIER_WEIGHT = 3.0  # of a fit to the user's draws, over those guesses, which cover any change since
SHOULDER_POWER = 0.3  # of their masses, which evens them out, since the small ones reach furthest
WIDER = 1.5  # ln of a copy's width, times the root of the parameters; it then still overlaps the original
WIDER_SHARE = 0.15  # of the proposals test a fitted mixture's edges
PATCHES, PATCH_SHARE = 48, 0.2  # at draws that a fit leaves out; each then gets about one walker's proposals
POOL_POINTS = 12_000  # more would slow the fit and hardly improve it
HEAVIEST = 3.0  # draws that one point may count for, or a stuck walker would get a component to itself
HOLD_OUT = 5  # one walker in so many judges the fits to the others
SMALLEST_FAMILY = 0.08  # a fit that earns a smaller share is not worth evaluating
INFLATION = 1.5  # standard errors by which a variance is raised, since too narrow is worse than too wide
POINTS_TO_FIT = 3  # times the parameters, below which a component keeps its shape
SPLIT_COST = 1.5  # for each number that a split adds; chance gains 0.5, and the best of many cuts more
LEAST_SPLIT_GAIN = 0.03  # for each draw, times the split's depth; less would not repay its time
SPLIT_POINTS, SPLIT_ITERATIONS, CUT_COORDINATES = 1200, 5, 10  # enough to choose a split, not to perfect it
SPLIT_DIMENSIONS = 40  # beyond this no run has the draws to pay for a second covariance
REFITS = 2
PARENTS = 10  # coordinates that are tried as parents in the flow, of those that look likeliest
DRAWS_PER_BUMP, MOST_BUMPS = 200, 7  # a coordinate's density gets one more Gaussian as the draws double
KNOTS = 128  # of the map to normal scores; several for each bump of a coordinate's density
CENTRING_ROUNDS = 8  # each about halves the distance to the fixed point, which may begin at dozens of widths

# ---- The search among exchangeable blocks
PASSES = 20  # of a slot's scans over the cells; each finds a strong signal about 1 time in 3
FAR_ROUGHER = 10  # times the cells of a partner, which the trials of the rougher one then cover as well
EARLY_PASSES = 6  # likewise, and enough to find the next signal nine times in ten
FIRST_ANSWER = 100_000  # calls for which provisional draws may wait on that
NEW_CONTEXT = 7.0  # rise of the best peak that voids the witnesses; a spare block's next bump gains less
BLOCK_ITERATIONS = 30  # of a climb in one block, which seldom needs half as many
STRONG_GAIN = 8.0  # in ln posterior; beyond this the other coordinates shift too far for a walker to follow
SMALL = 3  # times the cost of a climb in one block, below which every trial is climbed in all coordinates
COUPLED = 2.0  # sum of squared correlations at which two blocks act as one; separate signals have under 0.5
COMPANION_SHARE = 0.5  # at most, of the trials that forget a coupled block too; the others are witnesses
REBUILDS = 4  # each escapes a mimicked signal more often than not
EVEN_SHARE = 0.05  # of the trials go to any block, in case the need for them is misjudged
FLANK_CLIMBS = 8  # in a round; they cost as much as trials, and only a few flanks matter
SMALLEST_LANDING = 1e-5  # guessed share of a peak that is worth a component; the guess may be 100 times off
STAKE_DRAWS = 2000  # on which the unseen mass is judged; ten of them hold the least share that matters

# ---- Walks that move one block at a time
SWEEP_SHARE = 0.4  # of the steps; the others cost a tenth as much each, and give ln Z
PIVOT_DRAWS, PIVOT_ITERATIONS = 1024, 5  # the pivots only sort the blocks, so they need not be precise
FIRM_RANGE = 0.3  # of the prior's spread; a block that keeps within it 80% of the time stands for one signal
SAME_PIVOT = 6.0  # widths within which a block is the same signal; a width is two thirds of a deviation
SLOT_POINTS = 4000  # to which a firm slot is fitted; it has few coordinates and few modes
ROUGH_WORTH = 0.5  # of a draw that is close to the one before, or to its start
LAPLACE_NUMBERS = 20_000  # of the whole peaks in a proposal, whose density would otherwise outweigh the rest
BLOCK_PRIOR_SHARE = 0.05  # of a block's proposals; a spare one then leaves a chance peak within a short walk
LOOSENING_MOVES = 24  # most of a spare block's prior is ruled out, so it needs about so many to leave
MOST_MOVES = 3  # redraws of one slot in a sweep; with more, the other slots would hold it back
MATURE_DRAWS, MATURE_STEPS = 3000, 150  # a fit to so many draws, from so many steps, has seen every 1% mode
LONGEST_WALK = 2  # times all before it, after which a fit to its draws is better

# ---- The ridges of a spare block
RIDGES_AFTER = 25  # steps; before that the slots are not yet known
RIDGE_SHARE = 0.02  # of the proposals, at the least; a ridge that holds less is then no obstacle
RIDGE_MOVES, JOINT_SHARE = 5, 0.7  # most moves in a sweep, and the share of them that enter, which is harder
RIDGE_ROUNDS, HELD_STEPS = 3, 10  # each round spreads further along the ridge, and the next walk goes on
TRAINING_SHARE, MOST_HELD_STEPS = 0.07, 80  # of the steps so far; with more, the fit outlasts the calls
FOLLOWING_STEPS = 12  # along a ridge, for each of those moves; it takes a thousand to cross, but few walkers
RIDGE_REACH = 2.5  # in ln odds, for each further move; most walkers deep in a long ridge then take part
WORST_SHARE = 0.1  # of the draws, by weight, among which walkers on ridges are sought
NEGLIGIBLE_RIDGE = 1e-3  # a generous guess at its share, below which it cannot fail the check of coverage

# ---- Counting blocks
MINOR_SIZE = 0.125  # a size that is less probable gets the effort of this, since its ln Z is still reported
MINOR_ESS = 400  # but still the fewest effective draws that can be judged
HINT_DRAWS = 256  # of a new block from its prior, of which some do no harm
BIRTHS, CAPPED_BIRTHS = 16_384, 0.005  # a few percent do no harm, so they are worth about one for each walker
MORE_EVIDENCE = 0.5  # in ln Z; draws that have gained so much have found a part that they lacked

BATCH_NUMBERS = 1_000_000  # coordinates in one batch, which bounds memory
PATH_NUMBERS = 20_000_000  # likewise for the paths of one round of climbs
