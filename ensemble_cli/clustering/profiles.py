"""Cluster profiles: means of the observed values of all assigned rows, for every partition and split."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.clustering.count_scale import CountScale
from ensemble_cli.clustering.dates import parse_dates
from ensemble_cli.clustering.fit import Clustering
from ensemble_cli.clustering.joint_partition import JointPartition
from ensemble_cli.clustering.settings import AUTO
from ensemble_cli.clustering.sufficient_statistics import SufficientStatistics, accumulate_statistics
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.preprocessing.feature_types import FeatureType
from ensemble_cli.preprocessing.table import FeatureTable

# The public values of the column `role` in profiles.csv.
FEATURE = "feature"
DESCRIBED = "described"
GROUND_TRUTH = "class"
# With more variables, only the marker variables of each cluster are shown.
MAX_UNFILTERED_VARIABLES = 40
# Keeps the list short when there are few clusters.
_MAX_MARKERS_PER_CLUSTER = 10
# A smaller standardized mean difference is not discriminative, however many rows there are. Empirical.
_MIN_EFFECT_SIZE = 0.3
# The most frequent categories of a described column. The others are merged.
_MAX_CATEGORIES = 30
# The same for the classes of the ground truth.
_MAX_CLASSES = 100
# The rows that represent each cluster.
_N_EXEMPLARS = 3


class VariableSet(NamedTuple):
    """Variables with their statistics by cell of the joint partition. A category is a 0/1 variable."""

    role: str
    columns: list[str]  # the input column of each variable
    categories: Sequence[str | None]  # None for a numeric variable
    statistics: SufficientStatistics
    count_scale: CountScale | None = None  # None without count features
    transformed_statistics: SufficientStatistics | None = None  # after `count_scale.transform`
    is_date: bool = False  # whether the values are days since 1970


class MeanDifferences(NamedTuple):
    """A cluster's means against those of all other rows. A mean over no values is NaN."""

    means: Floats  # in the original units
    other_means: Floats
    standardized_differences: Floats  # in standard deviations of the whole column; of counts, on their scale


class SupplementaryVariable(NamedTuple):
    """A column that is profiled but was not clustered on."""

    role: str
    name: str
    values: np.ndarray  # floats with NaN for missing values, or indices into `categories`
    categories: list[str] | None
    days: Floats | None = None  # since 1970, if the column holds dates

    def compute_statistics(self, joint_partition: JointPartition) -> VariableSet:
        """Accumulate the non-missing values, or the one-hot categories, by cell."""
        cells = joint_partition.cell_indices, joint_partition.cell_sizes
        if self.categories is None:
            values = np.where(np.isfinite(self.values), self.values, np.nan)[:, None]
            [statistics] = accumulate_statistics(values, *cells)
            return VariableSet(self.role, [self.name], [None], statistics, is_date=self.days is not None)
        statistics = SufficientStatistics.from_categories(self.values, len(self.categories), *cells)
        return VariableSet(self.role, [self.name] * len(self.categories), self.categories, statistics)


class _ClusterStatistics:
    """The statistics of some variables in each of k clusters, and in all of them together."""

    def __init__(self, statistics: SufficientStatistics, cell_labels: Labels, k: int) -> None:
        self.by_cluster = statistics.merge_groups(cell_labels, k)
        self._overall = self.by_cluster.merge_groups(np.zeros(k, int), 1)
        self.overall_counts = self._overall.count_observed(0)
        self.overall_stds = self._overall.compute_std(0)

    def compute_means(self, cluster: int, variables: Ints | slice) -> tuple[Floats, Floats]:
        """Return the means in `cluster` and in all other clusters."""
        n_rows, counts = self._overall.n_rows, self.by_cluster.count_observed(cluster, variables)
        other_counts = self.overall_counts[variables] - counts
        sums = self.by_cluster.scaled_sums[cluster, variables]
        other_sums = self._overall.scaled_sums[0, variables] - sums
        return (
            sums * (n_rows / np.where(counts, counts, np.nan)),
            other_sums * (n_rows / np.where(other_counts, other_counts, np.nan)),
        )

    def standardize(self, differences: Floats, variables: Ints | slice) -> Floats:
        """Divide `differences` by the overall standard deviations. Those of a constant variable become 0."""
        stds = self.overall_stds[variables]
        return differences / np.where(stds > 0, stds, np.inf)


