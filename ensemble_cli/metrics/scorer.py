"""The built-in metrics by name, and the scorer that computes them. Higher is better for all of them.

Importing this module must not import numba: `ensemble table` reads `METRICS`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ensemble_cli.errors import InputError
from ensemble_cli.metrics.external import ContingencyTable
from ensemble_cli.metrics.internal import DistanceIndices
from ensemble_cli.numerics.labels import compact_labels
from ensemble_cli.text import suggest_choice


@dataclass(frozen=True)
class Metric:
    """A validity index.

    `compute` is a method of `DistanceIndices` if `needs_features`, and otherwise of `ContingencyTable`.
    """

    title: str
    compute: Callable[..., float | None]
    needs_features: bool = False


METRICS: dict[str, Metric] = {
    "hs": Metric("Homogeneity", ContingencyTable.compute_homogeneity),
    "nmi": Metric("NMI", ContingencyTable.compute_nmi),
    "nmi_geometric": Metric("NMI (geometric)", ContingencyTable.compute_nmi_geometric),
    "nmi_max": Metric("NMI (max)", ContingencyTable.compute_nmi_max),
    "ari": Metric("ARI", ContingencyTable.compute_ari),
    "ami": Metric("AMI", ContingencyTable.compute_ami),
    "fscore": Metric("F-score", ContingencyTable.compute_fscore),
    "accuracy": Metric("Accuracy", ContingencyTable.compute_accuracy),
    "purity": Metric("Purity", ContingencyTable.compute_purity),
    "silhouette": Metric("Silhouette", DistanceIndices.compute_silhouette, needs_features=True),
    "dunn": Metric("Dunn index", DistanceIndices.compute_dunn, needs_features=True),
    "dunn_centroid": Metric(
        "Dunn index (centroid)", DistanceIndices.compute_dunn_centroid, needs_features=True
    ),
}


class Scorer:
    """A scorer for clusterings of one dataset. It caches what does not depend on the labels.

    Parameters
    ----------
    ground_truth : array-like of shape (n_samples,) or None
        Required by the external indices.
    features : array-like of shape (n_samples, n_features), optional
        Required by the internal indices.
    """

    def __init__(self, ground_truth: ArrayLike | None, features: ArrayLike | None = None) -> None:
        self._classes_and_sizes = None if ground_truth is None else compact_labels(ground_truth)
        self._features = None if features is None else np.asarray(features, dtype=np.float64)

    @cached_property
    def _distance_indices(self) -> DistanceIndices:
        """The internal indices, with their cached distances."""
        if self._features is None:
            raise InputError("silhouette and the Dunn indices need the features, and none were given.")
        return DistanceIndices(self._features)

    def score(self, labels: ArrayLike, metric_names: Iterable[str]) -> dict[str, float | None]:
        """Return the scores by name. An undefined score, such as the silhouette of one cluster, is None."""
        clusters, sizes = compact_labels(labels)
        samples = self._features if self._classes_and_sizes is None else self._classes_and_sizes[0]
        if samples is not None and len(samples) != len(clusters):
            raise InputError(
                f"expected one label per row, got {len(clusters)} labels for {len(samples)} rows."
            )
        contingency = None
        if self._classes_and_sizes is not None:
            contingency = ContingencyTable(*self._classes_and_sizes, clusters, sizes)
        scores = {}
        for name in metric_names:
            if (metric := METRICS.get(name)) is None:
                advice = suggest_choice(name, METRICS)
                raise InputError.from_invalid_value("metric", name, "a built-in metric", advice)
            if metric.needs_features:
                scores[name] = metric.compute(self._distance_indices, clusters, sizes)
            elif contingency is None:
                raise InputError(f"the metric {name} needs the ground truth, and none was given.")
            else:
                scores[name] = metric.compute(contingency)
        return scores
