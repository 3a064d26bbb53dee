"""The content of `profiles.csv`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.clustering.partition_statistics import select_reported_clusters
from ensemble_cli.clustering.profiles import Profile, Profiles
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.reports.clusters.names import get_row_ids
from ensemble_cli.reports.escaping import format_csv

# The columns after those that identify a cluster.
_PROFILE_HEADER = (
    "role column category rows mean mean_elsewhere difference typical_row typical_id "
    "observed normalized_mean normalized_mean_elsewhere"
)
PROFILE_COLUMNS = _PROFILE_HEADER.split()
# With more features only the markers are listed, as the file has a line per feature and cluster.
_MAX_UNFILTERED_FEATURES = 200
# Of each cluster, in each direction.
_MAX_MARKERS = 20


def render_profiles_csv(profiles: Profiles, ids: pd.Series | None) -> str:
    """Render a line for each partition, cluster and variable, and one for each exemplar."""
    lines: list[list[Any]] = [["k", "cluster", "size", *PROFILE_COLUMNS]]
    for k, partition_profiles in profiles.by_k.items():
        sizes = partition_profiles[0].cluster_sizes.tolist()
        cluster_lines = iter_profile_lines(partition_profiles, profiles.exemplars[k], ids)
        lines += [[k, cluster, sizes[cluster], *line] for cluster, line in cluster_lines]
    return format_csv(lines)


def iter_profile_lines(
    profiles: list[Profile],
    exemplars: list[Ints],
    ids: pd.Series | None,
    max_unfiltered_features: int = _MAX_UNFILTERED_FEATURES,
) -> Iterator[tuple[int, list[Any]]]:
    """Yield each line's cluster and its `PROFILE_COLUMNS`. The first of `profiles` is in the features."""
    features, *supplementary_profiles = profiles
    is_filtered = len(features.columns) > max_unfiltered_features
    if is_filtered:
        common_variables = features.select_markers(select_reported_clusters(features.cluster_sizes))
    else:
        common_variables = np.arange(len(features.columns))
    exemplar_ids = iter(get_row_ids(ids, np.concatenate(exemplars)))
    for cluster, rows in enumerate(exemplars):
        markers = features.find_high_and_low_variables(cluster, _MAX_MARKERS) if is_filtered else ()
        lines = list(
            _iter_variable_lines(features, cluster, pd.unique(np.concatenate([*markers, common_variables])))
        )
        for profile in supplementary_profiles:
            lines += _iter_variable_lines(profile, cluster, np.arange(len(profile.columns)))
        lines += [["typical", *[None] * 6, row + 1, next(exemplar_ids), *[None] * 3] for row in rows.tolist()]
        yield from ((cluster, line) for line in lines)


def _iter_variable_lines(profile: Profile, cluster: int, variables: Ints) -> Iterator[list[Any]]:
    """Yield the cells from `role` onwards for each of `variables`."""
    means, other_means, differences = profile.compute_mean_differences(cluster, variables)
    all_means = np.vstack([means, other_means, profile.compute_normalized_means(cluster, variables)])
    counts = profile.count_observed(cluster, variables)
    for variable, n_observed, difference, variable_means in zip(
        variables.tolist(), counts.tolist(), differences.tolist(), all_means.T.tolist(), strict=True
    ):
        # Ten digits hide the rounding errors of the sums.
        mean, mean_elsewhere, *normalized_means = (float(f"{value:.10g}") for value in variable_means)
        category = profile.categories[variable]
        n_rows = round(n_observed * mean) if category is not None and n_observed else n_observed
        yield [
            profile.role,
            profile.columns[variable],
            category,
            n_rows,
            mean,
            mean_elsewhere,
            round(difference, 4),
            None,
            None,
            n_observed,
            *normalized_means,
        ]
