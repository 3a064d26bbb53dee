"""What the user declares about the values of columns: missing values, ordinal levels and feature types."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import normalize_text
from ensemble_cli.preprocessing.feature_types import FeatureType
from ensemble_cli.validation import validate_choice

# A column's name, its 0-based index as an int, or its 1-based number as a string.
Column = str | int
# Stands for every column of a table. No column has an empty name.
ALL_COLUMNS = ""
# The keywords of `TypeOptions.from_arguments`, which the command and the estimators share.
TYPE_PARAMETERS = ("missing_values", "ordinal", "feature_types", "detect_missing_codes")

_NUMERIC_TYPES = {
    each.name.lower(): each for each in (FeatureType.CONTINUOUS, FeatureType.COUNT, FeatureType.ORDINAL)
}


@dataclass(frozen=True)
class TypeOptions:
    """The declarations that override type inference, each as a pair of a column and a value.

    Attributes
    ----------
    missing_values : sequence of (Column, str)
        The values that stand for a missing value. The column may be `ALL_COLUMNS`.
    ordinal : sequence of (Column, list of str)
        The ordinal columns with their levels in ascending order, or with none if the order is to be inferred.
    feature_types : sequence of (Column, FeatureType)
        The types of numeric columns. The column may be `ALL_COLUMNS`.
    detect_missing_codes : bool
        Whether undeclared non-response codes become missing values.
    """

    missing_values: Sequence[tuple[Column, str]] = ()
    ordinal: Sequence[tuple[Column, list[str]]] = ()
    feature_types: Sequence[tuple[Column, FeatureType]] = ()
    detect_missing_codes: bool = True

    @classmethod
    def from_arguments(
        cls,
        missing_values: Any = None,
        ordinal: Any = None,
        feature_types: Any = None,
        detect_missing_codes: Any = True,
    ) -> Self:
        """Parse a front's arguments. Each is a mapping by column, or items such as "COLUMN=VALUE"."""
        if not isinstance(detect_missing_codes, bool | np.bool_):
            raise InputError.from_invalid_value("detect_missing_codes", detect_missing_codes, "True or False")
        return cls(
            [
                (column, normalize_text(str(value)))
                for column, values in _iter_assignments(missing_values)
                for value in to_list(values)
            ],
            [(column, _parse_levels(levels)) for column, levels in _iter_ordinal_assignments(ordinal)],
            [
                (column, _NUMERIC_TYPES[validate_choice("feature_type", name, list(_NUMERIC_TYPES))])
                for column, name in _iter_assignments(feature_types)
            ],
            bool(detect_missing_codes),
        )

    @property
    def typed_columns(self) -> list[Column]:
        """The columns that are given a type by name, and thus are features."""
        return [column for column, _ in [*self.ordinal, *self.feature_types] if column != ALL_COLUMNS]

    def map_columns(self, convert: Callable[[Column], Column | None]) -> Self:
        """Replace each named column by `convert(column)`, and drop its declaration if that is None."""

        def map_pairs[Value](pairs: Sequence[tuple[Column, Value]]) -> list[tuple[Column, Value]]:
            mapped = [
                (column if column == ALL_COLUMNS else convert(column), value) for column, value in pairs
            ]
            return [(column, value) for column, value in mapped if column is not None]

        return replace(
            self,
            missing_values=map_pairs(self.missing_values),
            ordinal=map_pairs(self.ordinal),
            feature_types=map_pairs(self.feature_types),
        )


# For the fronts that have no parameter to turn the detection off.
WITHOUT_CODE_DETECTION = TypeOptions(detect_missing_codes=False)


def to_list(items: Any) -> list[Any]:
    """Convert None, one item, a set or an array-like to a list."""
    if isinstance(items, set | frozenset):
        return sorted(items, key=str)
    return [] if items is None else np.array(items, dtype=object).ravel().tolist()


def _iter_assignments(argument: Any) -> Iterator[tuple[Column, Any]]:
    """Yield the items of a mapping, or else split each "COLUMN=VALUE". A bare value is for all columns."""
    if isinstance(argument, Mapping):
        yield from argument.items()
        return
    for item in to_list(argument):
        column, separator, value = str(item).partition("=")
        yield (column, value) if separator else (ALL_COLUMNS, item)


def _iter_ordinal_assignments(argument: Any) -> Iterator[tuple[Column, Any]]:
    """Yield each column with its levels, or with None. Here a bare item is a column."""
    for column, levels in _iter_assignments(argument):
        yield (levels, None) if column == ALL_COLUMNS else (column, levels)


def _parse_levels(levels: Any) -> list[str]:
    """Convert a sequence, or one line of CSV, to distinct texts."""
    items = (
        next(csv.reader([normalize_text(levels)], skipinitialspace=True))
        if isinstance(levels, str)
        else levels
    )
    texts = [normalize_text(str(item)) for item in to_list(items)]
    is_valid = len(set(texts)) == len(texts) > 1 and all(texts) and not isinstance(levels, set | frozenset)
    if levels is not None and not is_valid:
        raise InputError.from_invalid_value(
            "ordinal", levels, "a column with two or more distinct levels in ascending order"
        )
    return texts
