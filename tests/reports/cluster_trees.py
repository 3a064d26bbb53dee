"""Cluster trees that a test specifies, so that the report is tested apart from the search for subclusters."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from ensemble_cli.clustering import fit
from ensemble_cli.clustering.tree import ClusterTree, TreeNode

P_VALUE = 0.004
STABILITY = 0.65


def build_tree(levels):
    """Split each node by the next column of `levels`, unless that is constant in it."""
    nodes, leaf_indices = [], np.full(len(levels), -1)

    def add_children(parent, prefix, rows, depth):
        values = np.unique(levels[rows, depth]) if depth < levels.shape[1] else []
        if len(values) < 2 and parent >= 0:
            leaf_indices[rows] = parent
            return
        for position, value in enumerate(values):
            child_rows = rows[levels[rows, depth] == value]
            nodes.append(TreeNode(f"{prefix}{position}", parent, len(child_rows), P_VALUE, STABILITY))
            add_children(len(nodes) - 1, f"{prefix}{position}.", child_rows, depth + 1)

    add_children(-1, "c", np.flatnonzero(levels[:, 0] >= 0), 0)
    return ClusterTree(nodes, leaf_indices)


def use_tree(*levels):
    """Return a context manager in which `levels`, each with a value for each row, split every clustering."""
    build_clustering = fit.Clustering

    def build_with_tree(**fields):
        clustering = build_clustering(**fields)
        return replace(clustering, tree=build_tree(np.column_stack([clustering.labels, *levels])))

    return patch.object(fit, "Clustering", build_with_tree)
