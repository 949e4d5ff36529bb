"""Every key, with its default and its checks."""

# `_key`, `_classic` and `_auto` return dataclass fields.
# ruff: noqa: RUF009

import dataclasses
import difflib
import functools
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

from niic.errors import InputError
from niic.inputs import values
from niic.inputs.values import choice, list_of, optional, real, switch, whole
from niic.limits import MAX_CHAINS, MAX_COUNT, MAX_PARAMETERS

STACK, TUNING_STACKS = 500, 40  # by default classic tunes after each of so many stacks of this length
HOTTEST = 1e-3
SEARCHES = ("quick", "normal", "deep")  # in rising order

_POSITIVE = real(0.0, strict=True)
_FRACTION = real(0.0, 1.0)
_FINITE = real(-math.inf)


class Entry(NamedTuple):
    """A key as the user gave it."""

    key: str
    value: Any
    place: str = ""  # such as "input.ini, line 3"

    def refusal(self, reason: str) -> InputError:
        value = str(self.value)
        shown = value if len(value) <= 80 else value[:77] + "..."
        shown = shown if shown.isprintable() and shown else repr(shown)
        return InputError(f"{self.place}{': ' if self.place else ''}{self.key} = {shown} {reason}")

    def parsed(self, parse: values.Parser) -> Any:
        try:
            return parse(self.value)
        except ValueError as error:
            raise self.refusal(f"{error}.") from None


def _key(spelling: str, parse: values.Parser, default: Any = None, only: str | None = None) -> Any:
    """Declare a key. `only` names the algorithm that reads it, unless all do."""
    return field(default=default, metadata={"spelling": spelling, "parse": parse, "only": only})


_classic = functools.partial(_key, only="classic")
_auto = functools.partial(_key, only="auto")


