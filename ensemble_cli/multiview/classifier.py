"""A nearest-prototype classifier that extends partitions of the subsample to any rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.ensembles.ensemble import MISSING_LABEL
from ensemble_cli.multiview.ensemble import MultiViewEnsemble
from ensemble_cli.multiview.imputation import has_missing_values
from ensemble_cli.multiview.projection import Projection
from ensemble_cli.multiview.prototypes import Prototypes, fit_prototypes, refit_votes
from ensemble_cli.multiview.subsample import SUBSAMPLE_SIZE, Subsample
from ensemble_cli.multiview.votes import (
    N_VOTING_PROTOTYPES,
    build_weight_matrix,
    compute_softened_probabilities,
    compute_vote_strengths,
    predict_clusters,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.groups import encode_one_hot
from ensemble_cli.numerics.labels import rank_by_first_occurrence
from ensemble_cli.numerics.neighbours import BruteForceIndex
from ensemble_cli.numerics.rows import (
    Rows,
    concatenate_results,
    hash_rows,
    iter_block_results,
    map_blocks,
    replace_csr_data,
    to_dense,
)
from ensemble_cli.preprocessing.feature_types import FeatureSchema
from ensemble_cli.progress import report_stage

# How far the novelty threshold lies beyond the 99th percentile of the distances, in units of that
# percentile's distance from the median. Empirical.
_NOVELTY_MARGIN = 2
# The rows whose hashes seed the noise on the prototypes. More would only cost time.
_N_SEED_ROWS = 64


class Assignment(NamedTuple):
    """The classifier's output for some rows. A row without an observed value has the label -1."""

    labels: Ints  # (n_partitions, n_rows)
    confidence: Floats  # in the label of the first partition
    distance: Floats  # to its nearest landmark; infinite with the label -1
    nearest_landmark: Ints


