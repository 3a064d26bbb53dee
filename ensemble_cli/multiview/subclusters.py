"""The growth of the cluster tree: each cluster is tested on its own sample and views, and split if it passes.

A node's significance level is divided equally among its children, which bounds the probability of any false
split in the whole tree (Meinshausen, 2008).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.metrics.stability import compute_cluster_stability
from ensemble_cli.multiview.base_clusterers import MIN_ROWS_PER_CLUSTER, N_NEIGHBOURS
from ensemble_cli.multiview.clusterability import SIGNIFICANCE_LEVEL
from ensemble_cli.multiview.modes import ROWS_PER_PARAMETER, Modes, find_modes
from ensemble_cli.multiview.splits import Split
from ensemble_cli.multiview.subsample import SUBSAMPLE_SIZE, Subsample
from ensemble_cli.multiview.view_selection import N_SMALL_VIEW_COMPONENTS
from ensemble_cli.multiview.views import N_COMPONENTS, View, drop_rare_features, fit_weighted_pca
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.rows import Rows, hash_rows, map_blocks
from ensemble_cli.numerics.threads import map_in_threads
from ensemble_cli.preprocessing.feature_types import FeatureType
from ensemble_cli.seeds import derive_seed

# The levels of the tree, of which the first is the result.
DEFAULT_MAX_DEPTH = 4
# Bounds the memory for the rows from which all nodes draw their samples.
_MAX_POOL_CELLS = 16_000_000
# These three bound the cost of a node.
_MAX_NODE_ROWS = 8000
_MAX_NODE_CELLS = 1_000_000
_MAX_EXACT_PCA_SIZE = 200
# The repetitions of a split, each on this fraction of the node's sample, that give its children's stability.
_N_RESAMPLES = 4
_RESAMPLE_FRACTION = 0.8


class GrownNode(NamedTuple):
    """The evidence on a node, with its subtree."""

    p_value: float | None  # adjusted for the whole tree; None if the node was not tested
    split: Split | None = None
    children: tuple[GrownNode, ...] = ()
    child_stability: tuple[float, ...] = ()


def grow_subtrees(
    subsample: Subsample, labels: Labels, k: int, n_levels: int, seed: int, *, n_resamples: int = _N_RESAMPLES
) -> list[GrownNode]:
    """Grow up to `n_levels` below each of the k clusters that `labels` gives to `subsample.ordered_rows`."""
    if n_levels == 0:
        return [GrownNode(None)] * k
    # Small clusters keep all their rows, and the large ones have equal numbers.
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    max_rows = max(SUBSAMPLE_SIZE, _MAX_POOL_CELLS // subsample.n_cells_per_row)
    pool = np.sort(np.argsort(ranks, kind="stable")[:max_rows])
    grower = _TreeGrower(subsample, subsample.table[subsample.ordered_rows[pool]], seed, n_resamples)
    return grower.grow_nodes(np.arange(len(pool)), labels[pool], k, 1.0, n_levels)


@dataclass(frozen=True, eq=False)
class _TreeGrower:
    """Grows nodes on a `pool` of the table's rows, which are in canonical random order."""

    subsample: Subsample
    pool: Rows
    seed: int
    n_resamples: int

    def grow_nodes(self, rows: Ints, labels: Labels, k: int, weight: float, n_levels: int) -> list[GrownNode]:
        """Grow k sibling nodes, which share the fraction `weight` of the significance level."""
        return map_in_threads(
            lambda label: self._grow_node(rows[labels == label], weight / k, n_levels), range(k)
        )

    def _grow_node(self, rows: Ints, weight: float, n_levels: int) -> GrownNode:
        if n_levels == 0 or len(rows) < 2 * N_NEIGHBOURS:
            return GrownNode(None)
        scaled = self._draw_sample(rows)
        if scaled.shape[0] < 2 * N_NEIGHBOURS:
            return GrownNode(None)
        # Count data have only the first view, as one weighted count could dominate the second.
        view_fitters = [_fit_standardized_axes, self._fit_inherited_axes]
        view_fitters = view_fitters[:1] if isinstance(scaled, csr_array) else view_fitters
        view_weight, p_value = weight / len(view_fitters), 1.0
        n_components = int(np.clip(scaled.shape[0] // ROWS_PER_PARAMETER, 2, N_SMALL_VIEW_COMPONENTS))
        for fit_axes in view_fitters:
            axes = fit_axes(scaled, n_components)
            if not axes.size:
                continue
            points = scaled @ axes
            points -= (mean := points.mean(axis=0))
            modes = find_modes(points, SIGNIFICANCE_LEVEL * view_weight, self.seed)
            p_value = min(p_value, modes.p_value / view_weight)
            if (n_children := int(modes.component_modes.max()) + 1) == 1:
                continue
            discriminants = View(0, axes @ modes.slopes, mean @ modes.slopes - modes.intercepts, False)
            labels = self._label_rows(rows, Split(discriminants, modes.component_modes, []))
            if np.bincount(labels, minlength=n_children).min() >= MIN_ROWS_PER_CLUSTER:
                children = self.grow_nodes(rows, labels, n_children, weight, n_levels - 1)
                split = Split(discriminants, modes.component_modes, [child.split for child in children])
                stability = self._compute_stability(points, modes, SIGNIFICANCE_LEVEL * view_weight)
                return GrownNode(p_value, split, tuple(children), tuple(stability.tolist()))
        return GrownNode(p_value)

    def _draw_sample(self, rows: Ints) -> Rows:
        """Return the leading distinct `rows`, dequantized and scaled."""
        subsample, plan = self.subsample, self.subsample.plan
        max_rows = np.clip(_MAX_NODE_CELLS // subsample.n_cells_per_row, SUBSAMPLE_SIZE, _MAX_NODE_ROWS)
        sample = self.pool[rows[:max_rows]]
        distinct_indices = np.unique(hash_rows(sample), return_index=True)[1]
        if len(distinct_indices) < sample.shape[0]:
            sample = sample[np.sort(distinct_indices)]
        if plan.quantization_steps is not None:
            # Two categories differ in two indicators, and with one step of noise would still be two modes.
            is_nominal = subsample.schema.has_type(FeatureType.NOMINAL)
            plan = plan._replace(quantization_steps=plan.quantization_steps * (1 + is_nominal))
        values = plan.dequantize(subsample.prepare_rows(sample), np.random.default_rng(self.seed))
        return plan.primary_scaler.transform(values)

    def _fit_inherited_axes(self, scaled: Rows, n_components: int) -> Floats:
        """Return principal axes within the table's first view, in which noise features have little weight."""
        table_axes = self.subsample.plan.views.views[0].axes
        return table_axes @ fit_weighted_pca(scaled @ table_axes, n_components, None)[0]

    def _label_rows(self, rows: Ints, split: Split) -> Labels:
        def label_block(block: Rows) -> Labels:
            values = self.subsample.prepare_rows(block)
            return split.predict_children(self.subsample.plan.primary_scaler.transform(values))

        return np.concatenate(map_blocks(label_block, self.pool[rows]))

    def _compute_stability(self, points: Floats, modes: Modes, significance_level: float) -> Floats:
        """Return each mode's mean Jaccard index with its best match among those of resamples, or 0."""
        base_labels = []
        for index in range(self.n_resamples):
            seed = derive_seed(self.seed, index)
            is_drawn = np.random.default_rng(seed).random(len(points)) < _RESAMPLE_FRACTION
            base_labels.append(find_modes(points[is_drawn], significance_level, seed).predict(points))
        stability = np.zeros(modes.component_modes.max() + 1)
        labels = modes.predict(points)
        if base_labels:
            stability[: labels.max() + 1] = compute_cluster_stability(np.transpose(base_labels), labels)
        return stability


def _fit_standardized_axes(scaled: Rows, n_components: int) -> Floats:
    """Return principal axes of features that are standardized within the node, so that none dominates.

    A floor on the scale keeps the many nearly constant features of a wide table from being amplified.
    """
    scaled = drop_rare_features(scaled)
    mean = np.asarray(scaled.mean(axis=0))
    stds = np.sqrt((np.asarray((scaled * scaled).mean(axis=0)) - mean**2).clip(0))
    floor = max(np.sort(stds)[-N_COMPONENTS:][0], np.median(stds) / 2, 1e-6)
    return fit_weighted_pca(scaled, n_components, 1 / np.maximum(stds, floor), _MAX_EXACT_PCA_SIZE)[0]
