"""Everything that is said about a run, as a dictionary that is fit for JSON."""

import math
from typing import Any, NamedTuple

import numpy as np

from niic.results import blocks, modes, verdict
from niic.results.posterior import Posterior
from niic.results.saved_run import SavedRun
from niic.results.selection import SUBSET_PER_CHAIN, Draws, Selection, thinned
from niic.state import Matrix
from niic.stats.convergence import FEWEST_DRAWS, are_whole, autocorrelation_time, mixing
from niic.stats.digits import QUANTILES
from niic.stats.ensemble import ensemble, trapped_in_ladder
from niic.stats.estimates import estimates
from niic.stats.labels import Period, circular_mean, unwrap
from niic.storage.reading import ACCEPTED, LOG_POSTERIOR, Chain, TextChain

Summary = dict[str, Any]

NOTABLE_COUNT = 0.1  # probability of the largest count, above which the next may matter to the answer
UNKNOWN = dict.fromkeys(["mean", "sd", *QUANTILES, "ess", "ess_bulk", "ess_tail", "rhat"]) | {"stuck": False}
FEWEST_STEPS = 10  # of the chain file's last digit in a standard deviation: quantiles are then good to 0.05


class Judgement(NamedTuple):
    reasons: list[str]  # the failed checks
    parameters: dict[str, dict[str, Any]]  # the figures that were checked


def judge(posterior: Posterior) -> Judgement:
    """Check the same subset of the draws whatever is to be printed, so that a run has one verdict."""
    run, selection = posterior.run, posterior.selection
    judged = _parameters(run, selection.subset)
    if "part" in run.record:
        return Judgement(run.record["part"]["reasons"], judged)
    # Reading the hot chains takes time, so it is left to runs that pass every other check.
    if not (run.facts.independent_chains or verdict.reasons(run, selection, judged)):
        if (hot := run.hot()) is None:
            return Judgement([verdict.HOT_CHAINS_GONE], judged)
        for i in _trapped_in_ladder(run, hot, selection):
            judged[run.names[i]]["trapped"] = True
    return Judgement(verdict.reasons(run, selection, judged), judged)


def summarise(posterior: Posterior, judgement: Judgement, draws: Draws, tau: bool) -> Summary:
    """Describe the run from `draws`, some or all of the kept rows; with autocorrelation times if `tau`."""
    run, selection, report = posterior.run, posterior.selection, posterior.run.report
    reasons, judged = judgement
    parameters = plain(judged) if draws.index == selection.subset.index else _parameters(run, draws)
    for name, entry in judged.items():
        parameters[name] |= {flag: entry[flag] for flag in ("trapped", "rounded") if flag in entry}
    for i in run.idle:
        parameters[run.names[i]]["idle"] = True
    if run.count is not None:
        parameters[run.names[run.count]]["count"] = True
    if tau and draws.count:
        thetas = run.sorted(draws.thetas)
        for i in run.free:
            time = autocorrelation_time(unwrap(thetas[:, :, i], run.periods[i]))
            parameters[run.names[i]] |= {"tau": time.tau * draws.index.step, "tau_reliable": time.reliable}
    derived = {name: _derived(series) for name, series in posterior.derived_series().items()}
    for name, peaks in modes.peaks(posterior, draws).items():
        (parameters | derived)[name]["peaks"] = peaks
    nan_point, search = report.get("nan_point"), report.get("search") or None
    counts = blocks.counts(posterior, draws)
    summary = {
        "algorithm": run.record["algorithm"],
        "status": run.record["status"],
        "stopped_by": run.record.get("stopped_by"),
        "converged": not reasons,
        "provisional": bool(report.get("provisional")),
        "reasons": reasons,
        "notes": _notes(run, selection, parameters, derived, counts),
        "draws": len(selection.kept) * len(run.chains),
        "draws_read": draws.count,
        "discarded": selection.kept.start * len(run.chains),
        "chains": len(run.chains),
        "likelihood_calls": report.get("likelihood_calls"),
        "nan_calls": report.get("nan_calls"),
        "nan_point": nan_point and dict(zip(run.names, nan_point)),
        "round_trips": report.get("round_trips"),
        "ladder": report.get("ladder"),
        "acceptance": report.get("acceptance"),
        "swap_rates": report.get("swap_rates"),
        "log_evidence": report.get("log_evidence"),
        "search": search and {key: search.get(key) for key in ("level", "smallest_basin", "unseen_mass")},
        "best": _best(run, draws),
        "blocks": sum(block[0] not in run.idle for block in run.blocks),
        "counts": counts,
        "signals": blocks.signals(posterior, draws),
        "modes": modes.describe(posterior, draws),
        "parameters": parameters,
        "derived": derived,
    }
    return dict(plain(summary))


