"""The tables of `--bootstrap`, as data frames and as CSV files."""

import numpy as np
import pandas as pd

from ensemble_cli.clustering.bootstrap import Bootstrap
from ensemble_cli.clustering.bootstrap_records import build_cluster_records, build_k_records
from ensemble_cli.clustering.fit import Labelling
from ensemble_cli.metrics.consensus_matrix import CDF_GRID
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.output_names import BOOTSTRAP_FILES
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.reports.clusters.names import get_row_ids
from ensemble_cli.reports.escaping import format_csv

_CLUSTER_COLUMNS = "k cluster jaccard dissolved recovered jaccard_fixed_k cluster_consensus"
# As in the other CSV files of a clustering.
_DECIMALS = 4


def render_bootstrap_files(table: FeatureTable, clustering: Labelling) -> dict[str, str]:
    """Return the contents of `BOOTSTRAP_FILES` by name, or nothing if there was no resampling."""
    return {
        BOOTSTRAP_FILES[name]: format_csv([frame.columns, *frame.round(_DECIMALS).to_numpy(object)])
        for name, frame in build_bootstrap_tables(table, clustering).items()
    }


def build_bootstrap_tables(table: FeatureTable, clustering: Labelling) -> dict[str, pd.DataFrame]:
    """Return the table of each file `bootstrap_<name>.csv` by that name, or nothing without resampling."""
    if (bootstrap := clustering.bootstrap) is None:
        return {}
    cdfs = {f"k{k}": each.cdf for k, each in bootstrap.partitions.items()}
    return {
        "clusters": pd.DataFrame(build_cluster_records(bootstrap), columns=_CLUSTER_COLUMNS.split()),
        "k": pd.DataFrame(build_k_records(bootstrap)),
        "cdf": pd.DataFrame({"consensus": CDF_GRID, **cdfs}),
        "items": _build_item_table(table, clustering, bootstrap),
        "consensus": _build_matrix_table(table, clustering, bootstrap),
    }


def _build_item_table(table: FeatureTable, clustering: Labelling, bootstrap: Bootstrap) -> pd.DataFrame:
    order = np.argsort(bootstrap.row_indices)
    rows = _describe_rows(table, clustering, bootstrap.row_indices[order])
    consensus = pd.DataFrame(bootstrap.item_consensus[order]).add_prefix("consensus_")
    return pd.concat([rows.assign(retention=bootstrap.retention[order]), consensus], axis=1)


def _build_matrix_table(table: FeatureTable, clustering: Labelling, bootstrap: Bootstrap) -> pd.DataFrame:
    """Return the consensus matrix in the table's order. Its columns are named by id if ids identify rows."""
    order = np.argsort(bootstrap.row_indices[: len(bootstrap.consensus_matrix)])
    rows = _describe_rows(table, clustering, bootstrap.row_indices[order])
    has_usable_ids = rows["id"].is_unique and not rows["id"].isin(["", *rows.columns]).any()
    names = rows["id"] if has_usable_ids else rows["row"].astype(str)
    matrix = pd.DataFrame(bootstrap.consensus_matrix[np.ix_(order, order)], columns=names.tolist())
    return pd.concat([rows, matrix], axis=1)


def _describe_rows(table: FeatureTable, clustering: Labelling, row_indices: Ints) -> pd.DataFrame:
    """Return the number from 1, the reportable id and the cluster in the first offered partition."""
    labels = next(iter(clustering.partitions.values()), clustering.labels)
    ids = get_row_ids(table.reportable_ids, row_indices)
    return pd.DataFrame({"row": row_indices + 1, "id": ids, "cluster": labels[row_indices]})
