"""The `FeatureSchema` of an encoded table, and the phrases and notes that report it."""

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.messages import MessageLike, Parameter
from ensemble_cli.preprocessing.column_summary import ColumnSummary
from ensemble_cli.preprocessing.encoder import TableEncoder
from ensemble_cli.preprocessing.feature_types import FeatureSchema, FeatureType, infer_types_from_summary
from ensemble_cli.preprocessing.type_options import ALL_COLUMNS, TypeOptions
from ensemble_cli.text import format_count, format_list, format_value

_TYPE_NAMES = {each.value: each.name.lower() for each in FeatureType}


def build_feature_schema(
    encoder: TableEncoder, summary: ColumnSummary, options: TypeOptions
) -> FeatureSchema:
    """Infer the type of each feature, and apply `options`, whose columns are resolved names."""
    counts, is_numeric = encoder.feature_counts, ~encoder.is_indicator
    types = np.repeat(np.where(counts > 1, FeatureType.NOMINAL, FeatureType.BINARY), counts)
    if is_numeric.any():
        types[is_numeric] = infer_types_from_summary(summary.select_columns(is_numeric))
    if encoder.ordinals or options.ordinal or options.feature_types:
        _apply_declared_types(types, encoder, summary, options)
    return FeatureSchema(types, np.repeat(np.arange(len(counts)), counts), np.zeros(len(types), int))


def _apply_declared_types(
    types: np.ndarray, encoder: TableEncoder, summary: ColumnSummary, options: TypeOptions
) -> None:
    """Overwrite `types`. The type of a named column takes precedence over that of all columns."""
    names = pd.Index(encoder.feature_columns).repeat(encoder.feature_counts)
    is_ordinal = names.isin([*encoder.ordinals, *dict(options.ordinal)])
    types[is_ordinal & (types != FeatureType.BINARY)] = FeatureType.ORDINAL
    is_declared = np.zeros(len(types), bool)
    for column, feature_type in sorted(options.feature_types, key=lambda pair: pair[0] != ALL_COLUMNS):
        if column in encoder.categories:
            raise InputError(
                t"column {format_value(column)} has categories, and {Parameter('feature_type')} applies to "
                t"numbers. To rank its categories, list them in {Parameter('ordinal')}."
            )
        is_selected = ~encoder.is_indicator & ~is_ordinal if column == ALL_COLUMNS else names == column
        types[is_selected] = feature_type
        is_declared |= is_selected
    if (is_count := is_declared & (types == FeatureType.COUNT)).any():
        is_negative = is_count & (summary.minima < 0)
        if is_negative.any():
            raise InputError(
                t"{Parameter('feature_type')} declares counts, but these columns have negative values: "
                t"{format_list(names[is_negative])}. Give them another type."
            )


def count_missing_values(encoder: TableEncoder, summary: ColumnSummary, n_rows: int) -> dict[str, int]:
    """Return the number of missing values of each feature column that has any."""
    counts = n_rows - summary.n_observed
    column_counts = counts[_get_last_feature_indices(encoder)].tolist()
    return {name: count for name, count in zip(encoder.feature_columns, column_counts, strict=True) if count}


def _get_last_feature_indices(encoder: TableEncoder) -> np.ndarray:
    """Return the index of one feature for each feature column."""
    return np.cumsum(encoder.feature_counts) - 1


def describe_features(
    encoder: TableEncoder, schema: FeatureSchema, missing_counts: dict[str, int]
) -> dict[str, str]:
    """Return a phrase for each feature column, such as "nominal, 3 categories, 5 missing"."""
    types = schema.types[_get_last_feature_indices(encoder)].tolist()
    phrases = {name: _TYPE_NAMES[each] for name, each in zip(encoder.feature_columns, types, strict=True)}
    for name, category_encoder in encoder.categories.items():
        if len(category_encoder.categories) > 2:
            phrases[name] += f", {len(category_encoder.categories):,} categories"
    for name, ordinal_encoder in encoder.ordinals.items():
        ranks = ordinal_encoder.ranks
        ends = min(ranks, key=ranks.__getitem__), max(ranks, key=ranks.__getitem__)
        phrases[name] += ", from " + " to ".join(
            f"{ranks[level]} for {format_value(level)}" for level in ends
        )
    for name, count in missing_counts.items():
        phrases[name] += f", {count:,} missing"
    return phrases


def describe_missing_values(missing_counts: dict[str, int]) -> list[MessageLike]:
    """Return a note if there are missing values."""
    count = format_count(sum(missing_counts.values()), "missing value")
    return [f"Found {count}: {format_list(missing_counts)}."] if missing_counts else []


def describe_imputation(encoder: TableEncoder, missing_counts: dict[str, int]) -> list[MessageLike]:
    """Return the notes on what `TableEncoder.fill_missing` does."""
    notes: list[MessageLike] = []
    for names, template in (
        (encoder.medians, "Imputed {} with the column's median: {}."),
        (encoder.categories, "Encoded {} as 0 in every one-hot column: {}."),
    ):
        if counts := {name: count for name, count in missing_counts.items() if name in names}:
            notes.append(
                template.format(format_count(sum(counts.values()), "missing value"), format_list(counts))
            )
    return notes
