"""The values of the report's section on `--bootstrap`."""

from typing import Any

import numpy as np

from ensemble_cli.clustering.bootstrap import DISSOLVED_JACCARD, RECOVERED_JACCARD, Bootstrap
from ensemble_cli.clustering.fit import Clustering
from ensemble_cli.clustering.partition_statistics import PartitionStatistics, order_consensus_matrix
from ensemble_cli.metrics.consensus_matrix import CDF_GRID, PAC_PERCENTAGES
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.reports.clusters.heat_map import render_heat_map
from ensemble_cli.reports.clusters.names import format_row_names

# The rows with the lowest item consensus that the page lists. `bootstrap_items.csv` has all.
_N_LISTED_ROWS = 10
# The width and height of the plot of the CDFs, in the template's SVG coordinates.
_PLOT_SIZE = 1000, 600


def build_bootstrap_section(
    table: FeatureTable, clustering: Clustering, partitions: list[PartitionStatistics]
) -> dict[str, Any] | None:
    """Return what `bootstrap.html` shows besides the summary, or None if there was no resampling."""
    if (bootstrap := clustering.bootstrap) is None:
        return None
    reported_clusters = {each.k: each.reported_clusters for each in partitions}
    matrices = {
        k: order_consensus_matrix(
            each.fixed_k_labels,
            clustering.partitions[k][bootstrap.row_indices],
            bootstrap.row_indices,
            reported_clusters[k],
        )
        for k, each in bootstrap.partitions.items()
    }
    return {
        "heat_maps": {k: render_heat_map(matrix) for k, matrix in matrices.items() if matrix},
        "cdf_paths": {k: _format_cdf_path(each.cdf) for k, each in bootstrap.partitions.items()},
        "ambiguous_rows": _list_ambiguous_rows(table, clustering, bootstrap) if matrices else [],
        "pac_percentages": PAC_PERCENTAGES,
        "dissolved_jaccard": DISSOLVED_JACCARD,
        "recovered_jaccard": RECOVERED_JACCARD,
    }


def _format_cdf_path(cdf: Floats) -> str:
    """Return the SVG path of a step function from the origin."""
    width, height = _PLOT_SIZE
    steps = zip(width * CDF_GRID, height * (1 - np.nan_to_num(cdf)), strict=True)
    return f"M0 {height}" + "".join(f"H{x:.0f}V{y:.0f}" for x, y in steps)


def _list_ambiguous_rows(
    table: FeatureTable, clustering: Clustering, bootstrap: Bootstrap
) -> list[dict[str, Any]]:
    """Describe the rows with the lowest consensus with their own cluster, unless that is complete."""
    labels = next(iter(clustering.partitions.values()))[bootstrap.row_indices]
    own_consensus = bootstrap.item_consensus[np.arange(len(labels)), labels]
    indices = np.argsort(own_consensus, kind="stable")[:_N_LISTED_ROWS]
    indices = indices[own_consensus[indices] < 1]
    other_consensus = np.nan_to_num(bootstrap.item_consensus[indices])
    other_consensus[np.arange(len(indices)), labels[indices]] = -1
    names = format_row_names(table.reportable_ids, bootstrap.row_indices[indices])
    return [
        {
            "name": name,
            "cluster": labels[index],
            "consensus": own_consensus[index],
            "other_cluster": others.argmax(),
            "other_consensus": others.max(),
        }
        for name, index, others in zip(names, indices, other_consensus, strict=True)
    ]