class Profile:
    """The clusters of one partition, or the children of one node, described by one set of variables.

    `cell_labels` assigns the cells of the joint partition to k clusters. A cell with -1 counts nowhere.
    """

    def __init__(self, variables: VariableSet, cell_labels: Labels, k: int) -> None:
        self.role = variables.role
        self.columns = variables.columns
        self.categories = variables.categories
        self.count_scale = variables.count_scale
        self.is_date = variables.is_date
        self._original = self._compared = _ClusterStatistics(variables.statistics, cell_labels, k)
        if variables.transformed_statistics is not None:
            self._compared = _ClusterStatistics(variables.transformed_statistics, cell_labels, k)
        self.cluster_sizes = self._original.by_cluster.sizes
        self._discriminative_variables: dict[int, tuple[Ints, Floats]] = {}

    def count_observed(self, cluster: int, variables: Ints | slice = slice(None)) -> Ints:
        """Count the rows of `cluster` that have a value, in each of the given variables."""
        return self._original.by_cluster.count_observed(cluster, variables)

    def compute_mean_differences(
        self, cluster: int, variables: Ints | slice = slice(None)
    ) -> MeanDifferences:
        """Compare `cluster` with all other rows, in the given variables."""
        means = compared_means = self._original.compute_means(cluster, variables)
        if self._compared is not self._original:
            compared_means = self._compared.compute_means(cluster, variables)
        return MeanDifferences(*means, self._compared.standardize(np.subtract(*compared_means), variables))

    def compute_normalized_means(self, cluster: int, variables: Ints) -> Floats:
        """Return the geometric means of normalized counts in `cluster` and elsewhere, as two rows.

        They are NaN for a variable that is not a count.
        """
        if self.count_scale is None:
            return np.full((2, len(variables)), np.nan)
        log_means = np.array(self._compared.compute_means(cluster, variables))
        return self.count_scale.invert_logarithm(log_means, variables)

    def find_discriminative_variables(self, cluster: int) -> tuple[Ints, Floats]:
        """Return the variables that distinguish `cluster`, and their standardized differences, largest first.

        A difference must exceed a minimum effect size and the expected maximum, over all variables, for a
        random group with as many values. It must also reach two of the cluster's own standard errors, which a
        difference caused by one or two outliers never does.
        """
        if cluster in self._discriminative_variables:
            return self._discriminative_variables[cluster]
        statistics, counts = self._compared, self.count_observed(cluster).clip(min=1)
        mean_differences = np.subtract(*statistics.compute_means(cluster, slice(None)))
        differences = statistics.standardize(mean_differences, slice(None))
        null_standard_error = np.sqrt(1 / counts + 1 / (statistics.overall_counts - counts).clip(min=1))
        expected_maximum = null_standard_error * np.sqrt(2 * np.log(max(8, 2 * len(differences))))
        is_large = np.abs(differences) >= expected_maximum.clip(min=_MIN_EFFECT_SIZE)
        standard_errors = statistics.by_cluster.compute_std(cluster) / np.sqrt(counts)
        variables = np.flatnonzero(is_large & (np.abs(mean_differences) >= 2 * standard_errors))
        variables = variables[np.argsort(-np.abs(differences[variables]), kind="stable")]
        return self._discriminative_variables.setdefault(cluster, (variables, differences[variables]))

    def find_high_and_low_variables(self, cluster: int, count: int) -> tuple[Ints, Ints]:
        """Return up to `count` discriminative variables with a high mean, and as many with a low one."""
        variables, differences = self.find_discriminative_variables(cluster)
        return variables[differences > 0][:count], variables[differences < 0][:count]

    def select_markers(self, clusters: list[int]) -> Ints:
        """Select equally many marker variables for each cluster, high ones first, or all if there are few."""
        if len(self.columns) <= MAX_UNFILTERED_VARIABLES:
            return np.arange(len(self.columns))
        n_markers = int(np.clip(round(MAX_UNFILTERED_VARIABLES / len(clusters)), 1, _MAX_MARKERS_PER_CLUSTER))
        markers = [
            np.concatenate(self.find_high_and_low_variables(cluster, n_markers))[:n_markers]
            for cluster in clusters
        ]
        return pd.unique(np.concatenate(markers))


