"""A benchmark dataset from arrays or data frames that a Python caller passes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ensemble_cli.datasets.dataset import Dataset
from ensemble_cli.errors import InputError
from ensemble_cli.io.formats.in_memory import convert_to_raw_table, expand_vectors
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.messages import Message, MessageLike, Parameter
from ensemble_cli.preprocessing.table import ColumnRoles, build_feature_table
from ensemble_cli.text import format_value


def convert_dataset(
    name: str, X: Any, y: Any, *, label: str | None = None, known_ids: Sequence[str] = (), **roles: Any
) -> Dataset:
    """Preprocess `X` as `read_dataset` does a file. The ground truth is `y`, or else the column `label`.

    `roles` are `ids`, `ignore`, `feature` and `categorical`, as in `ColumnRoles`.
    """
    raw_table = convert_to_raw_table(X).mark_id_columns(known_ids)
    if not len(raw_table.frame):
        raise InputError("X has no rows.")
    columns_with_roles = ColumnRoles(label, **roles).resolve_columns(raw_table)
    raw_table = replace(raw_table, frame=expand_vectors(raw_table.frame, columns_with_roles))
    notes: list[MessageLike] = []
    if label is None:
        labels = _validate_ground_truth(y, X, len(raw_table.frame))
        for column in _find_equal_columns(raw_table, labels):
            if column not in columns_with_roles:
                roles["ignore"] = [*roles.get("ignore", []), column]
                override = Parameter("feature", (column,))
                notes.append(
                    Message(t"Excluded {format_value(column)}, which equals y. {override} keeps it.")
                )
    table = build_feature_table(raw_table, ColumnRoles(label, **roles), is_dataset=True)
    validate_shape(*table.features.shape)  # as a dense matrix
    features = table.features.toarray() if issparse(table.features) else table.features
    ground_truth = labels if table.ground_truth is None else table.ground_truth
    return Dataset(name, features, ground_truth, notes + table.notes, table.ids)


def _validate_ground_truth(y: Any, X: Any, n_rows: int) -> np.ndarray:
    """Return `y` as a vector, or raise an InputError unless it has a label for each row of `X`."""
    # Without `object`, NumPy would convert a NaN among strings to the string "nan".
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"y must have one label for each of the {n_rows:,} rows of X, got shape {labels.shape}."
        )
    labels = labels.ravel()
    if not all(map(pd.api.types.is_hashable, labels if labels.dtype == object else ())):
        raise InputError("y must hold numbers or strings as labels.")
    if (missing_rows := np.flatnonzero(pd.isna(labels))).size:
        raise InputError(
            f"y has no label at index {missing_rows[0]} ({len(missing_rows):,} in total). "
            "Fill it in or drop the row."
        )
    has_indices = isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)
    if has_indices and not X.index.equals(y.index) and y.index.isin(X.index).all():
        raise InputError(
            "the indices of X and y are in different orders. Pass y.loc[X.index] to match rows by index, "
            "or y.to_numpy() to match them by position."
        )
    return labels


def _find_equal_columns(table: RawTable, labels: np.ndarray) -> list[str]:
    """Return the columns that are a copy of `labels`, which would leak the ground truth to the methods."""
    names = [
        str(name)
        for name, column in table.frame.items()
        if _have_equal_values(column.iloc[:1], labels[:1]) and _have_equal_values(column, labels)
    ]
    if isinstance(matrix := table.matrix, np.ndarray):
        candidates = np.flatnonzero(matrix[0].astype(object) == labels[0])
        names += [
            table.matrix_names[index]
            for index in candidates
            if _have_equal_values(pd.Series(matrix[:, index]), labels)
        ]
    return names


def _have_equal_values(column: pd.Series, labels: np.ndarray) -> bool:
    """Compare by position and whatever the dtypes, so that 1 equals 1.0."""
    return pd.Series(column.to_numpy(object), dtype=object).equals(pd.Series(labels, dtype=object))
