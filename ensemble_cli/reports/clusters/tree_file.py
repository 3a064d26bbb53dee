"""The nodes of the cluster tree, as a data frame and as `tree.csv`."""

import pandas as pd

from ensemble_cli.clustering.tree import ClusterTree
from ensemble_cli.reports.escaping import format_csv

# The columns, with dtypes that hold even if a column has only missing values.
TREE_DTYPES = {"node": "str", "parent": "str", "size": "int64", "p_value": "float64", "stability": "float64"}


def build_tree_table(tree: ClusterTree) -> pd.DataFrame:
    """Return a row for each node, in depth-first order. A cluster of the result has no parent."""
    parent_paths = [None if node.parent < 0 else tree.nodes[node.parent].path for node in tree.nodes]
    rows = [
        (node.path, parent_path, node.size, node.p_value, node.stability)
        for node, parent_path in zip(tree.nodes, parent_paths, strict=True)
    ]
    return pd.DataFrame(rows, columns=list(TREE_DTYPES)).astype(TREE_DTYPES)


def render_tree_csv(tree: ClusterTree) -> str:
    """Render `tree.csv`. A p-value is not rounded, because it may be far below any fixed precision."""
    table = build_tree_table(tree).round({"stability": 4})
    return format_csv([table.columns, *table.to_numpy(object)])
