"""Building the manifest of a results directory: its settings, its provenance and its current run keys."""

import platform
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from threadpoolctl import threadpool_info

from ensemble_cli import __version__
from ensemble_cli.experiments.analysis.environment import UNKNOWN_VALUE, VALUE_SEPARATOR
from ensemble_cli.experiments.config.method_spec import BASE_METHOD
from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.plan import Plan
from ensemble_cli.experiments.store.results import DatasetInfo, Results
from ensemble_cli.experiments.store.schema import (
    FORMAT,
    FORMAT_VERSION,
    METHOD_SCHEMA,
    METRIC_SCHEMA,
    Manifest,
    serialize_dataset,
)
from ensemble_cli.methods.deep import get_gpu_name
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.simd.processor import describe_processor
from ensemble_cli.resources import EXTRA_BY_MODULE

# The libraries whose version can affect a score.
_NUMERICAL_PACKAGES = ["numpy", "scipy", "numba", "llvmlite", "scikit-learn"]


def build_manifest(
    config: Config,
    datasets: list[DatasetInfo],
    plan: Plan,
    previous_results: Results | None,
    *,
    is_local: bool,
) -> Manifest:
    """Describe the results directory as it will be once `plan` is carried out, here if `is_local`."""
    provenance = previous_results.provenance if previous_results and not _computes_every_run(plan) else {}
    if plan.units or not provenance:
        provenance = _merge_provenance(provenance, _describe_environment(config, is_local=is_local))
    methods = [method for method in config.methods if method.label in plan.methods]
    has_reference = config.reference in {method.heading for method in methods}
    return Manifest(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        config=config.to_dict(),
        provenance=provenance,
        datasets=[serialize_dataset(info) for info in datasets],
        methods=[METHOD_SCHEMA.serialize(method.info) for method in methods],
        sizes=config.ensemble.sizes,
        repeats=plan.n_repeats,
        metrics=config.metrics,
        own_metrics={
            name: METRIC_SCHEMA.serialize(metric.info) for name, metric in config.custom_metrics.items()
        },
        reference=config.reference if has_reference else None,
        series=[group.to_record() for group in plan.groups],
    )


def _computes_every_run(plan: Plan) -> bool:
    """Return whether the results will have no run from an earlier call."""
    n_computed = sum(not task.is_rescoring for unit in plan.units for task in unit.tasks)
    return n_computed == len({group.key for group in plan.groups}) * plan.n_repeats


def _describe_environment(config: Config, *, is_local: bool) -> dict[str, str]:
    """Return today's date, and what decides the last digits of a score besides the config and the code."""
    builtin_names = {method.name for method in config.methods if not method.code} - {BASE_METHOD}
    optional_packages = sorted(filter(None, {get_method(name).requires for name in builtin_names}))
    versions = {package: version(package) for package in [*_NUMERICAL_PACKAGES, *optional_packages]}
    if is_local and "torch" in versions and (gpu_name := get_gpu_name()):
        versions["torch"] += f" on {gpu_name}"
    return {
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "platform": f"{platform.system()} {platform.machine()}",
        # The machines of a cluster may differ from this one and from each other.
        "processor": describe_processor().replace(",", "") if is_local else UNKNOWN_VALUE,
        "libc": " ".join(platform.libc_ver()).strip() or platform.release(),
        "blas": _describe_blas(),
        "python": platform.python_version(),
        "ensemble-cli": __version__,
        **versions,
    }


@cache
def _describe_blas() -> str:
    """Return each loaded BLAS library with its version and the kernel that it selects for this processor."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS)

    descriptions = {
        " ".join(filter(None, map(library.get, ["internal_api", "version", "architecture"])))
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    return "; ".join(sorted(descriptions)) or "system"


def _merge_provenance(provenance: dict[str, str], environment: dict[str, str]) -> dict[str, str]:
    """Add `environment` to the `provenance` of the stored runs. Where values differ, all are listed."""
    if not provenance:
        return environment
    merged = dict(provenance)
    for name, value in environment.items():
        # No stored run used an optional package that is not listed, but each had a processor.
        previous = provenance.get(name, value if name in EXTRA_BY_MODULE else UNKNOWN_VALUE)
        merged[name] = VALUE_SEPARATOR.join(dict.fromkeys([*str(previous).split(VALUE_SEPARATOR), value]))
    return merged
