"""The labels that a method gives to all rows of a table, and the classifier that extends them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ensemble_cli.clustering.analysis import Analysis
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.clustering.unassigned import expand_result
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_default_ensemble
from ensemble_cli.errors import MethodError
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.registry import get_method
from ensemble_cli.methods.result import ConsensusResult, add_cluster_count_flag
from ensemble_cli.metrics.stability import compute_confidence
from ensemble_cli.multiview import (
    NO_ROWS,
    LandmarkClassifier,
    find_distant_groups,
    impute_table,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.threads import use_serial_blas
from ensemble_cli.progress import report_stage


class MethodOutput(NamedTuple):
    """A method's result and candidates for all rows, and its input unless it is the default method."""

    result: ConsensusResult
    labels_by_k: dict[int, Labels]  # for each usable candidate, by the requested k
    ensemble: Ensemble | None = None


class Classification(NamedTuple):
    """The classifier for new rows, and its output for the table's."""

    classifier: LandmarkClassifier
    predicted_labels: Labels  # the classifier's labels for the table's rows
    confidence: Floats  # in the method's labels
    distant_rows: Ints = NO_ROWS  # of groups that the subsample missed


def run_method_or_raise(
    method: Method, ensemble: Ensemble, k: int, seed: int, params: Mapping[str, Any] | None
) -> ConsensusResult:
    """Run `method`, raise a MethodError if its labels are unreliable, and add its caveats to the flags."""
    result = method.run(ensemble, k, seed, params)
    if result.unreliable_reason:
        raise MethodError(t"{method.name} gives no usable clusters here: {result.unreliable_reason}")
    flags = dict(result.flags)
    if method.reconstruction:
        flags["reconstruction"] = f"{method.name} is a reconstruction: {method.reconstruction}"
    if ensemble.n_members and not method.uses_ensemble:
        flags["pool_unused"] = f"{method.name} clusters the features directly and does not use the labelings."
    return replace(result, flags=flags)


def run_default_method(analysis: Analysis, candidate_ks: list[int]) -> tuple[MethodOutput, Classification]:
    """Extend the subsample's partitions at k and at each candidate to all rows, in one pass."""
    multiview, k = analysis.multiview, analysis.k
    ks = list(dict.fromkeys([k, *candidate_ks]))
    partitions = analysis.compute_partitions(ks)
    with use_serial_blas():
        first = partitions[0]
        confidence = compute_confidence(first.base_clusterings.labels, first.labels) if k > 1 else None
        classifier = LandmarkClassifier.from_ensemble(
            multiview, [each.labels for each in partitions], confidence
        )
        classifier, assignment = classifier.predict_and_renumber(analysis.features)
        distant_rows = find_distant_groups(multiview.subsample, classifier, assignment.distance)
    labels_by_k = dict(zip(ks, assignment.labels, strict=True))
    result = add_cluster_count_flag(ConsensusResult(labels_by_k[k]), k)
    return (
        MethodOutput(result, {each: labels_by_k[each] for each in candidate_ks}),
        Classification(classifier, result.labels, assignment.confidence, distant_rows),
    )


def run_other_method(analysis: Analysis, candidate_ks: list[int]) -> MethodOutput:
    """Run the method at k and at the first candidate, on the imputed rows that have a usable value."""
    settings, k, n_rows = analysis.settings, analysis.k, analysis.features.shape[0]
    method = get_method(settings.method)
    report_stage(f"Running {method.name}")
    row_indices = analysis.find_observed_rows()
    values = analysis.features if len(row_indices) == n_rows else analysis.features[row_indices]
    features = Features(impute_table(values, analysis.schema, settings.seed))

    candidate_k = candidate_ks[0] if candidate_ks and settings.k != 1 else 1
    ensemble = candidate_ensemble = _generate_ensemble(method, features, candidate_k, settings)
    if k not in (1, candidate_k):  # a resample can select another k
        ensemble = _generate_ensemble(method, features, k, settings)
    result = candidate = run_method_or_raise(method, ensemble, k, settings.seed, settings.params)
    if candidate_k != k:
        candidate = method.run(candidate_ensemble, candidate_k, settings.seed, settings.params)
    result, candidate = (expand_result(each, row_indices, n_rows) for each in (result, candidate))
    return MethodOutput(
        result, {} if candidate.unreliable_reason else {candidate_k: candidate.labels}, ensemble
    )


def fit_classifier(analysis: Analysis, labels: Labels) -> Classification:
    """Fit the classifier to another method's `labels`. It gives the confidence, as it does for new rows."""
    multiview, features = analysis.multiview, analysis.features
    subsample_labels, subsample_confidence = labels[multiview.subsample.row_indices], None
    if analysis.k > 1:
        with multiview.limit_threads():
            base_clusterings = multiview.get_partition(analysis.k).base_clusterings
            subsample_confidence = compute_confidence(base_clusterings.labels, subsample_labels)
    with use_serial_blas():
        classifier = LandmarkClassifier.from_ensemble(multiview, [subsample_labels], subsample_confidence)
        assignment = classifier.predict(features)
        [predicted_labels], confidence = assignment.labels, assignment.confidence
        if len(mispredicted_rows := np.flatnonzero(predicted_labels != labels)):
            confidence[mispredicted_rows] = classifier.compute_confidence(
                features[mispredicted_rows], labels[mispredicted_rows]
            )
    return Classification(classifier, predicted_labels, confidence)


def _generate_ensemble(method: Method, features: Features, k: int, settings: Settings) -> Ensemble:
    """Generate the base clusterings for `method`, by its own generator if it has one."""
    if not method.uses_ensemble:
        return Ensemble.from_features(features)
    if k == 1:
        return Ensemble(np.zeros((len(features), method.min_members), np.int32), features=features)
    ensemble = method.generate_ensemble(features, k, settings.seed, settings.params)
    if ensemble is None:
        return generate_default_ensemble(features, k, settings.seed, settings.ensemble_size)
    return ensemble
