"""Keywords of emcee, dynesty, nautilus and UltraNest that niic lacks, and what to write instead."""

from collections.abc import Iterable

from niic.errors import InputError

_INSTEAD = {
    "p0 initial_state live_points": "niic finds its own start. To add places that you know, pass start=",
    "n_jobs npool ncpus n_processes n_threads nthreads queue_size": "Pass processes=, threads= or pool=",
    "nwalkers nlive nlive_init n_live min_num_live_points": (
        'niic chooses how many points to keep. For a more thorough search, pass search="deep"'
    ),
    "nsteps iterations n_eff n_effective min_ess dlogz dlogz_init f_live": (
        "niic stops by itself. For more draws, pass target_ess="
    ),
    "maxcall maxiter n_like_max max_ncalls": "Pass max_calls=",
    "timeout": "Pass max_seconds=",
    "ndim n_dim": "niic counts the parameters in priors, or in names= beside a prior_transform",
    "parameter_names param_names": "Name the parameters in priors, or pass names= beside a prior_transform",
    "prior transform ptform": "Pass priors=, or prior_transform= with names=",
    "logl_args likelihood_args": "Pass args=",
    "logl_kwargs likelihood_kwargs": "Pass kwargs=",
    "ptform_args ptform_kwargs prior_args prior_kwargs": "Pass prior_transform=lambda u: transform(u, ...)",
    "blob blobs_dtype derived_param_names": "Name the values that follow ln L with derived_names=",
    "pass_dict": "Give the likelihood one argument for each parameter, with the name that it has in priors",
    "vectorize": "Pass vectorized=True",
    "rstate random_state rng": "Pass seed=",
    "backend filepath checkpoint_file log_dir": "Pass results_dir=, and resume=True to go on with a run",
    "periodic wrapped_params": "Give such a parameter the prior niic.Uniform(lower, upper, periodic=True)",
    "verbose print_progress show_status": "Pass progress=",
    "discard": "niic returns only draws that can be used. To drop more, call result.discard(n)",
    "moves bound walks slices sample reflective n_networks": "niic chooses its own moves, so leave it out",
}
INSTEAD = {keyword: advice for keywords, advice in _INSTEAD.items() for keyword in keywords.split()}


def refuse_keywords(keywords: Iterable[str]) -> None:
    for keyword in keywords:
        if keyword in INSTEAD:
            raise InputError(f"{keyword} is a keyword of another sampler. {INSTEAD[keyword]}.")
