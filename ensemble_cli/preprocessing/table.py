"""Feature tables: fitting an encoder to a file or to data in memory, and encoding the rows with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.batched_table import BatchedTable
from ensemble_cli.io.formats.in_memory import convert_to_raw_table, expand_vectors
from ensemble_cli.io.raw_table import Matrix, RawTable, prefix_errors_with_path
from ensemble_cli.io.reader import read_raw_table
from ensemble_cli.messages import IfAvailable, Message, MessageLike, Parameter
from ensemble_cli.numerics.batched_rows import BatchedRows
from ensemble_cli.preprocessing.batched_ids import BatchedIds, build_ids
from ensemble_cli.preprocessing.column_summary import ColumnSummary, summarize_columns
from ensemble_cli.preprocessing.column_types import (
    ColumnType,
    infer_text_column_type,
)
from ensemble_cli.preprocessing.encoder import TableEncoder
from ensemble_cli.preprocessing.feature_schema import (
    build_feature_schema,
    count_missing_values,
    describe_features,
    describe_imputation,
    describe_missing_values,
)
from ensemble_cli.preprocessing.feature_types import FeatureSchema
from ensemble_cli.preprocessing.missing_codes import detect_missing_codes
from ensemble_cli.preprocessing.missing_values import mask_missing_values
from ensemble_cli.preprocessing.schema_inference import SchemaInference, UserRole
from ensemble_cli.preprocessing.type_options import TYPE_PARAMETERS, Column, TypeOptions, to_list
from ensemble_cli.preprocessing.values import (
    describe_merged_variants,
    parse_categories,
    parse_ground_truth,
    parse_numbers,
)
from ensemble_cli.text import format_count, format_list, format_value

# The roles that contradict each role. `describe` with `categorical` describes the column as categories.
_CONFLICTING_ROLES = {
    UserRole.FEATURE: {UserRole.LABEL, UserRole.IDS, UserRole.IGNORE, UserRole.DESCRIBE},
    UserRole.CATEGORICAL: {UserRole.LABEL, UserRole.IDS, UserRole.IGNORE},
}


@dataclass(frozen=True)
class ColumnRoles:
    """The columns to which the user gives a role, which overrides their inferred types.

    Attributes
    ----------
    label : Column or None
        The ground truth.
    ids : sequence of Column
        Row identifiers, which are copied to the output.
    ignore : sequence of Column
        Columns to exclude.
    feature : sequence of Column
        Columns to cluster on, even if their type would exclude them.
    categorical : sequence of Column
        Columns to treat as categories, even if they are numbers.
    describe : sequence of Column
        Supplementary variables, which profile the clusters and are not clustered on.
    """

    label: Column | None = None
    ids: Sequence[Column] = ()
    ignore: Sequence[Column] = ()
    feature: Sequence[Column] = ()
    categorical: Sequence[Column] = ()
    describe: Sequence[Column] = ()

    def resolve_columns(self, table: RawTable) -> dict[str, list[UserRole]]:
        """Return the roles by column name. Raise an InputError for an unknown column or conflicting roles."""
        dropped_names = {name.casefold() for name in table.dropped_columns}
        roles_by_name: dict[str, list[UserRole]] = {}
        for field_name, columns in vars(self).items():
            role = UserRole(field_name)
            for column in to_list(columns):
                if role is not UserRole.IGNORE or str(column).casefold() not in dropped_names:
                    roles_by_name.setdefault(table.resolve_column(column), []).append(role)
        for name, roles in roles_by_name.items():
            if any(_CONFLICTING_ROLES.get(role, set()).intersection(roles) for role in roles):
                parameters = Message.join(" and in ", [role.parameter for role in roles])
                raise InputError(t"column {format_value(name)} is named in {parameters}. Choose one.")
        return roles_by_name

    def map_columns(self, convert: Callable[[Column], Column | None]) -> ColumnRoles:
        """Replace each column by `convert(column)`, and drop it if that is None."""
        columns_by_role: dict[str, Any] = {
            role: [column for column in map(convert, to_list(columns)) if column is not None]
            for role, columns in vars(self).items()
        }
        label = next(iter(columns_by_role.pop("label")), None)
        return ColumnRoles(label, **columns_by_role)


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """A table as numeric features, with its other columns kept apart.

    Attributes
    ----------
    features : ndarray, csr_array or BatchedRows of shape (n_rows, n_features)
        NaN where a value is missing, in every indicator of a missing category. It may share memory with the
        caller's data. Only `read_tables` with `allow_batches` leaves it, and the ids, on disk.
    schema : FeatureSchema
    feature_names : list of str
    is_indicator : ndarray of shape (n_features,)
        Whether each feature is a one-hot indicator.
    source_column_indices : ndarray of shape (n_features,)
        The index of each feature's column among the keys of `treatment`.
    ids : pandas.DataFrame, BatchedIds or None
        The id columns, as strings, whether the user named them or they were detected.
    reportable_ids : pandas.Series, BatchedIds or None
        The first id column that the user named. A report is shared and a detected column may hold personal
        data, so no other may appear in a report or its data files.
    ground_truth : ndarray of shape (n_rows,) or None
        Indices into `class_names`, if the user named a label column.
    class_names : list of str or None
    described_columns : pandas.DataFrame or None
        The supplementary variables, as floats or categoricals, null where missing.
    notes : list of str or Message
        What was skipped, excluded, encoded or missing. The consumer renders them with its front.
    excluded_columns : dict of str to ColumnType
        The columns that were excluded without the user's request.
    treatment : dict of str to str
        For every column of the input, a phrase that says how it is used. That of a feature starts with
        its type.
    encoder : TableEncoder
        Encodes new rows in the same way.
    summary : ColumnSummary or None
        Of `features` as they were encoded, if that is known. It does not follow a `replace` of them.
    """

    features: Matrix
    schema: FeatureSchema
    feature_names: list[str]
    is_indicator: np.ndarray
    source_column_indices: np.ndarray
    ids: pd.DataFrame | BatchedIds | None
    reportable_ids: pd.Series | BatchedIds | None
    ground_truth: np.ndarray | None
    class_names: list[str] | None
    described_columns: pd.DataFrame | None
    notes: list[MessageLike]
    excluded_columns: dict[str, ColumnType]
    treatment: dict[str, str]
    encoder: TableEncoder
    summary: ColumnSummary | None = None


def pop_column_options(options: dict[str, Any]) -> tuple[ColumnRoles, TypeOptions]:
    """Remove the fields of `ColumnRoles` and the `TYPE_PARAMETERS` from `options`, and return them parsed."""
    roles = ColumnRoles(**{role.value: options.pop(role) for role in UserRole if role in options})
    type_arguments = {name: options.pop(name) for name in TYPE_PARAMETERS if name in options}
    return roles, TypeOptions.from_arguments(**type_arguments)


def read_table(path: str | Path, **options: Any) -> FeatureTable:
    """Read and encode every row of a file. `options` are as in `pop_column_options` and `ReadOptions`."""
    roles, type_options = pop_column_options(options)
    with prefix_errors_with_path(path):
        table = read_raw_table(path, ignore=to_list(roles.ignore), **options)
        return build_feature_table(table, roles, type_options)


def convert_table(
    data: Any, roles: ColumnRoles | None = None, type_options: TypeOptions | None = None
) -> FeatureTable:
    """Encode a DataFrame as a file would be. Every column of an array or a sparse matrix is a feature."""
    table = convert_to_raw_table(data)
    return build_feature_table(
        *expand_feature_vectors(table, roles or ColumnRoles(), type_options or TypeOptions())
    )


def expand_feature_vectors(
    table: RawTable, roles: ColumnRoles, type_options: TypeOptions
) -> tuple[RawTable, ColumnRoles, TypeOptions]:
    """Expand the vector columns that are features, and return options that refer to the same columns."""
    roles_by_name = roles.resolve_columns(table)
    frame = expand_vectors(
        table.frame, [name for name, each in roles_by_name.items() if each != [UserRole.FEATURE]]
    )
    if frame is table.frame:
        return table, roles, type_options

    def find_name(column: Column) -> str | None:
        return name if (name := table.resolve_column(column)) in frame else None

    return (
        replace(table, frame=frame),
        roles.map_columns(find_name),
        type_options.map_columns(table.resolve_column),
    )


def build_feature_table(
    table: RawTable | BatchedTable,
    roles: ColumnRoles,
    type_options: TypeOptions | None = None,
    *,
    is_dataset: bool = False,
    requires_features: bool = True,
) -> FeatureTable:
    """Infer the schema of `table` and encode it.

    Parameters
    ----------
    table : RawTable or BatchedTable
    roles : ColumnRoles
    type_options : TypeOptions, optional
    is_dataset : bool
        Whether to encode it as a benchmark dataset, whose values identify stored results and must not change:
        constant columns remain, text is never ordinal, no codes are detected, and missing values are filled.
    requires_features : bool
        Whether a table without features is an error.
    """
    table = BatchedTable.from_table(table)
    head, n_rows = table.head, table.n_rows
    if n_rows == 0 or (n_rows == 1 and head.matrix is None):
        raise InputError(f"there is {'only one' if n_rows else 'no'} row of data; clustering needs more.")
    options = (type_options or TypeOptions()).map_columns(head.resolve_column)
    result = _encode_table(table, roles, options, is_dataset=is_dataset)
    if requires_features and not result.feature_names:
        problem = "no numeric or categorical column varies between the rows."
        raise InputError(Message.join(" ", [problem, *result.notes[len(head.notes) :]]))
    if is_dataset:
        return replace(result, features=result.encoder.fill_missing(result.features))
    # A sparse matrix holds counts.
    if not options.detect_missing_codes or issparse(head.matrix) or not (codes := _detect_codes(result)):
        return result
    detected = [(name, str(code)) for name in codes for code in codes[name]]
    result = _encode_table(
        table, roles, replace(options, missing_values=[*options.missing_values, *detected])
    )
    advice = IfAvailable(t" ({Parameter('detect_missing_codes', False)} keeps them as data)")
    listed_codes = ", ".join(map(str, sorted({code for each in codes.values() for code in each})))
    note = Message(
        t"Read non-response codes ({listed_codes}) as missing values, because they lie outside the scale of "
        t"{format_count(len(codes), 'column')}{advice}: {format_list(codes)}."
    )
    return replace(result, notes=[note, *result.notes])


def _detect_codes(table: FeatureTable) -> dict[str, list[int]]:
    """Return the non-response codes by column, among the features that the input gives as bare numbers."""
    encoder = table.encoder
    names_with_unit = {name for name, number_format in encoder.number_formats.items() if number_format[1:]}
    skipped_names = names_with_unit | {
        name for name, each in encoder.ordinals.items() if not each.is_numbered
    }
    indices = np.flatnonzero(~table.is_indicator & ~pd.Index(table.feature_names).isin(skipped_names))
    assert table.summary is not None
    codes_by_index = detect_missing_codes(table.features, table.summary, indices)
    return {table.feature_names[index]: codes for index, codes in codes_by_index.items()}


def _encode_table(
    table: BatchedTable, roles: ColumnRoles, options: TypeOptions, *, is_dataset: bool = False
) -> FeatureTable:
    """Encode `table` with `options`, whose columns are resolved names."""
    column_names = table.head.column_names
    roles_by_name = roles.resolve_columns(table.head)
    primary_roles = _select_primary_roles(roles_by_name, options)
    ordinal_levels = {str(name): levels for name, levels in options.ordinal}
    typed_names = [
        name for name, role in primary_roles.items() if role not in (UserRole.FEATURE, UserRole.IGNORE)
    ]
    typed_names += [name for name, levels in ordinal_levels.items() if levels]
    table = table.convert_batches(
        lambda batch: batch.copy_to_frame([name for name in typed_names if name in batch.matrix_names])
    )
    notes = list(table.head.notes)
    classes = None
    if roles.label is not None:
        label_column = table.head.resolve_column(roles.label)
        classes = parse_ground_truth(table.load_column(label_column))
        if classes.merged_variants:
            notes.append(describe_merged_variants(label_column, classes.merged_variants))

    missing_values: dict[str, list[str]] = {}
    for column, value in options.missing_values:
        missing_values.setdefault(str(column), []).append(value)
    unmasked_roles = UserRole.LABEL, UserRole.IDS, UserRole.IGNORE
    masked_names = [name for name in column_names if primary_roles.get(name) not in unmasked_roles]
    masked = table.convert_batches(lambda batch: mask_missing_values(batch, missing_values, masked_names))
    inference = SchemaInference(masked, primary_roles, ordinal_levels, is_dataset=is_dataset)
    encoder = inference.build_encoder()
    features = _encode_features(masked, encoder)
    summary = summarize_columns(features)
    schema = build_feature_schema(encoder, summary, options)
    missing_counts = count_missing_values(encoder, summary, table.n_rows)
    if missing_counts and sum(missing_counts.values()) == table.n_rows * len(encoder.feature_columns):
        raise InputError("every value is missing; clustering needs rows with values.")
    treatment = describe_features(encoder, schema, missing_counts)
    notes += inference.build_notes()
    notes += (
        describe_imputation(encoder, missing_counts)
        if is_dataset
        else describe_missing_values(missing_counts)
    )

    described_columns = {
        name: _parse_described_column(masked, name, is_categorical=UserRole.CATEGORICAL in column_roles)
        for name, column_roles in roles_by_name.items()
        if UserRole.DESCRIBE in column_roles
    }
    ids = build_ids(table, encoder.id_columns)
    named_id_columns = [name for name, role in primary_roles.items() if role is UserRole.IDS]
    return FeatureTable(
        ids=ids,
        reportable_ids=ids[named_id_columns[0]] if ids is not None and named_id_columns else None,
        features=features,
        schema=schema,
        feature_names=encoder.feature_names,
        is_indicator=encoder.is_indicator,
        source_column_indices=encoder.source_column_indices,
        ground_truth=None if classes is None else classes.codes,
        class_names=None if classes is None else classes.names,
        described_columns=pd.DataFrame(described_columns) if described_columns else None,
        notes=notes,
        excluded_columns=inference.excluded_columns,
        treatment={
            name: treatment.get(name) or inference.describe_non_feature(name) for name in column_names
        },
        encoder=replace(encoder, missing_values=missing_values),
        summary=summary,
    )


def _encode_features(table: BatchedTable, encoder: TableEncoder) -> Matrix:
    """Return the features of a table in memory, or else a matrix that encodes each batch as it is read."""
    if table.is_in_memory:
        return encoder.transform(table.head).features
    if not encoder.feature_columns:
        return np.zeros((table.n_rows, 0))
    return BatchedRows(
        lambda row_indices: (
            encoder.transform(batch).features
            for batch in table.iter_batches(encoder.feature_columns, row_indices)
        ),
        (table.n_rows, len(encoder.is_indicator)),
        encoder.is_sparse,
    )


def _select_primary_roles(
    roles_by_name: dict[str, list[UserRole]], options: TypeOptions
) -> dict[str, UserRole]:
    """Return the role that decides for each named column. One that is given a type is a feature."""
    precedence = list(UserRole)
    primary_roles = {name: min(roles, key=precedence.index) for name, roles in roles_by_name.items()}
    for name in map(str, options.typed_columns):
        if (role := primary_roles.setdefault(name, UserRole.FEATURE)) is not UserRole.FEATURE:
            parameter = Parameter("ordinal" if name in dict(options.ordinal) else "feature_type")
            raise InputError(
                t"column {format_value(name)} is named in {role.parameter} and in {parameter}. Choose one."
            )
    return primary_roles


def _parse_described_column(
    batches: BatchedTable, name: str, *, is_categorical: bool
) -> np.ndarray | pd.Categorical:
    """Return a supplementary variable as floats or as sorted categories, without imputation."""
    table = batches.load_columns([name])
    column = table.frame[name]
    is_numeric = column.dtype.kind in "iuf" or infer_text_column_type(column) is ColumnType.NUMERIC
    if is_numeric and not is_categorical:
        return parse_numbers(column, table.decimal_separator).values
    parsed = parse_categories(table.read_raw_columns([name])[name])
    return pd.Categorical.from_codes(parsed.codes, parsed.names).reorder_categories(sorted(parsed.names))
