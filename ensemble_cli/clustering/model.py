"""The fitted model that assigns new rows to clusters and detects novelties."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.clustering.label_overrides import LabelOverrides, compute_row_keys
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Parameter
from ensemble_cli.multiview import LandmarkClassifier, SubclusterClassifier, Subsample, iter_paths
from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.rows import Rows, map_blocks, to_dense
from ensemble_cli.numerics.threads import use_serial_blas
from ensemble_cli.preprocessing.encoder import TableEncoder
from ensemble_cli.preprocessing.new_rows import NewRows
from ensemble_cli.preprocessing.scaling import Scaler
from ensemble_cli.validation import validate_integer


class Prediction(NamedTuple):
    """The model's output, with one entry per row in each array."""

    labels: Labels  # -1 for a row without an observed value
    confidence: Floats
    is_novelty: np.ndarray  # the public column `unusual`
    subclusters: pd.Categorical  # the path of each row's leaf in the cluster tree; missing with the label -1


@dataclass(frozen=True, eq=False)
class Model:
    """The encoder, scaler and classifier of a clustering, with the limits of the fitted distribution.

    The classifier has every offered partition, with the result first. docs/guarantees.md states what the
    attributes reveal of the fitted rows.
    """

    encoder: TableEncoder
    scaler: Scaler | None
    classifier: LandmarkClassifier
    lower_bounds: Floats  # on each normalized column; empty for count data
    upper_bounds: Floats
    overrides: LabelOverrides | None = None
    # The clusters that have fitted rows, which name each partition of the classifier in levels.csv.
    fitted_ks: list[int] = field(default_factory=list)
    subclusters: SubclusterClassifier | None = None  # None if no cluster of the result has any

    @classmethod
    def from_classifier(
        cls,
        encoder: TableEncoder,
        scaler: Scaler | None,
        classifier: LandmarkClassifier,
        subsample: Subsample,
        fitted_ks: list[int],
    ) -> Model:
        """Build a model without label overrides, and without the columns' exact minima and maxima."""
        normalizer = replace(classifier.projection.normalizer, value_range=np.zeros((2, 0)))
        classifier = replace(classifier, projection=replace(classifier.projection, normalizer=normalizer))
        lower_bounds, upper_bounds = _round_bounds(*subsample.compute_feature_bounds())
        return cls(encoder, scaler, classifier, lower_bounds, upper_bounds, fitted_ks=fitted_ks)

    @property
    def offered_ks(self) -> list[int]:
        """The number of clusters of each partition, with the result first."""
        return self.fitted_ks or [int(labels.max()) + 1 for labels in self.classifier.cluster_labels]

    @property
    def has_clusters(self) -> bool:
        """Whether the result has more than one cluster."""
        return bool(self.classifier.cluster_labels[0].any())

    def add_label_overrides(self, features: Rows, labels: Labels) -> Model:
        """Return a model that gives `labels` to all fitted rows, whatever the classifier predicts."""
        with use_serial_blas():
            assignment = self.classifier.predict(scale_rows(self.scaler, features))
        keys = compute_row_keys(features, assignment.nearest_landmark)
        return replace(self, overrides=LabelOverrides.from_rows(keys, labels, assignment.labels[0] != labels))

    def predict(self, rows: NewRows, k: int | None = None) -> Prediction:
        """Label `rows` in the result, or in the partition with `k` clusters.

        A novelty has an unseen category, a value out of bounds, or no landmark nearby, whatever `k` is.
        """
        partition_index = find_partition_index(self.offered_ks, k)
        features, classifier = scale_rows(self.scaler, rows.features), self.classifier.select_partition(0)
        with use_serial_blas():
            [labels], confidence, distances, nearest_landmarks = classifier.predict(features)
            if partition_index:
                [labels], confidence, *_ = self.classifier.select_partition(partition_index).predict(features)
            elif self.overrides is not None:
                indices, new_labels = self.overrides.find_rows(
                    compute_row_keys(rows.features, nearest_landmarks)
                )
                is_assigned = labels[indices] >= 0
                indices, new_labels = indices[is_assigned], new_labels[is_assigned]
                labels[indices] = new_labels
                confidence[indices] = classifier.compute_confidence(features[indices], new_labels)
        # Negated, so that a distance of NaN is a novelty too.
        is_novelty = rows.has_unseen_category | ~(distances <= classifier.novelty_threshold)
        is_novelty |= detect_out_of_bounds(
            features, classifier.projection.normalizer.transform, self.lower_bounds, self.upper_bounds
        )
        if self.subclusters is None or partition_index:
            paths = build_cluster_paths(labels, self.offered_ks[partition_index])
        else:
            with use_serial_blas():
                leaves = self.subclusters.predict(features, labels, classifier.projection.prepare_rows)
            paths = pd.Categorical.from_codes(leaves, pd.Index(list(iter_paths(self.subclusters.splits))))
        return Prediction(labels, confidence, is_novelty, paths)

    def predict_probabilities(self, rows: NewRows) -> Floats:
        """Return the probabilities of the result's clusters, of shape (n_rows, k)."""
        features = scale_rows(self.scaler, rows.features)
        with use_serial_blas():
            probabilities = self.classifier.predict_probabilities(features, self.offered_ks[0])
        return align_probabilities(probabilities, self.predict(rows).labels)


