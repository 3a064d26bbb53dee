"""Conversion of one raw column to numbers, categories or ground-truth labels."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import (
    CATEGORY_MISSING_MARKERS,
    LABEL_MISSING_MARKERS,
    MISSING_MARKERS,
    is_number,
    normalize_text,
    select_missing_markers,
)
from ensemble_cli.io.columns import build_skip_advice, format_cell_location, is_numeric_dtype
from ensemble_cli.io.quantities import DURATION_UNIT, infer_unit, is_symbol, parse_quantity
from ensemble_cli.messages import IfAvailable, OneOf, Parameter
from ensemble_cli.text import format_list, format_value

# This many classes are accepted however few rows there are.
_MAX_UNCHECKED_CLASSES = 10
_ALPHABET_SIZE = 26
# An integer with optional leading zeros and a zero fraction. It captures the sign and the digits.
_PADDED_INTEGER_PATTERN = re.compile(r"(-?)0*(\d+?)(\.0*)?")


class ParsedNumbers(NamedTuple):
    """A numeric column."""

    values: np.ndarray  # shape (n_rows,), float64, NaN where missing
    decimal_separator: str | None  # the one with which its text was parsed
    unit: str = ""  # that of its text, or `DURATION_UNIT` for seconds


class ParsedCategories(NamedTuple):
    """A categorical column."""

    codes: np.ndarray  # shape (n_rows,), indices into `names`, -1 where missing
    names: list[str]  # the most frequent variant of each category, in order of first occurrence
    case_sensitive: bool
    merged_variants: list[str]  # of the first category that has several, as an example


def factorize_text(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return a code for each cell, and the normalized text of each code. A null has the text ""."""
    try:
        codes, values = column.array.factorize(use_na_sentinel=False)
    except TypeError as error:
        raise InputError(
            f"column {format_value(column.name)} contains lists or other unhashable values. Remove it."
        ) from error
    texts = [
        "" if is_null else normalize_text(str(value))
        for value, is_null in zip(values.tolist(), pd.isna(values), strict=True)
    ]
    return codes, texts


def parse_numbers(
    column: pd.Series, decimal_separator: str | None = ".", unit: str | None = None
) -> ParsedNumbers:
    """Convert a column to floats, or raise an InputError for a cell that is not a finite number or missing.

    Text is parsed with whichever decimal separator fits all cells. Where both do, `decimal_separator`
    decides. If that is None and the values differ, the column is ambiguous, which is an error too.
    A cell must not have another unit than `unit`, which by default is inferred.
    """
    if is_numeric_dtype(column.dtype):
        parsed = ParsedNumbers(column.to_numpy(dtype=np.float64, na_value=np.nan), decimal_separator)
    elif column.dtype.kind == "m" and unit in (None, DURATION_UNIT):
        seconds = column.dt.total_seconds().to_numpy(dtype=np.float64, na_value=np.nan)
        parsed = ParsedNumbers(seconds, decimal_separator, DURATION_UNIT)
    else:
        parsed = _parse_numeric_text(column, decimal_separator, unit)
    if (is_infinite := np.isinf(parsed.values)).any():
        location = format_cell_location(column, int(is_infinite.argmax()))
        raise InputError(f"{location} is infinite. Correct or empty the cell.")
    return parsed


def _parse_numeric_text(column: pd.Series, preferred_decimal: str | None, unit: str | None) -> ParsedNumbers:
    codes, texts = factorize_text(column)
    if unit is None:
        unit = infer_unit(texts)
    elif not is_symbol(unit) and not infer_unit(texts) and all(map(is_number, set(texts) - MISSING_MARKERS)):
        unit = ""  # new rows may omit the unit altogether
    numbers_by_decimal: dict[str, list[float | None]] = {}
    for decimal in (",", ".") if preferred_decimal == "," else (".", ","):
        numbers = [
            np.nan if text in MISSING_MARKERS else parse_quantity(text, unit, decimal) for text in texts
        ]
        numbers_by_decimal[decimal] = numbers
        if preferred_decimal and None not in numbers:
            break
    best_decimal = min(numbers_by_decimal, key=lambda decimal: numbers_by_decimal[decimal].count(None))
    numbers = numbers_by_decimal[best_decimal]
    if None in numbers:
        invalid_code = numbers.index(None)
        raise _build_non_numeric_error(
            column, int(np.argmax(codes == invalid_code)), texts[invalid_code], unit
        )
    values = np.array(numbers, dtype=np.float64)[codes]
    if preferred_decimal is None and None not in numbers_by_decimal["."] + numbers_by_decimal[","]:
        comma_values = np.array(numbers_by_decimal[","], dtype=np.float64)[codes]
        if (is_ambiguous := (values != comma_values) & ~np.isnan(values)).any():
            raise _build_ambiguous_number_error(column, int(is_ambiguous.argmax()))
    return ParsedNumbers(values, best_decimal, unit)


