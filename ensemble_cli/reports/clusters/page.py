"""What the reports of `cluster` and `consensus` share: the page, and the CSV files of its numbers.

Figures show subsamples, so the page does not grow with the table. No plotting library is used: importing one
would take longer than the clustering.
"""

from collections.abc import Sequence
from typing import Any

from ensemble_cli import __version__
from ensemble_cli.clustering.joint_partition import JointPartition
from ensemble_cli.clustering.partition_statistics import PartitionStatistics
from ensemble_cli.ensembles.ensemble import MISSING_LABEL
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.reports.clusters.alluvial import build_alluvial_layout, render_alluvial_csv
from ensemble_cli.reports.clusters.heat_map import COLORMAP, render_heat_map, render_heat_map_csv
from ensemble_cli.reports.escaping import escape_control_characters, format_csv
from ensemble_cli.reports.pages.html import render_page

# Empirical. A row below this confidence is drawn pale.
_CONFIDENCE_THRESHOLD = 0.75
# Empirical. A cluster below this stability is highlighted as doubtful.
_STABILITY_THRESHOLD = 0.7
_BASE_PALETTE = "#2f6fb5 #e8833a #3a9e5f #d1454b #8a63b8 #1fa8b8 #d970ad #8c6148 #a8a82c #5b6676"
# Further hues advance by the golden angle, which keeps consecutive ones distinct.
_PALETTE = [
    *_BASE_PALETTE.split(),
    *(f"hsl({index * 137.5 % 360:.0f} 60% {32 + index % 3 * 15}%)" for index in range(110)),
]
# For classes and other categories: darker or brighter than any cluster, so that none is mistaken for one.
_BASE_CATEGORY_PALETTE = "#111111 #ffd000 #ff00e0 #50f000 #0000f0 #70e8ff #600000 #ffc0b0 #003c28 #480078"
_CATEGORY_PALETTE = [
    *_BASE_CATEGORY_PALETTE.split(),
    *(f"hsl({index * 137.5 % 360:.0f} 100% {(75, 18, 50)[index % 3]}%)" for index in range(90)),
]


def render_report_files(
    template: str,
    *,
    title: str,
    partitions: list[PartitionStatistics],
    joint_partition: JointPartition,
    confidence: Floats,
    validity_rows: list[dict[str, Any]],
    command: str,
    labelled_rows: Ints | None = None,
    scripts: Sequence[str] = (),
    **template_values: Any,
) -> dict[str, str]:
    """Return the contents by file name. `partitions[0]` is the result, and `confidence` that of all rows.

    If `partitions` and `joint_partition` omit the rows of cluster -1, `labelled_rows` indexes the others.
    """
    n_labelled_rows = int(joint_partition.cell_sizes.sum())
    matrices = {each.k: matrix for each in partitions if (matrix := each.compute_ordered_consensus_matrix())}
    if labelled_rows is not None:
        matrices = {
            k: each._replace(row_indices=labelled_rows[each.row_indices]) for k, each in matrices.items()
        }
    page = render_page(
        template,
        title=escape_control_characters(title),
        scripts=["dom.js", "address.js", "readout.js", "heat_map.js", *scripts, "overflow.js", "export.js"],
        partitions=partitions,
        n_rows=len(confidence),
        n_labelled_rows=n_labelled_rows,
        n_sampled_rows=len(partitions[0].row_indices),
        confidence_threshold=_CONFIDENCE_THRESHOLD,
        stability_threshold=_STABILITY_THRESHOLD,
        confident_fraction=float((confidence >= _CONFIDENCE_THRESHOLD).mean()),
        heat_maps={k: render_heat_map(matrix) for k, matrix in matrices.items()},
        alluvial_tiers=build_alluvial_layout(joint_partition),
        validity_rows=validity_rows,
        command=escape_control_characters(command),
        version=__version__,
        palette=_PALETTE,
        category_palette=_CATEGORY_PALETTE,
        colormap=[f"rgb({red} {green} {blue})" for red, green, blue in COLORMAP],
        **template_values,
    )
    validity_header = list(validity_rows[0]) if validity_rows else ["k"]
    return {
        "report.html": page,
        "report_clusters.csv": _render_clusters_csv(partitions, len(confidence) - n_labelled_rows),
        "report_evidence.csv": format_csv([validity_header, *(list(row.values()) for row in validity_rows)]),
        "report_heat_map.csv": render_heat_map_csv(matrices),
        "report_nesting.csv": render_alluvial_csv(joint_partition),
    }


def _render_clusters_csv(partitions: list[PartitionStatistics], n_unlabelled_rows: int) -> str:
    lines: list[list[Any]] = []
    for each in partitions:
        lines += [
            [each.k, cluster, size, each.confidence[cluster].round(4), each.stability[cluster].round(4)]
            for cluster, size in enumerate(each.sizes)
        ]
        if n_unlabelled_rows:
            lines.append([each.k, MISSING_LABEL, n_unlabelled_rows, 0.0, None])
    return format_csv([["k", "cluster", "size", "confidence", "stability"], *lines])
