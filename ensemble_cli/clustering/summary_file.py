"""The content of `summary.json`."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ensemble_cli import __version__
from ensemble_cli.clustering import messages
from ensemble_cli.clustering.bootstrap_records import build_bootstrap_summary
from ensemble_cli.clustering.fit import Clustering
from ensemble_cli.clustering.partition_statistics import average_by_cluster
from ensemble_cli.clustering.profiles import Profile, Profiles
from ensemble_cli.clustering.verdict import Verdict
from ensemble_cli.messages import MessageLike
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.preprocessing.table import FeatureTable

FORMAT = "ensemble-summary"
# Keys may be added within a version. A file without `format_version` has version 1.
FORMAT_VERSION = 1
# The metrics by which each partition is scored against a ground truth.
_EXTERNAL_METRICS = ("nmi", "ari", "hs", "accuracy")
# The discriminative features that are listed for each cluster. profiles.csv has more.
_N_LISTED_FEATURES = 3


def build_summary(
    table: FeatureTable, clustering: Clustering, profiles: Profiles, render: Callable[[MessageLike], str]
) -> dict[str, Any]:
    """Return the summary as JSON values. `render` turns the notes and warnings into text."""
    k_selection, settings = clustering.k_selection, clustering.settings
    scores_by_k = _score_partitions(table, profiles.partitions)
    verdict = Verdict.from_clustering(clustering)
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "k": clustering.k,
        "structure_found": k_selection.structure_found if k_selection else None,
        "p_value": clustering.p_value,
        "k_given": settings.k is not None,
        "suggested_k": k_selection.k if k_selection else None,
        "k_reason": k_selection.reason.value if k_selection else None,
        "k_at_edge": k_selection.is_at_range_edge if k_selection else None,
        "levels": list(clustering.partitions),
        "leaves": len(clustering.tree.leaf_paths),
        "verdict": str(verdict),
        "stable": verdict.is_stable,
        "replicate": {"k": result.k, "ari": result.ari} if (result := verdict.replicate_result) else None,
        "warnings": [render(warning) for warning in messages.build_warnings(clustering, table)],
        "notes": [render(note) for note in messages.build_notes(clustering, table)],
        "rows": len(clustering.labels),
        "unassigned": clustering.n_unassigned_rows,
        "columns": table.feature_names,
        "treatment": table.treatment,
        "noise_columns": messages.get_noise_feature_names(clustering, table),
        "method": settings.method,
        "parameters": settings.params,
        "scaling": settings.scaling,
        "scaling_chosen": messages.describe_scaling(clustering),
        "k_range": settings.k_range,
        "max_depth": settings.max_depth,
        "resamples": settings.resamples,
        "seed": settings.seed,
        "version": __version__,
        "scores": scores_by_k[clustering.k] if scores_by_k else None,
        "level_scores": [{"k": k, **scores} for k, scores in scores_by_k.items()] if scores_by_k else None,
        "clusters": _summarize_clusters(table, clustering, profiles.by_k[clustering.k][0]),
        "evidence": k_selection.to_records() if k_selection else [],
        "bootstrap": build_bootstrap_summary(clustering.bootstrap) if clustering.bootstrap else None,
    }


def _score_partitions(
    table: FeatureTable, partitions: dict[int, Labels]
) -> dict[int, dict[str, float | None]]:
    """Score each partition against the ground truth. The result is empty if there is none."""
    if table.ground_truth is None:
        return {}
    from ensemble_cli.metrics.scorer import Scorer

    scorer = Scorer(table.ground_truth)
    return {k: scorer.score(labels, _EXTERNAL_METRICS) for k, labels in partitions.items()}


def _summarize_clusters(
    table: FeatureTable, clustering: Clustering, profile: Profile
) -> list[dict[str, Any]]:
    mean_confidence = average_by_cluster(clustering.confidence, clustering.labels, clustering.k)
    stability = clustering.cluster_stability
    subcluster_counts = Counter(path.partition(".")[0] for path in clustering.tree.leaf_paths if "." in path)
    return [
        {
            "cluster": cluster,
            "size": int(profile.cluster_sizes[cluster]),
            "confidence": float(mean_confidence[cluster]),
            "stability": None if stability is None else float(stability[cluster]),
            "subclusters": subcluster_counts[f"c{cluster}"],
            "features": _list_discriminative_features(table, profile, cluster),
        }
        for cluster in range(clustering.k)
    ]


def _list_discriminative_features(
    table: FeatureTable, profile: Profile, cluster: int
) -> list[dict[str, Any]]:
    columns = profile.find_discriminative_variables(cluster)[0][:_N_LISTED_FEATURES]
    statistics = np.transpose(profile.compute_mean_differences(cluster, columns)).tolist()
    return [
        {
            "name": table.feature_names[column],
            "mean": mean,
            "mean_elsewhere": other_mean,
            "difference": difference,
        }
        for column, (mean, other_mean, difference) in zip(columns, statistics, strict=True)
    ]
