"""A config's `ensemble`: how the base clusterings that all methods share are generated."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_ensemble
from ensemble_cli.ensembles.generators import GENERATORS, BaseClustering
from ensemble_cli.experiments.config.document import convert_python_value
from ensemble_cli.experiments.config.validator import ConfigNode, ConfigValidator
from ensemble_cli.experiments.plugins.callable_code import create_code, format_reference
from ensemble_cli.experiments.plugins.clusterer import Clusterer
from ensemble_cli.experiments.plugins.python_code import UserCode
from ensemble_cli.preprocessing.scaling import SCALINGS
from ensemble_cli.seeds import Stream, derive_seed

# A consensus needs two base clusterings.
MIN_ENSEMBLE_SIZE = 2
# These two reject typing errors before they exhaust time or memory.
MAX_ENSEMBLE_SIZE = 10_000
MAX_CLUSTERS = 100_000

_DEFAULTS = {"size": 100, "generators": ["kmeans"], "clusters": [2, "sqrt_n"]}
_Fraction = Annotated[float, Ge(0), Le(1)]


@dataclass(frozen=True)
class GeneratorSpec:
    """A generator of base clusterings: a built-in one, or a clusterer with its `code` and `parameters`."""

    name: str
    code: UserCode | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def identity(self) -> Any:
        """The JSON value that is hashed into run keys. Its form is a stored format."""
        return [self.code.identity, self.parameters] if self.code else self.name

    def to_config(self) -> str | dict[str, Any]:
        """Return its entry of `generators`."""
        return {"estimator": self.name, **self.parameters} if self.code else self.name

    def generate_base_clustering(self, features: Features, k: int, seed: int) -> BaseClustering:
        """Partition `features` into `k` clusters."""
        if self.code is None:
            return GENERATORS[self.name](features, k, seed)
        with self.code.load(seed) as estimator:
            return Clusterer(estimator, self.parameters).generate_base_clustering(features, k, seed)


@dataclass(frozen=True)
class EnsembleSpec:
    """The validated `ensemble` and `scaling` of a config."""

    sizes: list[int]  # ascending
    generators: list[GeneratorSpec]
    cluster_bounds: list[int | str]  # minimum and maximum, each an integer, "sqrt_n" or "k"
    is_size_explicit: bool  # False if `sizes` is the default
    random_fractions: list[float]  # the positive fractions of random members to sweep, ascending
    scaling: str

    def to_config(self, *, is_generated: bool = True) -> dict[str, Any]:
        """Return a config's `ensemble`. The generation options are left out unless it `is_generated`."""
        fields: dict[str, Any] = {"size": self.sizes}
        if is_generated:
            fields["generators"] = [generator.to_config() for generator in self.generators]
            fields["clusters"] = self.cluster_bounds
        if self.random_fractions:
            fields["random"] = self.random_fractions
        return fields

    def resolve_cluster_range(self, n_rows: int, k: int) -> tuple[int, int]:
        """Return the minimum and maximum number of clusters of a base clustering."""
        value_by_name = {"sqrt_n": math.isqrt(n_rows), "k": k}
        minimum, maximum = (
            value_by_name[bound] if isinstance(bound, str) else bound for bound in self.cluster_bounds
        )
        return minimum, max(minimum, maximum)

    def generate_ensemble(self, features: Features, k: int, size: int, seed: int) -> Ensemble:
        """Generate `size` base clusterings, taking the generators round-robin."""
        generator_by_name: dict[str, Any] = {}
        for number, generator in enumerate(self.generators, start=1):
            name = f"{generator.name} ({number})" if generator.name in generator_by_name else generator.name
            generator_by_name[name] = generator.generate_base_clustering
        cluster_range = self.resolve_cluster_range(len(features), k)
        return generate_ensemble(
            features, size=size, generators=generator_by_name, cluster_range=cluster_range, seed=seed
        )


def randomize_members(ensemble: Ensemble, fraction: float, seed: int) -> Ensemble:
    """Replace `fraction` of the base clusterings by uniformly random labels with as many clusters.

    A member that is replaced at one fraction gets the same labels at every larger one.
    """
    labels = ensemble.labels.copy()
    memberships = list(ensemble.fuzzy_memberships)
    generator_names = list(ensemble.generator_names)
    n_random = math.floor(fraction * ensemble.n_members + 0.5)
    rng = np.random.default_rng(derive_seed(seed, Stream.RANDOM_MEMBERS))
    for member in rng.permutation(ensemble.n_members)[:n_random]:
        n_clusters = max(1, ensemble.offsets[member + 1] - ensemble.offsets[member])
        labels[:, member] = rng.integers(n_clusters, size=ensemble.n_objects)
        memberships[member] = None
        generator_names[member] = "random"
    return Ensemble(
        labels, features=ensemble.feature_cache, memberships=memberships, generator_names=generator_names
    )


