"""Summaries as plain text."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from niic.results.saved_run import FACTS
from niic.results.summary import Summary
from niic.stats.digits import coordinate, interval, quantile, rounded

CONVERGED = "Converged: every check passed. No check can reveal a mode that the sampler never found."
NOT_CONVERGED = "NOT CONVERGED. Do not rely on these figures yet."
WIDTH = 100
MOST_VALUES = 6  # of a whole number, which then fit on a line
MOST_MODES = 8  # that are printed; the JSON has all
MOST_MODE_COLUMNS = 5
CERTAIN = 0.95  # the probability of a signal that one block always stands for
MOST_SIGNALS = 12
MOST_PEAKED = 6  # quantities whose peaks are printed


def short(summary: Summary, search: str) -> str:
    """Return what `niic run` ends with. `search` is a sentence on how deep the search for modes went."""
    return _join(
        _heading(summary, "`niic summary` may find a higher ESS."),
        _estimates(summary, {"ess": "ESS"}, ["q16", "q50", "q84"]),
        _evidence(summary),
        _counts(summary),
        _signals(summary),
        _probabilities(summary),
        _peaks(summary),
        _modes(summary),
        _rates(summary),
        _notes(summary),
        _verdict(summary) + _wrap(search),
    )


def full(summary: Summary, search: str) -> str:
    return _join(
        _heading(summary, "The ESS of all the draws may be higher."),
        _estimates(summary, {"ess_bulk": "bulk ESS", "ess_tail": "tail ESS"}, _LEVELS),
        _evidence(summary) + _best(summary),
        _counts(summary),
        _signals(summary),
        _probabilities(summary),
        _peaks(summary),
        _modes(summary),
        *_mode_tables(summary),
        _rungs(summary),
        _notes(summary),
        _verdict(summary) + _wrap(search),
    )


def grid(summary: Summary) -> str:
    rows = [[name, *_moments(entry, _LEVELS, digits=4)] for name, entry in summary["parameters"].items()]
    cells = " × ".join([str(summary["points"])] * summary["dimensions"])
    refined = ", refined where the mass is" if summary["refinements"] else ""
    return _join(
        [f"A grid of {cells} cells{refined}: {summary['likelihood_calls']:,} likelihood calls."],
        table(["", "mean", "sd", *_level_names(_LEVELS)], rows),
        _evidence(summary) + _best(summary),
        _notes(summary),
        [] if summary["converged"] else _verdict(summary),
    )


def comparison(found: dict[str, Any]) -> str:
    rows = [
        [
            model["name"],
            measured(model["log_evidence"]),
            measured(model["log_bayes_factor"]),
            _probability(model["probability"]),
            "converged" if model["converged"] else "NOT CONVERGED",
        ]
        for model in found["models"]
    ]
    return _join(
        table(["", "ln Z", "ln Bayes factor", "probability", ""], rows),
        _notes(found),
        _wrap(found["conclusion"]) + _bullets(found["reasons"]),
    )


def figures(ess: float | None) -> int:
    """Return how many figures of a standard deviation this many effective draws can vouch for."""
    return 3 if (ess or 0) >= 1000 else 2


def measured(estimate: dict[str, Any] | None) -> str:
    if not estimate or estimate["value"] is None:
        return "-"
    value, error = estimate["value"], estimate["error"]
    if error is None:
        return f"{value:.2f}"
    if error < 1e-4:
        return f"{value:z.4f}"
    return f"{rounded(value, error)} ± {rounded(error, error)}"


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(len(row[i]) for row in (header, *rows)) for i in range(len(header))]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in (header, *rows)
    ]


_LEVELS = ("q2.5", "q16", "q50", "q84", "q97.5")


def _probability(estimate: dict[str, Any] | None) -> str:
    return f"{estimate['value']:.1e}" if estimate and 0 < estimate["value"] < 1e-3 else measured(estimate)


def _level_names(levels: Sequence[str]) -> list[str]:
    return ["median" if level == "q50" else f"{level[1:]}%" for level in levels]


def _join(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _wrap(text: str, first: str = "", rest: str = "") -> list[str]:
    # Equations and options are kept on one line.
    lines = textwrap.wrap(
        text.replace(" = ", "\0=\0"),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )
    return [line.replace("\0", " ") for line in lines]


def _bullets(items: list[str]) -> list[str]:
    return [line for item in items for line in _wrap(item, "- ", "  ")]


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _heading(summary: Summary, about_thinning: str) -> list[str]:
    status = summary["status"] or "run"
    if summary["status"] == "stopped" and summary["stopped_by"]:
        status += f" by {summary['stopped_by']}"
    chains = "1 chain" if summary["chains"] == 1 else f"{summary['chains']} chains"
    line = f"{summary['algorithm']}{', ' if summary['status'] else ' '}{status}: "
    kind = "provisional draws" if summary["provisional"] else "draws"
    line += f"{summary['draws']:,} {kind} from {chains} at β = 1" if summary["draws"] else "no draws"
    if summary["likelihood_calls"] is not None:
        line += f", {summary['likelihood_calls']:,} likelihood calls"
    if summary["draws_read"] == summary["draws"]:
        return [f"{line}."]
    return [
        f"{line}.",
        f"The figures are from {summary['draws_read']:,} evenly spaced draws. {about_thinning}",
    ]


def _moments(entry: dict[str, Any], levels: Sequence[str], digits: int) -> list[str]:
    if entry.get("fixed"):
        return [rounded(entry["mean"], None), "fixed", *[""] * len(levels)]
    moments = [rounded(entry[key], entry["sd"], digits) for key in ("mean", "sd")]
    if "probabilities" in entry:
        return moments + [str(entry[key]) for key in levels]
    return moments + [quantile(entry[key], entry, digits) for key in levels]


def _estimates(summary: Summary, sizes: dict[str, str], levels: Sequence[str]) -> list[str]:
    if not summary["draws"]:
        return []
    rows = []
    for name, entry in shown(summary).items():
        checks = [_number(entry[key] and int(entry[key]), ",") for key in sizes]
        checks.append("stuck" if entry["stuck"] else _number(entry["rhat"], ".3f"))
        cells = _moments(entry, levels, figures(entry["ess"]))
        rows.append(
            [
                name + " *" * ("peaks" in entry),
                *cells,
                *([""] * len(checks) if entry.get("fixed") else checks),
            ]
        )
    lines = table(["", "mean", "sd", *_level_names(levels), *sizes.values(), "R-hat"], rows)
    if summary["derived"]:
        lines.insert(len(lines) - len(summary["derived"]), "Derived:")
    if many_peaked(summary):
        lines.append("* It has several peaks, so these figures describe none of them, and may lie in a gap.")
    return lines


def _probabilities(summary: Summary) -> list[str]:
    lines = []
    for name, entry in shown(summary).items():
        found: dict[str, Any] = {} if entry.get("count") else entry.get("probabilities", {})
        likeliest = sorted(sorted(found, key=found.__getitem__, reverse=True)[:MOST_VALUES], key=int)
        listed = [f"{value}:\0{found[value]:.3g}" for value in likeliest]
        if len(found) > MOST_VALUES:
            listed.append(f"others:\0{1 - sum(found[value] for value in likeliest):.3g}")
        lines += _wrap(f"{name}  {', '.join(listed)}", "  ", "    ") if found else []
    return ["Probabilities of whole numbers:", *lines] if lines else []


def shown(summary: Summary) -> dict[str, dict[str, Any]]:
    """Return the quantities that have a row of their own. Blocks that are not always in use have none."""
    return {
        name: entry
        for name, entry in (summary["parameters"] | summary["derived"]).items()
        if not entry.get("idle")
    }


def probability(entry: dict[str, Any]) -> str:
    return _probability(
        {"value": entry["probability"], "error": entry["error"]} if entry["probability"] is not None else None
    )


def _counts(summary: Summary) -> list[str]:
    rows = [
        [str(each["count"]), probability(each), measured(each["log_evidence"])]
        for each in summary["counts"] or ()
    ]
    name = next((name for name, entry in summary["parameters"].items() if entry.get("count")), "")
    return table([name, "probability", "ln Z"], rows) if len(rows) > 1 else []


def telling_signals(summary: Summary) -> list[dict[str, Any]]:
    """Return the signals, unless they are only the sorted blocks over again."""
    signals = summary["signals"] or []
    sure = [each for each in signals if each["probability"] > CERTAIN]
    return signals if len(summary["counts"] or ()) > 1 or len(sure) < summary["blocks"] else []


def _signals(summary: Summary) -> list[str]:
    if not (signals := telling_signals(summary)):
        return []
    listed = sorted(sorted(range(len(signals)), key=lambda k: -signals[k]["probability"])[:MOST_SIGNALS])
    rows, combs = [], []
    for k in listed:
        entries = signals[k]["parameters"]
        cells = [
            interval(e["q16"], e["q50"], e["q84"]).text() + " *" * ("peaks" in e) for e in entries.values()
        ]
        rows.append([str(k), probability(signals[k]), *cells])
        combs += [
            _peak_table(f"* {name} of signal {k}", e["peaks"]) for name, e in entries.items() if "peaks" in e
        ]
    lines = ["Signals, with their medians and 68% intervals:", *table(["", "probability", *entries], rows)]
    lines += [f"`niic summary --json` lists {len(signals) - len(listed)} less likely ones."] * (
        len(signals) > len(listed)
    )
    return lines + [line for comb in combs[:MOST_PEAKED] for line in comb]


def _peak_table(name: str, peaks: list[dict[str, Any]]) -> list[str]:
    rows = [[interval(p["q16"], p["q50"], p["q84"]).text(), _weight(p)] for p in heaviest(peaks)]
    lines = table(["median (68%)", "weight"], rows) + _rest(peaks)
    return ["", f"{name} has {len(peaks)} peaks:", *(f"  {line}" for line in lines)]


def _evidence(summary: Summary) -> list[str]:
    evidence = summary["log_evidence"]
    if not evidence or evidence["value"] is None:
        return []
    return [f"ln Z = {measured(evidence)}" + ("" if summary["converged"] else " (provisional)")]


def _coordinate(summary: Summary, name: str, value: float) -> str:
    # The spread of all the draws says nothing of how narrow one mode is.
    entries = [summary["parameters"][name], *(mode["parameters"][name] for mode in summary.get("modes", ()))]
    spread = min((entry["sd"] for entry in entries if entry["sd"]), default=None)
    exact = entries[0].get("fixed") or float(value).is_integer()
    return rounded(value, None) if exact else coordinate(value, spread)


def _best(summary: Summary) -> list[str]:
    best = summary["best"]
    if not best:
        return []
    if best["log_likelihood"] is None:
        height = f"ln prior + ln L = {_number(best.get('log_posterior'), '.3f')}"
    else:
        height = f"ln L = {best['log_likelihood']:z.3f}"
    used = [name for name in best["point"] if not summary["parameters"][name].get("idle")]
    point = ", ".join(
        f"{name} = {_coordinate(summary, name, x)}" for name, x in best["point"].items() if name in used
    )
    return _wrap(f"Best point, {height}: {point}", rest="  ")


def many_peaked(summary: Summary) -> dict[str, list[dict[str, Any]]]:
    return {name: entry["peaks"] for name, entry in shown(summary).items() if "peaks" in entry}


def heaviest(peaks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(peaks, key=lambda peak: -peak["weight"])[:MOST_MODES]


def _weight(part: dict[str, Any]) -> str:
    return measured({"value": part["weight"], "error": part["error"]})


def _rest(parts: list[dict[str, Any]]) -> list[str]:
    if len(parts) <= MOST_MODES:
        return []
    share = 1 - sum(part["weight"] for part in heaviest(parts))
    return [f"The weight of {len(parts) - MOST_MODES} more is {share:.3f}."]


def _peaks(summary: Summary) -> list[str]:
    found, lines = many_peaked(summary), []
    # The most widely parted come first, since they are the likeliest cause of the others.
    for name in sorted(found, key=lambda name: -_parting(found[name]))[:MOST_PEAKED]:
        lines += _peak_table(name, found[name])
    if len(found) > MOST_PEAKED:
        lines.append("`niic summary --json` lists the peaks of the other quantities.")
    return lines[1:]


def _parting(entries: list[dict[str, Any]], weights: list[float] | None = None) -> float:
    """Return how far apart these distributions lie, in units of their own widths."""
    weights = weights or [entry["weight"] for entry in entries]
    centre = sum(weight * entry["q50"] for weight, entry in zip(weights, entries))
    apart = sum(weight * abs(entry["q50"] - centre) for weight, entry in zip(weights, entries))
    wide = sum(weight * (entry["q84"] - entry["q16"]) for weight, entry in zip(weights, entries))
    return apart / wide if wide else math.inf if apart else 0.0


def _modes(summary: Summary) -> list[str]:
    modes = summary["modes"]
    if len(modes) < 2:
        return []
    names = [
        name for name, entry in summary["parameters"].items() if not (entry.get("fixed") or entry.get("idle"))
    ]
    weights = [mode["weight"] for mode in modes]
    parting = {name: _parting([mode["parameters"][name] for mode in modes], weights) for name in names}
    columns = sorted(names, key=lambda name: -parting[name])[:MOST_MODE_COLUMNS]
    columns = (
        [name for name in names if name in columns and parting[name] >= parting[columns[0]] / 20]
        if len(columns) < len(names)
        else names
    )
    rows = []
    for k, mode in enumerate(modes[:MOST_MODES]):
        medians = [quantile(mode["parameters"][name]["q50"], mode["parameters"][name]) for name in columns]
        rows.append([str(k), _weight(mode), *medians])
    which = "their medians" if columns == names else "the medians in which they differ most"
    lines = [f"{len(modes)} separate modes, with {which}:", *table(["mode", "weight", *columns], rows)]
    doubt = ["Until the run has converged, a mode may be only a place where a chain lingered."]
    return lines + _rest(modes) + doubt * (not summary["converged"])


def _mode_tables(summary: Summary) -> list[list[str]]:
    tables = []
    for k, mode in enumerate(summary["modes"][:MOST_MODES] if len(summary["modes"]) > 1 else ()):
        entries = mode["parameters"] | mode["derived"]
        varying = [
            name for name in entries if name in shown(summary) and not shown(summary)[name].get("fixed")
        ]
        rows = [[name, *_moments(entries[name], _LEVELS, 2)] for name in varying]
        tables.append(
            [
                f"Mode {k}, of weight {_weight(mode)}:",
                *table(["", "mean", "sd", *_level_names(_LEVELS)], rows),
            ]
        )
    return tables


def _round_trips(summary: Summary) -> list[str]:
    if summary["round_trips"] is None or len(set(summary["ladder"] or ())) < 2:
        return []
    return [f"Round trips: {summary['round_trips']:,}"]


def _rung(summary: Summary) -> str:
    return "rung" if FACTS[summary["algorithm"]].independent_chains and summary["ladder"] else "chain"


def _rates(summary: Summary) -> list[str]:
    lines = []
    for title, key in ((f"Acceptance by {_rung(summary)}", "acceptance"), ("Swap rates", "swap_rates")):
        if any(rate is not None for rate in summary[key] or ()):
            lines += _wrap(f"{title}: {' '.join(_number(rate, '.2f') for rate in summary[key])}", rest="  ")
    return lines + _round_trips(summary)


def _rungs(summary: Summary) -> list[str]:
    betas = summary["ladder"] or []
    columns = {"β": [f"{beta:.4g}" for beta in betas]}
    for title, key in (("acceptance", "acceptance"), ("swaps with next", "swap_rates")):
        if any(rate is not None for rate in summary[key] or ()):
            columns[title] = [_number(rate, ".3f") for rate in summary[key]] + [""] * len(betas)
    rows = [[str(k), *cells] for k, cells in enumerate(zip(*columns.values()))]
    return (table([_rung(summary), *columns], rows) if rows else []) + _round_trips(summary)


def _notes(summary: Summary) -> list[str]:
    return [line for note in summary["notes"] for line in _wrap(note, rest="  ")]


def _verdict(summary: Summary) -> list[str]:
    if summary["converged"]:
        return [CONVERGED]
    return [NOT_CONVERGED, *_bullets(summary["reasons"])]
