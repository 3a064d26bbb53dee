"""The report's section on the cluster tree, and `report_subclusters.csv`."""

import json
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.clustering.profiles import MAX_UNFILTERED_VARIABLES, Profiles
from ensemble_cli.clustering.tree import ClusterTree, TreeNode
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.reports.clusters.names import format_row_names
from ensemble_cli.reports.clusters.profile_tables import build_profile_table, format_markers
from ensemble_cli.reports.clusters.profiles_file import PROFILE_COLUMNS, iter_profile_lines
from ensemble_cli.reports.escaping import format_csv
from ensemble_cli.text import format_count

# Of the bytes that the page has left, those for the nodes and their markers. The rest is for their tables.
_NODE_BYTES_FRACTION = 0.6


class TreeSection(NamedTuple):
    """What `tree.html` and `tree.js` show: the clusters, and the children of the largest nodes."""

    description: str
    nodes: list[dict[str, Any]]  # in depth-first order
    leaves: list[int]  # for each row of the map, the index into `nodes` of its leaf or its nearest ancestor
    child_counts: dict[str, int]  # by path, for the nodes whose children are on the page
    n_omitted_splits: int
    csv: str


def build_tree_section(
    tree: ClusterTree,
    profiles: Profiles,
    ids: pd.Series | None,
    map_rows: Ints,
    n_tables: int,
    max_bytes: int,
) -> TreeSection | None:
    """Profile each node's children against each other, or return None if there are no subclusters.

    The page shows the first `n_tables` profiles of a node, and as many nodes as fit in about `max_bytes`.
    The CSV file has all.
    """
    child_counts = Counter(node.parent for node in tree.nodes if node.parent >= 0)
    if not child_counts:
        return None
    entries = {index: _describe_node(tree.nodes[index]) for index in tree.list_children(-1)}
    names = iter(format_row_names(ids, np.concatenate(profiles.leaf_exemplars)))
    exemplar_names = [[next(names) for _ in rows] for rows in profiles.leaf_exemplars]
    csv_parts: dict[int, str] = {}
    shown_splits: list[int] = []
    node_bytes, table_bytes = count_json_bytes(entries), 0
    # A parent is larger than its children, so it comes first.
    for parent in sorted(child_counts, key=lambda index: -tree.nodes[index].size):
        children, child_profiles = tree.list_children(parent), profiles.compute_child_profiles(parent)
        exemplars = [profiles.leaf_exemplars[child] for child in children]
        keys = [
            (tree.nodes[parent].path, tree.nodes[child].path, tree.nodes[child].size) for child in children
        ]
        lines = iter_profile_lines(child_profiles, exemplars, ids, MAX_UNFILTERED_VARIABLES)
        csv_parts[parent] = format_csv([*keys[position], *line] for position, line in lines)
        if node_bytes > _NODE_BYTES_FRACTION * max_bytes and shown_splits:
            continue
        shown_splits.append(parent)
        for position, child in enumerate(children):
            high, low = format_markers(child_profiles[0], position)
            details = {
                "high": high,
                "low": low,
                "exemplars": exemplar_names[child],
                "isSplit": child in child_counts,
            }
            entries[child] = _describe_node(tree.nodes[child]) | details
            node_bytes += count_json_bytes(entries[child])
        if table_bytes <= (1 - _NODE_BYTES_FRACTION) * max_bytes:
            positions = list(range(len(children)))
            tables = [build_profile_table(profile, positions) for profile in child_profiles[:n_tables]]
            table_bytes += count_json_bytes(tables)
            entries[parent]["tables"] = tables

    nodes: list[dict[str, Any]] = []
    page_indices = np.full(len(tree.nodes) + 1, -1)  # the last entry is for the parent -1
    for index, node in enumerate(tree.nodes):
        page_indices[index] = len(nodes) if index in entries else page_indices[node.parent]
        if index in entries:
            nodes.append(entries[index] | {"parent": int(page_indices[node.parent])})
    header = format_csv([["parent", "subcluster", "size", *PROFILE_COLUMNS]])
    return TreeSection(
        description=_describe_tree(tree, child_counts),
        nodes=nodes,
        leaves=page_indices[tree.leaf_indices[map_rows]].tolist(),
        child_counts={tree.nodes[index].path: child_counts[index] for index in shown_splits},
        n_omitted_splits=len(child_counts) - len(shown_splits),
        csv=header + "".join(csv_parts[parent] for parent in sorted(csv_parts)),
    )


def _describe_node(node: TreeNode) -> dict[str, Any]:
    return {
        "path": node.path,
        "size": int(node.size),
        "pValue": None if node.p_value is None else f"{node.p_value:.2g}",
        "stability": None if node.stability is None else round(float(node.stability), 2),
    }


def _describe_tree(tree: ClusterTree, child_counts: Counter[int]) -> str:
    clusters = tree.list_children(-1)
    n_split_clusters = sum(cluster in child_counts for cluster in clusters)
    n_leaves = len(tree.nodes) - len(child_counts)
    return (
        f"{n_split_clusters:,} of {format_count(len(clusters), 'cluster')} "
        f"{'has' if n_split_clusters == 1 else 'have'} subclusters, which gives {n_leaves:,} groups at the "
        "finest level (the leaves of the cluster tree). labels.csv has each row's leaf."
    )


def count_json_bytes(value: Any) -> int:
    """Return the length of `value` as compact JSON."""
    return len(json.dumps(value, separators=(",", ":")))
