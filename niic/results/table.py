"""The table for a paper or a notebook. Names and units stay text; only a label is mathematics."""

import html as markup
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

from niic.results import report
from niic.results.saved_run import SavedRun
from niic.results.summary import Summary
from niic.stats.digits import Interval, interval, rounded

HEADER = ("Parameter", "Unit", "Prior", "Posterior")
CAPTION = "Medians with central 68% credible intervals."

# A brace keeps a bracket or a star from being read as an option of the line break before it.
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "±": r"$\pm$",
    "∞": r"$\infty$",
    "☉": r"$\odot$",
    "⊙": r"$\odot$",
    "⊕": r"$\oplus$",
}
_GREEK_CAPITALS = "ΓΔΘΛΞΠΣΥΦΨΩ"  # LaTeX has no commands for the others, which look like Latin letters


def latex(run: SavedRun, summary: Summary) -> str:
    """Return a tabular environment that needs no package."""
    rows = [" & ".join(row) + r" \\" for row in _rows(run, summary, _latex_text, Interval.math, run.labels)]
    notes = [rf"\multicolumn{{4}}{{l}}{{{_latex_text(note)}}} \\" for note in _notes(summary)]
    head = [r"\begin{tabular}{llll}", r"\hline", " & ".join(HEADER) + r" \\", r"\hline"]
    return "\n".join(
        [
            *head,
            r"\noalign{\smallskip}",
            *(row + "[3pt]" for row in rows),
            r"\hline",
            *notes,
            "\\end{tabular}\n",
        ]
    )


def markdown(run: SavedRun, summary: Summary) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>&$~])", r"\\\1", words)

    rows = [HEADER, ["---"] * len(HEADER), *_rows(run, summary, text, _plain, run.labels)]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([*lines, "", *_notes(summary), ""])


def html(run: SavedRun, summary: Summary, search: str) -> str:
    def row(cells: Any, tag: str) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in cells) + "</tr>"

    rows = [row(cells, "td") for cells in _rows(run, summary, markup.escape, _plain, {})]
    table = f"<table><thead>{row(HEADER, 'th')}</thead><tbody>{''.join(rows)}</tbody></table>" if rows else ""
    converged = [report.CONVERGED] * summary["converged"]
    words = [" ".join(_notes(summary)), *summary["notes"], *converged, *summary["reasons"], search]
    paragraphs = "".join(f"<p>{markup.escape(each)}</p>" for each in words if each)
    # The classes keep a notebook from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{paragraphs}</div>'


def _rows(
    run: SavedRun,
    summary: Summary,
    text: Callable[[str], str],
    estimate: Callable[[Interval], str],
    labels: dict[str, str],
) -> Iterator[list[str]]:
    """Yield the cells. A quantity with several peaks has a row for each, in place of one that suits none."""

    def posterior(entry: dict[str, Any]) -> str:
        if entry["q50"] is None:
            return text("undefined")
        if entry.get("fixed"):
            return text(_number(entry["q50"]))
        return estimate(interval(entry["q16"], entry["q50"], entry["q84"]))

    priors = dict(zip(run.names, map(_prior, run.record["priors"])))

    def rows(cells: list[str], entry: dict[str, Any]) -> Iterator[list[str]]:
        if "peaks" not in entry:
            yield [*cells, posterior(entry)]
            return
        yield [*cells, text(f"{len(entry['peaks'])} peaks, with their weights:")]
        shown = report.heaviest(entry["peaks"])
        for peak in shown:
            yield ["", "", "", posterior(peak) + text(f", {_percent(peak['weight'])}")]
        if len(shown) < len(entry["peaks"]):
            yield ["", "", "", text(f"the others, {_percent(1 - sum(peak['weight'] for peak in shown))}")]

    for name, entry in report.shown(summary).items() if summary["draws"] else ():
        pieces = re.split(r"((?<!\\)\$.+?(?<!\\)\$)", labels[name]) if name in labels else [name]
        title = "".join(piece if k % 2 else text(piece) for k, piece in enumerate(pieces))
        cells = [title, text(run.units.get(name, "")), text(priors.get(name, "derived"))]
        if entry.get("count") and not entry.get("fixed"):
            yield [*cells, text("with these probabilities:")]
            yield from (
                ["", "", "", text(f"{each['count']}: {report.probability(each)}")]
                for each in summary["counts"]
            )
        else:
            yield from rows(cells, entry)
    for k, signal in enumerate(report.telling_signals(summary)):
        yield [text(f"Signal {k}"), "", "", text(f"probability {report.probability(signal)}")]
        for (member, entry), i in zip(signal["parameters"].items(), run.blocks[0]):
            yield from rows(
                [text(member), text(run.units.get(run.names[i], "")), text(priors[run.names[i]])], entry
            )


def _notes(summary: Summary) -> list[str]:
    notes = [CAPTION] if summary["draws"] else []
    if len(summary["modes"]) > 1:
        notes.append(f"The posterior has {len(summary['modes'])} separate modes, which are all included.")
    if (summary["log_evidence"] or {}).get("value") is not None:
        notes.append(f"ln Z = {report.measured(summary['log_evidence']).replace('-', '−')}.")
    return notes + [report.NOT_CONVERGED] * (not summary["converged"])


def _prior(prior: dict[str, Any]) -> str:
    if prior["fixed"]:
        return "fixed"
    kind, lower, upper = prior.get("kind", ""), prior.get("lower"), prior.get("upper")
    width = None if lower is None or upper is None else upper - lower
    ends = "−∞" if lower is None else _number(lower, width)
    ends += ", ∞" if upper is None else f", {_number(upper, width)}"
    if kind in ("uniform", "log-uniform", "integer"):
        return f"{kind.capitalize()}({ends})" + ", periodic" * bool(prior.get("periodic"))
    if kind == "normal":
        shape = f"Normal({_number(prior['mean'], prior['sd'])}, {_number(prior['sd'], prior['sd'])})"
        return shape if lower is None and upper is None else f"{shape} on ({ends})"
    return str(prior.get("distribution", kind))


def _number(value: float, spread: float | None = None) -> str:
    """Write a number as it was typed, unless it was computed, as 2π is."""
    typed = f"{value:.15g}"
    return (typed if len(typed) < 15 else rounded(value, spread and min(spread, abs(value)), 4)).replace(
        "-", "−"
    )


def _percent(weight: float) -> str:
    return f"{weight:.0%}" if weight >= 0.095 else f"{weight:.1%}"


def _plain(found: Interval) -> str:
    return found.text().replace("-", "−")


def _latex_text(words: str) -> str:
    def spelt(character: str) -> str:
        kind, plain = unicodedata.decomposition(character), unicodedata.normalize("NFKC", character)
        if kind.startswith(("<super>", "<sub>")):
            return rf"\text{'super' if 'super' in kind else 'sub'}script{{{_latex_text(plain)}}}"
        if plain in _GREEK_CAPITALS or ("α" <= plain <= "ω" and plain not in "ος"):
            letter = unicodedata.name(plain).split()[-1].lower().replace("lamda", "lambda")
            return f"$\\{letter if plain.islower() else letter.capitalize()}$"
        return _LATEX.get(character, character)

    return re.sub("-(?=-)", "-{}", "".join(map(spelt, words)))  # two hyphens would be set as a dash
