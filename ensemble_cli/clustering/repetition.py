"""The repetition of the analysis on some of the rows, for the replicate and the bootstrap."""

from dataclasses import replace
from functools import partial

import numpy as np

from ensemble_cli.clustering.analysis import Analysis
from ensemble_cli.clustering.bootstrap import (
    ResampleLabels,
    draw_resample,
)
from ensemble_cli.clustering.method_output import (
    run_default_method,
    run_other_method,
)
from ensemble_cli.clustering.replicate import REPLICATE_FRACTION, Replicate
from ensemble_cli.clustering.settings import AUTO, Settings
from ensemble_cli.ensembles.ensemble import MISSING_LABEL
from ensemble_cli.errors import MethodError
from ensemble_cli.multiview import (
    Subsample,
)
from ensemble_cli.numerics.arrays import Ints, Labels
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.seeds import derive_seed

# Bounds the copy of a wide table that a pending replicate holds.
_MAX_REPLICATE_CELLS = 8_000_000


def prepare_replicate(
    table: FeatureTable, settings: Settings, subsample: Subsample, labels: Labels
) -> Replicate:
    """Copy the replicate's rows now, because the caller may change its data before the replicate runs."""
    seed = derive_seed(settings.seed, "replicate")
    max_rows = max(len(subsample.row_indices), _MAX_REPLICATE_CELLS // table.features.shape[1])
    row_indices = subsample.shuffled_rows[
        draw_resample(len(subsample.shuffled_rows), REPLICATE_FRACTION, seed)[:max_rows]
    ]
    replicate_table = replace(table, features=table.features[row_indices])
    replicate_settings = replace(settings, seed=seed, always_select_k=False, resamples=0)  # without the test
    return Replicate(partial(_cluster_replicate, replicate_table, replicate_settings), labels[row_indices])


def _cluster_replicate(table: FeatureTable, settings: Settings) -> Labels:
    """Repeat the analysis. The default method labels only its subsample, and the other rows get -1."""
    analysis = Analysis(table, settings)
    if settings.method != AUTO:
        return run_other_method(analysis, [analysis.k]).result.labels
    labels = np.full(table.features.shape[0], MISSING_LABEL)
    labels[analysis.multiview.subsample.row_indices] = analysis.compute_partitions([analysis.k])[0].labels
    return labels


def cluster_resample(
    table: FeatureTable, settings: Settings, offered_ks: list[int], row_indices: Ints, seed: int
) -> ResampleLabels:
    """Repeat the whole analysis on the rows at `row_indices`, and also cluster them at `offered_ks`."""
    analysis = Analysis(
        replace(table, features=table.features[row_indices]),
        replace(settings, seed=seed, always_select_k=False),
    )
    if settings.method == AUTO:
        output, _ = run_default_method(analysis, offered_ks)
    else:
        output = run_other_method(analysis, offered_ks)
    if not output.labels_by_k.keys() >= set(offered_ks):
        raise MethodError(t"{settings.method} gives no usable clusters at k = {offered_ks[0]}.")
    return ResampleLabels(output.result.labels, output.labels_by_k)
