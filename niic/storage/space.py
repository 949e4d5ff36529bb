"""How much room a run's draws will take."""

import os
from pathlib import Path
from shutil import disk_usage

from niic.errors import InputError
from niic.inputs.settings import Settings


def steps(settings: Settings) -> int:
    """Return the steps that the user asks of a run of fixed length."""
    if "max_calls" not in settings.given:
        return settings.n_iter
    return min(settings.n_iter, settings.max_calls // settings.n_beta)


def needed(settings: Settings, n_parm: int, in_memory: bool = False) -> int:
    """Return about how many bytes the chains of a run of fixed length come to."""
    rows = max(steps(settings) - settings.i_save_begin + settings.thin, 0) // settings.thin
    chains = settings.n_beta if settings.save_chains == "all" else settings.beta_values.count(1.0)
    counters = 2 * len(str((steps(settings) + settings.i_save_begin) // 2)) + 4
    binary = in_memory or settings.chain_format == "npy"
    row = 8 * (n_parm + 3) if binary else 20.5 * n_parm + 12 + counters
    return int(rows * (chains * row + 8 * settings.beta_values.count(1.0)))  # the last term is ln L


def in_words(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5 or unit == "TB":
            break
        size /= 1000
    return f"{size:.3g} {unit}" if size < 999.5 else f"{size:,.0f} {unit}"


def check(settings: Settings, n_parm: int, place: Path | None, reused: int = 0) -> None:
    """Refuse draws that cannot fit on the disk of `place`, with `reused` bytes more, or else in memory."""
    # A run that stops by itself has few draws, and nobody knows how far one gets in Max_seconds.
    if not settings.reads("n_iter") or settings.max_seconds is not None:
        return
    size = needed(settings, n_parm, in_memory=place is None)
    ways = ["lower N_iter", "raise Thin or i_save_begin"]
    ways += ["set Save_Chains to cold"] * (settings.save_chains == "all")
    if place is not None:
        room = disk_usage(place).free + reused
        lack = f"the disk that holds {place} has room for {in_words(room)}"
        ways += ["set Chain_Format to npy"] * (settings.chain_format == "text")
        ways.append("choose a results_dir on another disk")
    elif hasattr(os, "sysconf"):
        room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        lack = f"this machine has {in_words(room)} of memory"
        ways.append("give a results_dir")
    else:
        return
    if size > room:
        raise InputError(
            f"The chains would take {in_words(size)}, but {lack}. To make them fit, {', '.join(ways[:-1])}, "
            f"or {ways[-1]}."
        )
