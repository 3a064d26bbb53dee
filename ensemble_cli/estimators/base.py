"""Fitting, prediction and saving, which all the estimators share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ensemble_cli.api import build_keyword_front, emit_warnings
from ensemble_cli.clustering.fit import Labelling
from ensemble_cli.clustering.messages import build_notes, build_warnings
from ensemble_cli.clustering.model import Model
from ensemble_cli.clustering.model_format_1 import Format1Model
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.clustering.verdict import Verdict
from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.estimators.fit_details import FitDetail, FitDetails
from ensemble_cli.estimators.fitted_table import FittedTable, TableModifiedError
from ensemble_cli.estimators.result_tables import drop_inner_nodes
from ensemble_cli.io.formats.in_memory import fill_masked_cells, is_anndata, to_pandas_if_frame
from ensemble_cli.messages import Front, MessageLike
from ensemble_cli.methods.registry import get_method
from ensemble_cli.multiview import DEFAULT_RESAMPLES
from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.threads import limit_threads, resolve_n_jobs
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.multi_table import convert_tables
from ensemble_cli.preprocessing.multi_table_rows import convert_new_tables
from ensemble_cli.preprocessing.new_rows import NewRows
from ensemble_cli.preprocessing.schema_inference import describe_excluded_columns
from ensemble_cli.preprocessing.table import FeatureTable, pop_column_options
from ensemble_cli.preprocessing.table_set import is_table_mapping
from ensemble_cli.preprocessing.type_options import Column
from ensemble_cli.reports.clusters.bootstrap_files import build_bootstrap_tables
from ensemble_cli.seeds import RandomState, resolve_seed

Columns = Sequence[Column] | None
MissingValues = str | float | Sequence[str | float] | Mapping[Any, Any] | None
OrdinalColumns = Sequence[Column] | Mapping[Any, Any] | None
FeatureTypes = str | Sequence[str] | Mapping[Any, str] | None

# A pickle omits the profiles of a partition with a smaller cluster, whose means would reveal its rows.
_MIN_PICKLED_CLUSTER_SIZE = 5
_DETAIL_NAMES = ("_model", "confidence_", "stability_", "tree_", "subclusters_")
# What a loaded estimator has as None, unless its directory has the file.
_OPTIONAL_ATTRIBUTES = (
    *("labels_", "memberships_", "confidence_", "levels_", "notes_", "structure_found_", "p_value_"),
    *("stability_", "tree_", "subclusters_", "bootstrap_", "evidence_", "row_ids_"),
    *("_verdict", "_profiles", "_fitted_table"),
)


class _InputTypeError(InputError, TypeError):
    """Input of a wrong type, for which scikit-learn's conventions require a TypeError."""


@contextmanager
def _convert_validation_errors() -> Iterator[None]:
    """Raise the errors of scikit-learn's input validation as InputError, with the same message."""
    try:
        yield
    except TypeError as error:
        raise _InputTypeError(str(error)) from error
    except (ValueError, OverflowError) as error:
        raise InputError(str(error)) from error


def _get_row_index(X: Any, ids: pd.DataFrame | None) -> pd.Index | None:
    """Return the index of a DataFrame or an AnnData, or the ids by which a dict of tables was joined."""
    if is_anndata(X):
        return pd.Index(X.obs_names)
    if is_table_mapping(X) and ids is not None:
        return pd.Index(ids.iloc[:, 0].infer_objects())
    return X.index if isinstance(X, pd.DataFrame) else None


def _describe_exclusions(X: Any, table: FeatureTable) -> list[MessageLike]:
    """Describe the automatically excluded columns, except an AnnData's `obs`, which is never features."""
    tables = X.values() if is_table_mapping(X) else [X]
    index_names = {each.obs_names.name or "obs_names" for each in tables if is_anndata(each)}
    return describe_excluded_columns(
        {
            name: column_type
            for name, column_type in table.excluded_columns.items()
            if column_type is not ColumnType.ANNOTATION and name not in index_names
        }
    )


