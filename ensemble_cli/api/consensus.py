"""The consensus of given base clusterings."""

from typing import Any

import pandas as pd

from ensemble_cli.api.front import build_keyword_front, emit_warnings
from ensemble_cli.clustering.combine import FeatureSource, combine_ensemble, combine_labelings
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.messages import MessageLike, Parameter
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.numerics.threads import limit_threads, resolve_n_jobs
from ensemble_cli.seeds import RandomState, resolve_seed


def consensus(
    labelings: Any,
    k: int | None = None,
    method: str = "spectral",
    random_state: RandomState = 0,
    *,
    data: Any = None,
    scaling: str = "zscore",
    noise_label: str | float | None = None,
    n_jobs: int | None = None,
    **params: Any,
) -> Labels:
    """Combine base clusterings by a consensus function, as ``ensemble consensus`` does.

    Parameters
    ----------
    labelings : array-like or data frame of shape (n_samples, n_labelings), or Ensemble
        One base clustering per column. Any value is a label, and None or NaN is a missing label.
        The columns of a DataFrame are treated as in a file, so an id column is detected and excluded.
        The result of `generate_ensemble` brings its features and its fuzzy memberships.
    k : int, optional
        The number of clusters. By default, the k whose consensus has the highest mean adjusted Rand index
        with the labelings.
    method : str, default "spectral"
        The consensus function. ``ensemble methods`` lists the choices.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        The seed, or a source of one. None gives a fresh seed.
    data : array-like, sparse matrix or DataFrame of shape (n_samples, n_features), optional
        The features, for the methods that need them, such as "frec". An array must hold finite numbers.
        A DataFrame is treated as a file is, and its rows are matched to the labelings by a shared id column
        if there is one.
    scaling : {"zscore", "minmax", "none"}, default "zscore"
        The scaling of the numeric features of `data`.
    noise_label : str or number, optional
        A label that marks noise and so is a missing label, such as the 0 of R's dbscan. scikit-learn's -1
        is recognized without it.
    n_jobs : int, optional
        The number of threads. None and -1 use all cores, -2 all but one, and so on.
    **params
        The hyperparameters of `method`.

    Returns
    -------
    labels : ndarray of shape (n_samples,)
        The consensus labels, numbered from 0 in order of first occurrence. A row that no labeling labels
        gets -1.

    Raises
    ------
    InputError
        If an argument is invalid, or the method cannot give a result for this input.

    Warns
    -----
    UserWarning
        For each excluded column, a doubtful `noise_label`, and each flag of the method, such as fewer
        clusters than `k`.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> consensus([["a", 1], ["a", 1], ["b", None], ["b", 2]], k=2).tolist()
    [0, 0, 1, 1]
    """
    from ensemble_cli.io.formats.in_memory import convert_frame_with_vectors
    from ensemble_cli.preprocessing.labelings import convert_labelings
    from ensemble_cli.preprocessing.schema_inference import describe_excluded_columns
    from ensemble_cli.preprocessing.table import ColumnRoles, convert_table
    from ensemble_cli.preprocessing.type_options import WITHOUT_CODE_DETECTION

    front = build_keyword_front(
        ["labelings", "k", "method", "random_state", "data", "scaling", "noise_label", "n_jobs"]
    )
    with translate_errors(front), limit_threads(resolve_n_jobs(n_jobs)):
        seed = resolve_seed(random_state)
        notes: list[MessageLike] = []
        if isinstance(labelings, Ensemble):
            _reject_with_ensemble(data=data, noise_label=noise_label)
            result = combine_ensemble(labelings, k, get_method(method), seed, params).result
        else:
            converted = convert_labelings(labelings, noise_label)
            notes += [*describe_excluded_columns(converted.excluded_columns), *converted.noise_advice]
            source = None
            if data is not None:
                data = convert_frame_with_vectors(data)
                table = convert_table(
                    data,
                    ColumnRoles(ids=_find_shared_id_columns(converted.ids, data)),
                    WITHOUT_CODE_DETECTION,
                )
                notes += describe_excluded_columns(table.excluded_columns)
                source = FeatureSource(table, scaling)
            result = combine_labelings(
                converted, k, get_method(method), seed, params, feature_source=source
            ).result
    emit_warnings([*notes, *result.flags.values()], front)
    return result.labels


def _reject_with_ensemble(**arguments: Any) -> None:
    """Raise an InputError if one of `arguments`, which describe raw labelings, is given."""
    for name, value in arguments.items():
        if value is not None:
            message = (
                t"{Parameter(name)} does not apply to an Ensemble. Remove it, or pass `ensemble.labels`."
            )
            raise InputError(message, parameter=name, value=value)


def _find_shared_id_columns(labeling_ids: pd.DataFrame | None, data: Any) -> list[str]:
    """Return the columns of `data` that have the name of an id column of the labelings."""
    from ensemble_cli.preprocessing.alignment import normalize_id_name

    if labeling_ids is None or not isinstance(data, pd.DataFrame):
        return []
    id_names = {normalize_id_name(name) for name in labeling_ids}
    return [name for name in data if isinstance(name, str) and normalize_id_name(name) in id_names]