@dataclass(frozen=True)
class Settings:
    """The checked settings of a run, with every default resolved."""

    algorithm: str = _key("Algorithm", choice("classic", "auto"), "classic")
    init_rand_seed: int = _key("init_rand_seed", whole(-(2**63), 2**63 - 1), 0)
    n_parm: int | None = _key("N_parm", whole(1, MAX_PARAMETERS))
    target_ess: int = _auto("Target_ESS", whole(1), 2000)
    search: str = _auto("Search", choice(*SEARCHES), "normal")
    start: Path | None = _auto("Start", values.path)
    on_error: str = _key("On_error", choice("stop", "reject"), "stop")
    max_calls: int = _key("Max_calls", lambda value: optional(whole(1))(value) or MAX_COUNT, 10**9)
    max_seconds: float | None = _key("Max_seconds", optional(_POSITIVE))
    checkpoint_seconds: float = _key("Checkpoint_seconds", real(0.0), 60.0)

    n_iter: int = _classic("N_iter", whole(1), 200_000)
    n_beta: int = _classic("N_beta", whole(1, MAX_CHAINS))
    beta_values: tuple[float, ...] = _classic("Beta_Values", list_of(_FRACTION))
    n_iter_a_stack: int = _classic("n_iter_a_stack", whole(1))
    n_iter_a_batch_base: int = _classic("n_iter_a_batch_base", whole(1), 20)
    n_iter_a_batch_rand: int = _classic("n_iter_a_batch_rand", whole(0))
    n_swap: int = _classic("N_swap", whole(0, 10**6))
    swapmode: int = _classic("Swapmode", whole(0, 1), 0)
    i_save_begin: int = _classic("i_save_begin", whole(0))
    thin: int = _classic("Thin", whole(1), 1)

    tune_ladder: bool = _classic("Tune_Ladder", switch, False)
    n_stoptuneladder: int = _classic("N_stopTuneLadder", whole(0))
    scale_tune_ladder: float = _classic("scale_tune_ladder", real(0.0), 0.2)
    zero_stretch: float = _classic("zero_stretch", _FRACTION, 0.1)

    n_begintune: int = _classic("N_begintune", whole(0), 0)
    n_stoptune: int = _classic("N_stoptune", whole(0))
    n_iter_in_tune: int = _classic("n_iter_in_tune", whole(1), 250)
    ar_ok_lower: float = _classic("ar_ok_lower", _FRACTION, 0.10)
    ar_ok_upper: float = _classic("ar_ok_upper", _FRACTION, 0.45)
    ar_best: float = _classic("ar_best", _FRACTION, 0.23)
    ar_accept_diff: float = _classic("ar_accept_diff", _FRACTION, 0.1)
    sigma_scale_half_ratio: float = _classic("sigma_scale_half_ratio", real(1.0), 8.0)
    sigma_scale_min: float = _classic("sigma_scale_min", _POSITIVE, 5e-10)
    sigma_scale_max: float = _classic("sigma_scale_max", _POSITIVE, 0.2)
    sigma_jumpin_ratio: float = _classic("sigma_jumpin_ratio", real(1.0), 300.0)

    init_gp_ratio: float = _classic("init_gp_ratio", _POSITIVE, 0.03)
    loci_init: bool = _classic("Loci_init", switch, False)
    init_loci: tuple[float, ...] = _classic("init_loci", list_of(_FINITE), ())
    step_init: bool = _classic("Step_init", switch, False)
    init_step: tuple[float, ...] = _classic("init_step", list_of(real(0.0)), ())
    scale_step_beta: tuple[float, ...] = _classic("scale_step_beta", list_of(_POSITIVE), ())

    model_dir: Path | None = _key("Model_dir", values.path)
    data_file: Path | None = _key("Data_file", values.path)
    data_columns: tuple[int | str, ...] | None = _key("Data_columns", values.columns)
    ndim_data: int | None = _key("ndim_data", whole(0))
    delimiter: str = _key("Delimiter", values.delimiter, "blank")

    results_dir: Path | None = _key("results_dir", values.path)
    foutpre: str = _key("FoutPre", values.name_part, "chain")
    foutsuf: str = _key("FoutSuf", values.name_part, ".dat")
    fout_len: int = _key("Fout_Len", whole(0), 100)
    save_chains: str = _key("Save_Chains", choice("all", "cold"), "all")
    chain_format: str = _key("Chain_Format", choice("text", "npy"), "text")

    entries: Mapping[str, Entry] = field(default_factory=dict, compare=False, repr=False)
    folder: Path | None = field(default=None, compare=False)  # that of input.ini, if there is one

    @classmethod
    def from_keywords(cls, **keys: Any) -> Self:
        """Return the settings of a call from Python, where a keyword that is None counts as left out."""
        entries: dict[str, Entry] = {}
        for key, value in keys.items():
            name, entry = "init_rand_seed" if key == "seed" else key.lower(), Entry(key, value)
            if name not in KEYS:
                meant = near_miss(key)
                raise entry.refusal(
                    "is not a setting." + (f" Did you mean {meant.lower()}?" if meant else "")
                )
            if value is not None and entries.setdefault(name, entry) is not entry:
                raise entry.refusal(f"is the same setting as {entries[name].key}. Give only one.")
        return cls.from_entries({"algorithm": Entry("algorithm", "auto"), **entries})

    @classmethod
    def from_entries(cls, entries: Mapping[str, Entry], folder: Path | None = None) -> Self:
        """Return checked settings from entries under lower-case keys. Paths are relative to `folder`."""
        unused = _switched_off(entries)
        given = {
            name: each.parsed(KEYS[name]["parse"]) for name, each in entries.items() if name not in unused
        }
        if folder is not None:
            given.setdefault("results_dir", Path("results"))
            given.setdefault("model_dir", Path("models" if (folder / "models").is_dir() else "."))
            given |= {name: folder / value for name, value in given.items() if isinstance(value, Path)}
        settings = cls(**given, entries=dict(entries), folder=folder)
        settings = dataclasses.replace(settings, **_ladder_defaults(settings) | _schedule_defaults(settings))
        _check_output(settings)
        if settings.start:
            settings.check_takes_start()
        if settings.reads("beta_values"):
            _check_ladder(settings)
        if settings.reads("n_iter"):
            _check_schedule(settings)
        return settings

    @property
    def given(self) -> frozenset[str]:
        """The lower-case keys that the user set."""
        return frozenset(self.entries)

    def reads(self, name: str) -> bool:
        """Return whether the chosen algorithm reads this key. One that reads "n_iter" has a fixed length."""
        return KEYS[name]["only"] in (None, self.algorithm)

    @property
    def notes(self) -> list[str]:
        """A line on the keys that the chosen algorithm does not read, if any were given."""
        idle = ", ".join(entry.key for name, entry in self.entries.items() if not self.reads(name))
        return [f"These keys have no effect under Algorithm {self.algorithm}: {idle}."] if idle else []

    def refusal(self, name: str, reason: str) -> InputError:
        """Return the error "place: Key = value reason", for a key in lower case."""
        return self.entries.get(name, Entry(KEYS[name]["spelling"], getattr(self, name))).refusal(reason)

    def check_takes_start(self) -> None:
        if not self.reads("start"):
            advice = f"Under {self.algorithm}, give the first point with Loci_init and init_loci."
            raise self.entries.get("start", Entry("start", "...")).refusal(f"is for Algorithm auto. {advice}")

    def check_parameters(self, names: list[str], bounds: Iterable[Iterable[float]]) -> None:
        """Refuse settings that do not fit the prior, whose bounds are a (lower, upper) for each name."""
        listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
        have = f"the prior has {len(names)} parameter{'s' * (len(names) > 1)} ({listed})"
        if self.n_parm not in (None, len(names)):
            raise self.refusal("n_parm", f"but {have}. Correct the one that is wrong, or leave N_parm out.")
        if not self.reads("init_loci"):
            return
        for name, used in (("init_loci", self.loci_init), ("init_step", self.step_init)):
            if used and len(getattr(self, name)) != len(names):
                raise self.refusal(name, f"has {len(getattr(self, name))} values, but {have}. Give one each.")
        for i, (name, (lower, upper)) in enumerate(zip(names, bounds)):
            if self.loci_init and lower < upper and not lower <= self.init_loci[i] <= upper:
                raise self.refusal(
                    "init_loci", f"puts {name} outside {lower:g} to {upper:g}. Move it inside."
                )
            if self.step_init and lower < upper and self.init_step[i] == 0.0:
                raise self.refusal("init_step", f"would never let {name} move. Give it a step above 0.")

    def to_json(self) -> dict[str, Any]:
        """Return each key in lower case with its value. Paths are relative to input.ini, if there is one."""

        def plain(value: Any) -> Any:
            if isinstance(value, Path):
                return os.path.relpath(value, self.folder) if self.folder else str(value)
            return list(value) if isinstance(value, tuple) else value

        return {name: plain(getattr(self, name)) for name in KEYS}


