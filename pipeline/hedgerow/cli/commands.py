"""The `hedgerow` command."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import hedgerow
from hedgerow.cli.console import print_table, run_visibly, say
from hedgerow.cli.demo import write_demo
from hedgerow.cli.drafts import draft_job
from hedgerow.cli.report_file import ReportFile
from hedgerow.config.job_file import Card
from hedgerow.config.loader import location_of, validated
from hedgerow.display import as_text
from hedgerow.engines.alveo.opening import CardChoice
from hedgerow.engines.alveo.protocol import DEFAULT_BUILD, LARGEST_BUILD, Build
from hedgerow.engines.alveo.selftest import selftest
from hedgerow.engines.alveo.vitis import build_xclbin
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.job.job import Job
from hedgerow.job.partition import partition as rewrite_by_user
from hedgerow.predict.descriptions import describe_model
from hedgerow.predict.models import fetch_forest

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

alveo = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Build and test the kernel for an Alveo card.")
app.add_typer(alveo, name="alveo")

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job's YAML file.")]
Params = Annotated[list[str] | None, typer.Option("--param", "-p", metavar="NAME=VALUE", help="Give a parameter.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key: run.workers=4.")
]
TrustPickle = Annotated[bool, typer.Option("--trust-pickle", help="Load a pickle, which can run any code.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hedgerow {hedgerow.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Score Parquet candidates with tree ensembles, and keep each user's best."""


@app.command()
def run(
    job: JobFile,
    params: Params = None,
    overrides: Overrides = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write what happened as JSON.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Run afresh, even if the output is up to date.")] = False,
) -> None:
    """Run a job."""
    with _exit_codes(), (report_file := ReportFile(report)).noting_failure():
        loaded = report_file.load_job(job, _pairs("-p", params), _pairs("--set", overrides))
        report_file.write(run_visibly(partial(loaded.run, force=force)).as_json())


@app.command()
def check(job: JobFile, params: Params = None, overrides: Overrides = None) -> None:
    """Print a job's plan, or every problem with it. Scores and writes nothing."""
    with _exit_codes():
        print(_load(job, params, overrides).check())


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("hedgerow-demo")) -> None:
    """Write sample candidates, models and a job, and run it."""
    with _exit_codes():
        job = write_demo(folder)
        say(f"Running {job}. The first run on a machine compiles the kernels, which takes some seconds.")
        run_visibly(partial(Job.load(job).run, force=True))


@app.command()
def init(
    data: Annotated[str, typer.Argument(metavar="DATA", help="The candidates: a Parquet file, folder or glob.")],
    models: Annotated[list[str], typer.Argument(metavar="MODEL...")],
    trust_pickle: TrustPickle = False,
) -> None:
    """Print a draft job for some data and models."""
    with _exit_codes():
        say(draft_job(data, models, trust_pickle))


@app.command()
def inspect(model: Annotated[str, typer.Argument(metavar="MODEL")], trust_pickle: TrustPickle = False) -> None:
    """Describe a model: its trees, features and link, and the engine that would run it."""
    with _exit_codes():
        print(as_text(describe_model(fetch_forest(location_of(model, "MODEL"), trust_pickle))))


@app.command()
def explain(
    job: JobFile,
    group: Annotated[str, typer.Option(metavar="KEY", help="The user: a value of the job's group column.")],
    params: Params = None,
    overrides: Overrides = None,
) -> None:
    """Print one user's candidates: each model's score, and who was cut where."""
    with _exit_codes():
        print_table(_load(job, params, overrides).explain(group))


@app.command()
def partition(
    source: Annotated[str, typer.Argument(metavar="IN", help="The candidates: a Parquet file, folder or glob.")],
    output: Annotated[str, typer.Argument(metavar="OUT", help="A folder, which is replaced whole.")],
    group: Annotated[str, typer.Option(metavar="COLUMN", help="The column that identifies the user.")],
    workers: Annotated[int | None, typer.Option(min=1, help="Threads; all cores by default.")] = None,
) -> None:
    """Rewrite candidates in order of their user, so that jobs on them need no exchange."""
    with _exit_codes():
        run_visibly(partial(rewrite_by_user, location_of(source, "IN"), location_of(output, "OUT"), group, workers))


@app.command()
def train(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The training's YAML file.")],
    params: Params = None,
    overrides: Overrides = None,
) -> None:
    """Train a model from Parquet, and save it in LightGBM's format."""
    with _exit_codes():
        run_visibly(partial(hedgerow.train, config, _pairs("-p", params), _pairs("--set", overrides)))


@alveo.command("build")
def build_kernel(
    xclbin: Annotated[Path, typer.Argument(metavar="XCLBIN", help="The file to write.")],
    platform: Annotated[str, typer.Option(metavar="NAME", help="The card's Vitis platform: a name or an .xpfm file.")],
    lanes: Annotated[
        int, typer.Option(min=1, max=LARGEST_BUILD.lanes, help="Trees side by side.")
    ] = DEFAULT_BUILD.lanes,
    depth: Annotated[
        int, typer.Option(min=1, max=LARGEST_BUILD.depth, help="Of the deepest tree.")
    ] = DEFAULT_BUILD.depth,
    columns: Annotated[
        int, typer.Option(min=64, max=LARGEST_BUILD.columns, help="Bytes a row.")
    ] = DEFAULT_BUILD.columns,
    target: Annotated[Literal["hw", "hw_emu"], typer.Option(help="The card, or Vitis's emulator.")] = "hw",
    config: Annotated[Path | None, typer.Option(metavar="FILE", exists=True, help="More options for v++.")] = None,
) -> None:
    """Build the kernel with Vitis. It takes hours."""
    with _exit_codes():
        reports = build_xclbin(xclbin, platform, build := Build(lanes, depth, columns), target, config)
        say(f"Wrote {xclbin} ({build}). The reports, with the interval and clock achieved, are in {reports}.")


@alveo.command("selftest")
def test_card(
    xclbin: Annotated[Path, typer.Argument(metavar="XCLBIN")],
    device: Annotated[str, typer.Option(metavar="CARD", help="Its number or PCI address.")] = "0",
    rows: Annotated[int, typer.Option(min=1, max=1 << 20, help="Rows in each trial.")] = 1 << 18,
) -> None:
    """Compare a card's scores with the CPU's, and print the speed of both."""
    with _exit_codes():
        for label, text in selftest(
            CardChoice(xclbin, validated(Card, "alveo", {"xclbin": xclbin, "device": device}).device), rows
        ):
            say(f"{label}: {text}")


def _load(job: Path, params: list[str] | None, overrides: list[str] | None) -> Job:
    return Job.load(job, _pairs("-p", params), _pairs("--set", overrides))


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or []:
        if "=" not in text:
            raise ConfigError(f"{option} takes name=value, but one has no =")
    return dict(text.split("=", 1) for text in texts or [])


@contextmanager
def _exit_codes() -> Iterator[None]:
    # A scheduler's SIGTERM unwinds like Ctrl-C, so that staging and the lock are cleared.
    usual = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    except HedgerowError as error:
        print(f"hedgerow: {error}", file=sys.stderr)
        raise typer.Exit(error.exit_code) from None
    finally:
        signal.signal(signal.SIGTERM, usual)
