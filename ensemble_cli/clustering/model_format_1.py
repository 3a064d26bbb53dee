"""Prediction with a `model.npz` of format 1, which release 0.2.0 wrote. Its results must never change."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_cli.clustering.model import (
    Prediction,
    align_probabilities,
    build_cluster_paths,
    detect_out_of_bounds,
    find_partition_index,
    scale_rows,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.neighbours import BruteForceIndex
from ensemble_cli.numerics.rows import Rows, hash_rows, map_blocks
from ensemble_cli.numerics.threads import use_serial_blas
from ensemble_cli.preprocessing.encoder import TableEncoder
from ensemble_cli.preprocessing.new_rows import NewRows
from ensemble_cli.preprocessing.scaling import Scaler

# The landmarks that vote on a row's label.
_N_VOTING_LANDMARKS = 5


@dataclass(frozen=True, eq=False)
class Format1Classifier:
    """A k-NN classifier whose landmarks are rows, which vote with the inverse square of their distance."""

    projection: Any  # as in `LandmarkClassifier`
    landmarks: Floats  # (n_landmarks, n_components)
    labels: Ints  # (1, n_landmarks)
    confidence: Floats  # of each landmark

    def validate_shapes(self) -> None:
        """Raise ValueError if a loaded classifier is inconsistent: the compiled search checks no bounds."""
        expected_shape = (self.labels.shape[1], self.projection.axes.shape[1])
        if self.landmarks.shape != expected_shape or not self.landmarks.size:
            raise ValueError(f"landmarks must have shape {expected_shape} and not be empty")

    def predict(self, rows: Rows) -> tuple[Labels, Floats, Floats]:
        """Return each row's label, its confidence, and its distance to the nearest landmark."""
        index = BruteForceIndex(self.landmarks)

        def predict_block(block: Rows) -> tuple[Labels, Floats, Floats]:
            neighbours, distances, weights = self._find_neighbours(index, block)
            votes = self.labels[0].take(neighbours)  # (n_votes, n_rows)
            support = ((votes[:, None] == votes) * weights).sum(axis=1)
            labels = votes[support.argmax(axis=0), np.arange(block.shape[0])]
            confidence = (weights * self.confidence.take(neighbours) * (votes == labels)).sum(axis=0)
            return labels, confidence / weights.sum(axis=0), distances[0]

        labels, confidence, distances = map(
            np.concatenate, zip(*map_blocks(predict_block, rows), strict=True)
        )
        return labels, confidence, distances

    def predict_probabilities(self, rows: Rows, k: int) -> Floats:
        """Return each cluster's fraction of each row's votes, of shape (n_rows, k)."""
        index = BruteForceIndex(self.landmarks)

        def predict_block(block: Rows) -> Floats:
            neighbours, _, weights = self._find_neighbours(index, block)
            probabilities, votes = np.zeros((block.shape[0], k)), self.labels[0].take(neighbours)
            np.add.at(probabilities, (np.arange(block.shape[0]), votes), weights / weights.sum(axis=0))
            return probabilities

        return np.concatenate(map_blocks(predict_block, rows))

    def _find_neighbours(self, index: BruteForceIndex, rows: Rows) -> tuple[Ints, Floats, Floats]:
        """Return the voting landmarks, their distances and their weights, each of shape (n_votes, n_rows)."""
        nearest = index.query(self.projection.transform(rows), _N_VOTING_LANDMARKS)
        neighbours, distances = np.ascontiguousarray(nearest[0].T), np.ascontiguousarray(nearest[1].T)
        return neighbours, distances, np.square((distances[0] + 1e-9) / (distances + 1e-9))


@dataclass(frozen=True, eq=False)
class Format1Model:
    """A stored model that predicts as `Model` does, but imputes constants and assigns every row."""

    encoder: TableEncoder
    scaler: Scaler | None
    classifier: Format1Classifier
    novelty_threshold: float  # on the distance to the nearest landmark
    lower_bounds: Floats  # on each normalized column; empty for count data
    upper_bounds: Floats
    override_hashes: Ints  # sorted, of the fitted rows whose label differs from the classifier's
    override_labels: Labels

    @property
    def has_clusters(self) -> bool:
        """Whether the classifier knows more than one cluster."""
        return bool(self.classifier.labels.any())

    @property
    def offered_ks(self) -> list[int]:
        """The number of clusters of the result, which is the only partition that this format stores."""
        return [int(np.append(self.classifier.labels, self.override_labels).max()) + 1]

    def predict(self, rows: NewRows, k: int | None = None) -> Prediction:
        """Label `rows`, with medians for missing numbers and no indicator for a missing category."""
        k = self.offered_ks[find_partition_index(self.offered_ks, k)]
        filled = self.encoder.fill_missing(rows.features)
        features = scale_rows(self.scaler, filled)
        with use_serial_blas():
            labels, confidence, distances = self.classifier.predict(features)
        if len(self.override_hashes):
            hashes = hash_rows(filled)
            indices = np.searchsorted(self.override_hashes, hashes).clip(max=len(self.override_hashes) - 1)
            is_overridden = self.override_hashes[indices] == hashes
            labels[is_overridden] = self.override_labels[indices[is_overridden]]
            confidence[is_overridden] = 1 - confidence[is_overridden]
        is_novelty = rows.has_unseen_category | ~(distances <= self.novelty_threshold)
        is_novelty |= detect_out_of_bounds(
            features, self.classifier.projection.normalizer.transform, self.lower_bounds, self.upper_bounds
        )
        return Prediction(labels, confidence, is_novelty, build_cluster_paths(labels, k))

    def predict_probabilities(self, rows: NewRows) -> Floats:
        """Return the probabilities of the clusters, of shape (n_rows, k)."""
        features = scale_rows(self.scaler, self.encoder.fill_missing(rows.features))
        with use_serial_blas():
            probabilities = self.classifier.predict_probabilities(features, self.offered_ks[0])
        return align_probabilities(probabilities, self.predict(rows).labels)
