"""Loading, validating, scaling and shuffling the datasets of an experiment."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ensemble_cli.datasets.dataset import Dataset, DatasetUnavailableError
from ensemble_cli.datasets.in_memory import convert_dataset
from ensemble_cli.datasets.lookup import load_dataset
from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.dataset_entries import DATASET_FRONT, IN_MEMORY_FRONT, DatasetEntry
from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.plugins.python_code import STORED_MESSAGE_FRONT
from ensemble_cli.experiments.pools import Pool, align_pool, is_pool_without_features
from ensemble_cli.experiments.store.results import DatasetInfo
from ensemble_cli.metrics.scorer import METRICS
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.preprocessing.scaling import scale_features
from ensemble_cli.progress import report_note, report_problem
from ensemble_cli.seeds import Stream, derive_seed

# Its square is still a finite float64.
MAX_ABSOLUTE_FEATURE_VALUE = 1e150


@dataclass(frozen=True, eq=False)
class PreparedDataset:
    """A scaled and shuffled dataset. Row i of each array is row `row_order[i]` of the file."""

    n_classes: int
    row_order: Ints
    features_by_scaling: dict[str, Floats]  # empty if there is only a pool
    ground_truth: Labels
    pool_labels: Ints | None = None  # the base clusterings of a pool file

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.ground_truth)


@dataclass(frozen=True)
class LoadedDatasets:
    """The datasets of one call of `run_experiment`."""

    infos: list[DatasetInfo]  # all that the manifest lists, including unavailable ones
    prepared: dict[str, PreparedDataset]  # the available ones, by name


def load_datasets(
    config: Config,
    pools: dict[str, Pool],
    selected_names: Collection[str],
    stored_infos: dict[str, DatasetInfo],
    *,
    data_dir: Path | None,
    offline: bool,
) -> LoadedDatasets:
    """Load the selected datasets, and those in `stored_infos` that need no download.

    An unavailable dataset is reported as a problem. Invalid datasets raise one InputError that lists them.
    """
    infos = []
    prepared = {}
    problems = []
    for entry in config.datasets:
        name = entry.name
        is_selected = name in selected_names
        if not is_selected and name not in stored_infos:
            continue
        pool = pools.get(name)
        try:
            dataset, pool = _load_entry(entry, pool, data_dir, offline=offline or not is_selected)
            prepared[name] = _prepare_dataset(config, dataset, pool)
        except DatasetUnavailableError as error:
            if is_selected:
                infos.append(DatasetInfo(name, unavailable_reason=STORED_MESSAGE_FRONT.render(error.message)))
                report_problem(error.message)
            else:
                infos.append(_update_pool_info(stored_infos[name], pool))
        except InputError as error:
            problems.append(_describe_load_error(entry, error))
        else:
            infos.append(_build_dataset_info(name, dataset, prepared[name].n_classes, pool))
            for note in infos[-1].notes:
                report_note(f"{name}: {note}")
    problems += _iter_incompatibilities(config, infos)
    if problems:
        raise InputError("\n".join(problems))
    return LoadedDatasets(infos, prepared)


def _load_entry(
    entry: DatasetEntry, pool: Pool | None, data_dir: Path | None, *, offline: bool
) -> tuple[Dataset, Pool | None]:
    """Return the dataset, and its pool in the same row order."""
    if pool and pool.is_standalone:
        return pool.to_dataset(entry.name), pool
    known_ids = list(pool.ids) if pool and pool.ids is not None else []
    options = {"label": entry.label_column, "known_ids": known_ids, **entry.read_options}
    if entry.data:
        dataset = convert_dataset(entry.name, entry.data["X"], entry.data.get("y"), **options)
    else:
        dataset = load_dataset(
            entry.name,
            uci=entry.fields.get("uci"),
            path=entry.path,
            data_dir=data_dir,
            offline=offline,
            keep_order=pool is not None,
            **options,
        )
    return dataset, align_pool(pool, dataset) if pool else None


def _describe_load_error(entry: DatasetEntry, error: InputError) -> str:
    """Render the reader's error with the keys of a dataset entry."""
    if entry.path and not entry.pool_path and is_pool_without_features(entry.path):
        return (
            f"{entry.fields['path']} holds base clusterings and no features: write `pool` in place of `path`."
        )
    if entry.data:
        return f"dataset {entry.name}: {IN_MEMORY_FRONT.render(error.message)}"
    return DATASET_FRONT.render(error.message)


