"""The report of `ensemble consensus`."""

from typing import Any

import numpy as np

from ensemble_cli.clustering.combine import CombinedLabelings
from ensemble_cli.clustering.joint_partition import JointPartition
from ensemble_cli.clustering.partition_statistics import PartitionStatistics
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.threads import use_serial_blas
from ensemble_cli.preprocessing.labelings import Labelings
from ensemble_cli.reports.clusters.names import truncate_name
from ensemble_cli.reports.clusters.page import render_report_files
from ensemble_cli.reports.escaping import format_csv
from ensemble_cli.text import format_count

# Rows × labelings in the subsample that is evaluated, which bounds the report's time.
_MAX_SUBSAMPLE_CELLS = 2_000_000
# With very many labelings, the ARI still needs this many rows.
_MIN_SUBSAMPLE_SIZE = 1000


def render_consensus_report(
    labelings: Labelings,
    combined: CombinedLabelings,
    confidence: Floats,
    summary: dict[str, Any],
    command: str,
) -> dict[str, str]:
    """Return the page and the CSV files of its numbers, by file name. `confidence` is that of the result."""
    ensemble, labelled_rows = combined.ensemble, combined.labelled_rows
    subsample_size = max(_MIN_SUBSAMPLE_SIZE, _MAX_SUBSAMPLE_CELLS // ensemble.n_members)
    row_indices = np.random.default_rng(summary["seed"]).permutation(ensemble.n_objects)[:subsample_size]
    subsample = Ensemble(ensemble.labels[row_indices])
    joint_partition = JointPartition({k: labels[labelled_rows] for k, labels in combined.partitions.items()})
    result_k = next(iter(combined.partitions))
    partitions = [
        PartitionStatistics(
            joint_partition, k, row_indices, subsample, confidence[labelled_rows] if k == result_k else None
        )
        for k in combined.partitions
    ]
    aris_by_k = {partition.k: partition.compute_member_aris() for partition in partitions}
    descriptions = _describe_labelings(labelings, ensemble)
    with use_serial_blas():
        files = render_report_files(
            "consensus.html",
            title=f"Consensus of {summary['file']}",
            partitions=partitions,
            joint_partition=joint_partition,
            confidence=confidence,
            validity_rows=[
                {"k": k, "agreement": validity.agreement, "stability": validity.stability}
                for k, validity in combined.evidence.items()
            ],
            command=command,
            labelled_rows=labelled_rows,
            summary=summary | {"warnings": list(combined.result.flags.values())},
            captions={k: _format_caption(k, aris, is_result=k == result_k) for k, aris in aris_by_k.items()},
            labelings=[(truncate_name(name), *counts) for name, *counts in descriptions],
            ranked_aris={
                k: [(index, aris[index]) for index in np.argsort(-aris, kind="stable")]
                for k, aris in aris_by_k.items()
            },
            selection_subsample_size=combined.selection_subsample_size,
        )
    return files | {"report_labelings.csv": _render_labelings_csv(descriptions, aris_by_k)}


def _describe_labelings(labelings: Labelings, ensemble: Ensemble) -> list[tuple[str, int, int]]:
    """Return each labeling's name, number of clusters and number of labelled rows."""
    cluster_counts = np.diff(ensemble.offsets)
    row_counts = np.bincount(ensemble.cluster_member, ensemble.cluster_sizes, ensemble.n_members).astype(int)
    return list(zip(map(str, labelings.names), cluster_counts.tolist(), row_counts.tolist(), strict=True))


def _format_caption(k: int, aris: Floats, *, is_result: bool) -> str:
    prefix = "The result" if is_result else "Another partition, in levels.csv"
    clusters = format_count(k, "cluster")
    return f"{prefix}: {clusters}, with a mean ARI of {np.nanmean(aris):.2f} with the labelings."


def _render_labelings_csv(descriptions: list[tuple[str, int, int]], aris_by_k: dict[int, Floats]) -> str:
    header = ["labeling", "clusters", "rows", *(f"ari_k{k}" for k in aris_by_k)]
    aris_by_labeling = np.transpose(list(aris_by_k.values())).round(4).tolist()
    lines = [[*description, *aris] for description, aris in zip(descriptions, aris_by_labeling, strict=True)]
    return format_csv([header, *lines])