@dataclass(frozen=True, eq=False)
class LandmarkClassifier:
    """A classifier for several partitions, whose landmarks are prototypes of the subsample and never rows.

    A partition's labels are the same whichever others are offered with it. Its landmarks are aggregated
    within its clusters or, so that one search serves all partitions of a large table, regardless of any.
    """

    projection: Projection
    landmarks: list[Floats]  # (n_landmarks, n_components) for each distinct set
    landmark_set_indices: list[int]  # of each partition; the first is 0
    labels: Labels  # of most rows of each landmark of the first partition, as a column of its logits
    confidence: Floats  # the mean over each landmark's rows, in the first partition
    logits: list[Floats]  # (n_landmarks, n_clusters) for each partition
    cluster_labels: list[Labels]  # of the columns of `logits`, whose order is fixed because it breaks ties
    feature_weights: Floats  # each normalized column's fraction of a complete row
    novelty_threshold: float  # on the distance to the nearest landmark

    @classmethod
    def from_ensemble(
        cls, multiview: MultiViewEnsemble, partitions: list[Labels], confidence: Floats | None = None
    ) -> LandmarkClassifier:
        """Fit on `partitions` of the subsample. The `confidence` of its rows is 1 by default."""
        projection, subsample = Projection.from_ensemble(multiview), multiview.subsample
        indices = subsample.landmark_indices
        cluster_labels, columns = zip(
            *(np.unique(labels[indices], return_inverse=True) for labels in partitions), strict=True
        )
        fitted = _fit_partitions(subsample, _project_as_new_rows(multiview, projection, indices), columns)
        landmark_sets = {id(each.centres): each.centres for each in fitted}
        members = fitted[0].members
        median, upper_quantile = np.quantile(fitted[0].held_out_distances, [0.5, 0.99])
        return cls(
            projection=projection,
            landmarks=list(landmark_sets.values()),
            landmark_set_indices=[list(landmark_sets).index(id(each.centres)) for each in fitted],
            labels=to_dense(members @ encode_one_hot(columns[0], len(cluster_labels[0]))).argmax(axis=1),
            confidence=np.ones(members.shape[0]) if confidence is None else members @ confidence[indices],
            logits=[each.logits for each in fitted],
            cluster_labels=[each.astype(np.int32) for each in cluster_labels],
            feature_weights=_compute_feature_weights(subsample.schema),
            novelty_threshold=float(upper_quantile + _NOVELTY_MARGIN * (upper_quantile - median) + 1e-6),
        )

    def project_subsample(self, multiview: MultiViewEnsemble, indices: Ints) -> Floats:
        """Return the coordinates, in the landmarks' space, of the rows at `indices` of the subsample."""
        return _project_subsample(multiview, self.projection, indices)

    def validate_shapes(self) -> None:
        """Raise ValueError if a loaded classifier is inconsistent: the compiled code checks no bounds."""
        partitions = zip(self.landmark_set_indices, self.logits, self.cluster_labels, strict=True)
        for set_index, logits, labels in partitions:
            landmarks = self.landmarks[set_index]
            expected = (len(logits), self.projection.axes.shape[1]), (len(logits), len(labels))
            if (landmarks.shape, logits.shape) != expected or not landmarks.size:
                raise ValueError(f"landmarks and logits must have the shapes {expected} and not be empty")
        if not self.logits or not len(self.labels) == len(self.confidence) == len(self.logits[0]):
            raise ValueError("labels and confidence must have an entry for each of the first landmarks")

    def select_partition(self, index: int) -> LandmarkClassifier:
        """Return the classifier for one partition.

        Only the first has the support of its base clusterings. In another, a row's confidence is the
        strength of its vote alone, and `novelty_threshold` does not apply.
        """
        logits = self.logits[index]
        return replace(
            self,
            landmarks=[self.landmarks[self.landmark_set_indices[index]]],
            landmark_set_indices=[0],
            labels=logits.argmax(axis=1) if index else self.labels,
            confidence=np.ones(len(logits)) if index else self.confidence,
            logits=[logits],
            cluster_labels=[self.cluster_labels[index]],
        )

    def predict(self, rows: Rows) -> Assignment:
        """Label `rows` in every partition, one block at a time."""
        indexes, block_counter = [BruteForceIndex(each) for each in self.landmarks], count(1)

        def predict_block(block: Rows) -> Assignment:
            report_stage("Labelling rows", min(1, next(block_counter) * block.shape[0] / rows.shape[0]))
            return self._assign_rows(block, indexes)

        return Assignment(*concatenate_results(iter_block_results(predict_block, rows), rows.shape[0]))

    def compute_confidence(self, rows: Rows, labels: Labels) -> Floats:
        """Return the confidence of `rows` as in `predict`, but for given `labels` of the first partition."""
        assign_rows = partial(
            self.select_partition(0)._assign_rows, indexes=[BruteForceIndex(self.landmarks[0])]
        )
        confidence = np.zeros(len(labels))
        # A cluster without a subsampled row has no column, and its rows have no confidence.
        for column, label in enumerate(self.cluster_labels[0]):
            if len(selected := np.flatnonzero(labels == label)):
                blocks = map_blocks(partial(assign_rows, column=column), rows[selected])
                confidence[selected] = np.concatenate([each.confidence for each in blocks])
        return confidence

    def predict_probabilities(self, rows: Rows, k: int) -> Floats:
        """Return the probabilities of clusters 0 to `k` - 1 of the first partition, of shape (n_rows, k)."""
        index, is_included = BruteForceIndex(self.landmarks[0]), self.cluster_labels[0] < k
        labels, logits = self.cluster_labels[0][is_included], self.logits[0][:, is_included]

        def predict_block(block: Rows) -> Floats:
            nearest = index.query(self.projection.transform(block), N_VOTING_PROTOTYPES)
            probabilities = np.zeros((block.shape[0], k))
            probabilities[:, labels] = compute_softened_probabilities(
                build_weight_matrix(*nearest, len(logits)), logits
            )
            return probabilities

        return np.concatenate(map_blocks(predict_block, rows))

    def predict_and_renumber(self, rows: Rows) -> tuple[LandmarkClassifier, Assignment]:
        """Label `rows`, numbering clusters by first occurrence. Return the renumbered classifier too."""
        assignment, renumbered = self.predict(rows), []
        for row_labels, cluster_labels in zip(assignment.labels, self.cluster_labels, strict=True):
            new_numbers = rank_by_first_occurrence(row_labels[row_labels >= 0], cluster_labels.max() + 1)
            row_labels[:] = np.append(new_numbers, MISSING_LABEL)[row_labels]
            renumbered.append(new_numbers[cluster_labels])
        return replace(self, cluster_labels=renumbered), assignment

    def _assign_rows(
        self, rows: Rows, indexes: list[BruteForceIndex], column: int | None = None
    ) -> Assignment:
        """Label `rows` with the search `indexes` of the sets of landmarks.

        The confidence is in the given `column` of the first logits, or else in the first label.
        """
        points = self.projection.transform(rows)
        searches = [index.query(points, N_VOTING_PROTOTYPES) for index in indexes]
        weights = [
            build_weight_matrix(*each, len(centres))
            for each, centres in zip(searches, self.landmarks, strict=True)
        ]
        columns = [
            predict_clusters(weights[set_index], logits)
            for set_index, logits in zip(self.landmark_set_indices, self.logits, strict=True)
        ]
        labels = np.array(list(map(np.take, self.cluster_labels, columns, strict=True)))
        confidence = self._average_confidence(
            weights[0], columns[0] if column is None else np.full(len(points), column)
        )
        neighbours, distances = searches[0]
        nearest_distances = distances[:, 0].copy()
        if (observed_fractions := self._compute_observed_fractions(rows)) is not None:
            # The standard error of a mean over a row's features grows by this factor.
            confidence *= np.sqrt(observed_fractions)
            labels[:, observed_fractions == 0] = MISSING_LABEL
            nearest_distances[observed_fractions == 0] = np.inf
        return Assignment(labels, confidence, nearest_distances, neighbours[:, 0].copy())

    def _average_confidence(self, weights: csr_array, columns: Labels) -> Floats:
        """Multiply the strength of each row's vote by the mean confidence of its cluster's landmarks."""
        n_rows, strengths = len(columns), compute_vote_strengths(weights, self.logits[0], columns)
        neighbours = weights.indices.reshape(n_rows, -1)
        # The small term lets the others count if no neighbour is in the cluster.
        own_weights = weights.data.reshape(n_rows, -1) * (
            (self.labels[neighbours] == columns[:, None]) + 1e-6
        )
        weighted_sums = np.einsum("ij,ij->i", own_weights, self.confidence[neighbours])
        return np.minimum(strengths * weighted_sums / np.einsum("ij->i", own_weights), 1)

    def _compute_observed_fractions(self, rows: Rows) -> Floats | None:
        """Return the weighted fraction of each row's cells that are observed, or None if all are."""
        if not has_missing_values(rows):
            return None
        values = rows[:, self.projection.normalizer.column_indices]
        if isinstance(values, csr_array):
            is_missing = replace_csr_data(values, np.isnan(values.data))
        else:
            is_missing = np.isnan(values)
        fractions = (1 - is_missing @ self.feature_weights).clip(min=0)
        return np.where(is_missing.sum(axis=1) == values.shape[1], 0, fractions)


