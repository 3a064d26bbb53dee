"""A two-dimensional embedding of the subsample, computed from the features without the labels."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ensemble_cli.clustering.fit import Clustering
from ensemble_cli.clustering.messages import get_noise_feature_names
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.graphs.knn_graph import KnnGraph
from ensemble_cli.numerics.graphs.umap_layout import compute_umap_layout
from ensemble_cli.numerics.rows import to_dense
from ensemble_cli.preprocessing.table import FeatureTable

# Bounds the size of the report and the cost of the layout.
_MAX_POINTS = 3000
# UMAP's usual neighbourhood size.
_N_NEIGHBOURS = 15
# Fewer rows have no useful k-NN graph, and are shown on their principal components.
_MIN_UMAP_POINTS = 20


class EmbeddingKind(StrEnum):
    """What the two coordinates are. The report's scripts read the values."""

    FEATURES = "columns"  # the one or two informative features; with one, the second coordinate is random
    UMAP = "neighbours"
    PCA = "components"


class Embedding(NamedTuple):
    """Coordinates for the distinct rows of the subsample."""

    subsample_indices: Ints
    row_indices: Ints  # of the same rows in the table
    coordinates: Floats  # (n_points, 2)
    kind: EmbeddingKind
    axis_names: list[str]  # empty unless the coordinates are features


def compute_embedding(table: FeatureTable, clustering: Clustering) -> Embedding:
    """Embed by the features themselves if at most two are informative, and otherwise by UMAP or PCA.

    The features are plotted only if most rows have them all, and then only for those rows.
    """
    subsample, names, seed = clustering.subsample, table.feature_names, clustering.settings.seed
    indices = subsample.landmark_indices[:_MAX_POINTS]
    row_indices, n_points = clustering.subsample_rows[indices], len(indices)
    noise_names = set(get_noise_feature_names(clustering, table) if len(names) > 2 else [])
    columns = [index for index, name in enumerate(names) if name not in noise_names]
    if 0 < len(columns) <= 2:
        jitter = np.random.default_rng(seed).random(n_points).round(3)
        coordinates = np.column_stack([to_dense(table.features[row_indices][:, columns]), jitter])[:, :2]
        # A row has no position on the axis of a feature that it lacks.
        if 2 * len(complete := np.flatnonzero(~np.isnan(coordinates).any(axis=1))) > n_points:
            axis_names, kind = [names[column] for column in columns], EmbeddingKind.FEATURES
            return Embedding(
                indices[complete], row_indices[complete], coordinates[complete], kind, axis_names
            )
    pca_scores = clustering.model.classifier.project_subsample(clustering.multiview, indices)
    leading_scores = np.column_stack([pca_scores[:, :2], np.zeros(n_points)])[:, :2]
    if n_points < _MIN_UMAP_POINTS:
        return Embedding(indices, row_indices, leading_scores.round(4), EmbeddingKind.PCA, [])
    adjacency = KnnGraph(pca_scores, min(_N_NEIGHBOURS, n_points // 4)).adjacency
    coordinates = compute_umap_layout(adjacency, leading_scores, seed).round(3)
    return Embedding(indices, row_indices, coordinates, EmbeddingKind.UMAP, [])
