"""The user's settings for clustering a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ensemble_cli.clustering.bootstrap import (
    MAX_BOOTSTRAP_RESAMPLES,
)
from ensemble_cli.methods.registry import get_method
from ensemble_cli.multiview import (
    DEFAULT_MAX_DEPTH,
    DEFAULT_RESAMPLES,
    validate_k_range,
    validate_resamples,
)
from ensemble_cli.preprocessing.scaling import SCALINGS
from ensemble_cli.validation import validate_choice, validate_integer

# The name of the default method, and of the scaling that it selects from the data.
AUTO = "auto"
# The base clusterings for a method that has no generator of its own.
DEFAULT_ENSEMBLE_SIZE = 20
# Bounds the run time and the memory for the base clusterings.
MAX_ENSEMBLE_SIZE = 10_000
# The largest subsample of the default method has eight rows for each of this many clusters.
MAX_CLUSTERS = 1000
# Bounds the length of a subcluster's path.
MAX_DEPTH = 20


@dataclass(frozen=True)
class Settings:
    """The user's settings for `cluster_table`."""

    k: int | None = None
    method: str = AUTO
    params: Mapping[str, Any] | None = None  # the method's hyperparameters
    seed: int = 0
    scaling: str = AUTO
    k_range: tuple[int, int] | None = None
    resamples: int = DEFAULT_RESAMPLES
    ensemble_size: int = DEFAULT_ENSEMBLE_SIZE
    always_select_k: bool = False  # whether to select k for comparison even if it is given
    n_bootstrap: int = 0  # the resamples on which the whole analysis is repeated
    max_depth: int = DEFAULT_MAX_DEPTH  # of the cluster tree; with 1 there are no subclusters

    @property
    def can_read_batches(self) -> bool:
        """Whether the table may stay on disk. Other methods and scalings need all its rows at once."""
        return self.method == self.scaling == AUTO

    def validate(self) -> Settings:
        """Return the settings with all defaults resolved, or raise an InputError.

        For any method but `auto`, the scaling "auto" means z-scores.
        """
        method = get_method(self.method)
        method.check_installed()
        scaling = validate_choice("scaling", self.scaling, [AUTO, *SCALINGS])
        return replace(
            self,
            k=None if self.k is None else validate_integer("k", self.k, 1, MAX_CLUSTERS),
            params=method.validate_parameters(self.params),
            scaling="zscore" if scaling == AUTO and self.method != AUTO else scaling,
            k_range=validate_k_range(self.k_range),
            resamples=validate_resamples(self.resamples),
            ensemble_size=validate_integer("ensemble_size", self.ensemble_size, 1, MAX_ENSEMBLE_SIZE),
            n_bootstrap=validate_integer("bootstrap", self.n_bootstrap, 0, MAX_BOOTSTRAP_RESAMPLES),
            max_depth=validate_integer("max_depth", self.max_depth, 1, MAX_DEPTH),
        )
