"""Measure how much the default method's quality depends on constants that were fitted to the battery.

    python -m benchmarks.constants [NAME]... [--battery DIR]

Each constant is evaluated at 2/3 and at 3/2 of its value (for a fraction, of its odds). In a
leave-one-family-out cross-validation, each family of datasets is scored with the value that is best on the
other families: first for each constant alone, then for all together. A score is the mean of the ARI with k
unknown and with k given, on the subsample.
"""

import argparse
import ast
import inspect
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.quality import BATTERY, load_battery_dataset
from ensemble_cli import multiview
from ensemble_cli.clustering.settings import AUTO
from ensemble_cli.clustering.table_scaling import scale_table
from ensemble_cli.numerics.graphs import communities, knn_graph, tomato
from ensemble_cli.numerics.threads import count_available_cores, limit_threads
from ensemble_cli.preprocessing import feature_types
from ensemble_cli.preprocessing.table import convert_table

# The modules of the default method, by their last name.
MODULES = {
    **{
        entry.name: import_module(f"{multiview.__name__}.{entry.name}")
        for entry in pkgutil.iter_modules(multiview.__path__)
    },
    "communities": communities,
    "feature_types": feature_types,
    "knn_graph": knn_graph,
    "tomato": tomato,
}
# Limits on the cost or the input, constants that affect only the output, the final classifier or the tree,
# and a few structural ones. Every other constant is checked, so a new one cannot escape.
EXCLUDED_CONSTANTS = {
    "antimodes": ["_N_QUANTILES", "_N_BINS", "_BANDWIDTHS"],
    "base_clusterers": ["K_GRID"],
    "canonical_order": ["_MAX_ORDERED_ROWS"],
    "classifier": ["_NOVELTY_MARGIN", "_N_SEED_ROWS"],
    "clusterability": [
        "SIGNIFICANCE_LEVEL",
        "DEFAULT_RESAMPLES",
        "_MAX_RESAMPLES",
        "_BATCH_SIZE",
        "_N_STOPPING_EXCEEDANCES",
        "_MAX_KMEANS_ITERATIONS",
        "_SQUARED_DISTANCE_FLOOR",
    ],
    "copula": ["_N_HERMITE_TERMS", "_N_FITTING_STEPS", "_N_PILOT_DRAWS"],
    "discretization": ["_MAX_FEATURES", "_BIN_EDGE_QUANTILES", "_PSEUDOCOUNT"],
    "duplicates": ["_MIN_DISTINCT_ROWS", "_MAX_LATTICE_FEATURES", "_MAX_ADJACENT_DISTANCE"],
    "feature_types": ["MAX_SCALE_RANGE"],
    "imputation": ["_MAX_DONORS", "_MAX_DONOR_CELLS", "_N_AGGREGATED_DONORS", "_MIN_DONOR_GROUP_SIZE"],
    "null_model": [
        "_MAX_ROWS",
        "_MAX_COMPONENTS",
        "_MAX_COPULA_FEATURES",
        "_N_IMPUTATION_STEPS",
        "_UNIFORM_KURTOSIS",
    ],
    "projection": ["_MAX_SEARCH_COMPONENTS", "_EXPLAINED_VARIANCE"],
    "prototypes": [
        "_GROUP_SIZE",
        "_MIN_GROUP_SIZE",
        "_MEAN_NOISE",
        "_ROW_NOISE_RANGE",
        "_MAX_ROUNDS",
        "_MIN_SHARED_ACCURACY",
    ],
    "votes": [
        "N_VOTING_PROTOTYPES",
        "_DISTANCE_EXPONENT",
        "_LOGIT_SCALE",
        "_TEMPERATURE",
        "_MAX_EPOCHS",
        "_STEPS_PER_EPOCH",
        "_CONVERGED_PROBABILITY",
    ],
    "undersampled": ["_MAX_SEARCHED_COMPONENTS", "MAX_UNDERSAMPLED_ROWS"],
    "distant_groups": ["_MIN_DISTANCE_Z_SCORE", "_MIN_NOISE_DISTANCE"],
    "modes": [
        "_N_CELLS",
        "_MIN_COMPONENT_SIZE",
        "ROWS_PER_PARAMETER",
        "_MIN_SEPARATION",
        "_MIN_ANTIMODE_Z_SCORE",
        "_WINDOW_HALF_WIDTHS",
        "_SHRINKAGE",
    ],
    "subclusters": [
        "DEFAULT_MAX_DEPTH",
        "_MAX_POOL_CELLS",
        "_MAX_NODE_ROWS",
        "_MAX_NODE_CELLS",
        "_MAX_EXACT_PCA_SIZE",
        "_N_RESAMPLES",
        "_RESAMPLE_FRACTION",
    ],
    "tree_cut": ["_MIN_LEAVES_PER_CLUSTER", "_N_TREES", "_MIN_TREE_ARI"],
    "consensus": ["_MAX_CUTS"],
    "density": ["_PERTURBED_SIXTHS"],
    "ensemble": [
        "_MIN_VIEWS",
        "_MIN_CONSENSUS_ROWS",
        "_SUBSAMPLE_ROWS_PER_CLUSTER",
        "_MAX_SUBSAMPLE_SIZE",
        "_MIN_THREADED_ROWS",
    ],
    "k_selection": [
        "MAX_K",
        "MAX_CANDIDATES",
        "_MIN_ROWS",
        "_MIN_CANDIDATE_SCORE_RATIO",
        "_EXHAUSTIVE_RANGE_WIDTH",
    ],
    "knn_graph": ["_MAX_LOCAL_MOVING_PASSES"],
    "labelings_k_selection": ["_MAX_SEARCHED_K", "_NEAR_LIMIT_FRACTION", "_GRID_RATIO", "_TIE_TOLERANCE"],
    "noise_features": ["_MIN_ROWS", "_MAX_FEATURES"],
    "schemas": ["CLASSIFIER_SCHEMAS"],
    "subsample": [
        "NO_ROWS",
        "SUBSAMPLE_SIZE",
        "_DENSITY_SAMPLE_SIZE",
        "_MAX_SEARCHED_ROWS",
        "_MAX_SEARCHED_CELLS",
        "_MAX_DEQUANTIZED_FEATURES",
    ],
    "validity": ["_WELL_SEPARATED_STABILITY", "_WELL_SEPARATED_DENSITY_DROP"],
    "view_selection": ["_MAX_INSPECTED_FEATURES", "_SCALER_FIT_CELLS", "_MIN_SCALER_FIT_ROWS"],
}
# Their constants are checked on the shape datasets, since few real ones are low-dimensional.
DENSITY_MODULES = [MODULES["density"], MODULES["tomato"]]

