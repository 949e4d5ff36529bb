"""From the user's files or functions to a checked Model."""

import contextlib
import functools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from niic.compile.fingerprint import fingerprint, undecorated
from niic.errors import InputError, NiicError
from niic.inputs.data import Table
from niic.inputs.ini import Ini
from niic.model import calls, checked, extras, observed, symmetry, tempering
from niic.model import count as counting
from niic.model.arguments import accepts, digest, read_only
from niic.model.callbacks import UserFunction
from niic.model.calls import Caller, Inputs
from niic.model.checked import Draws, Routine
from niic.model.declared import blaming, idle_priors, read_priors
from niic.model.importer import Project
from niic.model.model import Model
from niic.model.prior_code import compile_transform
from niic.model.vectorized import points_per_call, vectorized_build
from niic.priors.prior_set import Priors
from niic.priors.unit_cube import PriorTransform
from niic.state import Matrix, Vector

Likelihood = Callable[[Draws, int], tuple[Routine, Matrix, Vector]]  # the number is that of its blobs


def from_functions(
    log_likelihood: Callable[..., Any],
    priors_mapping: Mapping[str, Any] | PriorTransform,
    data: Any = None,
    log_prior_factor: Callable[..., Any] | None = None,
    exchangeable: Any = None,
    derived: Callable[..., Any] | None = None,
    derived_names: Sequence[str] = (),
    predict: Callable[..., Any] | None = None,
    args: Any = None,
    kwargs: Any = None,
    pointwise: Callable[..., Any] | None = None,
    labels: Any = None,
    units: Any = None,
    count: Any = None,
    *,
    reject: bool = False,
    vectorized: Any = False,
) -> Model:
    given = calls.inputs(read_only(data), args, kwargs)
    content = (given.data, given.args, given.kwargs) if given.args or given.kwargs else given.data
    with _own_randomness():
        caller = Caller(priors := Priors(priors_mapping))
        code = (log_prior_factor, *priors.functions) if priors.functions else log_prior_factor
        hashes = {
            "model": fingerprint(log_likelihood, state=False).digest,
            "data": digest(content),
            "prior": digest((str(priors.describe()), fingerprint(code, state=False).digest)),
        }
        size = points_per_call(vectorized)
        model = _assemble(
            _builder("log_likelihood", log_likelihood, [given], caller, size, reject),
            caller,
            _Parts(
                log_prior_factor,
                exchangeable,
                derived,
                derived_names,
                predict,
                pointwise,
                labels,
                units,
                count,
            ),
            given,
            given.data if given.data is not None else given.args or given.kwargs,
            _non_finite(given.data) or _non_finite(given.args),
            reject,
        )
    model.hashes = hashes
    return model


def from_files(ini: Ini, table: Table) -> Model:
    folder, reject = ini.settings.model_dir, ini.settings.on_error == "reject"
    assert folder is not None
    python, c = folder / "user_logll.py", folder / "user_logll.c"
    if not (python.is_file() or c.is_file()):
        raise InputError(
            f"There is no user_logll.py or user_logll.c in {folder}. Write the likelihood there, or set "
            "Model_dir. `niic init DIR` writes an example."
        )
    with _own_randomness():
        # Each has its own modules, so that an edit is blamed on the right one.
        prior_project, project = Project(folder), Project(folder)
        priors, prior_module = read_priors(ini, folder, prior_project)
        caller, raw = Caller(priors), read_only(table.values)
        module, library, given = None, None, Inputs(raw)
        if python.is_file():
            module = project.load("user_logll")
            if prior_module is None and isinstance(getattr(module, "priors", None), FunctionType):
                raise InputError(
                    f"{python} defines priors, but niic looks for that in user_prior.py beside it, and will "
                    "not guess that the priors are uniform. Move the function there."
                )
            given = _inputs(module, _prepared(module, raw, project))
            likelihood = _python_likelihood(python, module, raw, given, caller, reject)
        else:
            from niic.model import c_model

            library = c_model.CModel(c, raw, priors.names, reject)
            likelihood = _without_blobs(library.build)

        def find(name: str, default: Any = None) -> Any:
            return getattr(prior_module, name, getattr(module, name, default))

        parts = _Parts(
            find("log_prior_factor"),
            find("EXCHANGEABLE"),
            getattr(module, "derived", getattr(prior_module, "derived", None)),
            getattr(module, "DERIVED", getattr(prior_module, "DERIVED", ())),
            getattr(module, "predict", None),
            getattr(module, "pointwise", None),
            find("LABELS"),
            find("UNITS"),
            name if isinstance(name := find("COUNT"), str) and find("EXCHANGEABLE") else None,
            in_file=True,
        )
        model = _assemble(likelihood, caller, parts, given, raw, table.non_finite, reject)
    # Only now, since a function may import a helper when it is first called.
    model.files = list(
        dict.fromkeys([*(library.files if library else project.sources), *prior_project.sources])
    )
    model.hashes = {
        "model": library.digest if library else project.digest(),
        "data": digest(raw),
        "prior": digest(
            (str(priors.describe()), prior_project.digest() if parts.factor or priors.functions else None)
        ),
    }
    model.notes += idle_priors(project.sources | prior_project.sources, priors)
    if python.is_file() and c.is_file():
        model.notes.append(f"Using {python}, not the user_logll.c beside it.")
    return model