def plain(value: Any) -> Any:
    """Return `value` in Python's own types, with None for NaN and infinity."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def constant(value: float | None) -> dict[str, Any]:
    return dict.fromkeys(["mean", *QUANTILES], value) | {"sd": 0.0, "fixed": True}


def nan_note(calls: int, names: list[str], theta: Any) -> str:
    point = ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, theta))
    return f"The model returned NaN in {calls:,} calls, which count as zero probability; once at {point}."


def _parameters(run: SavedRun, draws: Draws) -> dict[str, dict[str, Any]]:
    thetas = run.sorted(draws.thetas)
    parameters = plain({name: _parameter(run, i, thetas[:, :, i]) for i, name in enumerate(run.names)})
    # A chain that accepts no move has no spread for another reason.
    if draws.count and isinstance(run.chains[0], TextChain) and np.ptp(draws.rows[0, :, ACCEPTED]):
        for i in run.free:
            entry = parameters[run.names[i]]
            if _is_rounded_away(entry["sd"], entry["q50"]) and not _is_discrete(run, i, thetas[:, :, i]):
                entry["rounded"] = True
    return dict(parameters)


def _parameter(run: SavedRun, i: int, series: Matrix) -> dict[str, Any]:
    if i not in run.free:
        return UNKNOWN | constant(series[0, 0] if series.size else run.record["priors"][i].get("lower"))
    period = run.periods[i]
    entry = _describe(series, period, _is_discrete(run, i, series))
    if run.may_be_discrete[i] and series.size and are_whole(series):
        values, counts = np.unique(series.astype(np.int64), return_counts=True)
        entry |= {level: round(entry[level]) for level in QUANTILES}
        entry["probabilities"] = dict(zip(map(str, values), counts / series.size))
    swapping = (
        not run.facts.independent_chains and len(series) > 1 and run.record["settings"].get("n_swap") != 0
    )
    if swapping and entry["ess"] and entry["sd"]:
        together = ensemble(unwrap(series, period))
        entry["trapped"] = together.trapped
        if together.ess < entry["ess_bulk"] / 2:  # beyond the noise of the two estimates
            entry |= {"ess_bulk": together.ess, "ess": min(together.ess, entry["ess"])}
    return entry | ({"periodic": period} if period else {})


def _is_discrete(run: SavedRun, i: int, series: Matrix) -> bool:
    return run.may_be_discrete[i] and (are_whole(series) or not np.ptp(series))


def _is_rounded_away(sd: float | None, median: float | None) -> bool:
    """Say whether the last digit of %.12e is coarse beside this spread."""
    if sd is None or not median:
        return False
    return sd < FEWEST_STEPS * 10.0 ** (math.floor(math.log10(abs(median))) - 12)


def _trapped_in_ladder(run: SavedRun, hot: list[Chain], selection: Selection) -> list[int]:
    """Return the parameters in which even the hot chains seldom move between the posterior's regions."""
    cold = len(run.chains)
    if not hot or min(chain.size for chain in hot) < selection.kept.stop:
        return []
    rows = thinned(selection.kept, SUBSET_PER_CHAIN)
    thetas = np.array([chain.take(rows)[:, :LOG_POSTERIOR] for chain in (*run.chains, *hot)])
    thetas = run.sorted(thetas)

    def trapped(series: Matrix, period: Period) -> bool:
        series = unwrap(series, period, circular_mean(series[:cold], period) if period else None)
        return trapped_in_ladder(series[:cold], series[cold:])

    varying = [i for i in run.free if np.ptp(thetas[:cold, :, i]) or not run.may_be_discrete[i]]
    return [i for i in varying if trapped(thetas[:, :, i], run.periods[i])]


