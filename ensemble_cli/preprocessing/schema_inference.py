"""Inference of a table's schema: which columns become features and how, and the notes that report it."""

from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum, auto

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.batched_table import BatchedTable
from ensemble_cli.io.column_names import NameRole, infer_role_from_name
from ensemble_cli.io.columns import format_cell_location
from ensemble_cli.io.quantities import DURATION_UNIT, infer_unit, is_symbol
from ensemble_cli.io.raw_table import RawTable
from ensemble_cli.messages import IfAvailable, Message, MessageLike, OneOf, Parameter
from ensemble_cli.preprocessing.column_types import (
    MAX_CATEGORIES,
    ColumnStatistics,
    ColumnType,
    compute_column_statistics,
    infer_numeric_column_type,
    infer_text_column_type,
    infer_type_from_sample,
    iter_column_statistics,
    sample_long_table,
)
from ensemble_cli.preprocessing.encoder import CategoryEncoder, TableEncoder
from ensemble_cli.preprocessing.ordinal import OrdinalEncoder, infer_ordinal_encoders, list_non_responses
from ensemble_cli.preprocessing.sampling_weights import are_sampling_weights, has_weight_name
from ensemble_cli.preprocessing.values import (
    describe_merged_variants,
    factorize_text,
    parse_categories,
    parse_numbers,
)
from ensemble_cli.text import format_list, format_value


class UserRole(StrEnum):
    """A role that the user gives a column. Its value is a field of `ColumnRoles`.

    The members are in order of precedence: of a column's several roles, the first decides how it is used.
    """

    LABEL = auto()
    IDS = auto()
    DESCRIBE = auto()
    IGNORE = auto()
    CATEGORICAL = auto()
    FEATURE = auto()

    @property
    def parameter(self) -> Parameter:
        """The parameter that assigns this role, for messages."""
        return Parameter({UserRole.LABEL: "label_column", UserRole.IDS: "id_column"}.get(self, self.value))


# Empirical. The features are sparse if one-hot encoding both widens the table by more than this factor
# and gives more than this many cells.
_MAX_DENSE_EXPANSION = 4
_MAX_DENSE_CELLS = 20_000_000
# Bounds the number of notes about single columns, of which a wide table can have thousands.
_MAX_COLUMN_NOTES = 8
# The leading rows that show most columns of measurements to have too many values for levels.
_N_SCREENING_ROWS = 1000

_EXCLUSION_REASONS = {
    ColumnType.ID: "ids or row numbers",
    ColumnType.GROUND_TRUTH: "ground truth",
    ColumnType.CLUSTER_LABELS: "labels of an earlier clustering",
    ColumnType.DATETIME: "dates or times",
    ColumnType.TIME_OF_DAY: "times of day",
    ColumnType.FREE_TEXT: f"text with over {MAX_CATEGORIES} distinct values or few repeats",
    ColumnType.EMPTY: "empty",
    ColumnType.CONSTANT: "constant",
    ColumnType.ANNOTATION: "annotations beside the data",
    ColumnType.MEASUREMENT: "measurements, with too many distinct values for labels",
}
_EXCLUSION_ADVICE = {
    ColumnType.GROUND_TRUTH: IfAvailable(t" ({Parameter('label_column')} scores the clusters against it)"),
    ColumnType.TIME_OF_DAY: IfAvailable(t" ({Parameter('feature')} reads them as durations)"),
    ColumnType.FREE_TEXT: IfAvailable(t" ({Parameter('categorical')} encodes it as categories)"),
    ColumnType.ANNOTATION: IfAvailable(t" ({Parameter('describe')} profiles the clusters by them)"),
}
# The roles that keep a column out of the features, each with its entry in `FeatureTable.treatment`.
_NON_FEATURE_TREATMENTS: dict[UserRole | None, str] = {
    UserRole.LABEL: "ground truth: scored against, not clustered on",
    UserRole.IDS: "ids: copied to the output",
    UserRole.IGNORE: "ignored, as requested",
    UserRole.DESCRIBE: "described, not clustered on",
}


