"""The argument and the options of the commands that read stored results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ensemble_cli.experiments.analysis.tuning import TunedResults
    from ensemble_cli.experiments.store.results import Results

EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)

add_directory_argument = click.argument(
    "directory", metavar="[DIR]", type=EXISTING_DIRECTORY, default="results"
)

# The choices are written out, so that --help does not import NumPy and pandas.
_VIEW_OPTIONS = [
    click.option(
        "--metric",
        "metrics",
        multiple=True,
        metavar="NAME",
        help="Only these metrics, in order, or `seconds` for the run times; repeatable.",
    ),
    click.option("--combine-metrics", is_flag=True, help="Put the scores of all metrics in one table."),
    click.option(
        "--method", "methods", multiple=True, metavar="NAME", help="Only these methods, in order; repeatable."
    ),
    click.option(
        "--dataset",
        "datasets",
        multiple=True,
        metavar="NAME",
        help="Only these datasets, in order; repeatable. Ranks and tests use only these; tuning uses all.",
    ),
    click.option("--percent", is_flag=True, help="Show the external indices, such as NMI, as percentages."),
    click.option(
        "--tuning",
        type=click.Choice(["other-datasets", "single", "per-dataset"]),
        default="other-datasets",
        show_default=True,
        help="How a tuned method's hyperparameters are selected: by leave-one-dataset-out or, on the ground "
        "truth that scores it, the best single setting or the best for each dataset.",
    ),
    click.option(
        "--heading",
        "headings",
        nargs=2,
        multiple=True,
        metavar="NAME TEXT",
        help="Show a method, dataset or metric as TEXT, in which $...$ is mathematics; repeatable.",
    ),
    click.option("--size", "ensemble_size", type=int, help="Only this ensemble size of a sweep."),
    click.option("--reference", metavar="METHOD", help="The method to test against. Overrides the config."),
    click.option(
        "--test", type=click.Choice(["t", "wilcoxon"]), help="The paired test. Overrides the config."
    ),
    click.option(
        "--correction",
        type=click.Choice(["none", "holm"]),
        help="The multiple-comparison correction of the paired tests. Overrides the config.",
    ),
    click.option("--alpha", type=float, help="The significance level. Overrides the config."),
]


def add_view_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add `metrics`, `combine_metrics` and the keyword parameters of `apply_view_options` to a command."""
    for option in reversed(_VIEW_OPTIONS):
        command = option(command)
    return command


def apply_view_options(
    results: Results, *, tuning: str, headings: Sequence[tuple[str, str]], **options: Any
) -> TunedResults:
    """Apply the values of the view options to `results`. `options` go to `create_view`."""
    from ensemble_cli.experiments.analysis.tuning import TuningRule
    from ensemble_cli.experiments.analysis.view import create_view
    from ensemble_cli.reports.formatting import add_headings

    return create_view(add_headings(results, dict(headings)), tuning=TuningRule(tuning), **options)
