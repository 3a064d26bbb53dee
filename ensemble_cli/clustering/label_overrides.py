"""Exceptions that give fitted rows a method's own labels, where the classifier would give them others.

A row's key is the index of its nearest landmark, followed by its hash. Anyone could search candidate rows for
a stored hash, so an exception stores only a prefix of the key: a few bits more than set it apart from the
other fitted rows. Many rows that were never fitted match it too. They lie by the same landmark, where the
label is in doubt anyway.
"""

from dataclasses import dataclass

import numpy as np

from ensemble_cli.numerics.arrays import Ints, Labels
from ensemble_cli.numerics.rows import Rows, hash_rows, mix_splitmix64

# The low bits of a 64-bit key. The others can number more landmarks than a subsample has rows.
_HASH_BITS = 48
# The bits of a prefix beyond those that make it unique. Each halves the new rows that match one by chance,
# and so also the false matches among which a search must find the fitted row.
_EXTRA_PREFIX_BITS = 6


@dataclass(frozen=True, eq=False)
class LabelOverrides:
    """Sorted, disjoint ranges of keys, each of which is all keys with one prefix, and their labels."""

    first_keys: Ints
    last_keys: Ints
    labels: Labels

    @classmethod
    def from_rows(cls, keys: Ints, labels: Labels, is_overridden: np.ndarray) -> LabelOverrides:
        """Cover the overridden rows, and no other, given the `keys` and `labels` of all fitted rows."""
        distinct_keys, first_rows = np.unique(keys, return_index=True)
        indices = np.flatnonzero(is_overridden[first_rows])
        # The bits from the first one in which adjacent keys differ.
        suffix_lengths = np.frexp((distinct_keys[1:] ^ distinct_keys[:-1]).astype(float))[1]
        suffix_lengths = np.r_[_HASH_BITS, suffix_lengths.clip(max=_HASH_BITS), _HASH_BITS]
        n_dropped_bits = np.minimum(suffix_lengths[indices], suffix_lengths[indices + 1]) - 1
        masks = 2 ** (n_dropped_bits - _EXTRA_PREFIX_BITS).clip(min=0).astype(np.uint64) - 1
        return cls(
            distinct_keys[indices] & ~masks, distinct_keys[indices] | masks, labels[first_rows[indices]]
        )

    def find_rows(self, keys: Ints) -> tuple[Ints, Labels]:
        """Return the indices of the `keys` that have an override, and their labels."""
        indices = np.searchsorted(self.last_keys, keys)
        rows = np.flatnonzero(indices < len(self.labels))
        rows = rows[self.first_keys[indices[rows]] <= keys[rows]]
        return rows, self.labels[indices[rows]]


def compute_row_keys(features: Rows, nearest_landmarks: Ints) -> Ints:
    """Return the uint64 key of each row."""
    hashes = mix_splitmix64(hash_rows(features)) >> np.uint64(64 - _HASH_BITS)
    return nearest_landmarks.astype(np.uint64) << np.uint64(_HASH_BITS) | hashes
