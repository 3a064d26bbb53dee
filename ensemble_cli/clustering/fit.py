"""The path from a table to its clusters, which `ensemble cluster` and the estimators share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ensemble_cli.clustering.analysis import Analysis
from ensemble_cli.clustering.bootstrap import (
    Bootstrap,
    run_bootstrap,
)
from ensemble_cli.clustering.method_output import (
    Classification,
    fit_classifier,
    run_default_method,
    run_other_method,
)
from ensemble_cli.clustering.model import Model
from ensemble_cli.clustering.repetition import cluster_resample, prepare_replicate
from ensemble_cli.clustering.replicate import Replicate, can_be_stable
from ensemble_cli.clustering.settings import AUTO, Settings
from ensemble_cli.clustering.tree import ClusterTree
from ensemble_cli.ensembles.ensemble import MISSING_LABEL, Ensemble
from ensemble_cli.metrics.stability import compute_cluster_stability
from ensemble_cli.multiview import (
    KSelection,
    MultiViewEnsemble,
    SubclusterClassifier,
    Subsample,
    ValidityIndices,
    grow_subtrees,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.threads import use_serial_blas
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.progress import report_stage


@dataclass(frozen=True, eq=False)
class Labelling:
    """The clusters of a table."""

    settings: Settings
    labels: Labels  # numbered by first occurrence; 0 if there are no clusters; -1 for an unassigned row
    memberships: Floats | None
    partitions: dict[int, Labels]  # the candidates by k, best first; never k = 1
    k_selection: KSelection | None
    flags: dict[str, str]
    method_ensemble: Ensemble | None  # the input of a method other than `auto`, without unassigned rows
    bootstrap: Bootstrap | None

    @property
    def p_value(self) -> float | None:
        """The p-value of the clusterability test, if that was run."""
        return self.k_selection.p_value if self.k_selection else None

    @property
    def k(self) -> int:
        """The number of clusters in `labels`."""
        return int(self.labels.max()) + 1

    @property
    def n_unassigned_rows(self) -> int:
        """The number of rows without a usable value."""
        return int((self.labels == MISSING_LABEL).sum())


@dataclass(frozen=True, eq=False)
class Clustering(Labelling):
    """The clusters of a table, with the evidence for them, their subclusters and the model for new rows."""

    confidence: Floats
    validity: ValidityIndices | None  # of `labels`
    cluster_stability: Floats | None
    multiview: MultiViewEnsemble
    model: Model
    replicate: Replicate | None  # None if the other evidence already rules out "stable"
    tree: ClusterTree

    @property
    def subsample(self) -> Subsample:
        """The subsample on which the clusters were determined."""
        return self.multiview.subsample

    @property
    def subsample_rows(self) -> Ints:
        """The table indices of the subsample's rows."""
        return self.subsample.row_indices

    def get_base_clusterings(self, k: int) -> Ensemble:
        """Return the default method's base clusterings of `subsample_rows` at k."""
        return self.multiview.get_partition(k).base_clusterings


def cluster_table(table: FeatureTable, settings: Settings) -> Clustering:
    """Cluster the rows of `table`. Whichever method gives the labels, the default method selects k."""
    labelling, complete_clustering = label_table(table, settings)
    return complete_clustering(labelling)


