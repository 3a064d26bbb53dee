"""Detection of totals, subtotals and rows of statistics from their numbers.

A row is a summary if it equals a statistic of other rows more exactly than a data row would by chance. The
p-values are rough estimates, and their thresholds are empirical.
"""

import re
from collections.abc import Callable
from math import comb

import numpy as np

# Each statistic, by the labels that name it. A label decides only where the numbers agree with it.
_STATISTIC_LABELS = {
    "sum": r"(\w+ ?)?totals?|sum|summe|gesamt",
    "mean": r"mean|average|avg",
    "median": r"median",
    "min": r"min(imum)?",
    "max": r"max(imum)?",
}
# The most rows of statistics above or below the data. pandas' `describe` has eight.
_MAX_BLOCK_ROWS = 12
# The thresholds for a block at an end of the table, for one subtotal, and for all subtotals together.
_BLOCK_SIGNIFICANCE_LEVEL = 2e-5
_SUBTOTAL_SIGNIFICANCE_LEVEL = 0.05
_CHAIN_SIGNIFICANCE_LEVEL = 1e-6
# A total may sum only this fraction of the columns, since others hold rates. Other statistics need most.
_MIN_SUMMED_FRACTION = 1 / 3
# A total of unrounded values may differ from the sum of the rounded ones by at most this fraction.
_MAX_RELATIVE_ROUNDING_ERROR = 0.002
# The relative error of floating-point statistics, and the most decimals that count as rounding.
_RELATIVE_TOLERANCE = 1e-9
_MAX_DECIMALS = 9
# Means of a few integers, and times in larger units, are fractions with these denominators.
_DENOMINATORS = (*range(3, 16), 24, 60)
# So many rows tell fractions from other values.
_MAX_FRACTION_ROWS = 30
# A value that is this frequent in its column is no evidence: answers on a scale are equal in many columns.
_MAX_VALUE_FREQUENCY = 0.05
# These bound the cost for a long table: the rows of a sample, the rows for which quantiles are computed,
# the successive search windows for a subtotal, and the candidates that are tested in each.
_MAX_SAMPLE_ROWS = 1000
_MAX_SORTED_ROWS = 5000
_WINDOW_SIZES = (100, 2000)
_MAX_CANDIDATES = 5
# Moments are summed in chunks that stay in the CPU cache.
_ROWS_PER_CHUNK = 10_000
# The fewest rows of a group. In a smooth series, each row is close to the mean of a few before it.
_MIN_GROUP_SIZES = {"sum": 2, "mean": 4}
# Up to two totals of a higher level may precede a group of rows.
_MAX_GROUP_OFFSET = 2
# The search ends after this many pairs of equal rows without any other subtotal.
_MAX_LEADING_PAIRS = 3


def find_summary_rows(values: np.ndarray, get_label: Callable[[int], str]) -> list[int]:
    """Return the indices of the rows that summarize others.

    `values` has shape (n_rows, n_columns), and is NaN where missing. `get_label` returns the text that
    distinguishes the row at an index from the data, or "".
    """
    if len(values) < 3 or not values.shape[1]:
        return []
    with np.errstate(all="ignore"):
        detector = _SummaryDetector(values, get_label)
        remaining = np.arange(len(values))
        summary_rows: list[int] = []
        # Each pass removes one level of nested totals.
        while len(remaining) >= 3 and (rows := detector.find_next_rows(remaining)):
            summary_rows += rows
            remaining = remaining[~np.isin(remaining, rows)]
    return sorted(summary_rows)


