"""User-defined metrics."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.plugins.callable_code import create_code, format_reference
from ensemble_cli.experiments.plugins.python_code import UserCode
from ensemble_cli.experiments.store.results import MetricInfo
from ensemble_cli.methods.parameters import get_signature
from ensemble_cli.numerics.arrays import Floats, Labels


@dataclass(frozen=True)
class CustomMetric:
    """A user's `function(truth, labels)`, which also receives `features` if it has that parameter."""

    info: MetricInfo
    code: UserCode
    needs_features: bool

    @classmethod
    def from_source(cls, source: Any, config_directory: Path, *, lower_is_better: bool) -> CustomMetric:
        """Load a function, or a reference to one, and check its signature."""
        code = create_code(source, config_directory)
        with code.load() as function:
            try:
                signature = get_signature(function)
                needs_features = "features" in signature.parameters
                keywords = {"features": None} if needs_features else {}
                signature.bind("truth", "labels", **keywords)
            except TypeError, ValueError:
                raise InputError(
                    "the function must take (truth, labels) or (truth, labels, features)."
                ) from None
        return cls(MetricInfo(format_reference(source), lower_is_better), code, needs_features)

    def compute_score(self, ground_truth: Labels, labels: Labels, features: Floats | None) -> float | None:
        """Call the function on copies of the arrays, on which other scores depend. None is undefined."""
        keywords = {"features": np.array(features)} if self.needs_features else {}
        with self.code.load(seed=0) as function:
            score = function(np.array(ground_truth, np.int64), np.array(labels, np.int64), **keywords)
        if isinstance(score, np.ndarray) and score.ndim == 0:
            score = score.item()
        if not isinstance(score, Real | None):
            raise InputError(f"it must return one number, not {type(score).__name__}.")
        return None if score is None else float(score)