class BaseClusterer(ClusterMixin, BaseEstimator):
    """Fitting and prediction for all the estimators. A subclass supplies the parameters."""

    n_clusters: int | None
    method: str
    max_depth: int
    ensemble_size: int
    scaling: str
    ignore: Columns
    feature: Columns
    categorical: Columns
    describe: Columns
    missing_values: MissingValues
    detect_missing_codes: bool
    ordinal: OrdinalColumns
    feature_types: FeatureTypes
    random_state: RandomState
    n_jobs: int | None
    k_range: tuple[int, int] | None = None
    n_resamples: int = DEFAULT_RESAMPLES
    n_bootstrap: int = 0
    _details: FitDetails
    _verdict: Verdict | str | None
    _fitted_table: FittedTable | None  # None after unpickling or loading
    _profiles: pd.DataFrame | None  # replaces those of `_fitted_table` then

    _model: FitDetail[Model | Format1Model] = FitDetail()
    confidence_: FitDetail[Floats] = FitDetail()
    stability_: FitDetail[Floats | None] = FitDetail()
    tree_: FitDetail[pd.DataFrame] = FitDetail()
    subclusters_: FitDetail[pd.Categorical] = FitDetail()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Replace the fitted table by its profiles, so that a pickle holds none of its rows."""
        state = dict(super().__getstate__())
        if "_fitted_table" not in state:
            return state
        try:
            profiles = self.profiles_
        except TableModifiedError:
            profiles = None
        if profiles is not None:
            min_sizes = profiles.groupby("k")["size"].transform("min")
            profiles = profiles[min_sizes >= _MIN_PICKLED_CLUSTER_SIZE].reset_index(drop=True)
        return state | {"_fitted_table": None, "_profiles": profiles}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or AnnData of shape (n_samples, n_features), or a dict
            An array or sparse matrix must hold numbers, with NaN or a mask for missing values. A data frame
            of pandas, polars or Arrow may also hold text, dates, ids and vectors, which are treated as in a
            file; `notes_` says how. An AnnData is treated as its .h5ad file: `X` is clustered, and the column
            parameters can name columns of `obs`. A dict has several tables for the same rows, by name. Their
            rows are matched by id columns or by their index, and otherwise by position.
        y : ignored
            Present for consistency with scikit-learn.

        Returns
        -------
        self : object
            The fitted estimator.

        Raises
        ------
        InputError
            If a parameter or `X` is invalid, or the method cannot give a result for this input.

        Warns
        -----
        UserWarning
            For columns that were excluded automatically, and for each caveat on the result.

        Examples
        --------
        >>> from ensemble_cli import ConsensusClustering
        >>> ConsensusClustering(2).fit([[0.1], [9.5], [0.3], [9.7]]).labels_.tolist()
        [0, 1, 0, 1]
        """
        front = self._build_front()
        with translate_errors(front), limit_threads(resolve_n_jobs(self.n_jobs)):
            settings = self._build_settings()
            params = self.get_params(deep=False)
            table = convert_tables(self._validate_input(X, reset=True), *pop_column_options(dict(params)))
            fitted_table = FittedTable(table, X)
            clustering = fitted_table.fit_labels(settings)
        emit_warnings([*_describe_exclusions(X, table), *build_warnings(clustering, table)], front)

        k_selection = clustering.k_selection
        self.labels_ = clustering.labels
        self.n_clusters_ = clustering.k
        self.memberships_ = clustering.memberships
        self.levels_ = clustering.partitions
        self.notes_ = [front.render(note) for note in build_notes(clustering, table)]
        self.structure_found_ = k_selection.structure_found if k_selection else None
        self.p_value_ = clustering.p_value
        self.bootstrap_ = build_bootstrap_tables(table, clustering) or None
        self._verdict = Verdict.from_clustering(fitted_table.clustering) if k_selection else None
        self.evidence_ = pd.DataFrame(k_selection.to_records()) if k_selection else None
        self.row_ids_ = _get_row_index(X, table.ids) if is_table_mapping(X) else None
        if is_table_mapping(X):
            self.n_features_in_ = sum(len(each.columns) for each in table.encoder.tables.values())
            self.__dict__.pop("feature_names_in_", None)
        elif is_anndata(X):
            self.n_features_in_ = X.n_vars
            self.__dict__.pop("feature_names_in_", None)
        for name in _DETAIL_NAMES:  # those of a loaded estimator would hide the new ones
            self.__dict__.pop(name, None)
        self._details, self._is_loaded = FitDetails(fitted_table), False
        self._fitted_table, self._fitted_params, self._profiles = fitted_table, params, None
        self._store_method_state(clustering)
        return self

    @property
    def verdict_(self) -> str | None:
        """The result in a sentence or two, or None if `n_clusters` is given.

        It is computed when it is first read or pickled, because that can repeat the analysis on a subsample.
        """
        check_is_fitted(self, "labels_")
        with limit_threads(resolve_n_jobs(self.n_jobs)):
            return None if self._verdict is None else str(self._verdict)

    @property
    def profiles_(self) -> pd.DataFrame | None:
        """The content of ``profiles.csv``: the means of each cluster of each partition, and its exemplars.

        It is computed when it is first read or pickled. Until then, and until any `save`, `X` must not be
        modified in place if it has more than two million values; that raises an InputError here.

        Examples
        --------
        >>> from ensemble_cli import ConsensusClustering
        >>> model = ConsensusClustering(2).fit([[0.1], [9.5], [0.3], [9.7]])
        >>> model.profiles_.query("role == 'feature'")[["cluster", "column", "mean"]].to_numpy().tolist()
        [[0, 'x0', 0.2], [1, 'x0', 9.6]]
        """
        check_is_fitted(self, "labels_")
        with limit_threads(resolve_n_jobs(self.n_jobs)):
            return self._profiles if self._fitted_table is None else self._fitted_table.profiles

    def save(self, output_directory: str | os.PathLike[str], *, report: bool = True) -> None:
        """Write the files of ``ensemble cluster``, which `load_model` and ``ensemble predict`` open.

        If `n_clusters` is given, this also runs the selection of k and its test, as the command does.

        Parameters
        ----------
        output_directory : str or path-like
            It is created if necessary. Earlier results in it are replaced, unless they have been edited.
        report : bool, default True
            Whether to write ``report.html`` and the CSV files of its figures.

        Raises
        ------
        InputError
            If a file may not be replaced; if `X` has more than two million values and was modified in place
            since `fit`; or if the estimator was loaded or unpickled, and so lacks the table.

        Examples
        --------
        >>> from pathlib import Path
        >>> from ensemble_cli import ConsensusClustering
        >>> ConsensusClustering(2).fit([[0.1], [9.5], [0.3], [9.7]]).save("clusters", report=False)
        >>> sorted(path.name for path in Path("clusters").glob("*.csv"))
        ['labels.csv', 'levels.csv', 'profiles.csv', 'tree.csv']
        """
        check_is_fitted(self, "labels_")
        if self._fitted_table is None:
            raise InputError(
                "`save` needs the fitted table, which a loaded, unpickled or copied estimator does not hold. "
                "Call `save` on the estimator that ran `fit`, or copy the directory that it wrote."
            )
        front, command = self._build_front(), f"{type(self)(**self._fitted_params)!r}.fit(X)"
        with translate_errors(front), limit_threads(resolve_n_jobs(self.n_jobs)):
            self._fitted_table.write_directory(Path(output_directory), command, front, has_report=report)

    def predict(self, X: Any, *, n_clusters: int | None = None) -> Labels:
        """Assign rows to the fitted clusters, by a distance-weighted vote of their nearest prototypes.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or AnnData of shape (n_samples, n_features), or a dict
            The rows, in the form that `fit` got. The columns of a DataFrame are matched by name.
        n_clusters : int, optional
            The k of another partition in `levels_`. Only the method "auto" stores others than the result.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The cluster of each row, or -1 if it has no observed value. A training row keeps its label.

        Examples
        --------
        >>> from ensemble_cli import ConsensusClustering
        >>> model = ConsensusClustering(2).fit([[0.1], [9.5], [0.3], [9.7]])
        >>> model.predict([[9.0], [1.0]]).tolist()
        [1, 0]
        """
        with self._convert_new_rows(X) as rows:
            return self._model.predict(rows, n_clusters).labels

    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability that the analysis would put each row in each cluster.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or AnnData of shape (n_samples, n_features), or a dict
            The rows, as in `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_clusters)
            The vote of each row's nearest prototypes. It sums to 1 and is highest for the label of `predict`,
            but is all 0 for a row without an observed value. A row far from all clusters can still have a
            high probability: `assign` detects those.

        Examples
        --------
        >>> from ensemble_cli import ConsensusClustering
        >>> model = ConsensusClustering(2).fit([[0.1], [9.5], [0.3], [9.7]])
        >>> model.predict_proba([[9.0], [1.0]]).round(1).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
        """
        with self._convert_new_rows(X) as rows:
            return self._model.predict_probabilities(rows)

    def assign(self, X: Any, *, n_clusters: int | None = None) -> pd.DataFrame:
        """Label rows with confidence and novelty detection, as ``ensemble predict`` does.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or AnnData of shape (n_samples, n_features), or a dict
            The rows, in the form that `fit` got. The columns of a DataFrame are matched by name.
        n_clusters : int, optional
            The k of another partition in `levels_`. Only the method "auto" stores others than the result.

        Returns
        -------
        assignments : pandas.DataFrame
            One row for each of `X`, with its index if it has one, or the ids of a dict of tables. The columns
            are ``cluster``; ``confidence``, from 0 to 1; ``unusual``, which is True for a row that is far
            from all training rows, has a value far outside their range, has an unseen category, or has no
            observed value; and ``subcluster``, as in `subclusters_`.

        Examples
        --------
        >>> from ensemble_cli import ConsensusClustering
        >>> model = ConsensusClustering(2).fit([[0.1], [9.5], [0.3], [9.7]])
        >>> model.assign([[0.2], [50.0]])[["cluster", "unusual"]]
           cluster  unusual
        0        0    False
        1        1     True
        """
        with self._convert_new_rows(X) as rows:
            prediction = self._model.predict(rows, n_clusters)
        columns = {
            "cluster": prediction.labels,
            "confidence": prediction.confidence,
            "unusual": prediction.is_novelty,
            "subcluster": drop_inner_nodes(prediction.subclusters),
        }
        return pd.DataFrame(columns, index=_get_row_index(X, rows.ids))

    def _restore_state(self, model: Model | Format1Model, attributes: Mapping[str, Any]) -> None:
        """Become a fitted estimator with `model`, and with the `attributes` that were saved beside it."""
        self.__dict__["_model"], self._is_loaded, self.n_clusters_ = model, True, model.offered_ks[0]
        self.n_features_in_ = len(model.encoder.columns)
        if model.encoder.has_header and not model.encoder.tables:
            self.feature_names_in_ = np.array(model.encoder.columns, object)
        self.__dict__.update(dict.fromkeys(_OPTIONAL_ATTRIBUTES), **attributes)

    def _store_method_state(self, clustering: Labelling) -> None:
        """Set the fitted attributes that only a subclass has."""

    def _get_method_params(self) -> Mapping[str, Any] | None:
        return {name: getattr(self, name) for name in get_method(self.method).parameters}

    def _build_front(self) -> Front:
        return build_keyword_front(self.get_params(deep=False))

    def _build_settings(self) -> Settings:
        if not isinstance(self.method, str):
            raise InputError.from_invalid_value("method", self.method, "the name of a method")
        params = self._get_method_params()
        if not isinstance(params, Mapping | None):
            raise InputError.from_invalid_value("method_params", params, "a mapping of names to values")
        return Settings(
            k=self.n_clusters,
            method=self.method,
            params=params,
            seed=resolve_seed(self.random_state),
            scaling=self.scaling,
            k_range=self.k_range,
            resamples=self.n_resamples,
            ensemble_size=self.ensemble_size,
            n_bootstrap=self.n_bootstrap,
            max_depth=self.max_depth,
        )

    @contextmanager
    def _convert_new_rows(self, X: Any) -> Iterator[NewRows]:
        """Yield the encoded rows, to a block that has this estimator's threads and parameter names."""
        check_is_fitted(self, "labels_")
        with translate_errors(self._build_front()), limit_threads(resolve_n_jobs(self.n_jobs)):
            yield convert_new_tables(self._validate_input(X, reset=False), self._model.encoder)

    def _validate_input(self, X: Any, *, reset: bool) -> Any:
        """Apply scikit-learn's checks to an array. A data frame becomes pandas', for the table encoder."""
        if is_table_mapping(X) or is_anndata(X) or (not reset and self._model.encoder.tables):
            return X
        X = fill_masked_cells(to_pandas_if_frame(X))  # scikit-learn would ignore the mask
        with _convert_validation_errors():
            if isinstance(X, pd.DataFrame):
                return validate_data(self, X, skip_check_array=True) if reset else X
            # As in a file, the ids and the ground truth of a loaded model's table may be absent.
            is_width_fixed = reset or not self._is_loaded
            validate = partial(validate_data, self, reset=reset) if is_width_fixed else check_array
            if not reset and self._model.encoder.has_typed_columns:
                return validate(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
            return validate(
                X,
                accept_sparse="csr",
                dtype=[np.float64, np.float32],
                ensure_all_finite="allow-nan",
                ensure_min_samples=2 if reset else 1,
            )
