"""A scikit-learn clusterer as a method or as a generator of base clusterings."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generators import BaseClustering
from ensemble_cli.errors import InputError, MethodError
from ensemble_cli.methods.parameters import get_signature
from ensemble_cli.methods.result import ConsensusResult, validate_result
from ensemble_cli.text import format_count, suggest_choice

# scikit-learn's convention, as in DBSCAN.
NOISE_LABEL = -1


@dataclass(frozen=True)
class Clusterer:
    """A class with `fit_predict` or an instance of one, and the parameters that a config gives."""

    estimator: Any
    parameters: dict[str, Any]

    @property
    def estimator_class(self) -> Any:
        """The class, of an instance too."""
        is_instance = not inspect.isclass(self.estimator) and hasattr(self.estimator, "get_params")
        return type(self.estimator) if is_instance else self.estimator

    @property
    def _class_name(self) -> str:
        """The name of the class, for messages."""
        return getattr(self.estimator_class, "__name__", type(self.estimator).__name__)

    def validate_parameter_names(self) -> None:
        """Raise an InputError unless the class is a clusterer that has all the parameters."""
        if not (inspect.isclass(self.estimator_class) and hasattr(self.estimator_class, "fit_predict")):
            raise InputError(
                f"{self._class_name} is not a clusterer: a class with `fit_predict`, "
                "or an instance that also has `get_params`."
            )
        declared = get_signature(self.estimator_class).parameters
        problems = [
            f"{self._class_name} has no parameter {name!r}. {suggest_choice(name, declared)}"
            for name in self.parameters
            if name not in declared
        ]
        if problems:
            raise InputError("\n".join(problems))

    def validate_parameters(self) -> None:
        """Raise an InputError unless an estimator can be constructed with the parameters."""
        self.validate_parameter_names()
        try:
            estimator = self._build_estimator(k=2, seed=0)
            if hasattr(estimator, "_parameter_constraints"):  # scikit-learn would validate only in `fit`
                estimator._validate_params()
        except Exception as error:
            raise InputError(f"{self._class_name}: {error}") from error

    def cluster_features(self, features: Features, k: int, seed: int) -> ConsensusResult:
        """Run the clusterer as a method. Its noise is scored as one cluster, and flagged."""
        labels = self._fit_predict(features, k, seed)
        if n_noise := int((labels == NOISE_LABEL).sum()):
            message = f"left {format_count(n_noise, 'row')} as noise, scored as one cluster."
            return ConsensusResult(labels, flags={"noise": message})
        return ConsensusResult(labels)

    def generate_base_clustering(self, features: Features, k: int, seed: int) -> BaseClustering:
        """Run the clusterer as a generator. Noise rows have nothing in common, so each is a singleton."""
        raw_labels = self._fit_predict(features, k, seed)
        labels = validate_result(self._class_name, raw_labels, len(features)).labels.copy()
        is_noise = raw_labels.ravel() == NOISE_LABEL
        labels[is_noise] = labels.max() + 1 + np.arange(is_noise.sum())
        return BaseClustering(labels)

    def _fit_predict(self, features: Features, k: int, seed: int) -> np.ndarray:
        """Return the estimator's labels for a copy of the features."""
        labels = self._build_estimator(k, seed).fit_predict(features.values.copy())
        if labels is None:
            raise MethodError(f"{self._class_name}.fit_predict returned None.")
        return np.asarray(labels)

    def _build_estimator(self, k: int, seed: int) -> Any:
        """Construct the estimator with `k` and `seed` where it takes them, unless the config sets them."""
        declared = get_signature(self.estimator_class).parameters
        k_parameter = "n_clusters" if "n_clusters" in declared else "n_components"
        defaults = {k_parameter: k, "random_state": seed}
        accepted_defaults = {name: value for name, value in defaults.items() if name in declared}
        return self.estimator_class(**(accepted_defaults | self._get_instance_parameters() | self.parameters))

    def _get_instance_parameters(self) -> dict[str, Any]:
        """Return unfitted copies of those parameters of an instance that differ from their defaults."""
        if self.estimator is self.estimator_class:
            return {}
        from sklearn.base import clone  # slow to import, and the instance has already done so

        declared = get_signature(self.estimator_class).parameters
        return {
            name: value
            for name, value in clone(self.estimator).get_params(deep=False).items()
            if name not in declared or repr(value) != repr(declared[name].default)
        }
