"""The generation of base clusterings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ensemble_cli.api.front import build_keyword_front, emit_warnings, to_name_list
from ensemble_cli.clustering.table_scaling import scale_table
from ensemble_cli.ensembles import generation
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.multiview import impute_table
from ensemble_cli.numerics.threads import limit_threads, resolve_n_jobs
from ensemble_cli.preprocessing.scaling import SCALINGS
from ensemble_cli.preprocessing.schema_inference import describe_excluded_columns
from ensemble_cli.preprocessing.table import convert_table
from ensemble_cli.preprocessing.type_options import WITHOUT_CODE_DETECTION
from ensemble_cli.seeds import RandomState, resolve_seed
from ensemble_cli.validation import validate_choice, validate_integer


def generate_ensemble(
    X: Any,
    size: int = 100,
    *,
    generators: str | Sequence[str] = "kmeans",
    clusters: int | Sequence[int | str] = (2, "sqrt_n"),
    scaling: str = "zscore",
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Ensemble:
    """Generate base clusterings, with the options and the defaults of a config's ``ensemble``.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        An array must hold finite numbers. A data frame is treated as a file is.
    size : int, default 100
        The number of base clusterings. With one seed, a smaller ensemble is a subset of a larger one.
    generators : str or sequence of str, default "kmeans"
        Used round-robin: "kmeans", "fcm", "subspace", "subsample", "scalings", "gmm", "uspec" or "mdec".
    clusters : int or (minimum, maximum), default (2, "sqrt_n")
        The number of clusters of each base clustering, or the closed range from which it is drawn. A bound
        is an integer or "sqrt_n", the square root of n_samples rounded down.
    scaling : {"zscore", "minmax", "none"}, default "zscore"
        The scaling of the numeric features.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        The seed, or a source of one. None gives a fresh seed.
    n_jobs : int, optional
        The number of threads. None and -1 use all cores, -2 all but one, and so on.

    Returns
    -------
    ensemble : Ensemble
        What a user-defined method receives, and what `consensus` accepts. It includes the scaled features.

    Raises
    ------
    InputError
        If an argument is invalid.

    Warns
    -----
    UserWarning
        For each excluded column.

    Examples
    --------
    >>> from ensemble_cli import consensus, generate_ensemble, load_dataset
    >>> X, y = load_dataset("iris")
    >>> ensemble = generate_ensemble(X, size=10, clusters=(3, 6))
    >>> ensemble.labels.shape, ensemble.coassociation().shape
    ((150, 10), (150, 150))
    >>> set(consensus(ensemble, k=3, method="eac").tolist())
    {0, 1, 2}
    """
    front = build_keyword_front(["X", "size", "generators", "clusters", "scaling", "random_state", "n_jobs"])
    with translate_errors(front), limit_threads(resolve_n_jobs(n_jobs)):
        if not (generator_names := to_name_list(generators)):
            raise InputError.from_invalid_value("generators", generators, "at least one name")
        table = convert_table(X, type_options=WITHOUT_CODE_DETECTION)
        _, values = scale_table(table, validate_choice("scaling", scaling, SCALINGS))
        seed = resolve_seed(random_state)
        ensemble = generation.generate_ensemble(
            Features(impute_table(values, table.schema, seed)),
            size=validate_integer("size", size, minimum=1),
            generators=generator_names,
            cluster_range=_resolve_cluster_range(clusters, len(values)),
            seed=seed,
        )
    emit_warnings(describe_excluded_columns(table.excluded_columns), front)
    return ensemble


def _resolve_cluster_range(clusters: Any, n_samples: int) -> tuple[int, int]:
    """Validate `clusters`, and return its minimum and maximum as integers."""
    bounds = np.array(clusters, dtype=object).ravel().tolist()
    integers = [validate_integer("clusters", bound, 2, n_samples) for bound in bounds if bound != "sqrt_n"]
    if len(bounds) not in (1, 2) or integers != sorted(integers):
        raise InputError.from_invalid_value("clusters", clusters, "an integer or (minimum, maximum)")
    resolved = [max(2, math.isqrt(n_samples)) if bound == "sqrt_n" else int(bound) for bound in bounds]
    return resolved[0], max(resolved)
