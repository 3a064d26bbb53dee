"""Ordinal text columns: the inference of their order, and their encoding as ranks."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_cli.io.cells import MISSING_MARKERS
from ensemble_cli.preprocessing.feature_types import MAX_SCALE_RANGE
from ensemble_cli.preprocessing.rating_scales import RATING_SCALES, is_non_response, normalize_level
from ensemble_cli.preprocessing.values import factorize_text

# Two levels make a binary feature, whatever their order.
_MIN_INFERRED_LEVELS = 3
# This many columns that skip the same inner level of a scale were not offered it. Fewer lack it by chance.
_MIN_COLUMNS_PER_SCALE = 3
# Beside `Low` and `High`, `None` is a level.
_MISSING_MARKERS = frozenset(marker for marker in MISSING_MARKERS if marker.lower() != "none")
# An integer, alone or before a label: "3", "3 Agree", "3. Agree", "(3) Agree", "3 = Agree".
_NUMBERED_LEVEL_PATTERN = re.compile(r"[(\[]?(-?\d{1,4})(?:\.0|[\s.):=_\]–-]+([^\W\d_].*))?")
# In "1 year", "2 weeks" and "3 months" the number is no rank.
_TIME_UNIT_PATTERN = re.compile(
    r"(second|minute|min|hour|day|week|month|year|time)s?\b|[ap]m$", re.IGNORECASE
)


@dataclass(frozen=True)
class OrdinalEncoder:
    """The encoding of an ordinal column as one feature.

    Attributes
    ----------
    ranks : dict of str to int
        The rank of each level, in ascending order. Synonyms share a rank.
    is_numbered : bool
        Whether a level starts with its rank, so that an unseen level has a rank too.
    """

    ranks: dict[str, int]
    is_numbered: bool = False

    @classmethod
    def from_levels(cls, levels: list[str]) -> OrdinalEncoder:
        """Rank `levels` from 1."""
        return cls({level: rank for rank, level in enumerate(levels, 1)})

    def encode(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's rank or NaN, and whether it is neither a level nor a non-response."""
        codes, texts = factorize_text(column)
        ranks_by_key = {normalize_level(level): rank for level, rank in self.ranks.items()}
        ranks = [self.ranks.get(text, ranks_by_key.get(normalize_level(text))) for text in texts]
        is_unseen = np.zeros(len(texts), bool)
        for index, text in enumerate(texts):
            if ranks[index] is None and not _is_unranked(text):
                ranks[index] = split_numbered_level(text)[0] if self.is_numbered else None
                is_unseen[index] = ranks[index] is None
        return np.array(ranks, np.float64)[codes], is_unseen[codes]


def split_numbered_level(text: str) -> tuple[int | None, str]:
    """Split "3 Agree" into 3 and "Agree". Other text has the number None."""
    match = _NUMBERED_LEVEL_PATTERN.fullmatch(text)
    return (int(match[1]), match[2] or "") if match else (None, text)


def _is_unranked(text: str) -> bool:
    return text in _MISSING_MARKERS or is_non_response(split_numbered_level(text)[1])


def list_non_responses(column: pd.Series) -> list[str]:
    """Return the distinct answers such as "Don't know", without the usual missing-value markers."""
    return [text for text in factorize_text(column)[1] if text not in _MISSING_MARKERS and _is_unranked(text)]