def _derived(series: Matrix) -> dict[str, Any]:
    finite = series[np.isfinite(series)]
    if finite.size < series.size:  # the gaps leave no chains to diagnose
        return UNKNOWN | estimates(finite) | {"undefined": series.size - finite.size}
    return UNKNOWN | constant(finite[0]) if finite.size and not np.ptp(finite) else _describe(series)


def _describe(series: Matrix, period: Period = None, discrete: bool = False) -> dict[str, Any]:
    entry = UNKNOWN | estimates(series.ravel(), period)
    series = unwrap(series, period, entry["mean"])
    if series.shape[1] >= FEWEST_DRAWS:
        bulk, tail, rhat, stuck = mixing(series, discrete)
        entry |= {"ess": min(bulk, tail), "ess_bulk": bulk, "ess_tail": tail, "rhat": rhat, "stuck": stuck}
    return entry


def _named(run: SavedRun, theta: Any) -> dict[str, float]:
    return dict(zip(run.names, run.sorted(np.asarray(theta, dtype=float))))


def _best(run: SavedRun, draws: Draws) -> dict[str, Any] | None:
    outdated = run.record["status"] == "running" and draws.count
    if (best := run.report.get("best")) and not outdated:
        return {"log_likelihood": best["log_likelihood"], "point": _named(run, best["point"])}
    if not draws.count:
        return None
    # Chain files hold only the sum of ln prior and ln L.
    rows = draws.rows.reshape(draws.count, -1)
    row = rows[rows[:, LOG_POSTERIOR].argmax()]
    return {
        "log_likelihood": None,
        "log_posterior": row[LOG_POSTERIOR],
        "point": _named(run, row[:LOG_POSTERIOR]),
    }


def _notes(
    run: SavedRun,
    selection: Selection,
    parameters: dict[str, Any],
    derived: dict[str, Any],
    counts: list[dict[str, Any]] | None,
) -> list[str]:
    report = run.report
    notes = [*(report.get("notes") or ()), *selection.notes]
    if run.record["status"] == "running":
        notes.append("Counts of calls, rates and round trips date from the last checkpoint.")
    if report.get("nan_calls"):
        notes.append(nan_note(report["nan_calls"], run.names, report["nan_point"]))
    if run.count is not None and run.record["priors"][run.count]["fixed"] is False:
        notes.append("In Python, `given(k)` has the draws with k blocks, and their summary and figures.")
        if counts and (share := counts[-1]["probability"] or 0.0) > NOTABLE_COUNT:
            notes.append(
                f"The prior ends at {run.names[run.count]} = {counts[-1]['count']}, which has {share:.0%} of "
                "the probability. A larger number might have as much."
            )
    elif len(firsts := [run.names[block[0]] for block in run.blocks if block[0] not in run.idle]) > 1:
        notes.append(f"Exchangeable blocks are sorted so that {' < '.join(firsts)}.")
    if angles := [
        name for name, entry in parameters.items() if entry.get("periodic") and not entry.get("idle")
    ]:
        notes.append(f"Statistics of {verdict.listing(angles)} are circular: taken about the mean direction.")
    if undefined := {name: entry["undefined"] for name, entry in derived.items() if entry.get("undefined")}:
        where = verdict.listing([f"{name} at {count:,} draws" for name, count in undefined.items()])
        notes.append(f"`derived` gave NaN or infinity for {where}. The figures are from the other draws.")
    if not run.facts.independent_chains and set(report.get("ladder") or ()) == {1.0}:
        notes.append("Every chain has β = 1. Without hot chains, a mode far from the start can go unseen.")
    return notes
