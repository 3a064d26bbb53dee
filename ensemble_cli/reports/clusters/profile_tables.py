"""Cluster profiles as the page shows them: each cluster's markers, and tables of variables by clusters."""

from math import floor, isnan, log10
from typing import Any, NamedTuple

import numpy as np

from ensemble_cli.clustering.dates import format_date
from ensemble_cli.clustering.profiles import FEATURE, Profile
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.reports.clusters.names import truncate_name

# In each direction, which keeps a cluster's line of the table readable.
_MAX_MARKERS = 4
# Enough remain after the low categories of the high columns are dropped.
_MAX_MARKER_CANDIDATES = 10 * _MAX_MARKERS


class FormattedMarker(NamedTuple):
    """A variable that distinguishes a cluster, with its mean there and in all other rows."""

    name: str
    mean: str
    mean_elsewhere: str


def format_markers(profile: Profile, cluster: int) -> tuple[list[FormattedMarker], list[FormattedMarker]]:
    """Return the variables in which `cluster` is highest, and those in which it is lowest."""

    def format_variables(variables: Ints) -> list[FormattedMarker]:
        means, means_elsewhere = _compute_displayed_means(profile, cluster, variables)
        return [
            FormattedMarker(_format_name(profile, variable), *_format_means(profile, variable, pair))
            for variable, *pair in zip(variables, means.tolist(), means_elsewhere.tolist(), strict=True)
        ]

    high, low = profile.find_high_and_low_variables(cluster, _MAX_MARKER_CANDIDATES)
    high = high[:_MAX_MARKERS]
    # A frequent category already implies that its column's other categories are rare.
    high_columns = [profile.columns[variable] for variable in high]
    low = low[~np.isin([profile.columns[variable] for variable in low], high_columns)]
    return format_variables(high), format_variables(low[:_MAX_MARKERS])


def build_profile_table(profile: Profile, clusters: list[int]) -> dict[str, Any]:
    """Return what `profile_tables.js` draws, with a row per variable and a column per cluster.

    A supplementary categorical variable gives a contingency table. Any other gives means, and `differences`
    from the other rows in hundredths of a standard deviation. If values are missing, `observed` counts the
    others.
    """
    if profile.role != FEATURE and profile.categories[0] is not None:
        fractions = np.transpose([profile.compute_mean_differences(cluster)[0] for cluster in clusters])
        counts = np.nan_to_num(fractions * profile.cluster_sizes[clusters]).round().astype(int)
        present = np.flatnonzero(counts.any(axis=1)).tolist()  # a few subclusters lack most categories
        return {
            "names": [truncate_name(str(profile.categories[category])) for category in present],
            "cells": counts[present].tolist(),
            "differences": None,
        }
    variables = profile.select_markers(clusters)
    means = np.transpose([_compute_displayed_means(profile, cluster, variables)[0] for cluster in clusters])
    differences = np.transpose([profile.compute_mean_differences(each, variables)[2] for each in clusters])
    counts = np.transpose([profile.count_observed(cluster, variables) for cluster in clusters])
    return {
        "names": [_format_name(profile, variable) for variable in variables],
        "cells": [_format_means(profile, *pair) for pair in zip(variables, means.tolist(), strict=True)],
        "differences": (100 * np.nan_to_num(differences)).round().astype(int).tolist(),
        "observed": counts.tolist() if (counts < profile.cluster_sizes[clusters]).any() else None,
        "note": _describe_count_scale(profile),
    }


def _compute_displayed_means(profile: Profile, cluster: int, variables: Ints) -> Floats:
    """Return the means in `cluster` and elsewhere as two rows, normalized if they are of counts."""
    normalized_means = profile.compute_normalized_means(cluster, variables)
    means = profile.compute_mean_differences(cluster, variables)[:2]
    return np.where(np.isnan(normalized_means), means, normalized_means)


def _describe_count_scale(profile: Profile) -> str | None:
    if profile.count_scale is None:
        return None
    return (
        "Counts are normalized, here and under High in and Low in: each row is scaled to the median row "
        "total, and the numbers are geometric means (of the count plus 1, minus 1). "
        "profiles.csv also has the means of the raw counts."
    )


def _format_name(profile: Profile, variable: int) -> str:
    column = truncate_name(profile.columns[variable])
    category = profile.categories[variable]
    return column if category is None else f"{column} = {truncate_name(category)}"


def _format_means(profile: Profile, variable: int, means: list[float]) -> list[str]:
    """Format all to the same decimals: three significant digits, or more if close values need them."""
    if profile.categories[variable] is not None:
        return ["–" if isnan(mean) else f"{abs(mean):.0%}" for mean in means]
    if profile.is_date:
        return ["–" if isnan(mean) else format_date(mean) for mean in means]
    finite_means = [mean for mean in means if not isnan(mean)] or [0]
    magnitude = max(map(abs, finite_means))
    if not 1e-6 < magnitude < 1e12:
        return ["–" if isnan(mean) else f"{mean:.3g}" for mean in means]
    decimals = max(0, 2 - floor(log10(magnitude)))
    if (value_range := max(finite_means) - min(finite_means)) > 1e-6 * magnitude:
        decimals = max(decimals, 1 - floor(log10(value_range)))
    return ["–" if isnan(mean) else f"{mean:z,.{decimals}f}" for mean in means]