class SchemaInference:
    """The classification of a table's columns, with the statistics that their encoding needs.

    Parameters
    ----------
    table : BatchedTable
        Only the columns of its frame are classified, a few at a time. Those of its matrix are features.
    roles : dict of str to UserRole
        The role that decides, for each column that the user named. It overrides the inferred type.
    ordinal_levels : dict of str to list of str
        The columns that the user declared ordinal, with their levels or with none.
    is_dataset : bool
        Whether the table is a benchmark dataset, in which constant columns remain and no text is ordinal.

    Attributes
    ----------
    excluded_columns : dict of str to ColumnType
        The columns that are excluded without the user's request, in the table's order.
    """

    def __init__(
        self,
        table: BatchedTable,
        roles: dict[str, UserRole],
        ordinal_levels: Mapping[str, list[str]],
        *,
        is_dataset: bool = False,
    ) -> None:
        self._batches = table
        self._table = table.head
        self._roles = roles
        self._ordinal_levels = ordinal_levels
        self._is_dataset = is_dataset
        self._has_user_label = UserRole.LABEL in roles.values()
        self._names: list[str] = list(table.head.frame.columns)
        self._medians: dict[str, float] = {}
        self._category_encoders: dict[str, CategoryEncoder] = {}
        self._number_formats: dict[str, str] = {}
        self._units: dict[str, str] = {}
        self._ordinal_encoders: dict[str, OrdinalEncoder] = {}
        self._non_responses: set[str] = set()
        self._column_notes: list[MessageLike] = []
        self.excluded_columns: dict[str, ColumnType] = {}
        self._classify_columns()

    def _classify_columns(self) -> None:
        declared_types = get_declared_types(self._table)
        numeric_indices, text_indices = [], []
        for index, (name, dtype) in enumerate(zip(self._names, self._table.frame.dtypes, strict=True)):
            role = self._roles.get(name)
            if role in _NON_FEATURE_TREATMENTS:
                continue
            if role is UserRole.CATEGORICAL:
                self._add_categorical_column(self._batches.load_column(name, is_raw=True))
            elif levels := self._ordinal_levels.get(name):
                column = self._batches.load_column(name, is_raw=True)
                self._add_ordinal_column(column, OrdinalEncoder.from_levels(levels))
            elif role is None and name in declared_types:
                self.excluded_columns[name] = declared_types[name]
            elif dtype.kind in "iuf":
                numeric_indices.append(index)
            else:
                text_indices.append(index)
        sample = sample_long_table(
            self._batches, [self._names[index] for index in sorted(numeric_indices + text_indices)]
        )
        self._add_text_columns(text_indices, sample)
        results = iter_column_statistics(
            self._batches, [self._names[index] for index in numeric_indices], sample
        )
        for index, (statistics, values) in zip(numeric_indices, results, strict=True):
            self._add_numeric_column(index, values, statistics)
        self.excluded_columns = {
            name: self.excluded_columns[name] for name in self._names if name in self.excluded_columns
        }

    def _should_exclude(self, name: str, column_type: ColumnType) -> bool:
        """Return whether the inferred type excludes the column, given the user's roles."""
        if column_type in (ColumnType.NUMERIC, ColumnType.CATEGORICAL):
            return False
        if column_type is ColumnType.EMPTY:
            return True
        # If the user names the ground truth, another column called `class` is an ordinary feature.
        is_superseded = column_type is ColumnType.GROUND_TRUTH and self._has_user_label
        return name not in self._roles and not is_superseded

    def _add_text_columns(self, indices: list[int], sample: pd.DataFrame | None) -> None:
        """Classify all the columns, then encode each. Of a batched table, one is in memory at a time."""
        types_by_index: dict[int, ColumnType] = {}
        distinct_values: dict[str, pd.Series] = {}  # of the columns that may be ordinal
        for index in indices:
            name = self._names[index]
            sample_type = None if sample is None else infer_type_from_sample(sample[name])
            if sample_type and self._should_exclude(name, sample_type):
                types_by_index[index] = sample_type
                continue
            column = self._batches.load_column(name)
            types_by_index[index] = column_type = infer_text_column_type(column)
            if not (self._is_dataset or self._should_exclude(name, column_type)) and (
                column_type is not ColumnType.NUMERIC or _can_be_numbered_levels(column)
            ):
                distinct_values[name] = column.drop_duplicates()
        ordinal_encoders = infer_ordinal_encoders(distinct_values, self._ordinal_levels)
        for index, column_type in types_by_index.items():
            if self._should_exclude(name := self._names[index], column_type):
                self.excluded_columns[name] = column_type
            elif encoder := ordinal_encoders.get(name):
                self._add_ordinal_column(self._batches.load_column(name), encoder)
            else:
                self._add_text_column(index, self._batches.load_column(name), column_type)

    def _add_ordinal_column(self, column: pd.Series, encoder: OrdinalEncoder) -> None:
        name = str(column.name)
        ranks, is_unseen = encoder.encode(column)
        if is_unseen.any():
            row_index = int(is_unseen.argmax())
            raise InputError(
                t"{format_cell_location(column, row_index)}: {format_value(column.iloc[row_index])} is not "
                t"among the levels {format_list(encoder.ranks)}. Add it to {Parameter('ordinal')}, or to "
                t"{Parameter('missing_value')}."
            )
        if np.isnan(ranks).all():
            self.excluded_columns[name] = ColumnType.EMPTY
        elif np.nanmin(ranks) == np.nanmax(ranks):
            self.excluded_columns[name] = ColumnType.CONSTANT
        else:
            self._ordinal_encoders[name] = encoder
            self._non_responses.update(list_non_responses(column[np.isnan(ranks)]))

    def _add_text_column(self, index: int, column: pd.Series, column_type: ColumnType) -> None:
        name = self._names[index]
        if column_type is ColumnType.DATETIME:
            advice = IfAvailable(t", or name it in {Parameter('categorical')}")
            raise InputError(
                t"column {format_value(name)} contains dates. Convert it to numbers, such as days since a "
                t"fixed date{advice}."
            )
        if column_type in (ColumnType.NUMERIC, ColumnType.TIME_OF_DAY):
            values, decimal_separator, unit = parse_numbers(column, self._table.decimal_separator)
            if decimal_separator and (unit or self._table.decimal_separator not in (None, decimal_separator)):
                self._number_formats[name] = decimal_separator + unit
            if not is_symbol(unit):
                self._units[name] = "seconds" if unit == DURATION_UNIT else unit
            self._add_numeric_column(index, values, compute_column_statistics(values[:, None])[0])
        elif name in self._ordinal_levels:
            example = Parameter("ordinal", (f"{name}=LOWEST,...,HIGHEST",))
            raise InputError(
                t"the order of the levels of column {format_value(name)} is unknown: "
                t"{format_list(sorted(parse_categories(column).names))}. List them, as in {example}."
            )
        else:
            self._add_categorical_column(column)

    def _add_numeric_column(
        self, index: int, values: np.ndarray | None, statistics: ColumnStatistics
    ) -> None:
        name = self._names[index]

        def load_values() -> np.ndarray:
            return parse_numbers(self._batches.load_column(name)).values if values is None else values

        column_type = infer_numeric_column_type(name, values, statistics, is_first_column=index == 0)
        if self._should_exclude(name, column_type):
            self.excluded_columns[name] = column_type
            return
        if statistics.minimum == -np.inf or statistics.maximum == np.inf:
            parse_numbers(self._batches.load_column(name))  # raises an InputError with the cell's location
        if statistics.maximum - statistics.minimum == np.inf:
            location = format_cell_location(
                self._batches.load_column(name), int(np.nanargmax(np.abs(load_values())))
            )
            raise InputError(
                t"{location} is so large that the column's range overflows. Rescale the column, or empty the "
                t"cells that stand for missing values."
                t"{IfAvailable(t' {Parameter("ignore", (name,))} excludes the column.')}"
            )
        if statistics.n_distinct == 1 and not self._is_dataset:
            self.excluded_columns[name] = ColumnType.CONSTANT
            return
        self._medians[name] = statistics.median
        if name not in self._roles and has_weight_name(name) and are_sampling_weights(name, load_values()):
            advice = IfAvailable(t" If so, exclude it with {Parameter('ignore', (name,))}.")
            note = Message(
                t"Used {format_value(name)} as a feature, but it looks like sampling weights.{advice}"
            )
            self._column_notes.insert(0, note)
        if statistics.is_integer and name not in self._roles:
            self._add_integer_column_note(index, statistics)

    def _add_integer_column_note(self, index: int, statistics: ColumnStatistics) -> None:
        """Add a note if an integer feature may be a nominal code or the ground truth."""
        name = self._names[index]
        if infer_role_from_name(name) is NameRole.CODE:
            roles = OneOf(Parameter("id_column"), Parameter("categorical"))
            advice = IfAvailable(t" If it is a nominal code, name it in {roles}.")
            self._column_notes.append(Message(t"Used {format_value(name)} as a numeric feature.{advice}"))
        elif self._can_be_unnamed_ground_truth(index, statistics):
            advice = IfAvailable(t" If so, give {Parameter('label_column', str(index + 1))}.")
            self._column_notes.append(Message(t"Column {index + 1} may be the ground truth.{advice}"))

    def _can_be_unnamed_ground_truth(self, index: int, statistics: ColumnStatistics) -> bool:
        """Return whether an outer column of a table without a header repeats 0, 1, ... or 1, 2, ..."""
        return (
            not (self._table.has_header or self._table.label_column or self._has_user_label)
            and index in (0, len(self._names) - 1)
            and statistics.minimum in (0, 1)
            and statistics.n_distinct == statistics.range_size <= statistics.n_values / 3
        )

    def _add_categorical_column(self, column: pd.Series) -> None:
        name = str(column.name)
        parsed = parse_categories(column)
        n_missing = int((parsed.codes < 0).sum())
        if not parsed.names:
            self.excluded_columns[name] = ColumnType.EMPTY
            return
        # One value and missing cells are a binary feature, such as a checkbox.
        if len(parsed.names) == 1 and not (n_missing or self._is_dataset):
            self.excluded_columns[name] = ColumnType.CONSTANT
            return
        categories = sorted(parsed.names, key=str.casefold)
        self._category_encoders[name] = CategoryEncoder(categories, parsed.case_sensitive)
        if parsed.merged_variants:
            self._column_notes.append(describe_merged_variants(name, parsed.merged_variants))

    def build_encoder(self) -> TableEncoder:
        """Build the encoder of the feature columns, of which there may be none."""
        table = self._table
        matrix_features = {
            name for name in table.matrix_names if self._roles.get(name) in (None, UserRole.FEATURE)
        }
        feature_names = matrix_features.union(self._medians, self._category_encoders, self._ordinal_encoders)
        feature_columns = [name for name in table.column_names if name in feature_names]
        n_features = len(feature_columns) + sum(
            len(encoder.encoded_categories) - 1 for encoder in self._category_encoders.values()
        )
        is_mostly_zeros = n_features > _MAX_DENSE_EXPANSION * len(feature_columns)
        is_large = n_features * self._batches.n_rows > _MAX_DENSE_CELLS
        return TableEncoder(
            columns=table.column_names,
            has_header=table.has_header,
            feature_columns=feature_columns,
            medians=self._medians,
            categories=self._category_encoders,
            id_columns=self._get_columns_with_role(UserRole.IDS) + self._get_excluded(ColumnType.ID),
            label_columns=(
                self._get_columns_with_role(UserRole.LABEL) + self._get_excluded(ColumnType.GROUND_TRUTH)
            ),
            decimal_separator=table.decimal_separator,
            number_formats=self._number_formats,
            is_sparse=(is_mostly_zeros and is_large) or issparse(table.matrix),
            dropped_columns=list(table.dropped_columns),
            ordinals=self._ordinal_encoders,
        )

    def _get_columns_with_role(self, role: UserRole) -> list[str]:
        return [name for name in self._roles if self._roles[name] is role]

    def _get_excluded(self, column_type: ColumnType) -> list[str]:
        return [name for name in self.excluded_columns if self.excluded_columns[name] is column_type]

    def build_notes(self) -> list[MessageLike]:
        """Build the notes on excluded and encoded columns."""
        notes = _describe_exclusions(self.excluded_columns, _EXCLUSION_ADVICE)
        for unit in list(dict.fromkeys(self._units.values()))[:_MAX_COLUMN_NOTES]:
            if names := [name for name in self._medians if self._units.get(name) == unit]:
                notes.append(f"Read as numbers in {format_value(unit)}: {format_list(names)}.")
        if self._category_encoders:
            notes.append(f"One-hot encoded the categorical columns: {format_list(self._category_encoders)}.")
        if names := [name for name in self._ordinal_encoders if name not in self._ordinal_levels]:
            advice = IfAvailable(t" ({Parameter('categorical')} ignores their order)")
            notes.append(Message(t"Encoded ordered levels as ranks{advice}: {format_list(names)}."))
        if self._non_responses:
            notes.append(
                f"Read as missing beside ordered levels: {format_list(sorted(self._non_responses))}."
            )
        return notes + self._column_notes[:_MAX_COLUMN_NOTES]

    def describe_non_feature(self, name: str) -> str:
        """Return a phrase that says why the column `name` is not a feature."""
        if name in self.excluded_columns:
            return f"excluded as {_EXCLUSION_REASONS[self.excluded_columns[name]]}"
        return _NON_FEATURE_TREATMENTS[self._roles[name]]


