"""The deep baselines, and the k-means step that they share.

Their networks, and therefore torch, are imported only when one of them runs.
"""

from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge

from ensemble_cli.errors import MethodError
from ensemble_cli.methods.registry import register_method
from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.kmeans import run_kmeans

register_deep_method = partial(register_method, needs_features=True, uses_ensemble=False, requires="torch")

# 0 gives the untrained network, the control that shows what training contributes.
EpochCount = Annotated[int, Ge(0)]


class TrainingResult(NamedTuple):
    """The output of a trained network."""

    representations: Floats  # one row per object
    losses: list[float]  # one per epoch


def get_gpu_name() -> str | None:
    """Return the model of the CUDA GPU that training uses, or None if it uses the CPU."""
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def cluster_representations(training: TrainingResult, k: int, seed: int) -> Labels:
    """Run k-means with ten initializations on the learned representations."""
    if not (np.isfinite(training.losses).all() and np.isfinite(training.representations).all()):
        raise MethodError(
            "training diverged: the loss or the representations are not finite. "
            "Scale the features, or lower the hyperparameter learning_rate."
        )
    return run_kmeans(training.representations, k, seed, n_init=10).labels
