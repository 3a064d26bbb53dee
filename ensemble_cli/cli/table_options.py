"""The options and the printing of messages that `cluster`, `predict` and `consensus` share."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from ensemble_cli.cli.options import render_message
from ensemble_cli.messages import MessageLike

INPUT_FILE = click.Path(exists=True, path_type=Path)
# The separator for each value of `--decimal`.
DECIMAL_SEPARATORS = {"point": ".", "comma": ","}

type Decorator = Callable[[Any], Any]


def _combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that adds `options` to a command, in this order."""

    def add_options(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def _build_column_option(option_name: str, parameter_name: str, help_text: str) -> Decorator:
    return click.option(
        option_name, parameter_name, multiple=True, metavar="C", help=f"{help_text} May be repeated."
    )


# Each parameter is a keyword of `read_table`, `read_new_rows` and `read_labelings`.
read_options = _combine_options(
    click.option(
        "--header/--no-header", default=None, help="Whether there is a header row.  [default: detect]"
    ),
    click.option("--transpose", is_flag=True, help="The file has one column for each object."),
    click.option(
        "--decimal",
        type=click.Choice(list(DECIMAL_SEPARATORS)),
        callback=lambda _context, _parameter, name: DECIMAL_SEPARATORS.get(name),
        help="The decimal separator.  [default: detect]",
    ),
    click.option(
        "--sheet", metavar="NAME", help="The sheet, variable or layer to read, in a file with several."
    ),
    click.option(
        "--skip-lines", metavar="LINES", help="Lines that are not part of the table, such as 2,3,151-153."
    ),
    click.option(
        "--keep-lines", metavar="LINES", help="Lines that are data, even if they look like notes or totals."
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The encoding of a text file, such as cp1251.  [default: UTF-8, UTF-16 or Windows-1252]",
    ),
)
id_option = _build_column_option("--id-column", "ids", "A column to copy to the output and not cluster on.")
ignore_option = _build_column_option("--ignore", "ignore", "A column to exclude.")
# Each parameter is a field of `ColumnRoles`.
role_options = _combine_options(
    id_option,
    ignore_option,
    _build_column_option(
        "--feature", "feature", "A column to cluster on, even if it looks like ids or classes."
    ),
    _build_column_option("--categorical", "categorical", "A column to one-hot encode, such as postcodes."),
    _build_column_option("--describe", "describe", "A column to profile by cluster and not cluster on."),
)
# Each parameter is a keyword of `TypeOptions.from_arguments`.
type_options = _combine_options(
    click.option(
        "--missing-value",
        "missing_values",
        multiple=True,
        metavar="[C=]VALUE",
        help="A value that means missing, in column C or in all. May be repeated.",
    ),
    click.option(
        "--detect-missing-codes/--no-detect-missing-codes",
        default=True,
        help="Whether codes such as 99 outside the scale of several columns are missing.  [default: yes]",
    ),
    click.option(
        "--ordinal",
        multiple=True,
        metavar="C[=A,B,...]",
        help="An ordinal column, with its levels in ascending order. May be repeated.",
    ),
    click.option(
        "--feature-type",
        "feature_types",
        multiple=True,
        metavar="[C=]TYPE",
        help="The type of numeric column C, or of all: continuous, count or ordinal. May be repeated.",
    ),
)
files_argument = click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=INPUT_FILE)
csv_output_option = click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The CSV file to write."
)
k_option = click.option(
    "--k", type=click.IntRange(min=1), help="The number of clusters.  [default: select it]"
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), help="The number of threads.  [default: all cores]"
)


def build_method_options(default_method: str, scalings: list[str]) -> Decorator:
    """Return a decorator that adds `method`, `params`, `seed` and `scaling`, by default the first scaling."""
    return _combine_options(
        click.option(
            "--method",
            default=default_method,
            show_default=True,
            help="The consensus function: see `ensemble methods`.",
        ),
        click.option(
            "--param",
            "params",
            multiple=True,
            metavar="NAME=VALUE",
            callback=_parse_hyperparameters,
            help="A hyperparameter of the method. May be repeated.",
        ),
        click.option(
            "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="The random seed."
        ),
        click.option(
            "--scaling",
            type=click.Choice(scalings),
            default=scalings[0],
            show_default=True,
            help="The scaling of the numeric features.",
        ),
    )


def print_messages(prefix: str, messages: Iterable[MessageLike]) -> None:
    """Print each message to stderr after `prefix`, with the running command's option names."""
    from ensemble_cli.reports.escaping import escape_control_characters

    for message in messages:
        click.echo(f"{prefix}: {escape_control_characters(render_message(message))}", err=True)


def _parse_hyperparameters(
    _context: click.Context, _parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for assignment in assignments:
        name, separator, text = assignment.partition("=")
        if not separator or name in params:
            raise click.BadParameter(f"give each hyperparameter once, as NAME=VALUE; got {assignment!r}.")
        params[name] = _parse_value(text)
    return params


def _parse_value(text: str) -> Any:
    """Parse `text` as JSON or as a float such as ".5", ignoring case. Otherwise return it as a string."""
    for parse in json.loads, float:
        try:
            return parse(text.lower())
        except ValueError:
            continue
    return text
