"""The check of a labels file's path, and the command line that a report shows."""

import shlex
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ensemble_cli.cli.table_options import DECIMAL_SEPARATORS
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Parameter
from ensemble_cli.output_names import MODEL_FILE, list_cluster_files
from ensemble_cli.outputs import check_output
from ensemble_cli.transaction import recover_directory


def check_labels_output(out: Path, inputs: list[Path]) -> None:
    """Raise an InputError if `out` may not be written, or would replace one of the results of `cluster`."""
    recover_directory(out.parent)
    if out.name in list_cluster_files() and (out.parent / MODEL_FILE).exists():
        raise InputError(
            t"{out} belongs to the results of `ensemble cluster`. Choose another name for {Parameter('out')}."
        )
    check_output(out, inputs=inputs)


def format_path_name(path: Path) -> str:
    """Return the last part of `path`, which is all that a report shows, with "." and ".." resolved."""
    return path.resolve().name if path.name in ("", "..") else path.name


def format_command_line() -> str:
    """Return the running command with the options that the user gave. Paths show only their last part."""
    context = click.get_current_context()
    arguments = ["ensemble", str(context.command.name)]
    for parameter in context.command.params:
        name = str(parameter.name)
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            arguments += _format_parameter(parameter, context.params[name])
    return shlex.join(arguments)


def _format_parameter(parameter: click.Parameter, value: Any) -> list[str]:
    """Return the command-line arguments that give `parameter` the parsed `value`."""
    option = parameter.opts[:1] if isinstance(parameter, click.Option) else []
    if isinstance(value, bool):
        return option if value else parameter.secondary_opts
    if isinstance(value, Path):
        return [*option, value.name or "."]
    if isinstance(value, dict):
        return [argument for key, item in value.items() for argument in (*option, f"{key}={item}")]
    if parameter.nargs == -1:
        return [argument for item in value for argument in _format_parameter(parameter, item)]
    if parameter.multiple:
        return [argument for item in value for argument in (*option, item)]
    if parameter.name == "decimal":
        return [*option, *(name for name, separator in DECIMAL_SEPARATORS.items() if separator == value)]
    return [*option, *map(str, value if isinstance(value, tuple) else [value])]