def _build_non_numeric_error(column: pd.Series, row_index: int, text: str, unit: str) -> InputError:
    expected = f"a number in {format_value(unit)}" if unit else "a number"
    roles = OneOf(Parameter("id_column"), Parameter("categorical"), Parameter("ignore"))
    advice = IfAvailable(t" If the column is not a numeric feature, name it in {roles}.")
    missing_advice = IfAvailable(t" If it is a missing value, add {Parameter('missing_value', (text,))}.")
    return InputError(
        t"{format_cell_location(column, row_index)}: {format_value(text)} is not {expected}, unlike the rest "
        t"of the column. Correct or empty the cell.{build_skip_advice(column, row_index)}{advice}"
        t"{missing_advice}"
    )


def _build_ambiguous_number_error(column: pd.Series, row_index: int) -> InputError:
    advice = IfAvailable(
        t"Give {Parameter('decimal', 'point')} or {Parameter('decimal', 'comma')}.",
        "Save the file as comma-separated text with decimal points.",
    )
    return InputError(
        t"{format_cell_location(column, row_index)}: {format_value(column.iloc[row_index])} may have a "
        t"decimal or a thousands separator. {advice}"
    )


def normalize_category(text: str, case_sensitive: bool = False) -> str:
    """Return the key that the variants of a category share: `Red`, `red`, `red.`, or `7`, `07`, `7.0`."""
    if match := _PADDED_INTEGER_PATTERN.fullmatch(text):
        return match[1] + match[2]
    if case_sensitive:
        return text
    return text.casefold().rstrip(".") or text


def parse_categories(column: pd.Series, missing_markers: frozenset[str] | None = None) -> ParsedCategories:
    """Encode a column as categories, merging the variants of each. By default infer `missing_markers`."""
    text_codes, texts = factorize_text(column)
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    if missing_markers is None:
        missing_markers = LABEL_MISSING_MARKERS if is_declared else _infer_missing_markers(texts)
    case_sensitive = is_declared or _are_genotypes(set(texts) - missing_markers)

    text_codes_by_key: dict[str, list[int]] = {}
    for text_code, text in enumerate(texts):
        if text not in missing_markers:
            text_codes_by_key.setdefault(normalize_category(text, case_sensitive), []).append(text_code)
    groups = text_codes_by_key.values()
    category_codes = np.full(len(texts), -1, dtype=np.int32)
    for category_code, group in enumerate(groups):
        category_codes[group] = category_code

    counts = np.bincount(text_codes, minlength=len(texts))
    names = [texts[max(group, key=counts.__getitem__)] for group in groups]
    variant_lists = (sorted({texts[text_code] for text_code in group}) for group in groups)
    merged_variants = next((variants for variants in variant_lists if len(variants) > 1), [])
    return ParsedCategories(category_codes[text_codes], names, case_sensitive, merged_variants)


def _infer_missing_markers(texts: list[str]) -> frozenset[str]:
    """Return the markers of a categorical column. Among two-letter codes such as `EU`, `NA` is a region."""
    if all(len(text) == 2 and text.isupper() for text in texts if text not in LABEL_MISSING_MARKERS):
        return LABEL_MISSING_MARKERS
    return CATEGORY_MISSING_MARKERS | select_missing_markers(texts)


def _are_genotypes(texts: set[str]) -> bool:
    """Return whether the values have at most two letters and differ only in case: `AA`, `Aa`, `aa`."""
    return len({text.lower() for text in texts}) == 1 and max(map(len, texts)) <= 2


def describe_merged_variants(column_name: str, variants: list[str]) -> str:
    """Return the note for `ParsedCategories.merged_variants`."""
    return f"In {format_value(column_name)}, merged variants such as {format_list(variants)} into one value."


def parse_ground_truth(column: pd.Series) -> ParsedCategories:
    """Encode class labels in order of first occurrence. None may be missing. Among text, `NA` is a class."""
    _, texts = factorize_text(column)
    # More single characters than the alphabet has, as for handwritten letters, differ by case.
    is_case_sensitive = all(len(text) <= 1 for text in texts) and len(texts) > _ALPHABET_SIZE
    classes = parse_categories(
        column.astype("category") if is_case_sensitive else column, select_missing_markers(texts)
    )
    if (missing_rows := np.flatnonzero(classes.codes < 0)).size:
        raise InputError(
            f"{format_cell_location(column, missing_rows[0])}: the ground-truth label is missing "
            f"({len(missing_rows):,} in total). Fill it in or delete the row."
        )
    if len(classes.names) > max(_MAX_UNCHECKED_CLASSES, len(column) / 2):
        raise InputError(
            f"column {format_value(column.name)} has {len(classes.names):,} distinct values in "
            f"{len(column):,} rows, too many for class labels. Select another label column."
        )
    names = [name.removesuffix(".0") for name in classes.names]
    return classes._replace(codes=classes.codes.astype(np.intp), names=names)
