"""The output directory of `ensemble cluster` or of `save`, as a fitted estimator."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.clustering import model_file
from ensemble_cli.errors import InputError
from ensemble_cli.estimators.consensus_clustering import ConsensusClustering
from ensemble_cli.estimators.result_tables import PROFILE_DTYPES, drop_inner_nodes, read_result_table
from ensemble_cli.io.raw_table import prefix_errors_with_path
from ensemble_cli.output_names import (
    BOOTSTRAP_FILES,
    LABELS_FILE,
    LEVELS_FILE,
    MODEL_FILE,
    PROFILES_FILE,
    SUMMARY_FILE,
    TREE_FILE,
)
from ensemble_cli.reports.clusters.tree_file import TREE_DTYPES
from ensemble_cli.transaction import recover_directory

# The keywords of `ConsensusClustering` by key of summary.json. That of release 0.2.0 lacks some.
_KEYWORDS_BY_SUMMARY_KEY = {
    "method": "method",
    "parameters": "method_params",
    "k_range": "k_range",
    "max_depth": "max_depth",
    "resamples": "n_resamples",
    "scaling": "scaling",
    "seed": "random_state",
}

type _Attributes = dict[str, Any]


def load_model(directory: str | os.PathLike[str]) -> ConsensusClustering:
    """Open the output of ``ensemble cluster``, or of an estimator's `save`, as a fitted estimator.

    Parameters
    ----------
    directory : str or path-like
        The output directory, of this or an earlier release, or a model file. Nothing is unpickled.

    Returns
    -------
    model : ConsensusClustering
        It predicts as ``ensemble predict`` does, whichever method was fitted. A fitted attribute is None if
        the directory lacks its file, and is as rounded as in that file. `row_ids_` has the first id column,
        as text. The parameters are those in ``summary.json``, which has no column options.

    Raises
    ------
    InputError
        If there is no model, or a file is damaged.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ensemble_cli import ConsensusClustering, load_model
    >>> wines = load_wine(as_frame=True).data
    >>> ConsensusClustering().fit(wines).save("wine_clusters", report=False)
    >>> model = load_model("wine_clusters")
    >>> model.n_clusters_, model.predict(wines[:3]).tolist()
    (3, [0, 0, 0])
    """
    location = Path(directory)
    model_path = location if location.is_file() else location / MODEL_FILE
    recover_directory(model_path.parent)
    if not model_path.is_file():
        raise InputError(
            f"{model_path} does not exist. Give the output directory of `ensemble cluster` or of `save`.",
            parameter="directory",
            value=directory,
        )
    model = model_file.load_model(model_path)
    attributes = _read_file(location / SUMMARY_FILE, _read_summary)
    attributes |= _read_file(location / TREE_FILE, _read_tree)
    attributes |= _read_file(location / LABELS_FILE, _read_labels, attributes.get("tree_"))
    if (ks := attributes.pop("ks", None)) is not None:
        attributes |= _read_file(location / LEVELS_FILE, _read_levels, ks)
    attributes |= _read_file(location / PROFILES_FILE, _read_profiles)
    bootstrap_tables: dict[str, pd.DataFrame] = {}
    for key, name in BOOTSTRAP_FILES.items():
        bootstrap_tables |= _read_file(location / name, _read_bootstrap_table, key)
    estimator = ConsensusClustering()
    estimator._restore_state(model, attributes | {"bootstrap_": bootstrap_tables or None})
    return estimator


def _read_file(path: Path, read_attributes: Callable[..., _Attributes], *args: Any) -> _Attributes:
    """Return `read_attributes(path, *args)`, or no attributes if there is no such file."""
    if not path.is_file():
        return {}
    with prefix_errors_with_path(path):
        try:
            return read_attributes(path, *args)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"the file is damaged or was edited ({type(error).__name__}: {error}). Restore or remove it, "
                f"or load {MODEL_FILE} alone."
            ) from error


def _read_summary(path: Path) -> _Attributes:
    summary = json.loads(path.read_bytes())
    parameters = {
        keyword: tuple(value) if isinstance(value, list) else value
        for key, keyword in _KEYWORDS_BY_SUMMARY_KEY.items()
        if (value := summary.get(key)) not in (None, {})
    }
    stability = [cluster["stability"] for cluster in summary["clusters"]]
    return parameters | {
        "n_clusters": summary["k"] if summary["k_given"] else None,
        "n_bootstrap": summary["bootstrap"]["resamples"] if summary.get("bootstrap") else 0,
        "n_clusters_": summary["k"],
        "structure_found_": summary["structure_found"],
        "p_value_": summary.get("p_value"),
        "stability_": None if None in stability else np.array(stability, float),
        "evidence_": pd.DataFrame(summary["evidence"]) if summary["evidence"] else None,
        "notes_": summary["notes"],
        "_verdict": summary["verdict"],
        "ks": summary["levels"],  # no attribute: it names the columns of levels.csv
    }


def _read_tree(path: Path) -> _Attributes:
    return {"tree_": read_result_table(path, TREE_DTYPES)[list(TREE_DTYPES)]}


def _read_labels(path: Path, tree: pd.DataFrame | None) -> _Attributes:
    names = pd.read_csv(path, nrows=0).columns.tolist()
    id_names = names[: names.index("cluster")]
    table = read_result_table(path, {"subcluster": "category"} | dict.fromkeys(id_names, "str"))
    results = table.iloc[:, len(id_names) :]  # in release 0.2.0, an id column may be named "subcluster"
    memberships = results.filter(regex="^membership_")
    subclusters = results["subcluster"].array if "subcluster" in results else None
    if isinstance(subclusters, pd.Categorical) and tree is not None:
        subclusters = drop_inner_nodes(subclusters.set_categories(tree["node"]))
    return {
        "labels_": results["cluster"].astype(np.int32).to_numpy(copy=True),
        "confidence_": results["confidence"].to_numpy(float, copy=True),
        "memberships_": None if memberships.empty else memberships.to_numpy(float, copy=True),
        "subclusters_": subclusters,
        "row_ids_": pd.Index(table.iloc[:, 0].fillna("")) if id_names else None,
    }


def _read_levels(path: Path, ks: list[int]) -> _Attributes:
    table = pd.read_csv(path, usecols=[f"k{k}" for k in ks], dtype=np.int32)
    return {"levels_": {k: table[f"k{k}"].to_numpy(copy=True) for k in ks}}


def _read_profiles(path: Path) -> _Attributes:
    return {"_profiles": read_result_table(path, PROFILE_DTYPES).astype({"k": int, "size": int})}


def _read_bootstrap_table(path: Path, key: str) -> _Attributes:
    return {key: read_result_table(path, {"id": "str"}).fillna({"id": ""})}
