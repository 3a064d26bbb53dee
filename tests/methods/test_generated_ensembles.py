"""The methods that generate their base clusterings from the features: Monti's and U-SENC."""

import numpy as np
from sklearn.datasets import make_circles

from ensemble_cli.ensembles.features import Features
from ensemble_cli.methods.registry import get_method
from tests.methods.noisy_pools import run_reference_average_linkage
from tests.partitions import is_same_partition, make_blobs


def test_monti_matches_average_linkage_on_the_dense_consensus_matrix():
    monti = get_method("monti")
    ensemble = monti.generate_ensemble(Features(make_blobs([25] * 3, centre_scale=0.7)[0]), 3)
    is_sampled = ensemble.labels >= 0
    assert is_sampled.sum(axis=0).tolist() == [60] * 100
    both_sampled = is_sampled[:, None] & is_sampled
    same_cluster = both_sampled & (ensemble.labels[:, None] == ensemble.labels)
    consensus_matrix = same_cluster.sum(axis=2) / both_sampled.sum(axis=2)
    expected = run_reference_average_linkage(1 - consensus_matrix, 3)
    assert is_same_partition(monti.run(ensemble, 3).labels, expected)


def test_usenc_separates_concentric_circles():
    points, truth = make_circles(4000, noise=0.03, factor=0.5, random_state=0)
    usenc = get_method("usenc")
    ensemble = usenc.generate_ensemble(Features(points), 2, params={"members": 6})
    assert np.diff(ensemble.offsets).min() >= 20
    assert is_same_partition(usenc.run(ensemble, 2).labels, truth)
