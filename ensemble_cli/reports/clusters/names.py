"""How the reports name rows, columns and categories."""

import pandas as pd

from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.preprocessing.batched_ids import BatchedIds
from ensemble_cli.text import truncate_text

# A longer name would push a table's numbers off the screen.
_MAX_NAME_LENGTH = 80


def truncate_name(name: str) -> str:
    """Truncate a user's text to the length that a page has room for."""
    return truncate_text(name, _MAX_NAME_LENGTH, "…")


def get_row_ids(ids: pd.Series | BatchedIds | None, row_indices: Ints) -> list[str]:
    """Return these rows of `FeatureTable.reportable_ids`, with "" for a row without an id."""
    if ids is None:
        return [""] * len(row_indices)
    return ["" if pd.isna(cell) else str(cell) for cell in ids.take(row_indices).tolist()]


def format_row_names(ids: pd.Series | BatchedIds | None, row_indices: Ints) -> list[str]:
    """Name each row by its id, or else by its number from 1."""
    pairs = zip(get_row_ids(ids, row_indices), row_indices.tolist(), strict=True)
    return [truncate_name(row_id) or f"row {index + 1}" for row_id, index in pairs]
