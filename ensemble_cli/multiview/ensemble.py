"""The multi-view ensemble: partitions of a table's subsample at any k."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.metrics.internal import compute_cut_quality
from ensemble_cli.metrics.stability import compute_ari, compute_member_aris
from ensemble_cli.multiview.base_clusterers import N_NEIGHBOURS, ViewClusterers
from ensemble_cli.multiview.consensus import compute_consensus
from ensemble_cli.multiview.density import DensityModes, fit_density_modes
from ensemble_cli.multiview.discretization import build_latent_class_model, suits_latent_classes
from ensemble_cli.multiview.member_selection import MemberSelector
from ensemble_cli.multiview.subsample import NO_ROWS, SUBSAMPLE_SIZE, Subsample
from ensemble_cli.multiview.tree_cut import cut_cluster_tree
from ensemble_cli.multiview.validity import (
    REDUNDANT_ARI,
    SEPARATION_THRESHOLD,
    ClusterShape,
    ValidityIndices,
    compute_gaussian_density_drop,
    compute_separation,
)
from ensemble_cli.numerics.arrays import Ints, Labels
from ensemble_cli.numerics.kmeans import find_nearest_centres, run_kmeans
from ensemble_cli.numerics.labels import relabel_by_first_occurrence
from ensemble_cli.numerics.rows import Rows, to_dense
from ensemble_cli.numerics.threads import limit_threads, map_in_threads, use_serial_blas
from ensemble_cli.preprocessing.column_summary import ColumnSummary
from ensemble_cli.preprocessing.feature_types import FeatureSchema
from ensemble_cli.seeds import derive_seed

# With fewer views, they are reused with other neighbourhood sizes, so that the ensemble stays diverse.
_MIN_VIEWS = 3
# Fewer rows are partitioned by k-means alone.
_MIN_CONSENSUS_ROWS = 8
# A large k enlarges the subsample to this many rows per cluster...
_SUBSAMPLE_ROWS_PER_CLUSTER = 10
# ...up to this size, which bounds the cost.
_MAX_SUBSAMPLE_SIZE = 8000
# With fewer rows, the steps are so short that threads only wait for the interpreter lock.
_MIN_THREADED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Partition:
    """The clusters of the subsample at one k."""

    labels: Labels
    base_clusterings: Ensemble
    shape: ClusterShape


class MultiViewEnsemble:
    """A table's subsample, the base clusterers of its views, and the cached partitions.

    Parameters
    ----------
    features : array or CSR matrix of shape (n_rows, n_features)
    seed : int
    k : int, optional
        The expected number of clusters. It only enlarges the subsample, if so many clusters need that.
    schema : FeatureSchema, optional
        The types of the features. By default they are inferred from the values.
    prescaled : bool, default False
        Whether to keep the scale of the features, instead of selecting scalers from their values.
    summary : ColumnSummary, optional
        That of `features`, which saves a pass over them.
    required_rows : array of int, optional
        Indices of rows that the subsample must include.
    """

    def __init__(
        self,
        features: Rows,
        seed: int,
        k: int | None = None,
        *,
        schema: FeatureSchema | None = None,
        prescaled: bool = False,
        summary: ColumnSummary | None = None,
        required_rows: Ints = NO_ROWS,
    ) -> None:
        self.seed = seed
        size = max(SUBSAMPLE_SIZE, min(_SUBSAMPLE_ROWS_PER_CLUSTER * (k or 0), _MAX_SUBSAMPLE_SIZE))
        self.has_enlarged_subsample = min(size, features.shape[0]) > SUBSAMPLE_SIZE
        with use_serial_blas():
            self.subsample = Subsample(
                features,
                seed,
                size,
                schema=schema,
                prescaled=prescaled,
                summary=summary,
                required_rows=required_rows,
            )
        self._partitions: dict[int, Partition] = {}

    @contextmanager
    def limit_threads(self) -> Iterator[None]:
        """Use serial BLAS, and a single thread if the subsample is too small to gain from more."""
        is_small = self.subsample.n_ensemble_samples < _MIN_THREADED_ROWS
        with limit_threads(1 if is_small else None), use_serial_blas():
            yield

    @cached_property
    def clusterers(self) -> list[ViewClusterers]:
        """The base clusterers of each view, followed by those of any reused views."""
        subsample, n_views = self.subsample, self.subsample.n_views
        neighbourhood_sizes = [*[N_NEIGHBOURS] * n_views, 2 * N_NEIGHBOURS, N_NEIGHBOURS * 2 // 3]
        latent_classes = None
        if suits_latent_classes(subsample.schema):
            values = to_dense(
                subsample.get_observed_values(subsample.row_indices[: subsample.n_ensemble_samples])
            )
            columns = np.delete(np.arange(values.shape[1]), subsample.plan.noise_columns)
            latent_classes = build_latent_class_model(
                values[:, columns], subsample.schema.select_features(columns)
            )

        def build_clusterers(index: int) -> ViewClusterers:
            points = subsample.jittered_embeddings[index % n_views][: subsample.n_ensemble_samples]
            return ViewClusterers(
                points, neighbourhood_sizes[index], derive_seed(self.seed, index), latent_classes
            )

        return map_in_threads(build_clusterers, range(max(n_views, _MIN_VIEWS)))

    @cached_property
    def density(self) -> DensityModes | None:
        """The modes of the density, if it can be estimated."""
        return fit_density_modes(self.subsample)

    @property
    def neighbourhood_views(self) -> list[int]:
        """The indices of the views that define a row's nearest neighbours."""
        return [self.density.view_index] if self.density else list(range(self.subsample.n_views))

    def get_partition(self, k: int) -> Partition:
        """Return the cached partition at k. It has fewer clusters if there are fewer distinct rows."""
        return self.get_partitions([k])[0]

    def get_partitions(self, ks: list[int]) -> list[Partition]:
        """Return the partition at each of `ks`, computing the missing ones in parallel."""
        new_ks = [k for k in dict.fromkeys(ks) if k not in self._partitions]
        consensus_ks = [
            k for k in new_ks if not self._uses_density_partition(k) and self._supports_consensus(k)
        ]
        base_labels = self._generate_base_clusterings(consensus_ks)

        def compute_partition(k: int) -> Partition:
            if self.density and self._uses_density_partition(k):
                ensemble = Ensemble(np.array(self.density.generate_base_clusterings(k)).T)
                labels = self.density.tomato.get_partition(k)
                return self._build_partition(k, labels, ensemble, ClusterShape.CONNECTED)
            if k in base_labels:
                ensemble = Ensemble(np.array(base_labels[k]).T)
                return self._build_partition(k, self._combine(ensemble, k), ensemble, ClusterShape.COMPACT)
            labels = self._run_fallback_kmeans(k)
            return Partition(
                relabel_by_first_occurrence(labels), Ensemble(labels[:, None]), ClusterShape.COMPACT
            )

        self._partitions |= zip(new_ks, map_in_threads(compute_partition, new_ks), strict=True)
        return [self._partitions[k] for k in ks]

    def reconsider_partition(self, k: int, max_depth: int) -> Partition:
        """Return the partition at a given k, after replacing it by a better cut of the cluster tree.

        That requires base clusterings that disagree, as when they split large clusters at random for want of
        rows of the small ones. The tree has up to `max_depth` levels.
        """
        flat = self.get_partition(k)
        is_ambiguous = compute_member_aris(flat.base_clusterings.labels, flat.labels).mean() < REDUNDANT_ARI
        if is_ambiguous and (cuts := cut_cluster_tree(self.subsample, k, max_depth, self.seed)):
            self._partitions[k] = self._build_partition(
                k, cuts[0], Ensemble(np.transpose(cuts[1:])), ClusterShape.COMPACT
            )
        return self._partitions[k]

    def evaluate_partition(self, k: int, labels: Labels | None = None) -> ValidityIndices:
        """Compute the validity indices of the partition at k, or of other `labels` of the subsample.

        Either is compared with the base clusterings at k.
        """
        partition, subsample = self.get_partition(k), self.subsample
        labels = partition.labels if labels is None else labels
        graph_labels = np.unique(labels[: subsample.n_ensemble_samples], return_inverse=True)[1]
        cut_qualities = [
            compute_cut_quality(view.graph.aggregate_edge_weights(graph_labels)) for view in self.clusterers
        ]
        modularity, cohesion = np.mean(cut_qualities, axis=0).tolist()
        separation = self._compute_separation(labels)
        if self.density and partition.shape is ClusterShape.CONNECTED:
            density_drop = self.density.tomato.compute_density_drop(k)
        else:
            density_drop = compute_gaussian_density_drop(separation)
        return ValidityIndices.from_base_clusterings(partition.base_clusterings, labels)._replace(
            k=k,
            modularity=modularity,
            cohesion=cohesion,
            separation=separation,
            shape=partition.shape,
            density_drop=density_drop,
        )

    def select_k_by_persistence(self, max_k: int) -> int | None:
        """Return the number of density modes, if the density can be estimated and that number stands out."""
        if self.density is None:
            return None
        return self.density.select_k(max_k, self.clusterers[self.density.view_index].graph)

    def _combine(self, ensemble: Ensemble, k: int) -> Labels:
        """Return the consensus of all base clusterings, unless their better half finds another solution.

        Modularity prefers clusters of similar size, so it never overrules well-separated clusters.
        """
        labels = compute_consensus(ensemble, k)
        alternative = compute_consensus(
            Ensemble(self._member_selector.select_better_half(ensemble.labels)), k
        )
        if (
            compute_ari(labels, alternative) >= REDUNDANT_ARI
            or self._compute_separation(labels) >= SEPARATION_THRESHOLD
        ):
            return labels
        return alternative

    def _compute_separation(self, labels: Labels) -> float:
        """Return the best separation in any view, for `labels` of the subsample's leading rows."""
        return max(
            compute_separation(points[: len(labels)], labels)
            for points in self.subsample.dequantized_embeddings
        )

    @cached_property
    def _member_selector(self) -> MemberSelector:
        return MemberSelector([view.graph for view in self.clusterers])

    def count_persistent_modes(self) -> int:
        """Return the largest k whose partition is density-based, or 1 if there is none."""
        return next(k for k in count(1) if not self._uses_density_partition(k + 1))

    def _uses_density_partition(self, k: int) -> bool:
        return self.density is not None and self.density.has_persistent_partition(k)

    def _supports_consensus(self, k: int) -> bool:
        n_rows = self.subsample.n_ensemble_samples
        return n_rows >= _MIN_CONSENSUS_ROWS and 1 < k < min(self.subsample.n_distinct_rows, n_rows / 2)

    def _generate_base_clusterings(self, ks: list[int]) -> dict[int, list[Labels]]:
        """Return the base clusterings of all views, for each of `ks`."""
        tasks = [(view, k) for k in ks for view in self.clusterers]
        # Several values of k share a learned metric, so each is computed first, by one thread.
        metric_tasks = dict.fromkeys(
            (view, metric_k) for view, k in tasks for metric_k in view.select_metric_ks(k)
        )
        map_in_threads(lambda task: ViewClusterers.get_whitened_communities(*task), metric_tasks)
        results = map_in_threads(lambda task: ViewClusterers.generate_base_clusterings(*task), tasks)
        base_labels: dict[int, list[Labels]] = {k: [] for k in ks}
        for (_, k), view_labels in zip(tasks, results, strict=True):
            base_labels[k] += view_labels
        return base_labels

    def _build_partition(self, k: int, labels: Labels, ensemble: Ensemble, shape: ClusterShape) -> Partition:
        """Extend `labels` and `ensemble` to the whole subsample, and give equal rows their majority label."""
        subsample = self.subsample
        if len(labels) < len(subsample.row_indices):
            ensemble = Ensemble(ensemble.labels[self._nearest_ensemble_sample])
            labels = labels[self._nearest_ensemble_sample]
        if subsample.n_distinct_rows < len(subsample.row_indices):
            counts = np.bincount(
                subsample.duplicate_groups * k + labels, minlength=subsample.n_distinct_rows * k
            )
            labels = counts.reshape(-1, k).argmax(axis=1)[subsample.duplicate_groups]
        if len(np.unique(labels)) < k:
            labels = self._run_fallback_kmeans(k)
        return Partition(relabel_by_first_occurrence(labels), ensemble, shape)

    def _run_fallback_kmeans(self, k: int) -> Labels:
        """Run weighted k-means on the distinct rows, if they are too few for a consensus at k."""
        subsample = self.subsample
        result = run_kmeans(
            subsample.embeddings[0][subsample.distinct_indices],
            min(k, subsample.n_distinct_rows),
            self.seed,
            n_init=5,
            sample_weight=np.bincount(subsample.duplicate_groups),
        )
        return result.labels[subsample.duplicate_groups]

    @cached_property
    def _nearest_ensemble_sample(self) -> Ints:
        """For each row of the subsample, the nearest of the rows that the base clusterers see."""
        points = self.subsample.jittered_embeddings[self.neighbourhood_views[0]]
        n_rows = self.subsample.n_ensemble_samples
        return np.r_[np.arange(n_rows), find_nearest_centres(points[n_rows:], points[:n_rows])]
