"""The two-dimensional embedding of the subsample, as data for the page's script and as CSV."""

import math
from typing import Any

from ensemble_cli.clustering.embedding import Embedding
from ensemble_cli.clustering.partition_statistics import PartitionStatistics
from ensemble_cli.clustering.profiles import SupplementaryVariable
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.reports.clusters.names import get_row_ids, truncate_name
from ensemble_cli.reports.escaping import format_csv


def build_embedding_data(
    embedding: Embedding,
    table: FeatureTable,
    partitions: list[PartitionStatistics],
    variables: list[SupplementaryVariable],
) -> dict[str, Any]:
    """Return what `map.js` draws. Each of `variables` can colour the points."""
    ids = get_row_ids(table.reportable_ids, embedding.row_indices)
    return {
        "x": embedding.coordinates[:, 0].tolist(),
        "y": embedding.coordinates[:, 1].tolist(),
        "axes": [truncate_name(name) for name in embedding.axis_names],
        "rowCount": table.features.shape[0],
        "rowNumbers": (embedding.row_indices + 1).tolist(),
        "ids": None if table.reportable_ids is None else list(map(truncate_name, ids)),
        "labels": _select_labels(embedding, partitions),
        "confidence": _select_confidences(embedding, partitions, decimals=2),
        "columns": [_select_variable(embedding, variable) for variable in variables],
    }


def render_embedding_csv(
    embedding: Embedding, table: FeatureTable, partitions: list[PartitionStatistics]
) -> str:
    """Render `report_map.csv`, in the order of the table's rows."""
    confidences = _select_confidences(embedding, partitions, decimals=4)
    columns = {
        "row": (embedding.row_indices + 1).tolist(),
        "id": get_row_ids(table.reportable_ids, embedding.row_indices),
        "x": embedding.coordinates[:, 0].tolist(),
        "y": embedding.coordinates[:, 1].tolist(),
        **{f"k{k}": labels for k, labels in _select_labels(embedding, partitions).items()},
        **{f"confidence_k{k}": values for k, values in confidences.items()},
    }
    return format_csv([list(columns), *sorted(zip(*columns.values(), strict=True))])


def _select_labels(embedding: Embedding, partitions: list[PartitionStatistics]) -> dict[int, list[int]]:
    return {partition.k: partition.labels[embedding.subsample_indices].tolist() for partition in partitions}


def _select_confidences(
    embedding: Embedding, partitions: list[PartitionStatistics], decimals: int
) -> dict[int, list[float]]:
    return {
        partition.k: partition.row_confidence[embedding.subsample_indices].round(decimals).tolist()
        for partition in partitions
        if partition.row_confidence is not None
    }


def _select_variable(embedding: Embedding, variable: SupplementaryVariable) -> dict[str, Any]:
    """Return the variable's values at the embedded rows, with None for NaN, which JSON lacks."""
    is_date = variable.days is not None
    values = (variable.values if variable.days is None else variable.days)[embedding.row_indices].tolist()
    categories = None if is_date else variable.categories
    return {
        "name": truncate_name(variable.name),
        "values": [None if math.isnan(value) else value for value in values],
        "categories": categories and list(map(truncate_name, categories)),
        "isDate": is_date,
    }