def _fit_partitions(subsample: Subsample, points: Floats, partitions: Sequence[Labels]) -> list[Prototypes]:
    """Return the prototypes of each partition of the distinct rows at `points`."""
    indices = subsample.landmark_indices
    copy_counts = np.bincount(subsample.duplicate_groups)[subsample.duplicate_groups[indices]]
    # The seed makes the noise reproducible from the rows, and from nothing that a model stores.
    row_hashes = hash_rows(subsample.get_values(subsample.row_indices[indices[:_N_SEED_ROWS]])).tolist()

    def fit_within_clusters(labels: Labels) -> Prototypes:
        rng = np.random.default_rng([*row_hashes, int(labels.max())])
        return fit_prototypes(points, labels, copy_counts, rng)

    if len(subsample.shuffled_rows) <= SUBSAMPLE_SIZE:
        return [fit_within_clusters(labels) for labels in partitions]
    shared = fit_within_clusters(np.zeros(len(points), int))
    return [refit_votes(shared, labels, copy_counts) or fit_within_clusters(labels) for labels in partitions]


def _project_subsample(multiview: MultiViewEnsemble, projection: Projection, indices: Ints) -> Floats:
    embeddings = multiview.subsample.embeddings
    return np.hstack([embeddings[view][indices] for view in multiview.neighbourhood_views]) @ projection.axes


def _project_as_new_rows(multiview: MultiViewEnsemble, projection: Projection, indices: Ints) -> Floats:
    """Return the coordinates at which `predict` will find these rows: it imputes from other donors."""
    subsample = multiview.subsample
    if projection.imputer is None or not has_missing_values(subsample.imputer.donors):
        return _project_subsample(multiview, projection, indices)
    values = projection.imputer.transform(subsample.get_observed_values(subsample.row_indices[indices]))
    return np.hstack(projection.views.transform_in_blocks(values)) @ projection.axes


def _compute_feature_weights(schema: FeatureSchema) -> Floats:
    """Return weights that sum to 1, and are equal for each table and for each variable within a table."""
    weights = 1 / np.bincount(schema.variable_indices)[schema.variable_indices]
    weights /= np.bincount(schema.table_indices, weights)[schema.table_indices]
    return np.asarray(weights / weights.sum())