def _update_pool_info(stored_info: DatasetInfo, pool: Pool | None) -> DatasetInfo:
    """Return the stored description of a dataset that cannot be loaded, with its pool if that has changed."""
    if pool and (stored_info.pool is None or pool.file_checksum != stored_info.pool.file_checksum):
        return replace(stored_info, pool=pool.info)
    return stored_info


def _build_dataset_info(name: str, dataset: Dataset, n_classes: int, pool: Pool | None) -> DatasetInfo:
    """Describe a loaded dataset for the manifest."""
    n_rows, n_features = dataset.features.shape
    return DatasetInfo(
        name,
        n_rows=n_rows,
        n_features=n_features,
        n_classes=n_classes,
        checksum=dataset.checksum,
        notes=[*map(DATASET_FRONT.render, dataset.notes), *(pool.notes if pool else [])],
        pool=pool.info if pool else None,
    )


def _prepare_dataset(config: Config, dataset: Dataset, pool: Pool | None) -> PreparedDataset:
    """Check that `dataset` suits the config, and scale and shuffle it."""
    name = dataset.name
    n_rows = len(dataset.ground_truth)
    n_classes = len(np.unique(dataset.ground_truth))
    if not 2 <= n_classes < n_rows:
        raise InputError(
            f"{name} has {n_classes} distinct labels in {n_rows} rows, so there are no classes to score "
            "against. Name the ground truth column with `label`."
        )
    min_rows = min([n_rows, *config.row_counts])
    if min_rows <= n_classes:
        raise InputError(
            f"{name} has {n_classes} classes, too many for {min_rows} rows. "
            "Raise the smallest value of `rows`."
        )
    specs = [config.ensemble, *(method.ensemble_spec for method in config.methods)]
    max_clusters = max(spec.resolve_cluster_range(min_rows, n_classes)[1] for spec in specs)
    if pool is None and max_clusters > min_rows:
        raise InputError(
            f"{name} has {min_rows} rows, too few for base clusterings of {max_clusters} clusters. "
            "Lower `clusters`."
        )

    order = np.random.default_rng(derive_seed(config.seed, Stream.ROW_ORDER, name)).permutation(n_rows)
    scalings = {spec.scaling for spec in specs} if dataset.features.size else set()
    features_by_scaling = {scaling: scale_features(dataset.features, scaling)[order] for scaling in scalings}
    if any(np.abs(features).max() > MAX_ABSOLUTE_FEATURE_VALUE for features in features_by_scaling.values()):
        raise InputError(f"{name} has values too large for distances. Use `scaling: zscore`.")
    pool_labels = pool.labels[order] if pool else None
    return PreparedDataset(n_classes, order, features_by_scaling, dataset.ground_truth[order], pool_labels)


def _iter_incompatibilities(config: Config, infos: list[DatasetInfo]) -> Iterator[str]:
    """Yield a message for each requirement of the config that its pool files cannot meet."""
    metrics = {name: config.custom_metrics.get(name) or METRICS[name] for name in config.metrics}
    feature_users = [
        *dict.fromkeys(method.heading for method in config.methods if method.needs_features),
        *(name for name, metric in metrics.items() if metric.needs_features),
    ]
    featureless_datasets = [info.name for info in infos if info.n_features == 0]
    if feature_users and featureless_datasets:
        verb = "needs" if len(feature_users) == 1 else "need"
        yield (
            f"{', '.join(feature_users)} {verb} features, and there is only a pool for "
            f"{', '.join(featureless_datasets)}. Remove one or the other, or give the features with `path`."
        )
    overriding_methods = dict.fromkeys(
        method.heading for method in config.methods if method.overrides_generation
    )
    pool_datasets = [info.name for info in infos if info.pool]
    if overriding_methods and pool_datasets:
        yield (
            f"the `ensemble` of {', '.join(overriding_methods)} says how to generate base clusterings, but "
            f"those of {', '.join(pool_datasets)} come from a pool file. Remove one or the other."
        )
