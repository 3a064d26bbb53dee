"""The outer join of the rows of several tables: by id where they have ids, and otherwise by position."""

import re
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.limits import validate_shape
from ensemble_cli.io.raw_table import Matrix
from ensemble_cli.messages import IfAvailable, MessageLike, Parameter
from ensemble_cli.preprocessing.alignment import are_row_numbers, normalize_id_name, normalize_ids
from ensemble_cli.text import format_count, format_list, format_value

# The normalized names that readers and pandas give to unnamed row labels.
_UNNAMED_PATTERN = re.compile(r"index|column\d+|unnamed:0")
_POSITION_ADVICE = IfAvailable(
    t" To match rows by position, name the id columns in {Parameter('ignore')}, and drop any index."
)


class TableRows(NamedTuple):
    """The rows of one table."""

    n_rows: int
    ids: pd.DataFrame | None  # with a default index
    adds_rows: bool = True  # whether the rows that no other table has are kept


class RowJoin(NamedTuple):
    """The joined rows: those of the first table, then those that each further table adds."""

    n_rows: int
    row_indices: dict[str, np.ndarray]  # by table: its index of each joined row, or -1 if it lacks the row
    ids: pd.DataFrame | None  # the id columns of all tables, with the join key first
    notes: list[MessageLike]

    def join_features(self, features_by_table: Mapping[str, Matrix]) -> Matrix:
        """Return the features side by side, with NaN where a table lacks a row. One sparse part makes CSR."""
        parts = [(features, self.row_indices[name]) for name, features in features_by_table.items()]
        n_features = sum(features.shape[1] for features, _ in parts)
        if not any(sparse.issparse(features) for features, _ in parts):
            validate_shape(self.n_rows, n_features)
            return np.hstack([_take_rows(features, indices) for features, indices in parts])
        n_stored = sum(each.size + int((indices < 0).sum()) * each.shape[1] for each, indices in parts)
        validate_shape(self.n_rows, n_features, n_stored)
        return sparse.hstack([sparse.csr_array(_take_rows(*part)) for part in parts], format="csr")


def _take_rows(features: Matrix, indices: np.ndarray) -> Matrix:
    """Return the rows at `indices`, of which -1 gives a row of NaN."""
    if indices.min() < 0:
        missing_row = np.full((1, features.shape[1]), np.nan, features.dtype)
        if sparse.issparse(features):
            features = sparse.vstack([features, sparse.csr_array(missing_row)], format="csr")
        else:
            features = np.vstack([features, missing_row])
    return features if np.array_equal(indices, np.arange(features.shape[0])) else features[indices]


def join_rows(tables: Mapping[str, TableRows]) -> RowJoin:
    """Match the rows of `tables`, or raise an InputError if that is impossible or ambiguous."""
    ids: pd.DataFrame | None = None
    positions: dict[str, np.ndarray] = {}  # of each table's rows among the joined rows
    key_names: dict[str, None] = {}  # an ordered set
    for name, table in tables.items():
        if table.ids is None:
            continue
        if ids is None:
            ids, positions[name] = table.ids, np.arange(table.n_rows)
        elif keys := _select_keys(ids, table.ids, list(positions), name):
            positions[name] = _locate_ids(*keys, next(iter(positions)), name)
            key_names |= dict.fromkeys(str(key.name) for key in keys)
            ids = _merge_ids(ids, table.ids.set_axis(positions[name]))
    notes: list[MessageLike] = []
    if key_names:
        assert ids is not None
        ids = ids[list(dict.fromkeys([next(iter(key_names)), *ids]))]
        notes.append(f"Matched the rows of {format_list(positions)} by their ids: {format_list(key_names)}.")
    if len(tables) == 1:
        positions = {name: np.arange(table.n_rows) for name, table in tables.items()}
    if unmatched_names := [name for name in tables if name not in positions]:
        _validate_positional_match(tables, positions, unmatched_names[0])
        notes.append(
            f"Matched the rows of {format_list(unmatched_names if key_names else tables)} by position."
        )
        for name in unmatched_names:
            positions[name] = np.arange(tables[name].n_rows)
            if ids is not None and (table_ids := tables[name].ids) is not None:
                ids = _merge_ids(ids, table_ids)

    kept = pd.unique(np.concatenate([positions[name] for name, table in tables.items() if table.adds_rows]))
    row_indices = {name: pd.Index(positions[name]).get_indexer(kept) for name in tables}
    for name, indices in row_indices.items():
        if n_absent := int((indices < 0).sum()):
            notes.append(
                f"{format_value(name)} lacks {n_absent:,} of the {len(kept):,} rows, so its values are "
                "missing there."
            )
    ids = None if ids is None else ids.iloc[kept].reset_index(drop=True).fillna("")
    return RowJoin(len(kept), row_indices, ids, notes)


