"""The path from given labelings to their consensus, which `ensemble consensus` and `consensus` share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ensemble_cli.clustering.method_output import run_method_or_raise
from ensemble_cli.clustering.table_scaling import scale_table
from ensemble_cli.clustering.unassigned import expand_result, expand_rows
from ensemble_cli.ensembles.ensemble import MISSING_LABEL, Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Message, MessageLike, Parameter
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.metrics.stability import compute_confidence
from ensemble_cli.multiview import (
    MAX_CANDIDATES,
    KRanking,
    ValidityIndices,
    impute_table,
    select_k_for_labelings,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.preprocessing.alignment import RowKeys, align_rows
from ensemble_cli.preprocessing.labelings import Labelings
from ensemble_cli.preprocessing.scaling import SCALINGS
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.progress import report_stage
from ensemble_cli.text import format_count
from ensemble_cli.validation import validate_choice


class FeatureSource(NamedTuple):
    """The features of the labelled rows, for the methods that need them."""

    table: FeatureTable
    scaling: str
    name: str = "the data"  # of `table`, for messages
    labelings_name: str = "the labelings"


class CombinedLabelings(NamedTuple):
    """The consensus of some labelings. A row that no labeling labels has the label -1 in every partition."""

    result: ConsensusResult
    partitions: dict[int, Labels]  # by k, best first; the first is `result.labels`
    evidence: dict[int, ValidityIndices]  # for each evaluated k, ascending
    selection_subsample_size: int  # the rows on which `evidence` was computed
    ensemble: Ensemble  # of `labelled_rows` only
    labelled_rows: Ints
    notes: list[MessageLike]  # on how the labelings and the features were read

    def compute_confidence(self) -> Floats:
        """Return the confidence of every row in `result`, which is 0 for an unlabelled row."""
        labels = self.result.labels
        confidence = compute_confidence(self.ensemble.labels, labels[self.labelled_rows])
        return expand_rows(confidence, self.labelled_rows, len(labels), 0)


def combine_labelings(
    labelings: Labelings,
    k: int | None,
    method: Method,
    seed: int,
    params: Mapping[str, Any] | None,
    *,
    feature_source: FeatureSource | None = None,
    include_alternatives: bool = False,
) -> CombinedLabelings:
    """Apply the consensus function `method` to `labelings`, at a selected k if `k` is None.

    With `include_alternatives`, the method also runs at the other candidates for k, even if `k` is given.
    """
    features, feature_notes = (
        (None, []) if feature_source is None else _prepare_features(labelings, feature_source, seed)
    )
    ensemble = Ensemble.from_labelings(labelings.values, features)
    combined = combine_ensemble(ensemble, k, method, seed, params, include_alternatives=include_alternatives)
    return combined._replace(notes=[*labelings.notes, *feature_notes])


def combine_ensemble(
    ensemble: Ensemble,
    k: int | None,
    method: Method,
    seed: int,
    params: Mapping[str, Any] | None,
    *,
    include_alternatives: bool = False,
) -> CombinedLabelings:
    """Do the same as `combine_labelings` for base clusterings that are already an `Ensemble`."""
    n_rows = ensemble.n_objects
    ensemble, labelled_rows = _drop_unlabelled_rows(ensemble)
    ranking = (
        select_k_for_labelings(ensemble, seed) if k is None or include_alternatives else KRanking([], {})
    )
    if k is None and ranking.is_at_limit:
        raise InputError(
            t"the best number of clusters is at the limit of the search, k = {max(ranking.validity_by_k):,}, "
            t"and the labelings have up to {np.diff(ensemble.offsets).max():,}. Give {Parameter('k')}."
        )
    ks = list(dict.fromkeys(([] if k is None else [k]) + ranking.candidate_ks)) or [1]

    report_stage(f"Running {method.name}")
    results = [run_method_or_raise(method, ensemble, ks[0], seed, params)]
    if include_alternatives:
        results += [method.run(ensemble, other_k, seed, params) for other_k in ks[1:MAX_CANDIDATES]]
    partitions: dict[int, Labels] = {}
    for result in results:
        if not result.unreliable_reason:
            labels = expand_rows(result.labels, labelled_rows, n_rows, MISSING_LABEL)
            partitions.setdefault(int(labels.max()) + 1, labels)

    flags = dict(results[0].flags)
    if n_unlabelled := n_rows - len(labelled_rows):
        row_count = format_count(n_unlabelled, "row")
        flags["unlabelled_rows"] = f"cluster {MISSING_LABEL} holds {row_count} that no labeling labels."
    return CombinedLabelings(
        result=replace(expand_result(results[0], labelled_rows, n_rows), flags=flags),
        partitions=partitions,
        evidence=ranking.validity_by_k,
        selection_subsample_size=ranking.subsample_size,
        ensemble=ensemble,
        labelled_rows=labelled_rows,
        notes=[],
    )


def _drop_unlabelled_rows(ensemble: Ensemble) -> tuple[Ensemble, Ints]:
    """Return the ensemble of the rows that have at least one label, and their indices."""
    if not ensemble.has_missing_labels:
        return ensemble, np.arange(ensemble.n_objects)
    labelled_rows = np.flatnonzero(ensemble.labels.max(axis=1) >= 0)
    if not len(labelled_rows):
        raise InputError("all labels are missing.")
    if len(labelled_rows) == ensemble.n_objects:
        return ensemble, labelled_rows
    labelled = Ensemble(
        ensemble.labels[labelled_rows],
        features=None if ensemble.features is None else Features(ensemble.features[labelled_rows]),
        memberships=[None if each is None else each[labelled_rows] for each in ensemble.fuzzy_memberships],
    )
    return labelled, labelled_rows


def _prepare_features(
    labelings: Labelings, source: FeatureSource, seed: int
) -> tuple[Features, list[MessageLike]]:
    """Scale and impute the features, and align their rows with the labelings. Return them with notes."""
    table = source.table
    _, values = scale_table(table, validate_choice("scaling", source.scaling, SCALINGS))
    notes: list[MessageLike] = list(table.notes)
    row_order = align_rows(
        RowKeys(source.labelings_name, labelings.ids, labelings.ground_truth),
        RowKeys(source.name, table.ids, table.ground_truth),
    )
    if row_order is not None:
        values = values[row_order]
        notes.append("Reordered the rows by their ids, to match the labelings.")
    return Features(impute_table(values, table.schema, seed)), [
        Message(f"In {source.name}: ", note) for note in notes
    ]
