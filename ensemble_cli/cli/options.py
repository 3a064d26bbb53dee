"""Options that several commands share, and messages that refer to a command's options."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ensemble_cli.messages import Front, MessageLike, Syntax


def add_data_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the parameters `data_dir` and `offline` to a command."""
    data_dir = click.option(
        "--data-dir",
        envvar="ENSEMBLE_DATA_DIR",
        show_envvar=True,
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A directory of <name>.csv files, searched before any other source.",
    )
    offline = click.option(
        "--offline",
        is_flag=True,
        callback=_resolve_offline,
        help="Never download.  [env var: ENSEMBLE_OFFLINE]",
    )
    return data_dir(offline(command))


def _resolve_offline(_context: click.Context, _parameter: click.Parameter, requested: bool) -> bool:
    from ensemble_cli.datasets.catalogue import is_offline

    return is_offline(requested)


def build_front(command: click.Command) -> Front:
    """Map parameter names to the options of `command` and its subcommands: `id_column` to `--id-column`."""
    commands = [command, *getattr(command, "commands", {}).values()]
    options = [flag for each in commands for param in each.params for flag in param.opts if flag[:2] == "--"]
    return Front(Syntax.OPTION, {option[2:].replace("-", "_"): option for option in options})


def render_message(message: MessageLike) -> str:
    """Render `message` with the options of the running command."""
    return build_front(click.get_current_context().command).render(message)