type Value = int | float | list[int] | tuple[int, ...]


@cache
def list_constant_names(module: ModuleType) -> list[str]:
    """Return the upper-case names that `module` assigns at its top level, as opposed to importing them."""
    return [
        node.id
        for statement in ast.parse(inspect.getsource(module)).body
        if isinstance(statement, ast.Assign | ast.AnnAssign)
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id.isupper()
    ]


def collect_fitted_constants() -> dict[str, Value]:
    """Return the constants to check, by "module.NAME". Raise LookupError if an excluded name is stale."""
    constants = {
        f"{module_name}.{name}": getattr(module, name)
        for module_name, module in MODULES.items()
        for name in list_constant_names(module)
    }
    excluded = {
        f"{module_name}.{name}" for module_name, names in EXCLUDED_CONSTANTS.items() for name in names
    }
    if stale_names := excluded - constants.keys():
        raise LookupError(f"EXCLUDED_CONSTANTS lists constants that do not exist: {sorted(stale_names)}")
    return {name: value for name, value in constants.items() if name not in excluded}


def is_density_constant(qualified_name: str) -> bool:
    """Return whether the constant "module.NAME" is checked on the shape datasets."""
    return MODULES[qualified_name.partition(".")[0]] in DENSITY_MODULES


def scale_value(value: Value, factor: float) -> Value:
    """Multiply `value` by `factor`. An integer is rounded, and for a fraction the odds are multiplied."""
    if isinstance(value, list | tuple):
        return type(value)(scale_value(item, factor) for item in value)
    if isinstance(value, int):
        return round(value * factor)
    return value * factor / (value * factor + 1 - value) if value < 1 else value * factor


