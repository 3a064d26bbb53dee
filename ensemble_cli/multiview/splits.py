"""The fitted splits of the cluster tree, which give any row its leaf. Nodes are numbered depth first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ensemble_cli.multiview.views import View, ViewScaler
from ensemble_cli.numerics.arrays import Ints, Labels
from ensemble_cli.numerics.rows import Rows, RowSource, concatenate_results, iter_block_results


@dataclass(frozen=True, eq=False)
class Split:
    """A linear classifier of scaled rows into components, each of which belongs to one child of a node."""

    discriminants: View
    component_children: Ints
    child_splits: list[Split | None]

    def predict_children(self, scaled: Rows) -> Labels:
        """Return the index of each row's child."""
        return self.component_children[self.discriminants.project(scaled).argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class SubclusterClassifier:
    """The split of each cluster, or None if it has no subclusters, and the scaler of their input."""

    scaler: ViewScaler
    splits: list[Split | None]

    def predict(self, rows: RowSource, labels: Labels, prepare_rows: Callable[[Rows], Rows]) -> Labels:
        """Return the node index of the leaf of each of `rows`, whose clusters are `labels`, or -1.

        `prepare_rows` normalizes the columns and imputes missing values.
        """

        def predict_block(block: Rows, block_labels: Labels) -> tuple[Labels]:
            return (find_leaves(self.splits, block_labels, self.scaler.transform(prepare_rows(block))),)

        return concatenate_results(iter_block_results(predict_block, rows, aligned=labels), len(labels))[0]


def iter_paths(splits: list[Split | None], prefix: str = "c") -> Iterator[str]:
    """Yield the path of each node: "c3" for cluster 3, and "c3.1" for its subcluster 1.

    The prefix keeps a path from being read as a number, which would make 3.1 and 3.10 equal.
    """
    for index, split in enumerate(splits):
        yield f"{prefix}{index}"
        if split is not None:
            yield from iter_paths(split.child_splits, f"{prefix}{index}.")


def find_leaves(splits: list[Split | None], labels: Labels, scaled: Rows) -> Labels:
    """Return the node index of each row's leaf, given its label among the siblings that have `splits`."""
    starts = np.cumsum([0, *map(_count_nodes, splits)], dtype=np.int32)
    starts[-1] = -1  # for an unassigned row
    leaves = starts[labels]
    for label, split in enumerate(splits):
        if split is not None and len(rows := np.flatnonzero(labels == label)):
            selected = scaled[rows]
            leaves[rows] += 1 + find_leaves(split.child_splits, split.predict_children(selected), selected)
    return leaves


def _count_nodes(split: Split | None) -> int:
    """Return the number of nodes in the subtree of a node with this `split`, including itself."""
    return 1 if split is None else 1 + sum(map(_count_nodes, split.child_splits))