class _SummaryDetector:
    """The tests for summary rows, with the precision and the dispersion of each column."""

    def __init__(self, values: np.ndarray, get_label: Callable[[int], str]) -> None:
        self._values = values
        self._get_label = get_label
        self._sample = _sample_rows(values)
        _, lower_quartile, _, upper_quartile, _ = _compute_quartiles(self._sample)
        self._interquartile_range = upper_quartile - lower_quartile
        precisions = np.sort(np.where(self._sample != 0, _compute_precision(self._sample), np.nan), axis=0)
        self._precision = precisions[(~np.isnan(precisions)).sum(axis=0) // 4, np.arange(values.shape[1])]
        self._step = _compute_step(self._sample, self._precision)
        # Columns that order the rows alike, such as one length in two units, are evidence only once.
        orders = [order.tobytes() for order in np.argsort(self._sample.T, kind="stable")]
        self._is_independent = np.array([order not in orders[:index] for index, order in enumerate(orders)])

    def find_next_rows(self, rows: np.ndarray) -> list[int]:
        """Return some of `rows` that summarize others of them, searching downwards and upwards."""
        values = self._values if len(rows) == len(self._values) else self._values[rows]
        orders = (values, rows), (values[::-1], rows[::-1])
        for statistic in _MIN_GROUP_SIZES:
            for ordered_values, ordered_rows in orders:
                # A single match may be part of a block, which is tested as a whole.
                if len(indices := self._find_subtotals(ordered_values, statistic)) > 1:
                    return list(ordered_rows[indices])
        for ordered_values, ordered_rows in orders:
            if block := self._find_final_block(ordered_values, ordered_rows):
                return block
        return list(rows[self._find_inner_total(values)])

    def _find_subtotals(self, values: np.ndarray, statistic: str) -> list[int]:
        """Return the rows that each hold `statistic` of the rows since the previous one."""
        indices: list[int] = []
        p_value = 1.0
        start = 0
        while start + 1 < len(values) and (p_value < 1 or len(indices) <= _MAX_LEADING_PAIRS):
            for offset in range(_MAX_GROUP_OFFSET + 1):
                if group := self._find_group(values[start + offset :], statistic):
                    break
            else:
                break
            indices.append(start + offset + group[0])
            p_value *= group[1]
            start = indices[-1] + 1
        return indices if p_value < _CHAIN_SIGNIFICANCE_LEVEL else []

    def _find_group(self, values: np.ndarray, statistic: str) -> tuple[int, float] | None:
        """Return the index and the p-value of the first row that holds `statistic` of all rows above it."""
        if len(values) < 2:
            return None
        for window_size in _WINDOW_SIZES:
            window = values[:window_size]
            counts = np.cumsum(~np.isnan(window[:-1]), axis=0)
            expected = np.nancumsum(window[:-1], axis=0) / (counts if statistic == "mean" else 1)
            is_match = self._match_values(window[1:], expected, statistic, counts, self._precision)
            candidates = np.flatnonzero(_has_enough_matches(window[1:], is_match, statistic)) + 1
            for index in candidates[candidates >= _MIN_GROUP_SIZES[statistic]][:_MAX_CANDIDATES].tolist():
                p_value = index * self._estimate_p_value(
                    window[index], expected[index - 1], is_match[index - 1], window[:index]
                )
                if p_value < _SUBTOTAL_SIGNIFICANCE_LEVEL:
                    return index, p_value
            if len(values) <= window_size:
                break
        # The subtotal of a single row repeats it, which is no evidence by itself.
        return (1, 1.0) if np.array_equal(values[0], values[1], equal_nan=True) else None

    def _find_final_block(self, values: np.ndarray, rows: np.ndarray) -> list[int]:
        """Return those of the last `rows` that hold statistics of all the rows above them."""
        max_size = min(_MAX_BLOCK_ROWS, len(values) // 2)
        precisions = _compute_precision(values[-max_size:])
        labels = [self._get_label(row) for row in rows[-max_size:]]
        best_rows: list[int] = []
        best_rank = (0, 0.0)
        for size, statistics in enumerate(_compute_statistics(values, max_size), 1):
            block, body = values[-size:], values[:-size]
            p_value_matrix = np.ones((len(statistics), size))
            for statistic_index, (name, expected) in enumerate(statistics.items()):
                is_match = self._match_values(block, expected, name, len(body), precisions[-size:])
                for index in np.flatnonzero(_has_enough_matches(block, is_match, name)):
                    p_value = self._estimate_p_value(block[index], expected, is_match[index], body)
                    # On a scale of five points, the row "average" may well hold the rounded means.
                    is_informative = p_value < 1 or name != "mean"
                    if is_informative and _is_named(
                        labels[index - size], name, block[index], is_match[index]
                    ):
                        p_value *= _BLOCK_SIGNIFICANCE_LEVEL / size**4 / 2
                    p_value_matrix[statistic_index, index] = p_value
            p_values = p_value_matrix.min(axis=0)
            # Rows that match the same statistic, as duplicates do, are evidence only once.
            is_best = np.arange(size) == p_value_matrix.argmin(axis=1, keepdims=True)
            evidence = np.where(is_best, p_value_matrix, 1).min(axis=0)
            # The factors correct for the statistics, the sizes and the rows that are tried.
            p_value = np.minimum(evidence * len(statistics), 1).prod() * size**4 / len(statistics)
            rank = (int((p_values < _SUBTOTAL_SIGNIFICANCE_LEVEL).sum()), -float(p_value))
            if p_value < _BLOCK_SIGNIFICANCE_LEVEL and rank > best_rank:
                # A labelled row among them holds some other statistic, such as the skewness.
                is_summary = (p_values < _BLOCK_SIGNIFICANCE_LEVEL) | np.array(labels[-size:], bool)
                is_summary |= (p_values < 1) & (not any(labels[-size:]))
                best_rows, best_rank = list(rows[-size:][is_summary]), rank
        return best_rows

    def _find_inner_total(self, values: np.ndarray) -> list[int]:
        """Return the row that sums all others, wherever sorting has put it."""
        if len(values) > _MAX_SORTED_ROWS:
            return []
        for index in np.unique(np.nan_to_num(values).argmax(axis=0)).tolist():
            row, body = values[index], np.delete(values, index, axis=0)
            expected = np.nansum(body, axis=0)
            is_match = self._match_values(row, expected, "sum", len(body), self._precision)
            if _has_enough_matches(row, is_match, "sum") and (
                self._estimate_p_value(row, expected, is_match, body) < _CHAIN_SIGNIFICANCE_LEVEL
            ):
                return [index]
        return []

    def _match_values(
        self,
        cells: np.ndarray,
        expected: np.ndarray,
        statistic: str,
        n_terms: np.ndarray | int,
        precision: np.ndarray,
    ) -> np.ndarray:
        """Return whether each non-zero cell is `expected`, rounded to `precision`."""
        if statistic in ("min", "max"):  # not rounded, and close to the next row of a sorted table
            precision = np.zeros_like(precision)
        tolerance = precision / 2 + _RELATIVE_TOLERANCE * np.abs(expected)
        if statistic == "sum":
            tolerance += np.fmin(
                self._precision * np.sqrt(n_terms), _MAX_RELATIVE_ROUNDING_ERROR * np.abs(expected)
            )
        return np.asarray((np.abs(cells - expected) <= tolerance) & (cells != 0))

    def _estimate_p_value(
        self, row: np.ndarray, expected: np.ndarray, is_match: np.ndarray, body: np.ndarray
    ) -> float:
        """Estimate the probability that a data row is as close to `expected` in as many columns."""
        body = _sample_rows(body)
        if (body[:, is_match] == row[is_match]).all(axis=1).any():  # a duplicate row
            return 1.0
        row_precision = _compute_precision(row)
        step = np.where(row_precision < self._precision, row_precision, self._step)
        width = np.maximum(step, 2 * np.abs(row - expected))
        minimum, _, median, _, maximum = _compute_quartiles(body)
        # Neighbouring rows of a sorted table are closer to each other than the whole column suggests.
        scale = np.fmin(self._interquartile_range, (maximum - minimum) / 2)
        density = 1 / np.maximum(scale, np.abs(expected - median))
        is_outside = (expected > maximum) | (expected < minimum)
        p_values = np.minimum(width * density, 1) / np.where(is_outside, len(body) + 1, 1)
        # The row itself may be in the sample, and so may the one row that holds a minimum or a maximum.
        n_equal = np.maximum((np.abs(self._sample - row) <= width / 2).sum(axis=0) - 2, 0)
        frequency = n_equal / len(self._sample)
        p_values = np.where(frequency > _MAX_VALUE_FREQUENCY, 1, np.fmax(p_values, frequency))
        n_combinations = comb(int(np.count_nonzero(np.nan_to_num(row))), int(is_match.sum()))
        return min(1.0, n_combinations * float(p_values[is_match & self._is_independent].prod()))


def _sample_rows(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _MAX_SAMPLE_ROWS + 1]


def _compute_quartiles(values: np.ndarray) -> np.ndarray:
    """Return each column's minimum, quartiles and maximum. `np.nanpercentile` takes ten times as long."""
    ranks = np.outer(np.linspace(0, 1, 5), np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0))
    sorted_values = np.sort(values, axis=0)  # NaN sorts last
    lower, upper = (
        np.take_along_axis(sorted_values, each(ranks).astype(int), 0) for each in (np.floor, np.ceil)
    )
    return np.asarray(lower + (upper - lower) * (ranks % 1))


def _compute_precision(values: np.ndarray) -> np.ndarray:
    """Return the place value of each number's last decimal: 0.01 for 2.25, and 1 for 300."""
    precision = np.full(values.shape, 10.0**-_MAX_DECIMALS)
    for n_decimals in reversed(range(_MAX_DECIMALS)):
        precision[values.round(n_decimals) == values] = 10.0**-n_decimals
    return np.where(np.isnan(values), np.nan, precision)


def _compute_step(values: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Return the spacing of each column's values.

    Whole thousands, or thirds, coincide more often than their number of decimals suggests.
    """
    multiples = np.rint(np.nan_to_num(values / precision)).clip(-(2**62), 2**62)
    step = precision * np.gcd.reduce(multiples.astype(np.int64))
    sample = np.nan_to_num(values[:: len(values) // _MAX_FRACTION_ROWS + 1])
    for denominator in _DENOMINATORS:
        error = np.abs(sample - np.rint(sample * denominator) / denominator).max(axis=0)
        is_fraction = (error <= precision / 2) & sample.any(axis=0)
        step = np.where(is_fraction, np.maximum(step, 1 / denominator), step)
    return step


def _has_enough_matches(rows: np.ndarray, is_match: np.ndarray, statistic: str) -> np.ndarray:
    """Return whether enough of each row's non-zero cells match `statistic`."""
    fraction = is_match.sum(axis=-1) / (np.abs(rows) > 0).sum(axis=-1)
    return np.asarray(fraction >= _MIN_SUMMED_FRACTION if statistic == "sum" else fraction > 1 / 2)


def _is_named(label: str, statistic: str, row: np.ndarray, is_match: np.ndarray) -> bool:
    """Return whether `label` names `statistic` and the non-zero cells hold it: all, or half for a sum."""
    pattern = _STATISTIC_LABELS.get(statistic)
    is_label = pattern is not None and re.fullmatch(pattern, label.strip(" :."), re.IGNORECASE) is not None
    fraction = is_match.sum() / (np.abs(row) > 0).sum()
    return is_label and bool(fraction >= (1 / 2 if statistic == "sum" else 1))


def _compute_statistics(values: np.ndarray, max_size: int) -> list[dict[str, np.ndarray]]:
    """Return the statistics of the columns without the last 1, 2, ..., `max_size` rows."""
    # The moments of the rows that are common to all sizes are computed once.
    origin = _compute_quartiles(_sample_rows(values))[2]
    common_values = values[:-max_size]
    common_moments = sum(
        _compute_moments(common_values[start : start + _ROWS_PER_CHUNK] - origin)
        for start in range(0, len(common_values), _ROWS_PER_CHUNK)
    )
    results = []
    for size in range(1, max_size + 1):
        count, total, squares = common_moments + _compute_moments(values[-max_size:-size] - origin)
        variance = (squares - total**2 / count) / (count - 1)
        statistics = {
            "sum": total + count * origin,
            "mean": total / count + origin,
            "count": count,
            "variance": variance,
            "std": np.sqrt(variance),
            "population std": np.sqrt(variance * (count - 1) / count),
            "standard error": np.sqrt(variance / count),
        }
        if len(values) <= _MAX_SORTED_ROWS:
            quantiles = _compute_quartiles(values[:-size])
            statistics |= zip(("min", "25%", "median", "75%", "max"), quantiles, strict=True)
        results.append(statistics)
    return results


def _compute_moments(deviations: np.ndarray) -> np.ndarray:
    """Return the count, the sum and the sum of squares of each column. `deviations` is overwritten."""
    is_missing = np.isnan(deviations)
    deviations[is_missing] = 0
    counts = len(deviations) - np.count_nonzero(is_missing, axis=0)
    return np.array([counts, deviations.sum(axis=0), np.einsum("ij,ij->j", deviations, deviations)])
