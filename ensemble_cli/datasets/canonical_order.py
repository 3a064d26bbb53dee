"""The canonical form of a catalogue dataset, whatever the order and the rounding of a particular copy."""

import json
from dataclasses import replace
from typing import TypedDict

import numpy as np

from ensemble_cli.datasets.catalogue import Entry
from ensemble_cli.datasets.dataset import Dataset
from ensemble_cli.datasets.reader import read_dataset
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.resources import DATA_DIRECTORY


class Layout(TypedDict):
    """What restores a dataset's order without its values. This is the schema of `data/layouts/*.json`."""

    checksum: str
    columns: list[int]  # the rank of each column in the order of `_sort_by_value`
    rows: list[int]  # likewise for each row


def to_canonical_form(dataset: Dataset, entry: Entry, *, keep_order: bool = False) -> Dataset:
    """Round and permute a copy of `entry` so that it equals the reference copy.

    With `keep_order`, only the columns are permuted. A copy with other values keeps its order, with a note.
    """
    if entry.decimals is not None:  # round half up, as UCI does
        factor = 10**entry.decimals
        dataset = replace(dataset, features=np.floor(dataset.features * factor + 0.5) / factor)
    layout = _load_reference_layout(entry)
    if dataset.checksum == layout["checksum"]:
        return dataset

    sorted_rows, sorted_columns = _sort_by_value(dataset)
    row_order = sorted_rows[layout["rows"]]
    features = dataset.features[:, sorted_columns[layout["columns"]]]
    canonical = replace(dataset, features=features[row_order], ground_truth=dataset.ground_truth[row_order])
    if canonical.checksum != layout["checksum"]:
        dataset.notes.append("This copy has other values than the one used for the pinned results.")
        return dataset
    if keep_order:
        return replace(dataset, features=features)
    if not np.array_equal(features[row_order], features):
        canonical.notes.append("Permuted the rows of this copy into the catalogue's order.")
    return canonical


def _load_reference_layout(entry: Entry) -> Layout:
    """Compute the layout of the bundled copy, or read the stored layout if there is none."""
    if entry.bundled_file:
        return compute_layout(read_dataset(entry.name, entry.bundled_file, entry=entry))
    return json.loads((DATA_DIRECTORY / "layouts" / f"{entry.name}.json").read_bytes())


def compute_layout(dataset: Dataset) -> Layout:
    """Compute the layout by which any permuted copy can be restored to the order of `dataset`."""
    row_ranks, column_ranks = (np.argsort(order).tolist() for order in _sort_by_value(dataset))
    return Layout(checksum=dataset.checksum, columns=column_ranks, rows=row_ranks)


def _sort_by_value(dataset: Dataset) -> tuple[Ints, Ints]:
    """Return an order of the rows and one of the columns that are invariant to permutations of the input."""
    column_order = np.lexsort(np.sort(dataset.features, axis=0))
    row_ranks = np.unique(dataset.features[:, column_order], axis=0, return_inverse=True)[1].ravel()
    # The class breaks ties between equal rows. Classes are ordered by their rows, as their names may differ.
    ranks_by_class = [
        sorted(row_ranks[dataset.ground_truth == label].tolist())
        for label in range(dataset.ground_truth.max() + 1)
    ]
    class_ranks = np.argsort(sorted(range(len(ranks_by_class)), key=ranks_by_class.__getitem__))
    return np.lexsort((class_ranks[dataset.ground_truth], row_ranks)), column_order