def _can_be_numbered_levels(column: pd.Series) -> bool:
    """Return whether mostly numeric text has few values and no unit, as in "1 Not at all", 2, 3, "4 Very"."""
    if column.dtype.kind == "m" or column.iloc[:_N_SCREENING_ROWS].nunique() > MAX_CATEGORIES:
        return False
    return not infer_unit(factorize_text(column)[1])


def get_declared_types(table: RawTable) -> dict[str, ColumnType]:
    """Return the types of the columns that the file itself stores apart from its features."""
    types = dict.fromkeys(table.annotation_columns, ColumnType.ANNOTATION)
    types |= dict.fromkeys(table.id_columns, ColumnType.ID)
    if table.label_column:
        types[table.label_column] = ColumnType.GROUND_TRUTH
    return types


def describe_excluded_columns(excluded: Mapping[str, ColumnType]) -> list[MessageLike]:
    """Return one note per reason for exclusion, which lists its columns."""
    return _describe_exclusions(excluded, advice_by_type={})


def _describe_exclusions(
    excluded: Mapping[str, ColumnType], advice_by_type: Mapping[ColumnType, MessageLike]
) -> list[MessageLike]:
    names_by_type = defaultdict(list)
    for name, column_type in excluded.items():
        names_by_type[column_type].append(name)
    notes: list[MessageLike] = []
    for column_type, names in names_by_type.items():
        reason = f"Excluded as {_EXCLUSION_REASONS[column_type]}"
        columns = f": {format_list(names)}."
        advice = advice_by_type.get(column_type)
        notes.append(reason + columns if advice is None else Message(reason, advice, columns))
    return notes