KEYS = {each.name: each.metadata for each in dataclasses.fields(Settings) if each.metadata}

_LISTS = {"init_loci": "loci_init", "init_step": "step_init", "scale_step_beta": "step_init"}
_SYNONYMS = {"seed": "init_rand_seed", "randseed": "init_rand_seed", "betas": "beta_values"}
_SYNONYMS |= {"nparams": "n_parm", "thinning": "thin", "burnin": "i_save_begin"}


def near_miss(key: str) -> str | None:
    """Return the built-in key that `key` seems to be a slip for."""
    names = {name.replace("_", ""): name for name in KEYS} | _SYNONYMS
    bare = "".join(filter(str.isalnum, key.lower()))
    close = difflib.get_close_matches(bare, names, n=1, cutoff=0.82)
    close = close or [name for name in names if sorted(name) == sorted(bare)]  # two letters exchanged
    return KEYS[names[close[0]]]["spelling"] if close else None


def _switched_off(entries: Mapping[str, Entry]) -> set[str]:
    return {name for name, on in _LISTS.items() if on not in entries or not entries[on].parsed(switch)}


def _ladder_defaults(s: Settings) -> dict[str, Any]:
    n = s.n_beta or len(s.beta_values or ()) or 8
    geometric = tuple(float(f"{HOTTEST ** (k / max(n - 1, 1)):.6g}") for k in reversed(range(n)))
    return {
        "n_beta": n,
        "beta_values": geometric if s.beta_values is None else s.beta_values,
        "n_swap": _either(s.n_swap, n - 1),
        "n_iter_a_batch_rand": _either(s.n_iter_a_batch_rand, s.n_iter_a_batch_base // 4),
    }


def _schedule_defaults(s: Settings) -> dict[str, Any]:
    """Tune first and save afterwards. Only a run too short for the usual tuning makes these follow N_iter."""
    begin = s.n_begintune if s.n_begintune < s.n_iter else 0
    usual = min(TUNING_STACKS * _either(s.n_iter_a_stack, STACK), (s.n_iter - begin) // 2)
    # Steps that the user throws away anyhow are the place to tune, if there are enough of them.
    roomy = s.i_save_begin is not None and s.i_save_begin - begin >= min(usual, 2000)
    end = s.i_save_begin if roomy else begin + usual
    stop = _either(s.n_stoptune, end)
    window = stop - begin if stop > begin else end
    stack = _either(s.n_iter_a_stack, min(max(window // TUNING_STACKS, 50), STACK))
    stop_ladder = _either(s.n_stoptuneladder, (stop if 0 < stop < s.n_iter else end) // 2)
    tuned = max(stop if stop > s.n_begintune else 0, stop_ladder if s.tune_ladder else 0)
    return {
        "n_iter_a_stack": stack,
        "n_stoptune": stop,
        "n_stoptuneladder": stop_ladder,
        "i_save_begin": _either(s.i_save_begin, (tuned or end) if tuned < s.n_iter else s.n_iter // 2),
    }


def _either(value: int | None, default: int) -> int:
    return default if value is None else value


def _check_output(s: Settings) -> None:
    if s.foutpre == "gaussian_prop.chain" and not s.foutsuf:
        raise s.refusal("foutpre", "would give the chains the names of the width files. Choose another.")


def _check_ladder(s: Settings) -> None:
    betas = s.beta_values
    if len(betas) > MAX_CHAINS:
        raise s.refusal("beta_values", f"has {len(betas):,} values; niic runs at most {MAX_CHAINS:,} chains.")
    if len(betas) != s.n_beta:
        raise s.refusal("beta_values", f"has {len(betas)} values, but N_beta = {s.n_beta}. Give one a chain.")
    if 1.0 not in betas:
        raise s.refusal(
            "beta_values", "has no 1, so no chain would sample the posterior. Make one of them 1."
        )
    if s.tune_ladder and (0.0 in betas or any(low >= high for low, high in pairwise(betas))):
        raise s.refusal(
            "beta_values",
            "must start above 0 and rise strictly while Tune_Ladder is on. Mend it, or set Tune_Ladder to 0.",
        )
    for name, on in _LISTS.items():
        if getattr(s, on) and name not in s.entries:
            raise s.refusal(on, f"needs the list {name}. Add it, or set {KEYS[on]['spelling']} to 0.")
    if s.step_init and len(s.scale_step_beta) != s.n_beta:
        count = len(s.scale_step_beta)
        raise s.refusal("scale_step_beta", f"has {count} values, but N_beta = {s.n_beta}. Give one a chain.")


def _check_schedule(s: Settings) -> None:
    if s.n_iter_a_batch_rand >= s.n_iter_a_batch_base:
        raise s.refusal(
            "n_iter_a_batch_rand",
            f"could leave a batch with no steps, because n_iter_a_batch_base = {s.n_iter_a_batch_base}. "
            f"Lower it to {s.n_iter_a_batch_base - 1} or less.",
        )
    if s.i_save_begin > s.n_iter:
        raise s.refusal(
            "i_save_begin",
            f"is past N_iter = {s.n_iter}, so nothing would be saved. Lower it, or raise N_iter.",
        )
    for low, high in (("ar_ok_lower", "ar_ok_upper"), ("sigma_scale_min", "sigma_scale_max")):
        if getattr(s, low) > getattr(s, high):
            if low in s.entries:
                raise s.refusal(low, f"is above {high} = {getattr(s, high):g}. Lower it, or raise {high}.")
            raise s.refusal(high, f"is below {low} = {getattr(s, low):g}. Raise it, or lower {low}.")
