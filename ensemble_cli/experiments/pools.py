"""Pool files: precomputed base clusterings, as a dataset of their own or aligned with a dataset's rows."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.datasets.dataset import Dataset
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.experiments.config.dataset_entries import STANDALONE_POOL_FRONT, DatasetEntry
from ensemble_cli.experiments.config.ensemble_spec import MIN_ENSEMBLE_SIZE
from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.store.results import PoolInfo
from ensemble_cli.io.column_names import NameRole, infer_role_from_name
from ensemble_cli.io.reader import read_raw_table
from ensemble_cli.messages import Front, MessageLike, Syntax
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.numerics.labels import relabel_by_first_occurrence
from ensemble_cli.preprocessing.alignment import RowKeys, align_rows
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.labelings import Labelings, read_labelings
from ensemble_cli.preprocessing.schema_inference import describe_excluded_columns
from ensemble_cli.text import format_count, suggest_choice

# Formats in which one file can hold both features and base clusterings.
_ARRAY_FILE_SUFFIXES = (".mat", ".npz")
# Beside a dataset, the entry's keys describe the dataset's file, so the pool has no parameters.
_ATTACHED_POOL_FRONT = Front(Syntax.CONFIG_KEY, {})


@dataclass(frozen=True, eq=False)
class Pool:
    """The content of a pool file."""

    file: str  # as written in the config
    file_checksum: str
    labels: Ints  # shape (n_rows, n_members); negative where a label is missing
    ids: pd.DataFrame | None
    ground_truth: Ints | None
    notes: list[str]
    is_standalone: bool  # whether it is the whole dataset
    excluded_columns: list[str]  # those that are neither base clusterings nor ids

    @property
    def n_members(self) -> int:
        """The number of base clusterings."""
        return self.labels.shape[1]

    @property
    def info(self) -> PoolInfo:
        """Its description in the manifest."""
        checksum = hashlib.sha256(self.labels.astype("<i4").tobytes()).hexdigest()
        return PoolInfo(self.file, self.n_members, checksum, self.file_checksum)

    def to_dataset(self, name: str) -> Dataset:
        """Return a dataset with the pool's ground truth and no features."""
        if self.ground_truth is None:
            raise InputError(
                f"{name} is only a pool, and {self.file} holds no ground truth. Name its column with "
                "`label`, save it as `gt` in a MAT file, or give the data with `path`."
            )
        return Dataset(name, np.zeros((len(self.labels), 0)), self.ground_truth)


class _GroundTruthSplit(NamedTuple):
    """The base clusterings of a pool file, apart from its ground truth."""

    members: pd.DataFrame
    ground_truth: Ints | None
    notes: list[str]


def read_pools(config: Config) -> dict[str, Pool]:
    """Read the config's pool files, by dataset name."""
    return {entry.name: _read_pool(entry, entry.pool_path) for entry in config.datasets if entry.pool_path}


def limit_ensemble_size(config: Config, pools: dict[str, Pool]) -> Config:
    """Lower the default ensemble size to that of the smallest pool. An explicit size must fit every pool."""
    for name, pool in pools.items():
        size = config.ensemble.sizes[-1]
        if pool.n_members >= size:
            continue
        if config.ensemble.is_size_explicit or pool.n_members < MIN_ENSEMBLE_SIZE:
            raise InputError(
                f"the pool of {name} has {format_count(pool.n_members, 'base clustering')}, "
                f"too few for an ensemble of {size}."
            )
        config = replace(config, ensemble=replace(config.ensemble, sizes=[pool.n_members]))
    return config


def _read_pool(entry: DatasetEntry, path: Path) -> Pool:
    """Read the pool file of `entry`. Its read options apply only if the pool is the whole dataset."""
    is_standalone = entry.is_pool_only or (entry.path is not None and _is_same_content(path, entry.path))
    front = STANDALONE_POOL_FRONT if is_standalone else _ATTACHED_POOL_FRONT
    with translate_errors(front):
        labelings = (
            _read_standalone_labelings(entry, path)
            if is_standalone
            else _read_attached_labelings(entry, path)
        )
    split = _split_ground_truth(entry, labelings)
    with path.open("rb") as file:
        file_checksum = hashlib.file_digest(file, "sha256").hexdigest()
    return Pool(
        file=entry.fields["pool"],
        file_checksum=file_checksum,
        labels=Ensemble.from_labelings(split.members).labels,
        ids=labelings.ids,
        ground_truth=split.ground_truth,
        notes=[f"{path.name}: {front.render(note)}" for note in [*_select_notes(labelings), *split.notes]],
        is_standalone=is_standalone,
        excluded_columns=[
            name for name, reason in labelings.excluded_columns.items() if reason is not ColumnType.ID
        ],
    )


def _read_standalone_labelings(entry: DatasetEntry, path: Path) -> Labelings:
    """Read a pool that is the whole dataset, and check that it has the entry's `label` column."""
    options = {
        key: value for key, value in entry.read_options.items() if key not in ("feature", "categorical")
    }
    labelings = read_labelings(path, **options)
    columns = [*labelings.values, *_get_declared_ground_truth(labelings)]
    if entry.label_column and entry.label_column not in columns:
        advice = suggest_choice(entry.label_column, columns)
        raise InputError(f"{entry.fields['pool']} has no column {entry.label_column!r}. {advice}")
    return labelings


