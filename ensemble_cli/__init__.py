"""Ensemble clustering. Each name is imported on first use, so that the command line starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ensemble_cli.api.consensus import consensus
    from ensemble_cli.api.datasets import load_dataset
    from ensemble_cli.api.ensembles import generate_ensemble
    from ensemble_cli.api.experiments import load_experiment, load_results, run_experiment
    from ensemble_cli.errors import InputError
    from ensemble_cli.estimators import FCESQP, FREC, ConsensusClustering, load_model

__version__ = "0.3.0.dev0"

__all__ = [
    "FCESQP",
    "FREC",
    "ConsensusClustering",
    "InputError",
    "__version__",
    "consensus",
    "generate_ensemble",
    "load_dataset",
    "load_experiment",
    "load_model",
    "load_results",
    "run_experiment",
]
_MODULE_BY_NAME = {
    "FCESQP": "estimators",
    "FREC": "estimators",
    "ConsensusClustering": "estimators",
    "InputError": "errors",
    "consensus": "api.consensus",
    "generate_ensemble": "api.ensembles",
    "load_dataset": "api.datasets",
    "load_experiment": "api.experiments",
    "load_model": "estimators",
    "load_results": "api.experiments",
    "run_experiment": "api.experiments",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
