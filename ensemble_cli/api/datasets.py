"""The benchmark datasets as arrays."""

import os
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from ensemble_cli.api.front import build_keyword_front, emit_warnings
from ensemble_cli.datasets import lookup
from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.numerics.arrays import Floats, Ints


class LabelledData(NamedTuple):
    """The features and the ground truth of a dataset."""

    X: Floats
    y: Ints


def load_dataset(
    name: str, *, data_dir: str | PathLike[str] | None = None, offline: bool = False
) -> LabelledData:
    """Load a dataset as an experiment does, in the row order of `Experiment.get_labels`.

    Parameters
    ----------
    name : str
        A name from ``ensemble datasets list``, or of a file in `data_dir`.
    data_dir : str or path-like, optional
        A directory of ``<name>.csv`` files, searched before any other source. By default, the environment
        variable ``ENSEMBLE_DATA_DIR``.
    offline : bool, default False
        Never download the dataset.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The unscaled features.
    y : ndarray of shape (n_samples,)
        The ground truth, numbered from 0 in order of first occurrence.

    Raises
    ------
    InputError
        If the name is unknown, or the dataset is unavailable.

    Warns
    -----
    UserWarning
        For each column that was excluded, encoded or imputed.

    Examples
    --------
    >>> from ensemble_cli import load_dataset
    >>> X, y = load_dataset("iris")
    >>> X.shape, int(y.max()) + 1
    ((150, 4), 3)
    """
    front = build_keyword_front(["name", "data_dir", "offline"])
    with translate_errors(front):
        if not isinstance(name, str):
            raise InputError.from_invalid_value("name", name, "a string")
        path = data_dir or os.environ.get("ENSEMBLE_DATA_DIR")
        if path and not Path(path).is_dir():
            raise InputError.from_invalid_value("data_dir", path, "a directory")
        dataset = lookup.load_dataset(name, data_dir=Path(path) if path else None, offline=offline)
    emit_warnings(dataset.notes, front)
    return LabelledData(dataset.features, dataset.ground_truth)