def _read_attached_labelings(entry: DatasetEntry, path: Path) -> Labelings:
    """Read a pool that is beside a dataset."""
    try:
        return read_labelings(path)
    except InputError as error:
        error.add_prefix(f"the pool of {entry.name}, which is read without options: ")
        raise


def _get_declared_ground_truth(labelings: Labelings) -> dict[str, ColumnType]:
    """Return the excluded columns from which the reader took the ground truth, with their reason."""
    if labelings.ground_truth is None:
        return {}
    return {
        name: reason
        for name, reason in labelings.excluded_columns.items()
        if reason is ColumnType.GROUND_TRUTH
    }


def _select_notes(labelings: Labelings) -> list[MessageLike]:
    """Return the reader's notes, except that the ground truth was excluded: an experiment uses it."""
    inapplicable_notes = describe_excluded_columns(_get_declared_ground_truth(labelings))
    return [note for note in labelings.notes if note not in inapplicable_notes]


def _split_ground_truth(entry: DatasetEntry, labelings: Labelings) -> _GroundTruthSplit:
    """Remove the columns that hold the ground truth, by the entry's `label` or by their names.

    It must never be a base clustering, nor must a second column of it, such as the class names.
    """
    columns = labelings.values
    names = [
        name for name in columns if name == entry.label_column or infer_role_from_name(name) is NameRole.CLASS
    ]
    ground_truth = labelings.ground_truth
    notes = []
    for name in names:
        if name != entry.label_column and len(names) > 1:
            notes.append(f"Excluded {name!r}: by its name it holds the ground truth.")
        elif columns[name].isna().any():
            raise InputError(
                f"{entry.fields['pool']} has missing labels in its ground truth, {name!r}. "
                "Each row needs one."
            )
        else:
            ground_truth = pd.factorize(columns[name])[0]
            notes.append(f"Took {name!r} as the ground truth, not as a base clustering.")
    return _GroundTruthSplit(columns.drop(columns=names), ground_truth, notes)


def _is_same_content(pool_path: Path, data_path: Path) -> bool:
    """Return whether the features would be the pool's labels. An array file can hold real features too."""
    if not pool_path.samefile(data_path):
        return False
    return pool_path.suffix.lower() not in _ARRAY_FILE_SUFFIXES or is_pool_without_features(pool_path)


def is_pool_without_features(path: Path) -> bool:
    """Return whether `path` is an array file that holds base clusterings and no features."""

    def can_read(read: Callable[[Path], object]) -> bool:
        with suppress(InputError):
            return read(path) is not None
        return False

    is_array_file = path.suffix.lower() in _ARRAY_FILE_SUFFIXES
    return is_array_file and not can_read(read_raw_table) and can_read(read_labelings)


def align_pool(pool: Pool, dataset: Dataset) -> Pool:
    """Return `pool` in the row order of `dataset`. Raise an InputError if they describe different rows."""
    standalone_advice = f" To use the pool alone, write {{name: {dataset.name}-pool, pool: {pool.file}}}."
    mismatch_advice = "" if pool.ground_truth is None else standalone_advice
    n_rows = len(dataset.ground_truth)
    if len(pool.labels) != n_rows:
        raise InputError(
            f"{dataset.name} has {n_rows} rows and its pool has {len(pool.labels)}. "
            "A pool needs the dataset's rows, and a column per base clustering. "
            f"A header is optional; name its columns with text, such as m1 and m2.{mismatch_advice}"
        )
    if pool.ids is None and dataset.ids is not None:
        for column in dataset.ids:
            if column in pool.excluded_columns:
                raise InputError(
                    f"to match the rows of {dataset.name} by {column!r}, "
                    f"make it the first column of {pool.file}."
                )
    try:
        order = align_rows(
            RowKeys(dataset.name, dataset.ids, dataset.ground_truth),
            RowKeys(pool.file, pool.ids, pool.ground_truth),
        )
    except InputError as error:
        raise InputError(t"{error.message}{mismatch_advice}") from error
    if order is not None:
        pool = _reorder_rows(pool, order)
    if _are_members_among_features(pool, dataset):
        raise InputError(
            f"the base clusterings in {pool.file} are among the features of {dataset.name}."
            f"{standalone_advice}"
        )
    return pool


def _reorder_rows(pool: Pool, order: Ints) -> Pool:
    """Permute the pool's rows. The labels are renumbered, so that the checksum ignores the file's order."""
    labelings = np.where(pool.labels < 0, np.nan, pool.labels)[order]
    return replace(
        pool,
        labels=Ensemble.from_labelings(labelings).labels,
        ground_truth=None if pool.ground_truth is None else pool.ground_truth[order],
        notes=[*pool.notes, "Put the pool's rows in the dataset's order, by their ids."],
    )


def _are_members_among_features(pool: Pool, dataset: Dataset) -> bool:
    """Return whether each base clustering equals, as a partition, one of the leading feature columns."""
    leading_columns = dataset.features.T[: 2 * pool.n_members]
    partitions = {relabel_by_first_occurrence(column).tobytes() for column in leading_columns}
    return all(relabel_by_first_occurrence(member).tobytes() in partitions for member in pool.labels.T)