class _Parts(NamedTuple):
    """What a model may have besides its likelihood and priors."""

    factor: Any
    exchangeable: Any
    derived: Any
    derived_names: Any
    predict: Any
    pointwise: Any
    labels: Any
    units: Any
    count: Any
    in_file: bool = False  # a file may use the last four names for things of its own


def _assemble(
    likelihood: Likelihood,
    caller: Caller,
    parts: _Parts,
    given: Inputs,
    data: Any,
    non_finite: str | None,
    reject: bool,
) -> Model:
    priors, blocks = symmetry.blocks(parts.exchangeable, caller.priors, parts.count is not None)
    names, count = priors.names, counting.declared(parts.count, priors, blocks)
    derived_names = extras.derived_names(parts.derived, parts.derived_names, [*names, *priors.parameters])
    derived = extras.derived(parts.derived, derived_names, given.choices(), caller)
    predict, arrays = extras.predict(parts.predict, caller), observed.arrays(data)
    table = data if parts.in_file else observed.table(arrays)

    # The same points on every rank and at every resume, so that all choose the same build.
    points = functools.partial(_draws, priors)
    factor = None
    if parts.factor is not None:
        call = caller.call("log_prior_factor", parts.factor, [Inputs()])
        factor, _, _ = checked.build(
            UserFunction("log_prior_factor", *call, len(names), reject), names, points
        )
        # The likelihood need not be defined where the factor rules a point out.
        points = functools.partial(_draws, priors, factor)
    built, tried, values = likelihood(points, len(derived_names) if parts.derived is None else 0)
    if derived_names and parts.derived is None:
        derived = extras.blobs(built)
    notes = [*caller.notes, *built.notes, *(factor.notes if factor else ()), *compile_transform(priors)]
    x = table[:, 0] if table is not None and table.shape[1] > 1 else None
    if predict and x is None:
        notes.append("predict will not be used, since niic sees no x and y. Pass them as the data.")
    possible = tried[np.isfinite(values)]
    if len(possible):
        fullest = np.argsort(-possible[:, count.place], kind="stable") if count else np.arange(len(possible))
        symmetry.check(blocks, count, built, factor, possible[fullest[:2]])
        derived(possible[:1])
        if predict and x is not None:
            x = x[np.isfinite(x)].astype(float)
            if x.size:  # a slip found only after the run could not be mended without running again
                predict(possible[:1], np.linspace(x.min(), x.max(), 5))
    elif len(tried):
        notes.append(f"{built.name} was not finite at any of the {len(tried)} points tried so far.")
    if count:
        counting.check(count, priors, [factor, built] if factor else [built])
    model = Model(
        priors,
        built,
        factor,
        blocks,
        table,
        notes,
        derived_names,
        derived,
        predict,
        non_finite,
        arrays,
        count=count,
    )

    @contextlib.contextmanager
    def optional(name: str) -> Iterator[None]:
        try:
            yield
        except NiicError as error:
            if not parts.in_file:
                raise
            notes.append(f"{name} is NOT used. {error}")

    with optional("pointwise"):
        pointwise = extras.pointwise(parts.pointwise, given.choices(), caller)
        if pointwise and len(possible):
            pointwise(possible[:1])
        model.pointwise = pointwise
    with optional("LABELS"):
        model.labels = extras.by_name("labels", parts.labels, priors, derived_names)
    with optional("UNITS"):
        model.units = extras.by_name("units", parts.units, priors, derived_names)
    return model


