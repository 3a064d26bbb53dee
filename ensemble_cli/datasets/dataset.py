"""A benchmark dataset: numeric features with their ground truth."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble_cli.errors import InputError
from ensemble_cli.messages import MessageLike


class DatasetUnavailableError(InputError):
    """The dataset has no local copy and could not be downloaded."""


@dataclass(eq=False)
class Dataset:
    """Features and ground truth, in a canonical representation so that equal data has an equal checksum.

    Attributes
    ----------
    name : str
    features : ndarray of shape (n_rows, n_features)
        C-contiguous little-endian float64, without negative zeros.
    ground_truth : ndarray of shape (n_rows,)
        Numbered in order of first occurrence, so that the names of the classes do not affect the checksum.
    notes : list of str or Message
        What the reader skipped, imputed or excluded. The consumer renders them with its front.
    ids : pandas.DataFrame or None
        The file's id columns, as strings.
    """

    name: str
    features: np.ndarray
    ground_truth: np.ndarray
    notes: list[MessageLike] = field(default_factory=list)
    ids: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        self.features = np.ascontiguousarray(self.features + 0.0, "<f8")  # -0.0 + 0.0 is 0.0
        self.ground_truth = pd.factorize(self.ground_truth)[0].astype("<i8")

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 digest of the shape, the features and the ground truth."""
        digest = hashlib.sha256(repr(self.features.shape).encode())
        digest.update(self.features.data)
        digest.update(self.ground_truth.data)
        return digest.hexdigest()
