"""The user code that a worker imports, as it inherits none of the caller's modules."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.plugins.python_code import UserCode


def iter_python_code(config: Config, labels: Collection[str] | None = None) -> Iterator[UserCode]:
    """Yield the user code of the metrics, and of the methods with these `labels` and their generators."""
    yield from (metric.code for metric in config.custom_metrics.values())
    for method in config.methods:
        if labels is None or method.label in labels:
            codes = [method.code, *(generator.code for generator in method.ensemble_spec.generators)]
            yield from (code for code in codes if isinstance(code, UserCode))


def import_user_code(config: Config, labels: Collection[str]) -> None:
    """Import what the methods with these `labels` need, so that a slow import is outside `time_limit`."""
    for code in dict.fromkeys(iter_python_code(config, labels)):
        with suppress(InputError), code.load():  # the runs report a failure
            pass