def label_table(
    table: FeatureTable, settings: Settings
) -> tuple[Labelling, Callable[[Labelling], Clustering]]:
    """Run the first part of `cluster_table`, and return its result with a function that runs the rest.

    With another method and a given k, only the rest needs the default method's views, and it costs more.
    """
    settings = settings.validate()
    analysis, classification = Analysis(table, settings, table.summary), None
    if settings.method == AUTO:
        output, classification = run_default_method(analysis, analysis.candidate_ks)
        if len(distant_rows := classification.distant_rows):
            del output, classification  # they can be gigabytes
            analysis = Analysis(table, settings, table.summary, distant_rows)
            output, classification = run_default_method(analysis, analysis.candidate_ks)
    else:
        output = run_other_method(analysis, analysis.candidate_ks)

    # A partition can have fewer clusters than were requested, so it is keyed by its actual number.
    partitions: dict[int, Labels] = {}
    for each in output.labels_by_k.values():
        if each.max() > 0:
            partitions.setdefault(int(each.max()) + 1, each)
    bootstrap = None
    if settings.n_bootstrap:
        cluster_rows = partial(cluster_resample, table, settings, list(partitions))
        rows = analysis.multiview.subsample.shuffled_rows
        bootstrap = run_bootstrap(cluster_rows, rows, partitions, settings.n_bootstrap, settings.seed)
    result = output.result
    labelling = Labelling(
        settings,
        result.labels,
        result.memberships,
        partitions,
        analysis.k_selection,
        result.flags,
        output.ensemble,
        bootstrap,
    )
    classified = {analysis.k: result.labels} | (output.labels_by_k if classification else {})
    fitted_ks = [int(each.max()) + 1 for each in classified.values()]
    return labelling, partial(_complete_clustering, table, analysis, classification, fitted_ks)


def _complete_clustering(
    table: FeatureTable,
    analysis: Analysis,
    classification: Classification | None,
    fitted_ks: list[int],
    labelling: Labelling,
) -> Clustering:
    """Evaluate the labels, and fit the model and the tree."""
    settings, multiview, k_selection, labels = (
        analysis.settings,
        analysis.multiview,
        analysis.k_selection,
        labelling.labels,
    )
    classifier, predicted_labels, confidence, _ = classification or fit_classifier(analysis, labels)
    validity, cluster_stability = (
        _evaluate_labels(multiview, analysis.k, labels) if labelling.k > 1 else (None, None)
    )
    replicate = None
    if validity and k_selection and can_be_stable(validity, k_selection, is_k_given=settings.k is not None):
        replicate = prepare_replicate(table, settings, multiview.subsample, labels)
    model = Model.from_classifier(table.encoder, analysis.scaler, classifier, multiview.subsample, fitted_ks)
    if (predicted_labels != labels).any():
        model = model.add_label_overrides(table.features, labels)
    tree, subclusters = _grow_tree(analysis, model, labels, cluster_stability)
    return Clustering(
        **vars(labelling),
        confidence=confidence,
        validity=validity,
        cluster_stability=cluster_stability,
        multiview=multiview,
        model=replace(model, subclusters=subclusters),
        replicate=replicate,
        tree=tree,
    )


def _evaluate_labels(multiview: MultiViewEnsemble, k: int, labels: Labels) -> tuple[ValidityIndices, Floats]:
    """Return the validity indices and each cluster's stability, which is 0 if it has no subsampled row."""
    subsample_labels = labels[multiview.subsample.row_indices]
    with multiview.limit_threads():
        validity = multiview.evaluate_partition(k, subsample_labels)
    base_labels = multiview.get_partition(k).base_clusterings.labels
    stability = np.zeros(labels.max() + 1)
    stability[: subsample_labels.max() + 1] = compute_cluster_stability(base_labels, subsample_labels)
    return validity, stability


def _grow_tree(
    analysis: Analysis, model: Model, labels: Labels, cluster_stability: Floats | None
) -> tuple[ClusterTree, SubclusterClassifier | None]:
    """Find the subclusters of `labels`. Return the tree, and its classifier if it has any."""
    subsample, settings, k = analysis.multiview.subsample, analysis.settings, int(labels.max()) + 1
    report_stage("Finding subclusters")
    with analysis.multiview.limit_threads():
        n_levels = settings.max_depth - 1 if k > 1 else 0
        subtrees = grow_subtrees(subsample, labels[subsample.ordered_rows], k, n_levels, settings.seed)
    if not any(splits := [subtree.split for subtree in subtrees]):
        return ClusterTree.from_subtrees(subtrees, cluster_stability, labels), None
    subclusters = SubclusterClassifier(subsample.plan.primary_scaler, splits)
    with use_serial_blas():
        leaves = subclusters.predict(analysis.features, labels, model.classifier.projection.prepare_rows)
    return ClusterTree.from_subtrees(subtrees, cluster_stability, leaves), subclusters
