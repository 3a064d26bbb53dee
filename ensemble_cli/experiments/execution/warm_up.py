"""Importing and compiling once, and outside the times that are reported."""

import sys
import warnings
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numba.core import event

from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_ensemble
from ensemble_cli.experiments.config.method_spec import BASE_METHOD, run_builtin_method
from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.execution.user_code import iter_python_code
from ensemble_cli.experiments.store.lock import create_lock
from ensemble_cli.experiments.timing import exclude_elapsed_time
from ensemble_cli.methods.registry import get_method
from ensemble_cli.metrics.scorer import METRICS, Scorer
from ensemble_cli.numerics.threads import limit_threads

COMPILATION_LOCK_FILE = ".ensemble-compile-lock"

# The toy problem: small, but with enough distinct rows that no method returns a trivial partition.
_N_ROWS = 36
_N_FEATURES = 3
_N_CLASSES = 3
_ENSEMBLE_SIZE = 8
_CLUSTER_RANGE = (3, 8)

# Libraries that user code often imports, that take long to import, and that start no thread in doing so.
_PRELOADED_MODULES = ["scipy.stats", "sklearn.base", "sklearn.cluster", "sklearn.metrics"]


class WarmUpPlan(NamedTuple):
    """The names of what to import and compile before the first run. It refers to no user code."""

    modules: frozenset[str]
    methods: frozenset[str]
    generators: frozenset[str]
    metrics: frozenset[str]

    @classmethod
    def from_config(cls, config: Config, labels: Collection[str]) -> WarmUpPlan:
        """Plan for the built-in methods among `labels`, and the libraries that user code has imported."""
        methods = [method for method in config.methods if method.label in labels]
        generators = [generator for method in methods for generator in method.ensemble_spec.generators]
        has_user_code = any(iter_python_code(config, labels))
        return cls(
            modules=frozenset(sys.modules.keys() & _PRELOADED_MODULES if has_user_code else ()),
            methods=frozenset(method.name for method in methods if not method.code) - {BASE_METHOD},
            generators=frozenset(generator.name for generator in generators if not generator.code),
            metrics=frozenset(METRICS.keys() & config.metrics),
        )


_completed_plans: set[WarmUpPlan] = set()


def warm_up(plan: WarmUpPlan, lock_directory: Path) -> None:
    """Carry out `plan`, unless this process or the one from which it was forked has done so."""
    if plan not in _completed_plans:
        for module in sorted(plan.modules):
            import_module(module)
        with use_compilation_lock(lock_directory):
            _run_toy_problem(plan)
        _completed_plans.add(plan)


def _run_toy_problem(plan: WarmUpPlan) -> None:
    """Run the generators, methods and metrics of `plan`, except neural networks, which take minutes."""
    ground_truth = np.arange(_N_ROWS) % _N_CLASSES
    features = np.random.default_rng(0).normal(ground_truth[:, None], size=(_N_ROWS, _N_FEATURES))
    with warnings.catch_warnings(action="ignore"), limit_threads(1):
        Scorer(ground_truth, features).score(ground_truth, plan.metrics)
        ensemble = generate_ensemble(
            Features(features),
            size=_ENSEMBLE_SIZE,
            generators=sorted(plan.generators) or ["kmeans"],
            cluster_range=_CLUSTER_RANGE,
            seed=0,
        )
        for method in map(get_method, sorted(plan.methods)):
            if method.requires == "torch":
                continue
            with suppress(Exception):  # the real runs report any failure
                run_builtin_method(method, ensemble, _N_CLASSES, seed=0, parameters={})


class _CompilationLock(event.Listener):
    """A file lock that is held while numba compiles. numba's compiler lock is re-entrant, and so is this."""

    def __init__(self, path: Path) -> None:
        self._lock = create_lock(path)
        self._start_time = 0.0

    def on_start(self, _: event.Event) -> None:
        if not self._lock.is_locked:
            self._start_time = perf_counter()
        self._lock.acquire()

    def on_end(self, _: event.Event) -> None:
        self._lock.release()
        if not self._lock.is_locked:
            exclude_elapsed_time(perf_counter() - self._start_time)


def use_compilation_lock(lock_directory: Path) -> AbstractContextManager[object]:
    """Serialize compilation among the processes that share `lock_directory`, and exclude it from run times.

    For a kernel that only real data reaches, one worker compiles and the others then load its cache.
    """
    return event.install_listener(
        "numba:compiler_lock", _CompilationLock(lock_directory / COMPILATION_LOCK_FILE)
    )
