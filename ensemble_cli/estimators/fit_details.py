"""The fitted attributes that wait until they are read, where they cost more than the labels."""

from functools import cached_property
from typing import Any

from ensemble_cli.estimators.fitted_table import FittedTable
from ensemble_cli.estimators.result_tables import drop_inner_nodes
from ensemble_cli.reports.clusters.tree_file import build_tree_table


class FitDetails:
    """The values of those attributes, by name. A pickle holds them instead of the table."""

    def __init__(self, fitted_table: FittedTable) -> None:
        self._fitted_table = fitted_table

    @cached_property
    def values(self) -> dict[str, Any]:
        """The value of each `FitDetail`."""
        clustering = self._fitted_table.clustering
        return {
            "_model": clustering.model,
            "confidence_": clustering.confidence,
            "stability_": clustering.cluster_stability,
            "tree_": build_tree_table(clustering.tree),
            "subclusters_": drop_inner_nodes(clustering.tree.subclusters),
        }

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values}


class FitDetail[Value]:
    """A descriptor that reads from an estimator's `FitDetails`. A loaded estimator's attribute hides it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Value:
        if not hasattr(estimator, "_details"):
            raise AttributeError(f"{self._name} exists only after `fit`.")
        value: Value = estimator._details.values[self._name]
        return value
