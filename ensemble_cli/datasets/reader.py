"""Reading of a file as a benchmark dataset: a user's table, or a copy of a catalogue dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ensemble_cli.datasets.catalogue import Entry
from ensemble_cli.datasets.dataset import Dataset
from ensemble_cli.errors import InputError
from ensemble_cli.io.column_names import NameRole, infer_role_from_name
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.io.reader import read_raw_table
from ensemble_cli.messages import IfAvailable, Message, MessageLike, Parameter
from ensemble_cli.preprocessing.table import ColumnRoles, build_feature_table
from ensemble_cli.preprocessing.values import parse_ground_truth, parse_numbers
from ensemble_cli.text import format_value


def read_dataset(
    name: str,
    path: Path,
    *,
    entry: Entry | None = None,
    label: str | None = None,
    known_ids: Sequence[str] = (),
    **options: Any,
) -> Dataset:
    """Read the dataset `name` from `path`.

    Parameters
    ----------
    name : str
    path : Path
    entry : Entry, optional
        If given, the file is a copy of this catalogue dataset: every column is used, and its shape must
        match. Otherwise the file is preprocessed as in `read_table`, but constant columns are kept.
    label : str, optional
        The ground-truth column. By default it is the one that the file declares, the only one that is
        named like a class, or else the last one.
    known_ids : sequence of str
        Columns with these names are ids, whatever their values.
    **options
        `ids`, `ignore`, `feature` and `categorical` as in `ColumnRoles`, and the fields of `ReadOptions`.
    """
    roles = {role: options.pop(role, []) for role in ("ids", "ignore", "feature", "categorical")}
    raw_table = read_raw_table(path, ignore=roles["ignore"], **options)
    notes: list[MessageLike] = []
    if label is None:
        label, notes = _infer_label_column(raw_table, ColumnRoles(**roles))
    if entry:
        return _build_catalogue_dataset(entry, raw_table, raw_table.resolve_column(label))
    table = build_feature_table(
        raw_table.mark_id_columns(known_ids), ColumnRoles(str(label), **roles), is_dataset=True
    )
    assert table.ground_truth is not None
    validate_shape(*table.features.shape)  # as a dense matrix
    features = table.features.toarray() if issparse(table.features) else table.features
    return Dataset(name, features, table.ground_truth, notes + table.notes, table.ids)


def _infer_label_column(table: RawTable, roles: ColumnRoles) -> tuple[str, list[MessageLike]]:
    """Return the ground-truth column, with a note if it was chosen only as the last one without a role."""
    columns_with_roles = roles.resolve_columns(table)
    if table.label_column:
        return table.label_column, []
    if table.label_problem:
        advice = IfAvailable(
            t" If another column is the ground truth, give it as {Parameter('label_column')}."
        )
        raise InputError(t"{table.label_problem}{advice}")
    candidates = [name for name in table.frame.columns if infer_role_from_name(name) is NameRole.CLASS]
    if len(candidates) == 1:
        return candidates[0], []
    names = [name for name in table.column_names if name not in columns_with_roles] or table.column_names
    advice = IfAvailable(t" {Parameter('label_column')} selects another.")
    note = Message(t"Used the last column, {format_value(names[-1])}, as the ground truth.{advice}")
    return names[-1], [note]


def _build_catalogue_dataset(entry: Entry, table: RawTable, label_column: str) -> Dataset:
    """Use all other columns as features, and raise an InputError unless the shape is that of `entry`."""
    columns = [
        parse_numbers(column, table.decimal_separator).values
        for name, column in table.frame.items()
        if name != label_column
    ]
    ground_truth = parse_ground_truth(table.frame[label_column]).codes
    actual = len(ground_truth), len(columns), sorted(np.bincount(ground_truth).tolist(), reverse=True)
    expected = entry.n_rows, entry.n_features, entry.class_sizes
    if actual != expected:
        raise InputError(
            f"it has {_format_shape(*actual)}, where {entry.name} has {_format_shape(*expected)}."
        )
    features = np.column_stack(columns)
    if np.isnan(features).any():
        raise InputError(f"it has missing values, and {entry.name} has none.")
    return Dataset(entry.name, features, ground_truth)


def _format_shape(n_rows: int, n_features: int, class_sizes: list[int]) -> str:
    return f"{n_rows} rows, {n_features} features and class sizes {class_sizes}"
