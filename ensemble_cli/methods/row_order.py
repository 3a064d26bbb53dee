"""The shuffle that keeps a consensus function from reading the ground truth from rows sorted by class."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.hartigan import count_labels_by_row
from ensemble_cli.numerics.labels import relabel_by_first_occurrence
from ensemble_cli.seeds import Stream, derive_seed


def run_on_shuffled_rows(
    run: Callable[[Ensemble], ConsensusResult], ensemble: Ensemble, seed: int
) -> ConsensusResult:
    """Call `run` on the hard labels in a random row order, and return its result in the original order.

    Only their indices can separate identical rows, so each microcluster gets its most frequent label.
    """
    order = np.random.default_rng(derive_seed(seed, Stream.ROW_ORDER)).permutation(ensemble.n_objects)
    result = run(Ensemble(ensemble.labels[order]))
    assignment, sizes, *_ = ensemble.microclusters
    counts = count_labels_by_row(assignment[order], result.labels, len(sizes), int(result.labels.max()) + 1)
    labels = relabel_by_first_occurrence(counts.argmax(axis=1)[assignment])
    diagnostics = result.diagnostics
    if diagnostics and (compute_similarity := diagnostics.compute_similarity):
        inverse = np.argsort(order)
        diagnostics = replace(diagnostics, compute_similarity=lambda rows: compute_similarity(inverse[rows]))
    return replace(result, labels=labels, diagnostics=diagnostics)
