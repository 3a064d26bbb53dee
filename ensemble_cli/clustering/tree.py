"""The cluster tree: the clusters of the result, and their subclusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.multiview import GrownNode, iter_paths
from ensemble_cli.numerics.arrays import Floats, Ints, Labels


class TreeNode(NamedTuple):
    """A cluster or a subcluster."""

    path: str  # "c3" for cluster 3, and "c3.1" for its subcluster 1; the prefix keeps it text in spreadsheets
    parent: int  # an index into the tree's nodes, or -1 for a cluster of the result
    size: int
    p_value: float | None  # of the test for subclusters in it, adjusted for the whole tree; None if untested
    stability: float | None  # the mean Jaccard index with its best match in the base clusterings


@dataclass(frozen=True, eq=False)
class ClusterTree:
    """The nodes in depth-first order, so that a node's descendants directly follow it."""

    nodes: list[TreeNode]
    leaf_indices: Ints  # for each row, an index into `nodes`; -1 for an unassigned row

    @classmethod
    def from_subtrees(
        cls, subtrees: Sequence[GrownNode], cluster_stability: Floats | None, leaf_indices: Ints
    ) -> ClusterTree:
        """Flatten the subtree of each cluster, and count the rows of each node."""
        paths = list(iter_paths([subtree.split for subtree in subtrees]))
        leaf_sizes = np.bincount(leaf_indices + 1, minlength=len(paths) + 1)[1:]
        nodes: list[TreeNode] = []

        def add_node(grown: GrownNode, parent: int, stability: float | None) -> None:
            index = len(nodes)
            nodes.append(TreeNode(paths[index], parent, 0, grown.p_value, stability))
            for child, child_stability in zip(grown.children, grown.child_stability, strict=True):
                add_node(child, index, child_stability)
            nodes[index] = nodes[index]._replace(size=int(leaf_sizes[index : len(nodes)].sum()))

        for cluster, subtree in enumerate(subtrees):
            add_node(subtree, -1, None if cluster_stability is None else float(cluster_stability[cluster]))
        return cls(nodes, leaf_indices)

    @property
    def subclusters(self) -> pd.Categorical:
        """The path of each row's leaf, which is missing for an unassigned row."""
        return pd.Categorical.from_codes(self.leaf_indices, pd.Index([node.path for node in self.nodes]))

    @property
    def leaf_paths(self) -> list[str]:
        """The paths of the nodes without children."""
        parents = {node.parent for node in self.nodes}
        return [node.path for index, node in enumerate(self.nodes) if index not in parents]

    def list_children(self, index: int) -> list[int]:
        """Return the indices of the children of node `index`, or of the clusters if `index` is -1."""
        return [child for child, node in enumerate(self.nodes) if node.parent == index]

    def compute_child_labels(self, index: int) -> Labels:
        """Return each row's position among the children of node `index`, or -1 if it is in none of them."""
        labels = np.full(len(self.nodes) + 1, -1, np.int32)
        children = self.list_children(index)
        labels[children] = np.arange(len(children))
        for descendant, node in enumerate(self.nodes):
            if node.parent not in (index, -1):
                labels[descendant] = labels[node.parent]
        return labels[self.leaf_indices]