def read_ensemble_spec(
    validator: ConfigValidator, node: ConfigNode, scaling_node: ConfigNode, config_directory: Path
) -> EnsembleSpec:
    """Read a config's `ensemble` and `scaling`."""
    explicit_nodes = validator.read_mapping(node, "`ensemble`", [*_DEFAULTS, "random", "pool"])
    if "pool" in explicit_nodes:
        validator.add_problem(
            explicit_nodes["pool"].line,
            "a pool belongs to one dataset: write {name: iris, pool: pool.csv} under `datasets`.",
        )
    nodes = convert_python_value(_DEFAULTS, validator).value | explicit_nodes | {"scaling": scaling_node}
    return EnsembleSpec(
        sizes=validator.read_distinct_ints(nodes["size"], "size", MIN_ENSEMBLE_SIZE, MAX_ENSEMBLE_SIZE),
        is_size_explicit="size" in explicit_nodes,
        random_fractions=_read_random_fractions(validator, nodes["random"]) if "random" in nodes else [],
        **_read_generation_options(validator, nodes, config_directory),
    )


def read_ensemble_overrides(
    validator: ConfigValidator, node: ConfigNode, shared_spec: EnsembleSpec, config_directory: Path
) -> tuple[EnsembleSpec, dict[str, Any]]:
    """Read a method's `ensemble`. Return `shared_spec` with these overrides, and the overrides by key."""
    valid_keys = ["generators", "clusters", "scaling"]
    nodes = validator.read_mapping(node, "a method's `ensemble`", valid_keys)
    spec = replace(shared_spec, **_read_generation_options(validator, nodes, config_directory))
    fields = spec.to_config() | {"scaling": spec.scaling}
    return spec, {key: fields[key] for key in valid_keys if key in nodes}


def _read_generation_options(
    validator: ConfigValidator, nodes: dict[str, ConfigNode], config_directory: Path
) -> dict[str, Any]:
    """Read those of `generators`, `clusters` and `scaling` that are given, as attributes of EnsembleSpec."""
    attributes: dict[str, Any] = {}
    if "generators" in nodes:
        items = validator.read_list(nodes["generators"], "generators")
        attributes["generators"] = [_read_generator(validator, item, config_directory) for item in items]
    if "clusters" in nodes:
        attributes["cluster_bounds"] = _read_cluster_bounds(validator, nodes["clusters"])
    if "scaling" in nodes:
        attributes["scaling"] = validator.read_choice(nodes["scaling"], "scaling", SCALINGS)
    return attributes


def _read_random_fractions(validator: ConfigValidator, node: ConfigNode) -> list[float]:
    """Read `random`. The fraction 0 is dropped, because it is always run."""
    fractions = {
        float(validator.read_scalar(item, "random", _Fraction, placeholder=0))
        for item in validator.read_list(node, "random")
    }
    return sorted(fractions - {0})


def _read_cluster_bounds(validator: ConfigValidator, node: ConfigNode) -> list[int | str]:
    """Read `clusters` as [minimum, maximum]. A single value is both."""
    bounds: list[int | str] = [
        validator.read_choice(item, "clusters", ["sqrt_n", "k"])
        if isinstance(item.value, str)
        else validator.read_int(item, "clusters", 2, MAX_CLUSTERS)
        for item in validator.read_list(node, "clusters")
    ]
    is_descending = all(isinstance(bound, int) for bound in bounds) and bounds != sorted(bounds)
    if len(bounds) > 2 or is_descending:
        message = f"`clusters` must be [minimum, maximum], such as [2, sqrt_n], got {node.to_python()}."
        validator.add_problem(node.line, message)
    return [bounds[0], bounds[0]] if len(bounds) == 1 else bounds


def _read_generator(validator: ConfigValidator, node: ConfigNode, config_directory: Path) -> GeneratorSpec:
    """Read an entry of `generators`, and import its clusterer if it names one."""
    if not isinstance(node.value, dict):
        return GeneratorSpec(validator.read_choice(node, "generators", GENERATORS))
    if "estimator" not in node.value:
        example = "{estimator: sklearn.cluster.Birch, threshold: 0.3}"
        validator.add_problem(node.line, f"a generator is a name or a clusterer, such as {example}.")
    elif (source := validator.read_code(node.value["estimator"], "estimator")) != "":
        reference = format_reference(source)
        with validator.collect_errors(node.line, subject=reference):
            parameters = {key: value for key, value in node.to_python().items() if key != "estimator"}
            code = create_code(source, config_directory)
            with code.load() as estimator:
                Clusterer(estimator, parameters).validate_parameters()
            return GeneratorSpec(reference, code, parameters)
    return GeneratorSpec("")
