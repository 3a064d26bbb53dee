"""The part of a config that one call of `run_experiment` runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.text import suggest_choice
from ensemble_cli.validation import validate_integer


@dataclass(frozen=True)
class Selection:
    """The selected datasets by name, methods by label, and number of repeats."""

    datasets: set[str]
    methods: set[str]
    n_repeats: int
    redo_methods: set[str]  # their stored runs on the selected datasets are invalidated

    def get_repeats(self, dataset: str, method: str) -> range:
        """Return the selected repeats of `method` on `dataset`, which are none if either is not selected."""
        return range(self.n_repeats if dataset in self.datasets and method in self.methods else 0)


def select_runs(
    config: Config, datasets: Sequence[str], methods: Sequence[str], repeats: int | None, redo: Sequence[str]
) -> Selection:
    """Validate the arguments of `run_experiment` against `config`. Empty `datasets` or `methods` mean all."""
    n_repeats = config.repeats if repeats is None else validate_integer("repeats", repeats, minimum=1)
    config.check_run_count(n_repeats)
    labels_by_alias = _group_method_labels(config)
    redo_methods = _resolve_names("redo", "method", redo, labels_by_alias) if redo else set()
    dataset_names = {entry.name: {entry.name} for entry in config.datasets}
    return Selection(
        datasets=_resolve_names("datasets", "dataset", datasets, dataset_names),
        methods=_resolve_names("methods", "method", methods, labels_by_alias) | redo_methods,
        n_repeats=n_repeats,
        redo_methods=redo_methods,
    )


def _group_method_labels(config: Config) -> dict[str, set[str]]:
    """Map each name, heading and label to the labels that it selects. The more specific meaning prevails."""
    by_name: dict[str, set[str]] = defaultdict(set)
    by_heading: dict[str, set[str]] = defaultdict(set)
    for method in config.methods:
        by_name[method.name].add(method.label)
        by_heading[method.heading].add(method.label)
    return {**by_name, **by_heading, **{method.label: {method.label} for method in config.methods}}


def _resolve_names(
    parameter: str, noun: str, names: Sequence[str], items_by_name: dict[str, set[str]]
) -> set[str]:
    """Return the items that `names` select, or all items if there are no names."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in items_by_name:
            message = f"the config has no {noun} {name!r}. {suggest_choice(name, items_by_name)}"
            raise InputError(message, parameter=parameter, value=name)
    return {item for name in names or items_by_name for item in items_by_name[name]}
