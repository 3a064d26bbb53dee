"""Alignment of the rows of two tables by their ids, verified by their ground truth."""

import re
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.formula_guard import unescape_spreadsheet_formula
from ensemble_cli.numerics.labels import relabel_by_first_occurrence


class RowKeys(NamedTuple):
    """What identifies the rows of one table."""

    name: str  # of the table, for messages
    ids: pd.DataFrame | None
    ground_truth: np.ndarray | None


class _KeyPair(NamedTuple):
    """An id column of each table: a candidate for the join key."""

    n_row_number_columns: int  # how many of the two only number their rows in order
    has_different_names: bool
    first: pd.Index
    second: pd.Index


def normalize_id_name(name: object) -> str:
    """Reduce the name of an id column, so that `Customer Id`, `customer_id` and `CustomerID` are equal."""
    return re.sub(r"[\s_.-]+", "", unescape_spreadsheet_formula(str(name))).casefold()


def align_rows(reference: RowKeys, other: RowKeys) -> np.ndarray | None:
    """Return the row index in `other` for each row of `reference`, or None if the order is kept.

    Rows are matched by id. Where both tables have a ground truth, it must agree after the matching.
    """
    order = match_rows_by_id(reference.ids, other.ids, (reference.name, other.name))
    expected, actual = reference.ground_truth, other.ground_truth
    if expected is not None and actual is not None and len(expected) == len(actual):
        actual = actual if order is None else actual[order]
        differs = relabel_by_first_occurrence(expected) != relabel_by_first_occurrence(actual)
        if differs.any():
            raise InputError(
                f"the classes in {other.name} are not those of {reference.name}, from row "
                f"{differs.argmax() + 1}: it has other rows, or another order. To match the rows, both "
                "files need a column of ids."
            )
    return order


def match_rows_by_id(
    first: pd.DataFrame | None, second: pd.DataFrame | None, names: tuple[str, str]
) -> np.ndarray | None:
    """Return, for each row of `first`, the index of the row of `second` that has its id.

    Parameters
    ----------
    first, second : pandas.DataFrame or None
        The id columns of two tables.
    names : tuple of str
        The names of the tables, for messages.

    Returns
    -------
    order : ndarray of shape (n_rows,) or None
        None if the rows are already in the same order, or if the tables have no comparable id columns.
    """
    if first is None or second is None:
        return None
    mismatch = None
    for pair in _rank_key_pairs(first, second):
        if mismatch and pair.n_row_number_columns:
            break
        if pair.first.equals(pair.second):
            return None
        if pair.first.is_unique and pair.second.is_unique and len(pair.first) == len(pair.second):
            order = pair.second.get_indexer(pair.first)
            if order.min() >= 0:
                return order
        if mismatch is None and _should_match(pair):
            mismatch = _describe_mismatch(pair, names)
    if mismatch:
        raise InputError(
            f"the rows of {names[0]} and {names[1]} cannot be matched: {mismatch}. "
            "Give both the same ids or, if their rows are in the same order, remove the ids from one."
        )
    return None


def _rank_key_pairs(first: pd.DataFrame, second: pd.DataFrame) -> list[_KeyPair]:
    """Return all pairs of id columns, the most reliable first.

    Row numbers come last, because a table may have been renumbered after it was sorted.
    """
    pairs = [
        _KeyPair(
            n_row_number_columns=sum(map(are_row_numbers, (first_ids, second_ids))),
            has_different_names=normalize_id_name(first_ids.name) != normalize_id_name(second_ids.name),
            first=first_ids,
            second=second_ids,
        )
        for first_ids, second_ids in product(normalize_ids(first), normalize_ids(second))
    ]
    return sorted(pairs, key=lambda pair: (pair.n_row_number_columns, pair.has_different_names))


def _should_match(pair: _KeyPair) -> bool:
    """Return whether the columns hold the same kind of id, so that a failure to match them is an error."""
    if pair.n_row_number_columns == 2:
        return False
    if not pair.has_different_names:
        return True
    return pair.n_row_number_columns == 0 and bool(pair.first.isin(pair.second).any())


def _describe_mismatch(pair: _KeyPair, names: tuple[str, str]) -> str:
    """Name an id that only one table has, or else a duplicate id."""
    if len(unmatched := pair.first.difference(pair.second, sort=False)):
        return f"{names[0]} has the id {unmatched[0]!r}, and {names[1]} does not"
    if len(unmatched := pair.second.difference(pair.first, sort=False)):
        return f"{names[1]} has the id {unmatched[0]!r}, and {names[0]} does not"
    duplicate = (pair.first if pair.first.has_duplicates else pair.second).value_counts().index[0]
    return f"their ids are in different orders, and {duplicate!r} is there more than once"


def normalize_ids(frame: pd.DataFrame) -> list[pd.Index]:
    """Return each column as stripped strings without the formula guard, with "7.0" as "7"."""
    columns = (
        column.astype(str).map(unescape_spreadsheet_formula, na_action="ignore").str.strip()
        for _, column in frame.items()
    )
    return [pd.Index(column.str.replace(r"^(\d+)\.0$", r"\1", regex=True)) for column in columns]


def are_row_numbers(ids: pd.Index) -> bool:
    """Return whether the ids are 0, 1, 2, ... or 1, 2, 3, ..., in order."""
    return any(ids.equals(pd.RangeIndex(start, start + len(ids)).astype(str)) for start in (0, 1))
