"""The tolerance for the drift of scores from pinned runs with the same seeds.

On another machine, rounding can break a near-tie differently, and the run then scores like one with another
seed. Each changed run may therefore vary as much as the pinned runs do. An identical run adds no tolerance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemble_cli.metrics.paired_tests import run_paired_test
from ensemble_cli.numerics.arrays import Floats

# A smaller difference between two scores is rounding error, and the runs count as identical.
_MAX_ROUNDING_ERROR = 1e-6
# Empirical. The tolerance for sampling error, in standard errors.
_N_STANDARD_ERRORS = 4
# About the effect of one sample in 150 changing cluster, which a cell without variance could not absorb.
_MIN_TOLERANCE = 0.01
# Just above the Wilcoxon p-value of ten datasets that all drift in one direction.
_SYSTEMATIC_DRIFT_ALPHA = 0.002


@dataclass(frozen=True)
class ScoreDrift:
    """The scores of one method on one dataset, compared with the pinned scores of the same repeats."""

    mean: float
    pinned_mean: float
    n_runs: int
    n_changed: int
    variance: float  # of `difference`, if the changed runs were drawn independently
    range_effect: float  # the change in the mean if one run crosses the range of the pinned scores
    outlier_effect: float  # the change in the mean due to the most changed run; 0 unless a run is identical

    @classmethod
    def from_scores(cls, scores: Floats, pinned_scores: Floats, all_pinned_scores: Floats) -> ScoreDrift:
        """Compare scores paired by repeat. `all_pinned_scores` also has the repeats that were not rerun."""
        n_runs = len(scores)
        changes = np.abs(scores - pinned_scores)
        n_changed = int((changes > _MAX_ROUNDING_ERROR).sum())
        pinned_variance = all_pinned_scores.var(ddof=1) if len(all_pinned_scores) > 1 else 0.0
        return cls(
            mean=float(scores.mean()),
            pinned_mean=float(pinned_scores.mean()),
            n_runs=n_runs,
            n_changed=n_changed,
            variance=float(2 * n_changed * pinned_variance / n_runs**2),
            range_effect=float(np.ptp(all_pinned_scores)) / n_runs if n_changed else 0.0,
            outlier_effect=changes.max() / n_runs if n_changed < n_runs else 0.0,
        )

    @property
    def difference(self) -> float:
        return self.mean - self.pinned_mean


def compute_tolerance(drifts: Sequence[ScoreDrift]) -> float:
    """Return the largest acceptable mean of the differences in `drifts`.

    The tolerance shrinks with the number of cells, and so detects a slight loss that they have in common.
    """
    min_tolerance = _MIN_TOLERANCE * math.hypot(*(max(1.0, abs(drift.pinned_mean)) for drift in drifts))
    differences = np.array([drift.difference for drift in drifts if drift.n_changed])
    p_value, _ = run_paired_test(differences, np.zeros_like(differences), "wilcoxon")
    if p_value < _SYSTEMATIC_DRIFT_ALPHA:
        # Rounding error has no preferred direction, so it cannot explain this drift.
        return min_tolerance / len(drifts)
    sampling_error = _N_STANDARD_ERRORS * math.sqrt(sum(drift.variance for drift in drifts))
    range_effect = max(drift.range_effect for drift in drifts)
    outlier_effect = max(drift.outlier_effect for drift in drifts)
    return (min_tolerance + max(sampling_error, range_effect) + outlier_effect) / len(drifts)
