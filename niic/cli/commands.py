"""The commands and their arguments. Each imports only what it uses."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from niic.errors import InputError
from niic.results.progress import Display, printable
from niic.version import __version__

app = typer.Typer(
    help="Automatic parallel-tempering MCMC. To begin: niic init demo && niic run demo/input.ini",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class FigureFormat(StrEnum):
    png = "png"
    pdf = "pdf"
    svg = "svg"


def option(*names: str, help: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, show_default=False, **more)


Ini = Annotated[Path, typer.Argument(metavar="INPUT.INI", help="The settings file.", show_default=False)]
Results = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.", show_default=False)]
Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results folders.", show_default=False)]
Overrides = Annotated[
    list[str] | None, option("--set", metavar="KEY=VALUE", help="Override a key of the file. Repeatable.")
]
Threads = Annotated[
    int | None, option("--threads", metavar="N", min=1, help="Use N threads. Default: as many as pay off.")
]
Processes = Annotated[
    int | None,
    option("--processes", metavar="N", min=1, help="Use N processes, for a model in plain Python or C."),
]
Burn = Annotated[
    int | None,
    option(
        "--burn", metavar="N", min=0, help="Leave out each chain's first N saved draws, and seek no burn-in."
    ),
]
AsJson = Annotated[bool, option("--json", help="Print JSON.")]
OverFigures = Annotated[bool, option("--overwrite", help="Also replace figures that niic did not write.")]
Format = Annotated[FigureFormat, typer.Option("--format", help="The format of the figures.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"niic {__version__}")
        raise typer.Exit


@app.callback()
def common(
    version: Annotated[bool, option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def run(
    context: typer.Context,
    path: Ini = Path("input.ini"),
    overrides: Overrides = None,
    threads: Threads = None,
    processes: Processes = None,
    resume: Annotated[
        bool, option("--resume", help="Go on from the last checkpoint, if there is one.")
    ] = False,
    overwrite: Annotated[bool, option("--overwrite", help="Replace the results of an earlier run.")] = False,
    quiet: Annotated[bool, option("--quiet", "-q", help="Print only warnings and errors.")] = False,
) -> None:
    """Sample the posterior, also under mpirun or srun."""
    options = {"threads": threads, "processes": processes, "resume": resume, "overwrite": overwrite}
    context.obj.append((path, overrides or [], options | {"progress": not quiet}))


@app.command()
def check(path: Ini = Path("input.ini"), overrides: Overrides = None) -> None:
    """Check the settings, data and model, and estimate time and disk use."""
    from niic.cli import check
    from niic.runs import job

    print(printable(check.describe(job.from_ini(path, overrides or []), Display(False).note)))


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The new project.", show_default=False)],
    parameters: Annotated[
        int | None, option("-n", metavar="N", help="Write a template of N parameters, not the line fit.")
    ] = None,
) -> None:
    """Write a small project that runs as it stands."""
    import shlex

    from niic.cli.init import new_project

    print(printable(f"Wrote {folder}. Next: niic run {shlex.quote(str(new_project(folder, parameters)))}"))


@app.command()
def prior(
    path: Ini = Path("input.ini"),
    overrides: Overrides = None,
    overwrite: Annotated[
        bool, option("--overwrite", help="Replace a user_prior.py that was edited.")
    ] = False,
) -> None:
    """Generate user_prior.py, uniform on each range in the file."""
    from niic.cli.init import write_prior
    from niic.inputs import ini

    print(printable(f"Wrote {write_prior(ini.read(path, overrides or []), overwrite)}."))


@app.command()
def summary(folder: Results, as_json: AsJson = False, burn: Burn = None) -> None:
    """Print the table, the diagnostics and the verdict."""
    from niic.results.result import Result

    result = Result.from_folder(folder, burn)
    print(_json(result.summary()) if as_json else result)


@app.command()
def plot(
    folders: Folders,
    out: Annotated[
        Path | None, option("--out", metavar="FOLDER", help="Where the figures go. Default: DIR/plots.")
    ] = None,
    picture: Format = FigureFormat.png,
    burn: Burn = None,
    overwrite: OverFigures = False,
) -> None:
    """Draw a run's figures, or lay the posteriors of several runs over each other."""
    from niic.plots import save
    from niic.results.result import Result
    from niic.results.several import plot_corner
    from niic.storage.layout import PLOTS

    if len(folders) > 1 and out is None:
        raise InputError("The figure of several runs belongs to none of them. Say where it goes with --out.")
    results = [Result.from_folder(folder, burn) for folder in folders]
    figures = results[0].figures() if len(results) == 1 else {"corner": lambda: plot_corner(results)}
    for path in save.save_all(figures, out or folders[0] / PLOTS, picture.value, overwrite):
        print(printable(str(path)))


@app.command()
def export(
    folder: Results,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Draws: .nc for ArviZ, .csv or .npz. Table: .tex or .md.", show_default=False
        ),
    ],
    burn: Burn = None,
    overwrite: Annotated[bool, option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write the posterior draws, or the table for a paper, to one file."""
    from niic.results.result import Result

    Result.from_folder(folder, burn).export(file, overwrite)
    print(printable(f"Wrote {file}."))


@app.command()
def grid(
    path: Ini = Path("input.ini"),
    points: Annotated[
        int | None, option("--points", metavar="N", help="Points along each parameter.")
    ] = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    threads: Threads = None,
    processes: Processes = None,
    figures: Annotated[
        Path | None, option("--plots", metavar="DIR", help="Draw the figures into DIR.")
    ] = None,
    picture: Format = FigureFormat.png,
    overwrite: OverFigures = False,
) -> None:
    """Evaluate the posterior of up to three parameters on a grid."""
    from niic.api import evaluate_grid
    from niic.runs import Options
    from niic.runs.job import from_ini

    result = evaluate_grid(from_ini(path, overrides or []), points, Options(threads, processes=processes))
    print(_json(result.summary()) if as_json else result)
    if figures:
        from niic.plots import save

        for figure in save.save_all(result.figures(), figures, picture.value, overwrite):
            Display(False).note(str(figure))


@app.command()
def compare(
    folders: Folders,
    as_json: AsJson = False,
    same_data: Annotated[
        bool,
        option(
            "--same-data", help="Vouch that the runs fit the same measurements, though their data differ."
        ),
    ] = False,
) -> None:
    """Compare models by their evidence."""
    from niic.results import report
    from niic.results.compare import compare
    from niic.results.result import Result

    comparison = compare([Result.from_folder(folder) for folder in folders], same_data)
    print(_json(comparison) if as_json else report.comparison(comparison))


def _json(value: object) -> str:
    return json.dumps(value, indent=2, allow_nan=False)