def patch_constants(overrides: dict[str, Value]) -> ExitStack:
    """Override each constant in its own module and in those that import it, until the context exits."""
    patches = ExitStack()
    for qualified_name, value in overrides.items():
        module_name, _, name = qualified_name.partition(".")
        for module in MODULES.values():
            imports_constant = hasattr(module, name) and name not in list_constant_names(module)
            if module is MODULES[module_name] or imports_constant:
                patches.enter_context(patch.object(module, name, value))
    return patches


def score_dataset(battery_directory: Path, name: str, kind: str, overrides: dict[str, Value]) -> list[float]:
    """Return the ARI with k unknown and with k given, under `overrides`."""
    data, ground_truth = load_battery_dataset(battery_directory, name, kind)
    with patch_constants(overrides), limit_threads(1):
        table = convert_table(data)
        ensemble = multiview.MultiViewEnsemble(scale_table(table, AUTO)[1], 0, schema=table.schema)
        partitions = ensemble.get_partitions([multiview.select_k(ensemble).k, ground_truth.max() + 1])
    truth = ground_truth[ensemble.subsample.row_indices]
    return [adjusted_rand_score(truth[truth >= 0], partition.labels[truth >= 0]) for partition in partitions]


def print_sensitivity_table(
    executor: ProcessPoolExecutor,
    battery_directory: Path,
    datasets: pd.DataFrame,
    constants: dict[str, Value],
) -> None:
    """Print each constant's effect on the mean score, and the cross-validated score of all together."""

    def score_datasets(overrides_by_dataset: list[dict[str, Value]]) -> np.ndarray:
        score = partial(score_dataset, battery_directory)
        return np.array([*executor.map(score, datasets["name"], datasets["kind"], overrides_by_dataset)])

    families, n_datasets = datasets["family"].to_numpy(), len(datasets)
    baseline_scores = score_datasets([{}] * n_datasets)
    selected_overrides = [{} for _ in range(n_datasets)]
    print("| Constant | Value | Lower | Higher | Leave-one-family-out |\n|---|--:|--:|--:|--:|")
    for name, value in constants.items():
        values = [value, scale_value(value, 2 / 3), scale_value(value, 3 / 2)]
        perturbed_scores = [score_datasets([{name: other}] * n_datasets) for other in values[1:]]
        scores = np.array([baseline_scores, *perturbed_scores]).mean(axis=2)  # (3, n_datasets)
        best_indices = [scores[:, families != family].mean(axis=1).argmax() for family in families]
        for overrides, index in zip(selected_overrides, best_indices, strict=True):
            overrides[name] = values[index]
        held_out_score = scores[best_indices, np.arange(n_datasets)].mean()
        gains = np.r_[scores[1:].mean(axis=1), held_out_score] - baseline_scores.mean()
        print(f"| {name} | {value} | {' | '.join(f'{gain:+.3f}' for gain in gains)} |", flush=True)
    print(f"\n{len(constants)} constants, {n_datasets} datasets in {len(set(families))} families. Mean ARI:")
    scores_by_title = {
        "As shipped": baseline_scores,
        "Leave-one-family-out": score_datasets(selected_overrides),
    }
    for title, scores in scores_by_title.items():
        print("{}: {:.3f} with k unknown, {:.3f} with k given".format(title, *scores.mean(axis=0)))
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="modules, or constants such as base_clusterers.N_NEIGHBOURS")
    parser.add_argument("--battery", type=Path, default=BATTERY)
    options = parser.parse_args()
    constants = collect_fitted_constants()
    for prefix in options.names:
        if not any(name.startswith(prefix) for name in constants):
            parser.error(f"no checked constant starts with {prefix!r}. Choose from: {', '.join(constants)}")
    if not options.battery.is_dir():
        print(f"There is no battery in {options.battery}.")
        return
    index, prefixes = pd.read_csv(options.battery / "index.csv"), tuple(options.names or [""])
    for uses_shapes in False, True:
        selected_constants = {
            name: value
            for name, value in constants.items()
            if name.startswith(prefixes) and is_density_constant(name) == uses_shapes
        }
        if selected_constants:
            datasets = index[(index["kind"] == "shape") == uses_shapes]
            with ProcessPoolExecutor(count_available_cores()) as executor:
                print_sensitivity_table(executor, options.battery, datasets, selected_constants)


if __name__ == "__main__":
    main()
