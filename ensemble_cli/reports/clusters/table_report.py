"""The report of `ensemble cluster`."""

from collections import defaultdict
from typing import Any

import numpy as np

from ensemble_cli.clustering.embedding import compute_embedding
from ensemble_cli.clustering.fit import Clustering
from ensemble_cli.clustering.partition_statistics import PartitionStatistics
from ensemble_cli.clustering.profiles import MAX_UNFILTERED_VARIABLES, Profiles
from ensemble_cli.clustering.verdict import Verdict, explain_selected_k, format_p_value
from ensemble_cli.metrics.scorer import METRICS
from ensemble_cli.numerics.threads import use_serial_blas
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.reports.clusters.bootstrap_section import build_bootstrap_section
from ensemble_cli.reports.clusters.embedding import build_embedding_data, render_embedding_csv
from ensemble_cli.reports.clusters.names import format_row_names, truncate_name
from ensemble_cli.reports.clusters.page import render_report_files
from ensemble_cli.reports.clusters.profile_tables import build_profile_table, format_markers
from ensemble_cli.reports.clusters.tree_section import build_tree_section, count_json_bytes

# Each adds a table and its values to the page. `profiles.csv` has all.
_MAX_SUPPLEMENTARY_VARIABLES = 12
# The cluster tree takes what the rest of the page leaves of this size, which still opens quickly on a phone.
_MAX_PAGE_BYTES = 3_000_000
# Upper estimates of the markup and images: those of every page, and those of each cluster of each partition.
_FIXED_BYTES = 300_000
_BYTES_PER_CLUSTER = 2500
# Each uses those before it.
_SCRIPTS = ["data.js", "profile_tables.js", "tree.js", "colour_scale.js", "map.js", "search.js"]


def render_table_report(
    table: FeatureTable, clustering: Clustering, profiles: Profiles, summary: dict[str, Any], command: str
) -> dict[str, str]:
    """Return the page and the CSV files of its numbers, by file name."""
    selection = clustering.k_selection
    with use_serial_blas():
        partitions = [_compute_statistics(clustering, profiles, k) for k in profiles.partitions]
        embedding = compute_embedding(table, clustering)
        variables = profiles.supplementary_variables[:_MAX_SUPPLEMENTARY_VARIABLES]
        script_data = {
            "map": build_embedding_data(embedding, table, partitions, variables),
            "profiles": {each.k: _build_profile_tables(profiles, each) for each in partitions},
        }
        cluster_summaries = {each.k: _summarize_clusters(table, profiles, each) for each in partitions}
        markup_bytes = _FIXED_BYTES + _BYTES_PER_CLUSTER * sum(map(len, cluster_summaries.values()))
        tree = build_tree_section(
            clustering.tree,
            profiles,
            table.reportable_ids,
            embedding.row_indices,
            n_tables=1 + len(variables),
            max_bytes=_MAX_PAGE_BYTES - markup_bytes - count_json_bytes([script_data, cluster_summaries]),
        )
        files = render_report_files(
            "cluster.html",
            title=f"Clusters in {summary['file']}",
            partitions=partitions,
            joint_partition=profiles.joint_partition,
            confidence=clustering.confidence,
            validity_rows=summary["evidence"],
            command=command,
            scripts=_SCRIPTS,
            summary=summary,
            captions={k: _format_caption(clustering, k) for k in profiles.partitions},
            p_value_text=selection and format_p_value(selection.p_value),
            k_explanation=selection and explain_selected_k(selection),
            bootstrap=build_bootstrap_section(table, clustering, partitions),
            metrics=METRICS,
            has_hidden_ids=table.ids is not None and table.reportable_ids is None,
            embedding=embedding,
            tree=tree,
            has_tested_clusters=any(node.p_value is not None for node in clustering.tree.nodes),
            script_data=script_data | {"tree": tree and {"nodes": tree.nodes, "leaves": tree.leaves}},
            cluster_summaries=cluster_summaries,
            shows_markers_only=len(table.feature_names) > MAX_UNFILTERED_VARIABLES,
            supplementary_variables=variables,
            n_omitted_variables=len(profiles.supplementary_variables) - len(variables),
            treatments=_group_columns_by_treatment(table, summary["noise_columns"]),
            n_feature_columns=len(table.encoder.feature_columns),
        )
    if tree:
        files["report_subclusters.csv"] = tree.csv
    return files | {"report_map.csv": render_embedding_csv(embedding, table, partitions)}


def _compute_statistics(clustering: Clustering, profiles: Profiles, k: int) -> PartitionStatistics:
    ensemble = clustering.get_base_clusterings(k) if k > 1 else None
    if ensemble is not None and ensemble.n_members < 2:
        ensemble = None  # with too few rows for an ensemble, the only member is the partition itself
    confidence = clustering.confidence if k == clustering.k > 1 else None
    return PartitionStatistics(profiles.joint_partition, k, clustering.subsample_rows, ensemble, confidence)


def _format_caption(clustering: Clustering, k: int) -> str:
    """Return the sentence beside the switch while the partition into `k` clusters is shown."""
    selection = clustering.k_selection
    if k == 1:
        return "All rows as one group."
    if selection is None:
        return f"These {k} groups are untested: there are too few rows."
    if not selection.structure_found:
        return f"These {k} groups may be arbitrary splits: there is no significant evidence of clusters."
    if k == clustering.k:
        return f"The result: {Verdict.from_clustering(clustering).describe_clusters()}."
    return f"Another partition, in levels.csv: {k} clusters."


def _build_profile_tables(profiles: Profiles, partition: PartitionStatistics) -> dict[str, Any]:
    """Return the table of the features, and one for each supplementary variable on the page."""
    clusters = partition.reported_clusters
    page_profiles = profiles.by_k[partition.k][: 1 + _MAX_SUPPLEMENTARY_VARIABLES]
    return {
        "clusters": clusters,
        "sizes": partition.sizes[clusters].tolist(),
        "tables": [build_profile_table(profile, clusters) for profile in page_profiles],
    }


def _summarize_clusters(
    table: FeatureTable, profiles: Profiles, partition: PartitionStatistics
) -> dict[int, tuple[Any, ...]]:
    """Return each reported cluster's high markers, its low markers and the names of its exemplars."""
    exemplars = [profiles.exemplars[partition.k][cluster] for cluster in partition.reported_clusters]
    names = iter(format_row_names(table.reportable_ids, np.concatenate(exemplars)))
    return {
        cluster: (*format_markers(profiles.by_k[partition.k][0], cluster), [next(names) for _ in rows])
        for cluster, rows in zip(partition.reported_clusters, exemplars, strict=True)
    }


def _group_columns_by_treatment(table: FeatureTable, noise_features: list[str]) -> dict[str, list[str]]:
    """Return the column names for each description of their treatment."""
    feature_columns = set(table.encoder.feature_columns)
    noise_feature_set = set(noise_features)
    fully_weighted_indices = {
        column_index
        for name, column_index in zip(table.feature_names, table.source_column_indices.tolist(), strict=True)
        if name not in noise_feature_set
    }
    columns_by_treatment = defaultdict(list)
    for column_index, (name, treatment) in enumerate(table.treatment.items()):
        if name in feature_columns:
            treatment = f"clustered on, as {treatment}"
            if column_index not in fully_weighted_indices:
                treatment += "; down-weighted as noise"
        columns_by_treatment[treatment].append(truncate_name(name))
    return columns_by_treatment
