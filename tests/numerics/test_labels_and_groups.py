"""Renumbering of labels, and sums by group."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from ensemble_cli.numerics.groups import compute_group_means, sum_by_group
from ensemble_cli.numerics.labels import compact_labels, rank_by_first_occurrence, relabel_by_first_occurrence
from ensemble_cli.numerics.rows import to_dense

LABEL_VECTORS = {
    "compact": np.array([2, 0, 1, 2, 0]),
    "unused values": np.array([4, 1, 1, 3, 4], np.uint8),
    "negative": np.array([3, -1, 0, -1]),
    "large": np.array([10**12, 5, 10**12]),
    "strings": np.array(["b", "a", "c", "a"]),
    "empty": np.array([], int),
}


@pytest.mark.parametrize("labels", LABEL_VECTORS.values(), ids=LABEL_VECTORS)
def test_renumbering_equals_numpy_by_value_and_pandas_by_first_occurrence(labels):
    _, expected_labels, expected_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    compact, sizes = compact_labels(labels)
    assert np.array_equal(compact, expected_labels)
    assert np.array_equal(sizes, expected_sizes)
    assert np.array_equal(relabel_by_first_occurrence(labels), pd.factorize(labels)[0])


def test_labels_that_do_not_occur_are_ranked_last():
    assert rank_by_first_occurrence(np.array([3, 1, 3]), 4).tolist() == [2, 1, 3, 0]


@pytest.mark.parametrize("to_format", [np.array, csr_array])
def test_sum_by_group_gives_zeros_for_an_empty_group(to_format):
    rows = to_format(np.array([[1.0, 0], [2, 4], [3, 6]]))
    sums = sum_by_group(rows, np.array([2, 0, 2]), 4, weight=0.5)
    assert to_dense(sums).tolist() == [[1, 2], [0, 0], [2, 3], [0, 0]]


def test_group_means_are_weighted():
    means = compute_group_means(np.array([[0.0], [5], [4]]), np.array([0, 1, 0]), np.array([1.0, 2, 3]))
    assert means.tolist() == [[3], [5]]


def test_labels_and_scorer_do_not_import_numba():
    modules = "ensemble_cli.numerics.labels, ensemble_cli.metrics.scorer"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('numba' in sys.modules)"], check=True
    )
