"""The table that an estimator keeps, so that `profiles_` and `save` cost nothing until they are used."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_cli.clustering.fit import Clustering, Labelling, cluster_table, label_table
from ensemble_cli.clustering.profiles import Profiles
from ensemble_cli.clustering.settings import AUTO, Settings
from ensemble_cli.errors import InputError, MethodError
from ensemble_cli.estimators.result_tables import PROFILE_DTYPES, read_result_table
from ensemble_cli.io.columns import to_text_array
from ensemble_cli.messages import Front
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.numerics.rows import Rows
from ensemble_cli.numerics.threads import get_thread_count, limit_threads
from ensemble_cli.output_names import check_output_directory, list_cluster_files
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.preprocessing.table_set import add_index_ids, is_table_mapping
from ensemble_cli.reports.clusters.output_directory import write_output_directory
from ensemble_cli.reports.clusters.profiles_file import render_profiles_csv

# A copy of this many values takes about 2% of the time of a fit. A larger table gets checksums instead.
_MAX_COPIED_VALUES = 2_000_000
# The 32-bit words under one checksum. A prime, so that the chunks do not align with rows or columns.
_CHUNK_LENGTH = 1021


class TableModifiedError(InputError, AttributeError):
    """The caller's table has changed. As an AttributeError, it lets a notebook display the estimator."""


class FittedTable:
    """A table with its clustering, safe from changes to the caller's data, whose memory a table may share.

    Parameters
    ----------
    table : FeatureTable
    X : object
        What the caller passed to `fit`. Only its name and its index are kept.
    """

    _complete_clustering: Callable[[], Clustering]

    def __init__(self, table: FeatureTable, X: Any) -> None:
        is_copied = table.features.size <= _MAX_COPIED_VALUES
        self.table = replace(table, features=table.features.copy()) if is_copied else table
        self._checksums = None if is_copied else _compute_checksums(table.features)
        self._input_name = ", ".join(table.encoder.tables) if is_table_mapping(X) else f"<{type(X).__name__}>"
        self._n_threads = get_thread_count()
        self._index = X.index if isinstance(X, pd.DataFrame) else None

    def fit_labels(self, settings: Settings) -> Labelling:
        """Label the table. Return the whole clustering, unless its rest can wait and would take most time."""
        labelling, complete_clustering = label_table(self.table, settings)
        # Without a method's ensemble, whose caches are large.
        self._complete_clustering = partial(complete_clustering, replace(labelling, method_ensemble=None))
        if settings.method != AUTO and settings.k and self._checksums is None:
            return labelling
        return replace(self.clustering, method_ensemble=labelling.method_ensemble)

    @cached_property
    def clustering(self) -> Clustering:
        """The labels with their evidence, tree and model."""
        with limit_threads(self._n_threads):
            return self._complete_clustering()

    @cached_property
    def profiles(self) -> pd.DataFrame:
        """The content of profiles.csv."""
        self._check_unchanged()
        content = render_profiles_csv(Profiles(self.table, self.clustering), self.table.reportable_ids)
        return read_result_table(io.StringIO(content, newline=""), PROFILE_DTYPES)

    def write_directory(self, directory: Path, command: str, front: Front, *, has_report: bool) -> None:
        """Write what `ensemble cluster` does, with `command` in the report and messages for `front`."""
        has_bootstrap = self.clustering.bootstrap is not None
        check_output_directory(
            directory, list_cluster_files(has_bootstrap=has_bootstrap, has_report=has_report)
        )
        self._check_unchanged()
        write_output_directory(
            directory,
            replace(self.table, ids=self._build_ids()),
            self.clustering if self.clustering.settings.k is None else self._clustering_with_selection,
            input_name=self._input_name,
            command=command,
            render_message=front.render,
            has_report=has_report,
        )

    @cached_property
    def _clustering_with_selection(self) -> Clustering:
        """The clustering at a given k, with the test and the other partitions that only the command adds."""
        settings = self.clustering.settings
        clustering = cluster_table(self.table, replace(settings, always_select_k=True))
        if not np.array_equal(clustering.labels, self.clustering.labels):
            raise MethodError(
                f"{settings.method} gave other labels than `labels_` when `save` repeated it with the same "
                "seed, so nothing was written. `labels_` must be unmodified, and the method deterministic."
            )
        return replace(clustering, method_ensemble=None)

    def _build_ids(self) -> pd.DataFrame | None:
        """Return the id columns, followed by a DataFrame's index unless that is the default."""
        name = self._input_name
        ids = add_index_ids({name: self.table.ids}, {name: pd.DataFrame(index=self._index)})[name]
        if ids is None:
            return None
        return pd.DataFrame({key: to_text_array(column) for key, column in ids.items()}, dtype=object)

    def _check_unchanged(self) -> None:
        if self._checksums is not None and not np.array_equal(
            _compute_checksums(self.table.features), self._checksums
        ):
            raise TableModifiedError(
                "X was modified in place after `fit`, which does not copy a table of more than "
                f"{_MAX_COPIED_VALUES:,} values. Read `profiles_` and call `save` before modifying X, "
                "or fit on `X.copy()`."
            )


def _compute_checksums(features: Rows) -> Ints:
    """Sum the bits of each chunk of the memory of `features`. That is five times as fast as a CRC."""
    arrays = (
        [features] if isinstance(features, np.ndarray) else [features.data, features.indices, features.indptr]
    )
    words = (array.ravel(order="K").view(np.uint32) for array in arrays)
    return np.concatenate(
        [np.add.reduceat(each, np.arange(0, len(each), _CHUNK_LENGTH), dtype=np.uint32) for each in words]
    )
