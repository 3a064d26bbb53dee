"""The statistics of a `Bootstrap` as JSON values, under their public names."""

import math
from typing import Any

from ensemble_cli.clustering.bootstrap import (
    DISSOLVED_JACCARD,
    RECOVERED_JACCARD,
    RESAMPLE_FRACTION,
    Bootstrap,
)
from ensemble_cli.metrics.consensus_matrix import compute_cdf_area, compute_pac


def build_bootstrap_summary(bootstrap: Bootstrap) -> dict[str, Any]:
    """Return the value of the key `bootstrap` in `summary.json`."""
    return {
        "resamples": bootstrap.n_resamples,
        "failed": len(bootstrap.errors),
        "fraction": RESAMPLE_FRACTION,
        "rows": len(bootstrap.row_indices),
        "matrix_rows": len(bootstrap.consensus_matrix),
        "k": build_k_records(bootstrap),
        "clusters": build_cluster_records(bootstrap),
    }


def build_k_records(bootstrap: Bootstrap) -> list[dict[str, Any]]:
    """Return a record for each k that is offered or that a resample gave. Only the former have a CDF."""
    cdfs = {k: each.cdf for k, each in bootstrap.partitions.items()}
    return [
        {
            "k": k,
            "wins": bootstrap.k_counts.get(k, 0),
            "pac": _convert_to_json(compute_pac(cdfs[k])) if k in cdfs else None,
            "cdf_area": _convert_to_json(compute_cdf_area(cdfs[k])) if k in cdfs else None,
        }
        for k in sorted({*bootstrap.k_counts, *cdfs})
    ]


def build_cluster_records(bootstrap: Bootstrap) -> list[dict[str, Any]]:
    """Return a record for each cluster of each offered partition."""
    return [
        {
            "k": k,
            "cluster": cluster,
            "jaccard": float(jaccard.mean()),
            "dissolved": int((jaccard <= DISSOLVED_JACCARD).sum()),
            "recovered": int((jaccard > RECOVERED_JACCARD).sum()),
            "jaccard_fixed_k": float(each.fixed_k_jaccard[:, cluster].mean()),
            "cluster_consensus": _convert_to_json(each.cluster_consensus[cluster]),
        }
        for k, each in bootstrap.partitions.items()
        for cluster, jaccard in enumerate(each.jaccard.T)
    ]


def _convert_to_json(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
