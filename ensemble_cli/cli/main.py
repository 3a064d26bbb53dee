"""The `ensemble` command."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from ensemble_cli import __version__
from ensemble_cli.cli.options import build_front
from ensemble_cli.cli.startup import reduce_garbage_collection
from ensemble_cli.errors import InputError

COMMANDS = [
    "run",
    "table",
    "export",
    "pin",
    "check",
    "report",
    "cluster",
    "predict",
    "consensus",
    "datasets",
    "methods",
]


class _InputException(click.ClickException):
    """Invalid usage, config or input: Click prints the message and exits with status 2."""

    exit_code = 2


class _LazyGroup(click.Group):
    """Load each command, on first use, from the attribute `command` of the module with its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"ensemble_cli.cli.{name}").command if name in COMMANDS else None

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Run as the program of this process. Click's test runner calls `main` instead."""
        reduce_garbage_collection()
        return super().__call__(*arguments, **options)

    def main(self, *arguments: Any, **options: Any) -> Any:
        # A redirected stream has the locale's code page on Windows, which lacks ± or a dataset's name.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            front = build_front(self.get_command(ctx, ctx.invoked_subcommand or "") or self)
            raise _InputException(front.render(error.message)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except BrokenPipeError:
            raise  # Click ends quietly, as `ensemble export DIR | head` needs
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            raise _InputException(f"{location}{error.strerror or error}") from error
        except MemoryError as error:
            raise _InputException(
                "out of memory. Use fewer rows or base clusterings, or a method with linear memory."
            ) from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Ensemble clustering: reproduce papers, compare methods, cluster your own table."""