def infer_ordinal_encoders(
    columns: Mapping[str, pd.Series], declared_names: Collection[str] = ()
) -> dict[str, OrdinalEncoder]:
    """Return an encoder for each of the text `columns` whose order is known.

    The columns are compared, so that a level keeps its rank in a column where nobody chose another.
    A column with only two levels needs such a relative, or must be among `declared_names`.
    """
    encoders: dict[str, OrdinalEncoder] = {}
    positions_by_scale: dict[int, dict[str, frozenset[int]]] = {}
    for name, column in columns.items():
        if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
            categories = factorize_text(pd.Series(column.dtype.categories))[1]
            # Among declared categories, "None" and "-" are levels.
            levels = [text for text in categories if not is_non_response(split_numbered_level(text)[1])]
            if len(levels) >= _MIN_INFERRED_LEVELS or name in declared_names:
                encoders[name] = OrdinalEncoder.from_levels(levels)
            continue
        texts = set(factorize_text(column)[1]) - _MISSING_MARKERS
        if not (levels := [text for text in texts if not _is_unranked(text)]):
            continue
        if encoder := _infer_numbered_encoder(levels, has_non_response=len(levels) < len(texts)):
            encoders[name] = encoder
        elif match := _match_rating_scale(levels):
            positions_by_scale.setdefault(match[0], {})[name] = match[1]
    for scale_index, positions_by_name in positions_by_scale.items():
        encoders |= _build_scale_encoders(scale_index, positions_by_name, declared_names)
    long_scales = [set(each.ranks) for each in encoders.values() if len(each.ranks) >= _MIN_INFERRED_LEVELS]
    return {
        name: encoders[name]
        for name in columns
        if name in encoders
        and (name in declared_names or any(set(encoders[name].ranks) <= scale for scale in long_scales))
    }


def _infer_numbered_encoder(levels: list[str], *, has_non_response: bool) -> OrdinalEncoder | None:
    """Return an encoder if the levels start with distinct integers that fill most of a short range."""
    parts = {level: split_numbered_level(level) for level in levels}
    ranks = {level: number for level, (number, _) in parts.items() if number is not None}
    labels = [label for _, label in parts.values() if label]
    if len(ranks) < len(levels) or not (labels or has_non_response):
        return None
    n_ranks, rank_range = len(set(ranks.values())), max(ranks.values()) - min(ranks.values())
    labelled = {(number, normalize_level(label)) for number, label in parts.values() if label}
    is_scale = rank_range <= min(MAX_SCALE_RANGE, 2 * n_ranks) and len(dict(labelled)) == len(labelled)
    time_units = {
        match[0].lower().removesuffix("s") for match in map(_TIME_UNIT_PATTERN.match, labels) if match
    }
    if not is_scale or len(time_units) > 1:
        return None
    return OrdinalEncoder(dict(sorted(ranks.items(), key=lambda item: item[::-1])), is_numbered=True)


def _match_rating_scale(levels: list[str]) -> tuple[int, frozenset[int]] | None:
    """Return the index of the first scale that has all `levels`, and their positions in it."""
    keys = set(map(normalize_level, levels))
    for scale_index, scale in enumerate(RATING_SCALES):
        if keys <= {key for synonyms in scale.positions for key in synonyms}:
            positions = (
                index for index, synonyms in enumerate(scale.positions) if keys.intersection(synonyms)
            )
            return scale_index, frozenset(positions)
    return None


def _build_scale_encoders(
    scale_index: int, positions_by_name: dict[str, frozenset[int]], declared_names: Collection[str]
) -> dict[str, OrdinalEncoder]:
    """Rank the levels of the columns of one scale among the positions that their questionnaire offered."""
    scale = RATING_SCALES[scale_index]
    if len(frozenset().union(*positions_by_name.values())) < _MIN_INFERRED_LEVELS:
        positions_by_name = {name: each for name, each in positions_by_name.items() if name in declared_names}
    if scale.is_bipolar:
        last = len(scale.positions) - 1
        positions_by_name = {
            name: each | {last - position for position in each} for name, each in positions_by_name.items()
        }
    pooled = frozenset().union(*positions_by_name.values())
    column_counts = Counter(positions_by_name.values())
    encoders = {}
    for name, positions in positions_by_name.items():
        is_own_scale = column_counts[positions] >= _MIN_COLUMNS_PER_SCALE
        skipped = set(range(min(positions), max(positions))) - positions if is_own_scale else set()
        offered = enumerate(sorted(pooled - skipped), 1)
        encoders[name] = OrdinalEncoder(
            {key: rank for rank, index in offered for key in scale.positions[index]}
        )
    return encoders
