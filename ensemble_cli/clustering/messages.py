"""The warnings and notes on a table's clusters."""

import numpy as np

from ensemble_cli.clustering.bootstrap import Bootstrap
from ensemble_cli.clustering.fit import Clustering, Labelling
from ensemble_cli.clustering.settings import AUTO
from ensemble_cli.messages import IfAvailable, Message, MessageLike, Parameter
from ensemble_cli.multiview import KSelection
from ensemble_cli.preprocessing.feature_types import FeatureType
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.text import format_count, format_list


def build_warnings(clustering: Labelling, table: FeatureTable) -> list[MessageLike]:
    """List the caveats on the result: the range of k, failed resamples, and the method's flags."""
    return [
        *_describe_range_edge(clustering.k_selection),
        *_describe_failed_resamples(clustering.bootstrap),
        *clustering.flags.values(),
    ]


def build_notes(clustering: Labelling, table: FeatureTable) -> list[MessageLike]:
    """List how the table was read, and what preprocessing was selected from its values."""
    notes: list[MessageLike] = [*table.notes, _describe_column_types(table)]
    if n_rows := clustering.n_unassigned_rows:
        notes.append(f"Left {format_count(n_rows, 'row')} without a usable value unassigned, as cluster -1.")
    if clustering.settings.scaling != AUTO:
        return notes
    assert isinstance(clustering, Clustering)  # only the default method has that scaling
    notes.append(f"Scaling chosen from the data: {describe_scaling(clustering)}.")
    if names := get_noise_feature_names(clustering, table):
        advice = IfAvailable(t" ({Parameter('scaling', 'zscore')} weights all features equally)")
        notes.append(
            Message(
                t"Downweighted {len(names):,} of the {len(table.feature_names):,} columns as noise features, "
                t"which are unimodal and independent of all others{advice}: {format_list(names)}."
            )
        )
    return notes


def describe_scaling(clustering: Clustering) -> str:
    """Return the name of the given scaling, or a description of the selected one."""
    scaling = clustering.settings.scaling
    return clustering.subsample.scaling_description if scaling == AUTO else scaling


def get_noise_feature_names(clustering: Clustering, table: FeatureTable) -> list[str]:
    """Return the names of the features that were downweighted as noise, in the table's order."""
    return [table.feature_names[column] for column in clustering.subsample.noise_features]


def _describe_column_types(table: FeatureTable) -> str:
    """Count the clustered columns of each type, and name those of all but the commonest type."""
    column_names = list(table.treatment)
    names_by_type = {}
    for feature_type in FeatureType:
        column_indices = np.unique(table.source_column_indices[table.schema.has_type(feature_type)])
        if len(column_indices):
            names_by_type[feature_type.name.lower()] = [column_names[index] for index in column_indices]
    (commonest_type, commonest_names), *others = sorted(names_by_type.items(), key=lambda item: -len(item[1]))
    parts = [f"{len(names):,} {type_name} ({format_list(names)})" for type_name, names in others]
    return f"Column types: {'; '.join([f'{len(commonest_names):,} {commonest_type}', *parts])}."


def _describe_range_edge(k_selection: KSelection | None) -> list[str]:
    if k_selection is None or not k_selection.is_at_range_edge:
        return []
    min_k, max_k = k_selection.k_range
    best_k = k_selection.unconstrained_best_k
    relation = "is at" if k_selection.k == best_k else "is better, but past"
    return [f"k = {best_k} {relation} the edge of the range searched, {min_k} to {max_k}."]


def _describe_failed_resamples(bootstrap: Bootstrap | None) -> list[MessageLike]:
    if bootstrap is None or not bootstrap.errors:
        return []
    n_failed = format_count(len(bootstrap.errors), "resample")
    return [Message(t"The resampling statistics leave out {n_failed} that failed: {bootstrap.errors[0]}")]
