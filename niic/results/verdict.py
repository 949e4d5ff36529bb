"""Why a run should not be believed yet, in words, with what to do about it."""

import itertools
import math
from typing import Any

from niic.errors import option
from niic.results.saved_run import SavedRun
from niic.results.selection import Selection
from niic.stats.convergence import FEWEST_DRAWS, RHAT_LIMIT

FEWEST_ROUND_TRIPS = 5
WEAK_LINK = 0.01  # a swap rate that counts as a break, unless many round trips get past it
MANY_ROUND_TRIPS = 50
HOT_CHAINS_GONE = (
    "The draws pass every check but the last, which needs the hot chains, and those have since been replaced "
    "or deleted. Read the verdict before that, or give each run a results_dir of its own."
)


def reasons(run: SavedRun, selection: Selection, parameters: dict[str, dict[str, Any]]) -> list[str]:
    """Return the failed checks; none means converged."""
    found = [*_status(run), *run.record.get("reasons", ())]
    own = list(run.report.get("reasons") or ())
    if not selection.kept:
        return (
            [*found, *own]
            if own and run.facts.stops_itself
            else [*found, f"No draws were saved. {_go_on(run)}"]
        )
    if run.report.get("provisional"):
        early = (
            "The draws and ln Z are provisional: they are the best so far, from before the final sampling."
        )
        return [*found, early, *own] if own else [*found, f"{early} {_go_on(run)}"]
    if selection.tuning > selection.kept.start:
        found.append(
            "Every draw was made while the sampler was still being tuned, so none is sure to follow the "
            "posterior. Let the run go on well past N_stoptune and N_stopTuneLadder."
        )
    mixing = _mixing(run, selection, parameters)
    if run.facts.stops_itself:
        # The algorithm's reasons already cover ESS and R-hat, if it stopped short of them.
        return found + (own or mixing)
    if mixing and 0 < selection.tuning <= selection.kept.start and selection.tuning > len(selection.kept):
        found.append(
            f"Tuning went on until iteration {run.report['tuning_end']:,}, which leaves only "
            f"{len(selection.kept):,} draws. End it before i_save_begin: lower N_begintune, N_stoptune and "
            "N_stopTuneLadder."
        )
    return found + mixing + _ladder(run) + own


def listing(names: list[str]) -> str:
    if len(names) > 5:
        return f"{', '.join(names[:4])} and {len(names) - 4} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _go_on(run: SavedRun) -> str:
    if not run.record["settings"]:
        return "Run again with a larger N_iter."
    if run.record["status"] == "running" and not run.record.get("killed"):
        return "Let it run on."
    if run.facts.stops_itself or run.record["status"] != "finished":
        return f"Continue the run with {option('resume')}."
    return f"Raise N_iter and continue with {option('resume')}."


def _status(run: SavedRun) -> list[str]:
    if run.record.get("killed"):
        return [f"The run was killed before it ended. Continue it with {option('resume')}."]
    if run.record["status"] == "running":
        return ["The run is still in progress. Wait for it to end."]
    if run.record["status"] == "failed":
        return ["The run failed. Mend the cause that it reported, and run it again."]
    return []


def _mixing(run: SavedRun, selection: Selection, parameters: dict[str, dict[str, Any]]) -> list[str]:
    if len(selection.kept) < FEWEST_DRAWS:
        return [f"Too few draws to judge: {len(selection.kept)} in a chain. {_go_on(run)}"]
    found = []
    free = {name: entry for name, entry in parameters.items() if not entry.get("fixed")}
    if rounded := [name for name, entry in free.items() if entry.get("rounded")]:
        found.append(
            f"The 13 digits of a text chain file are too few for the spread of {listing(rounded)}. "
            "Run again with Chain_Format npy, or sample the offset from a nearby value."
        )
    if stuck := [name for name, entry in free.items() if entry["stuck"]]:
        found.append(
            f"A chain is stuck: {listing(stuck)} never moved. The steps are probably far too wide, or the "
            "likelihood is zero nearly everywhere. "
            + ("Check the model." if run.facts.stops_itself else "Tune for longer, or lower init_gp_ratio.")
        )
    moving = {name: entry for name, entry in free.items() if not entry["stuck"]}
    if trapped := [name for name, entry in moving.items() if entry.get("trapped")]:
        found.append(
            f"The chains only trade places: in {listing(trapped)} a state seldom or never leaves its region, "
            "so the regions' weights are left to chance. Add hotter chains to Beta_Values, run longer, or "
            "use Algorithm auto."
        )
    goal = run.target_ess
    ess = {name: entry["ess"] or 0.0 for name, entry in moving.items()}
    if few := sorted((name for name in ess if not ess[name] >= goal), key=ess.__getitem__):
        least = ess[few[0]]
        times = float(f"{goal / least:.2g}") if least else 0.0
        longer = f" That takes at least {times:,.10g} times as many draws." if times > 1 else ""
        found.append(
            f"Too few effective draws of {listing(few)}: {int(least):,} at worst, where {goal:,} are needed."
            f"{longer} {_go_on(run)}"
        )
    rhat = {name: entry["rhat"] or math.inf for name, entry in moving.items()}
    if apart := sorted((name for name in rhat if not rhat[name] < RHAT_LIMIT), key=lambda name: -rhat[name]):
        parts = "The chains" if len(run.chains) > 1 else "The two halves of the chain"
        found.append(
            f"{parts} disagree on {listing(apart)}: R-hat is {rhat[apart[0]]:.3f} at worst, and must be "
            f"under {RHAT_LIMIT}. Run longer; if that does not help, there are modes that are seldom left."
        )
    return found


def _ladder(run: SavedRun) -> list[str]:
    betas, trips = run.report.get("ladder") or [], run.report.get("round_trips")
    if len(set(betas)) < 2 or trips is None or trips >= MANY_ROUND_TRIPS:
        return []
    if run.record["status"] == "running":  # the counts are older than the draws
        return []
    if run.record["settings"].get("n_swap") == 0:
        return [
            "The ladder is broken: with N_swap = 0 the hot chains cannot help the β = 1 chain to find modes. "
            "Set N_swap to 1 or more, or N_beta to 1 if plain Metropolis is what you want."
        ]
    pairs = zip(run.report.get("swap_rates") or (), itertools.pairwise(betas))
    rate, pair = min(((rate, pair) for rate, pair in pairs if rate is not None), default=(1.0, (1.0, 1.0)))
    if rate < WEAK_LINK:
        return [
            f"The ladder is broken: {rate:.1%} of swaps between β = {pair[0]:.3g} and β = {pair[1]:.3g} "
            "succeed, so the β = 1 chain may have missed modes. Add values between the two to Beta_Values."
        ]
    if trips < FEWEST_ROUND_TRIPS:
        return [
            f"Too few round trips between the hottest chain and the coldest ({trips}), so modes may be "
            "missing or wrongly weighted. Run longer, or raise N_swap."
        ]
    return []
