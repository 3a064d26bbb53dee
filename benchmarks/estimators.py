"""What an estimator with k given costs beyond its base clusterings and its consensus function."""

from functools import partial

from sklearn.datasets import load_digits

from benchmarks.measure import format_duration, time_call
from ensemble_cli import FREC, ConsensusClustering
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_default_ensemble
from ensemble_cli.methods.registry import get_method
from ensemble_cli.preprocessing.scaling import scale_features

_N_DIGITS = 10
# The first round loads the compiled kernels.
_N_ROUNDS = 5


def _run_method_alone(points, name, params):
    """Scale `points`, generate the estimator's default ensemble, and run the method on it."""
    ensemble = generate_default_ensemble(Features(scale_features(points, "zscore")), _N_DIGITS, seed=0)
    return get_method(name).run(ensemble, _N_DIGITS, params=params)


def measure_estimator_overhead(_directory):
    """Yield the time of `fit` on scikit-learn's digits, as a multiple of that of the method alone."""
    points = load_digits().data
    for title, estimator in (
        (f'ConsensusClustering({_N_DIGITS}, method="lwea")', ConsensusClustering(_N_DIGITS, method="lwea")),
        # With the default t-norm, FREC rejects these 64 features: almost all fuzzy similarities are 0.
        (f'FREC({_N_DIGITS}, t_norm="minimum")', FREC(_N_DIGITS, t_norm="minimum")),
    ):
        params = {"t_norm": estimator.t_norm} if isinstance(estimator, FREC) else None
        run_alone = partial(_run_method_alone, points, estimator.method, params)
        rounds = [(time_call(estimator.fit, points), time_call(run_alone)) for _ in range(_N_ROUNDS)]
        fit_seconds, method_seconds = map(min, zip(*rounds, strict=True))
        yield {
            "Estimator": f"`{title}`",
            "`fit`": format_duration(fit_seconds),
            "Base clusterings and consensus alone": format_duration(method_seconds),
            "Ratio": f"{fit_seconds / method_seconds:.1f}×",
        }