def find_partition_index(offered_ks: list[int], k: int | None) -> int:
    """Return the index of `k` in `offered_ks`, or 0 if it is None. Raise an InputError if it is absent."""
    if k is None:
        return 0
    if validate_integer("k", k, 1) not in offered_ks:
        raise InputError(
            t"the model has no partition for {Parameter('k', int(k))}, only for k = "
            t"{', '.join(map(str, sorted(set(offered_ks))))}. For another k, cluster the table again.",
            parameter="k",
            value=k,
        )
    return offered_ks.index(k)


def build_cluster_paths(labels: Labels, k: int) -> pd.Categorical:
    """Return the paths of `labels` in a tree of at least `k` clusters without subclusters."""
    paths = [f"c{cluster}" for cluster in range(max(k, labels.max(initial=0) + 1))]
    return pd.Categorical.from_codes(labels, pd.Index(paths))


def align_probabilities(probabilities: Floats, labels: Labels) -> Floats:
    """Swap, in place, each row's highest probability into its label's column, as an override requires.

    A row with the label -1 gets zeros, as in the memberships. The others sum to 1 in double precision.
    """
    most_probable = probabilities.argmax(axis=1)
    rows = np.flatnonzero((labels != most_probable) & (labels >= 0) & (labels < probabilities.shape[1]))
    columns = np.array([labels[rows], most_probable[rows]])
    probabilities[rows, columns] = probabilities[rows, columns[::-1]]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    probabilities[labels < 0] = 0
    return probabilities


def scale_rows(scaler: Scaler | None, features: Rows) -> Rows:
    """Apply the model's `scaler`, if it has one."""
    return features if scaler is None else scaler.transform(to_dense(features))


def detect_out_of_bounds(
    features: Rows, normalize_columns: Callable[[Rows], Rows], lower_bounds: Floats, upper_bounds: Floats
) -> np.ndarray:
    """Mark the rows with a normalized value outside its bounds. Empty bounds mark none."""
    if not len(lower_bounds):
        return np.zeros(features.shape[0], bool)

    def check_block(block: Rows) -> np.ndarray:
        values = to_dense(normalize_columns(block))
        return np.asarray(((values < lower_bounds) | (values > upper_bounds)).any(axis=1))

    return np.concatenate(map_blocks(check_block, features))


def _round_bounds(lower: Floats, upper: Floats) -> Floats:
    """Round bounds to a coarse grid, because a column's minimum and maximum follow from the exact ones.

    The step is a power of two from an eighth to a quarter of their distance, so the rounded bounds still
    enclose the middle half, where the fitted values lie.
    """
    bounds = np.array([lower, upper])
    is_rounded = np.isfinite(bounds).all(axis=0) & (lower < upper)
    steps = np.ldexp(0.5, np.frexp(upper[is_rounded] / 4 - lower[is_rounded] / 4)[1])
    with np.errstate(over="ignore"):  # a bound near the largest float may become infinite
        bounds[:, is_rounded] = np.rint(bounds[:, is_rounded] / steps) * steps
    return bounds