def _draws(priors: Priors, factor: Routine | None = None) -> Iterator[Vector]:
    """Yield draws from the prior, a few at a time since most models need few."""
    rng = np.random.default_rng(0)
    for count in (8, 24, 96, 400, 1500):
        for theta in priors.draw(count, rng):
            if factor is None or math.isfinite(factor.value(theta)):
                yield theta


def _prepared(module: ModuleType, table: Matrix, project: Project) -> Any:
    if not hasattr(module, "prepare"):
        return table
    with blaming("prepare", project):
        data = module.prepare(table.copy())
    if data is None:
        raise InputError(f"prepare in {module.__file__} returned None. Return the data for log_likelihood.")
    return read_only(data)


def _inputs(module: ModuleType, data: Any) -> Inputs:
    """A file may use the names ARGS and KWARGS for things of its own, such as its command line."""
    args, kwargs = getattr(module, "ARGS", None), getattr(module, "KWARGS", None)
    return calls.inputs(
        data, args if isinstance(args, tuple | list) else (), kwargs if type(kwargs) is dict else {}
    )


def _python_likelihood(
    path: Path, module: ModuleType, table: Matrix, given: Inputs, caller: Caller, reject: bool
) -> Likelihood:
    names, data = caller.priors.names, given.data
    plain, tempered = getattr(module, "log_likelihood", None), getattr(module, "logll_beta", None)
    if plain is None and tempered is None:
        raise InputError(
            f"{path} must define log_likelihood(theta, data), or Nii-C's "
            "logll_beta(ptr_one_chain, nline_data, data_NlineNdim, beta_one)."
        )
    # Where both exist, either may be a helper of the other. Only the outer one is sure to be whole.
    inner = getattr(getattr(undecorated(tempered), "__code__", None), "co_names", ())
    size = points_per_call(getattr(module, "VECTORIZED", False))
    if plain is not None and "log_likelihood" not in inner:
        return _builder(f"log_likelihood in {path}", plain, given.choices(), caller, size, reject)
    if size:
        raise InputError(f"{path} sets VECTORIZED, which is for log_likelihood and not for logll_beta.")
    if not (callable(tempered) and accepts(tempered, 4)):
        raise InputError(
            f"{path}: logll_beta must take (ptr_one_chain, nline_data, data_NlineNdim, beta_one)."
        )
    flat = table.reshape(-1) if data is table else data
    source = UserFunction("logll_beta", tempered, (len(table), flat, 1.0), len(names), reject)

    def likelihood(points: Draws) -> tuple[Routine, Matrix, Vector]:
        built, tried, values = checked.build(source, names, points)

        def at(theta: Vector, beta: float) -> float | None:
            return built.with_arguments(replace(source, arguments=(len(table), flat, beta)))(theta)

        tempering.check(path, built, at, tried, values)
        return built, tried, values

    return _without_blobs(likelihood)


def _builder(
    label: str, function: Any, choices: list[Inputs], caller: Caller, size: int, reject: bool
) -> Likelihood:
    def build(points: Draws, n_blobs: int) -> tuple[Routine, Matrix, Vector]:
        names, data = caller.priors.names, choices[0].data
        call = (
            caller.with_rows(label, function, choices)
            if size
            else caller.call(label, function, choices, [1 + n_blobs])
        )
        if len(choices) == 1 and data is not None and not any(each is data for each in call.arguments):
            caller.notes.append("There is data, but log_likelihood has no argument named data to receive it.")
        source = UserFunction("log_likelihood", *call, len(names), reject, n_blobs)
        return vectorized_build(source, size, names, points) if size else checked.build(source, names, points)

    return build


def _without_blobs(build: Callable[[Draws], tuple[Routine, Matrix, Vector]]) -> Likelihood:
    return lambda points, _: build(points)


def _non_finite(data: Any) -> str | None:
    for item in data if isinstance(data, tuple) else (data,):
        if isinstance(item, np.ndarray) and item.dtype.kind == "f" and not np.isfinite(item).all():
            place = np.argwhere(~np.isfinite(item))[0]
            return f"The data holds {item[tuple(place)]} at index {place.tolist()}"
    return None


@contextlib.contextmanager
def _own_randomness() -> Iterator[None]:
    """Undo what the user's code does to the global generators while it is loaded and checked."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