def _is_named(ids: pd.Index) -> bool:
    return _UNNAMED_PATTERN.fullmatch(normalize_id_name(ids.name)) is None


def _select_keys(
    known: pd.DataFrame, ids: pd.DataFrame, known_names: list[str], name: str
) -> tuple[pd.Index, pd.Index] | None:
    """Return the column of `known` and that of `ids` to match by, or None if they have only row numbers."""
    candidates = []
    for keys in product(normalize_ids(known), normalize_ids(ids)):
        n_row_numbers = sum(map(are_row_numbers, keys))
        has_same_name = normalize_id_name(keys[0].name) == normalize_id_name(keys[1].name)
        is_same_column = has_same_name and _is_named(keys[0])
        if n_row_numbers and not is_same_column:
            # Row numbers only identify the rows of a table that was taken from theirs.
            numbers, other = keys if are_row_numbers(keys[0]) else keys[::-1]
            if n_row_numbers == 2 or not (other.is_unique and other.isin(numbers).all()):
                continue
        # Two columns of row numbers come last, because a table may have been renumbered after it was sorted.
        candidates.append(((n_row_numbers == 2, not is_same_column, not has_same_name, n_row_numbers), keys))
    if not candidates:
        return None
    ranked = [keys for _, keys in sorted(candidates, key=lambda candidate: candidate[0])]
    for first, second in ranked:
        is_fallback = first is not ranked[0][0] or second is not ranked[0][1]
        if second.isin(first).any() and not (
            is_fallback and (are_row_numbers(first) or are_row_numbers(second))
        ):
            return first, second
    first, second = ranked[0]
    raise InputError(
        t"{format_value(name)} has no id in common with {format_list(known_names)}: its column "
        t"{format_value(second.name)} starts with {format_value(second[0])}, and {format_value(first.name)} "
        t"with {format_value(first[0])}. Give the tables the same ids.{_POSITION_ADVICE}"
    )


def _locate_ids(known: pd.Index, ids: pd.Index, known_name: str, name: str) -> np.ndarray:
    """Return the position of each of `ids` in `known`, or after its end for a new id."""
    if known.equals(ids):
        return np.arange(len(ids))
    present = np.flatnonzero(known.notna())  # null in the rows that a table without this column added
    for table_name, keys in (known_name, known[present]), (name, ids):
        if (is_invalid := keys.duplicated() | keys.isna() | (keys == "")).any():
            key = keys[is_invalid.argmax()]
            problem = (
                "an empty id" if pd.isna(key) or not key else f"the id {format_value(key)} more than once"
            )
            raise InputError(
                t"{format_value(table_name)} has {problem} in column {format_value(keys.name)}, so its rows "
                t"cannot be matched. Give each row its own id.{_POSITION_ADVICE}"
            )
    indices = known[present].get_indexer(ids)
    is_new = indices < 0
    return np.where(is_new, len(known) + np.cumsum(is_new) - 1, present[indices])


def _merge_ids(known: pd.DataFrame, ids: pd.DataFrame) -> pd.DataFrame:
    """Add the rows and columns of `ids`, which is indexed by position. Columns of one name become one."""
    known_names = {normalize_id_name(name): name for name in known}
    ids = ids.rename(columns=lambda name: known_names.get(normalize_id_name(name), name))
    return known.combine_first(ids)[list(dict.fromkeys([*known, *ids]))].sort_index()


def _validate_positional_match(
    tables: Mapping[str, TableRows], positions: dict[str, np.ndarray], name: str
) -> None:
    """Raise an InputError unless the table `name`, which has no key, can be matched by position."""
    if len({table.n_rows for table in tables.values()}) > 1:
        counts = ", ".join(
            f"{format_value(each)} has {format_count(tables[each].n_rows, 'row')}" for each in tables
        )
        raise InputError(
            f"{counts}. Tables without common ids are matched by position and need the same number of rows. "
            "Add a column of ids to each."
        )
    if any((each != np.arange(len(each))).any() for each in positions.values()):
        raise InputError(
            f"{format_value(name)} has no ids, and cannot be matched by position because the rows of "
            f"{format_list(positions)} are in different orders. Add a column of ids to it."
        )
