"""The labels by which density-based clusterings mark noise, which a consensus treats as missing."""

from itertools import permutations
from numbers import Real

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.io.cells import normalize_text, parse_number
from ensemble_cli.io.columns import is_numeric_dtype
from ensemble_cli.messages import IfAvailable, Message, MessageLike, Parameter
from ensemble_cli.text import format_list, format_value

type NoiseLabel = str | float

# The noise label of scikit-learn and MATLAB. R's is 0, which is also most programs' first cluster.
_DEFAULT_NOISE_LABEL = -1
# Empirical. With fewer rows, a cluster 0 resembles noise by chance.
_MIN_ROWS_FOR_ZERO_TEST = 50
# These bound the cost of the test for a noise label of 0.
_MAX_TESTED_ROWS = 2000
_MAX_TESTED_LABELINGS = 10
# Empirical. The label 0 resembles noise below this fraction of the other labels' cohesion.
_MAX_NOISE_COHESION_RATIO = 0.6


def mask_noise_labels(
    labelings: dict[str, pd.Series], noise_label: NoiseLabel | None
) -> tuple[dict[str, pd.Series], list[MessageLike]]:
    """Replace `noise_label`, and -1 where it is noise, by missing labels. Return the notes on it too."""
    masked, notes = dict(labelings), list[MessageLike]()
    if names := _find_labelings_with_default_noise(labelings):
        masked |= {name: masked[name].mask(masked[name] == _DEFAULT_NOISE_LABEL) for name in names}
        notes.append(f"Treated {_DEFAULT_NOISE_LABEL} (noise) as a missing label in {format_list(names)}.")
    if noise_label is None:
        return masked, notes
    spellings = _list_spellings(noise_label)
    if names := [name for name, column in masked.items() if column.isin(spellings).any()]:
        masked |= {name: masked[name].mask(masked[name].isin(spellings)) for name in names}
        notes.append(
            f"Treated {format_value(noise_label)} (noise) as a missing label in {format_list(names)}."
        )
    return masked, notes


def advise_on_noise_label(
    labelings: dict[str, pd.Series], noise_label: NoiseLabel | None
) -> list[MessageLike]:
    """Return a note if no labeling has `noise_label` or, if that is None, if the label 0 resembles noise."""
    if noise_label is not None:
        spellings = _list_spellings(noise_label)
        if any(column.isin(spellings).any() for column in labelings.values()):
            return []
        return [Message(t"{Parameter('noise_label', noise_label)} matches no label.")]
    if not _is_zero_like_noise(labelings):
        return []
    remedy = IfAvailable(t"give {Parameter('noise_label', 0)}", "replace it by an empty cell")
    return [Message(t"Treated the label 0 as a cluster. If it marks noise, as in R's dbscan, {remedy}.")]


def _list_spellings(noise_label: NoiseLabel) -> list[NoiseLabel]:
    """Return `noise_label` as text and, if it is one, as a number: a labeling may have either type."""
    if not isinstance(noise_label, str | Real):
        raise InputError.from_invalid_value("noise_label", noise_label, "a number or a string")
    text = normalize_text(str(noise_label))
    number = parse_number(text, ".")
    return [noise_label, text] if number is None else [noise_label, text, number]


def _find_labelings_with_default_noise(labelings: dict[str, pd.Series]) -> list[str]:
    """Return the labelings in which -1 is noise: the other labels start at 0, or with 1 and 2.

    A labeling of only -1, or of -1 and 1, counts if another one shows that convention.
    """
    smallest_labels = {
        name: sorted(column.dropna().unique())[:3]
        for name, column in labelings.items()
        if is_numeric_dtype(column.dtype) and (column == _DEFAULT_NOISE_LABEL).any()
    }
    conventions = [
        prefix
        for prefix in ([_DEFAULT_NOISE_LABEL, 0], [_DEFAULT_NOISE_LABEL, 1, 2])
        if any(labels[: len(prefix)] == prefix for labels in smallest_labels.values())
    ]
    return [
        name
        for name, labels in smallest_labels.items()
        if any(labels[: len(prefix)] == prefix[: len(labels)] for prefix in conventions)
    ]


def _is_zero_like_noise(labelings: dict[str, pd.Series]) -> bool:
    """Return whether other labelings number their clusters from 1, or scatter the rows labelled 0."""
    numeric_columns = [column for column in labelings.values() if is_numeric_dtype(column.dtype)]
    smallest_labels = [float(column.min()) for column in numeric_columns]
    if 0 not in smallest_labels or min(smallest_labels) < 0:
        return False
    n_rows = len(numeric_columns[0])
    if n_rows < _MIN_ROWS_FOR_ZERO_TEST:
        return False
    if 1 in smallest_labels:
        return True
    row_indices = np.random.default_rng(0).choice(n_rows, min(n_rows, _MAX_TESTED_ROWS), replace=False)
    members = [
        column.iloc[row_indices].to_numpy(float, na_value=np.nan)
        for column in numeric_columns[:: len(numeric_columns) // (_MAX_TESTED_LABELINGS + 1) + 1]
    ]
    # Each ratio is within one pair of labelings, because cohesion depends on their numbers of clusters.
    cohesion_ratios = []
    for member, other in permutations(members, 2):
        is_compared = (member >= 0) & (other > 0)
        is_zero = member[is_compared] == 0
        if 0 < is_zero.sum() < len(is_zero):
            cohesion = _compute_cohesion(member[is_compared], other[is_compared])
            cohesion_ratios.append(cohesion[is_zero].mean() / cohesion[~is_zero].mean())
    return bool(cohesion_ratios and np.median(cohesion_ratios) < _MAX_NOISE_COHESION_RATIO)


def _compute_cohesion(labels: np.ndarray, other_labels: np.ndarray) -> np.ndarray:
    """Return, for each row, the fraction of its cluster in `labels` that has its label in `other_labels`."""
    clusters, other_clusters = pd.factorize(labels)[0], pd.factorize(other_labels)[0]
    cells = pd.factorize(clusters * len(labels) + other_clusters)[0]
    return np.bincount(cells)[cells] / np.bincount(clusters)[clusters]