class Profiles:
    """The profiles of every partition of a clustering and of its subclusters, from one pass over the table.

    Attributes
    ----------
    partitions : dict of int to array
        The labels by k: the result first, then the other candidates.
    joint_partition : JointPartition
    supplementary_variables : list of SupplementaryVariable
        The ground truth, if any, and the described columns.
    by_k : dict of int to list of Profile
        The profile in the features, then one for each supplementary variable.
    exemplars : dict of int to list of arrays
        For each cluster, the indices of the rows nearest to its centroid.
    """

    def __init__(self, table: FeatureTable, clustering: Clustering) -> None:
        self.partitions = {clustering.k: clustering.labels}
        self.partitions |= {k: labels for k, labels in clustering.partitions.items() if k != clustering.k}
        tree = clustering.tree
        has_subclusters = any(node.parent >= 0 for node in tree.nodes)
        self.joint_partition = JointPartition(self.partitions, tree.leaf_indices if has_subclusters else None)
        self.supplementary_variables = _collect_supplementary_variables(table)
        self._variable_sets = [_compute_feature_statistics(table, clustering, self.joint_partition)]
        self._variable_sets += [
            each.compute_statistics(self.joint_partition) for each in self.supplementary_variables
        ]
        self.by_k = {
            k: [Profile(variables, cell_labels, k) for variables in self._variable_sets]
            for k, cell_labels in self.joint_partition.cell_labels.items()
        }
        self.exemplars = {
            k: clustering.subsample.find_exemplars(labels, k, _N_EXEMPLARS)
            for k, labels in self.partitions.items()
        }
        self._clustering = clustering

    @cached_property
    def leaf_exemplars(self) -> list[Ints]:
        """For each node of the tree, its exemplars. Only a leaf with rows in the subsample has any."""
        tree = self._clustering.tree
        return self._clustering.subsample.find_exemplars(tree.leaf_indices, len(tree.nodes), _N_EXEMPLARS)

    def compute_child_profiles(self, node_index: int) -> list[Profile]:
        """Return what `by_k` holds for a partition, for the children of a node: each against its siblings."""
        tree = self._clustering.tree
        cell_tree = replace(tree, leaf_indices=tree.leaf_indices[self.joint_partition.representative_rows])
        cell_labels = cell_tree.compute_child_labels(node_index)
        n_children = len(tree.list_children(node_index))
        return [Profile(variables, cell_labels, n_children) for variables in self._variable_sets]


def _compute_feature_statistics(
    table: FeatureTable, clustering: Clustering, joint_partition: JointPartition
) -> VariableSet:
    """Accumulate the features by cell, and also with counts normalized if the clustering did so."""
    columns: list[str] = []
    categories: list[str | None] = []
    for name in table.encoder.feature_columns:
        category_encoder = table.encoder.categories.get(name)
        column_categories = [None] if category_encoder is None else category_encoder.encoded_categories
        columns += [name] * len(column_categories)
        categories += column_categories
    cells = joint_partition.cell_indices, joint_partition.cell_sizes
    if clustering.settings.scaling != AUTO or not table.schema.has_type(FeatureType.COUNT).any():
        [statistics] = accumulate_statistics(table.features, *cells)
        return VariableSet(FEATURE, columns, categories, statistics)
    scale = CountScale.from_rows(table.features[clustering.subsample_rows], table.schema)
    statistics, transformed = accumulate_statistics(table.features, *cells, [scale.transform])
    return VariableSet(FEATURE, columns, categories, statistics, scale, transformed)


def _collect_supplementary_variables(table: FeatureTable) -> list[SupplementaryVariable]:
    variables = []
    if table.ground_truth is not None and table.class_names is not None:
        codes, categories = _merge_rare_categories(table.ground_truth, table.class_names, _MAX_CLASSES)
        variables.append(
            SupplementaryVariable(GROUND_TRUTH, table.encoder.label_columns[0], codes, categories)
        )
    if table.described_columns is not None:
        variables += [_convert_described_column(*item) for item in table.described_columns.items()]
    return variables


def _convert_described_column(name: str, column: pd.Series) -> SupplementaryVariable:
    """Return numbers or categories. Dates are profiled as numbers if they are too many to list."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return SupplementaryVariable(DESCRIBED, name, column.to_numpy(float), None)
    codes, names = column.cat.codes.to_numpy(), column.cat.categories.tolist()
    if (days := parse_dates(names)) is not None:
        days = np.append(days, np.nan)[codes]
        if len(names) > _MAX_CATEGORIES:
            return SupplementaryVariable(DESCRIBED, name, days, None, days)
    return SupplementaryVariable(
        DESCRIBED, name, *_merge_rare_categories(codes, names, _MAX_CATEGORIES), days
    )


def _merge_rare_categories(codes: Ints, names: list[str], max_categories: int) -> tuple[Ints, list[str]]:
    """Recode to the most frequent categories in natural order, one for all others, and one for code -1."""
    counts = np.bincount(codes.astype(np.intp) + 1, minlength=len(names) + 1)
    n_missing, category_counts = counts[0], counts[1:]
    frequent_codes = sorted(
        np.argsort(-category_counts, kind="stable")[:max_categories],
        key=lambda code: _get_natural_sort_key(str(names[code])),
    )
    new_names = [str(names[code]) for code in frequent_codes]
    if len(names) > max_categories:
        new_names.append(f"({len(names) - max_categories:,} others)")
    new_codes = np.full(len(names) + 1, len(frequent_codes))
    new_codes[frequent_codes] = np.arange(len(frequent_codes))
    new_codes[-1] = len(new_names)
    if n_missing:
        new_names.append("(missing)")
    return new_codes[codes], new_names


def _get_natural_sort_key(name: str) -> tuple[int, str]:
    """Sort integers by value, so that 2 precedes 10, and before all other names."""
    return len(name) if name.isdecimal() else 1000, name.casefold()
