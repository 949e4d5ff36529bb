"""What `niic check` says: all that can be known of a run without sampling."""

from niic import watchdog
from niic.inputs.settings import SEARCHES, Settings
from niic.results.progress import duration
from niic.runs import start
from niic.runs.job import Job, Say
from niic.storage import space
from niic.storage.results_dir import ResultsDir

KINDS = {"compiled": "compiled by numba", "python": "plain Python", "c": "compiled C"}
STEP_SECONDS, PARAMETER_SECONDS = 2e-8, 1e-8  # the sampler's own work, roughly
BYTE_SECONDS = 1e-9  # formatting and writing
POINT_SECONDS, COORDINATE_SECONDS = 1e-6, 2e-7  # what `auto` adds to each call, roughly
ROWS_PER_DRAW, CHECKPOINT_COPIES = 2, 4  # of `auto`: rows for an effective draw, and each row's copies


@watchdog.watching()
def describe(job: Job, say: Say) -> str:
    settings = job.settings
    model = job.load(say)
    start.fresh(job, model, say)
    priors, n_parm = model.priors, len(model.priors.names)
    assert settings.results_dir is not None
    results = ResultsDir(settings.results_dir)
    results.check_writable()
    freed = sum((results.path / name).lstat().st_size for name in results.replaced([]))
    space.check(settings, n_parm, results.nearest(), freed)

    per_call = model.seconds_per_call + STEP_SECONDS + PARAMETER_SECONDS * n_parm
    if settings.reads("n_iter"):
        cost = _cost_of_steps(settings, n_parm, per_call)
    else:
        cost = _cost_until_converged(settings, int(priors.free.sum()), n_parm, per_call)
    threads = "on threads or ranks" if model.thread_safe else "on one thread, or on processes or ranks"
    old = "; it holds results, so the run needs --resume or --overwrite" * results.holds_results()
    rows = [
        ("Algorithm", _algorithm(settings)),
        ("Data", _data(settings, job.shape)),
        ("Parameters", f"{n_parm}, of which {int(priors.free.sum())} free"),
        *[("", f"{each['name']}: {_prior(each)}") for each in priors.describe()],
        ("Likelihood", f"{KINDS[model.kind]}, {_brief(model.seconds_per_call)} a call; it runs {threads}"),
        *cost,
        ("Results", f"{results.path}{old}"),
    ]
    return "\n".join(f"{label:<12}{value}" for label, value in rows) + "\nNo mistakes found."


def _algorithm(s: Settings) -> str:
    if s.reads("target_ess"):
        return (
            f"{s.algorithm}, until every parameter has {s.target_ess:,} effective draws and the checks pass"
        )
    saved = f"saved from step {s.i_save_begin:,}" + f", one step in {s.thin}" * (s.thin > 1)
    return f"{s.algorithm}, {s.n_beta} chain{'s' * (s.n_beta > 1)} of {s.n_iter:,} steps, {saved}"


def _data(settings: Settings, shape: tuple[int, ...]) -> str:
    if not settings.data_file:
        return "none"
    return f"{settings.data_file}, {shape[0]:,} lines of {shape[1]} column{'s' * (shape[1] > 1)}"


def _prior(prior: dict) -> str:
    if prior["fixed"]:
        return f"fixed at {prior['lower']:g}"
    bounds = [
        f"{word} {prior[key]:g}"
        for word, key in (("from", "lower"), ("to", "upper"))
        if prior[key] is not None
    ]
    return (
        " ".join([prior["kind"], *bounds])
        + ", periodic" * bool(prior["periodic"])
        + ", ordered" * ("ordered" in prior)
    )


def _cost_of_steps(settings: Settings, n_parm: int, per_call: float) -> list[tuple[str, str]]:
    calls, size = space.steps(settings) * settings.n_beta, space.needed(settings, n_parm)
    time = f"about {duration(calls * per_call + size * BYTE_SECONDS)} on one core for {calls:,} calls"
    if space.steps(settings) < settings.n_iter:
        time += ", where Max_calls stops it short of N_iter"
    elif settings.n_begintune < min(settings.n_stoptune, settings.n_iter):
        time += ", plus tuning trials"
    return [("Time", time), ("Disk", f"about {space.in_words(size)}")]


def _cost_until_converged(
    settings: Settings, n_free: int, n_parm: int, per_call: float
) -> list[tuple[str, str]]:
    from niic.algorithms.auto.forecast import least_calls

    per_call += POINT_SECONDS + COORDINATE_SECONDS * n_free
    rows = [("Cost", "of each Search on one core, if the posterior is one peak near to a Gaussian")]
    for search in SEARCHES:
        calls = least_calls(n_free, search, settings.target_ess)
        cost = f"{search}: about {round(calls, 2 - len(str(calls))):,} calls, {duration(calls * per_call)}"
        if search == settings.search:
            cost += " (chosen" + ", but Max_calls stops it sooner" * (calls > settings.max_calls) + ")"
        rows.append(("", cost))
    rows.append(("", "A curved posterior takes a few times more, and a search for signals 10 to 100 times."))
    size = ROWS_PER_DRAW * settings.target_ess * ((20.5 + 8 * CHECKPOINT_COPIES) * n_parm + 100)
    return [*rows, ("Disk", f"from {space.in_words(size)} to ten times that")]


def _brief(seconds: float) -> str:
    for size, unit in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.0f} ns"
