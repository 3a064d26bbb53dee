"""The cluster tree: subclusters, a given k that is cut from it, and distant groups."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from benchmarks.tree import FLAT_FAMILIES, make_flat_clusters, make_nested_clusters
from ensemble_cli import ConsensusClustering, load_model
from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.preprocessing.table import convert_table
from tests.partitions import is_same_partition

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def make_two_families(n_rows=900, seed=0):
    """Two distant families, of which the first has three types and the second one."""
    rng = np.random.default_rng(seed)
    types = rng.choice(4, n_rows, p=[0.3, 0.15, 0.05, 0.5])
    centres = np.zeros((4, 8))
    centres[[0, 1, 2], [0, 1, 2]] = 7
    centres[3] = 60
    return centres[types] + rng.normal(size=(n_rows, 8)), types


def grow_tree(points, k, **settings):
    return cluster_table(convert_table(points), Settings(k, **settings)).tree


def test_only_the_cluster_with_structure_is_split():
    points, types = make_two_families()
    tree = grow_tree(points, 2)
    parent, other = (f"c{int((types[0] == 3) == is_first)}" for is_first in (True, False))
    nodes = {node.path: node for node in tree.nodes}

    assert set(nodes) == {parent, other, f"{parent}.0", f"{parent}.1", f"{parent}.2"}
    assert adjusted_rand_score(types, tree.leaf_indices) > 0.99
    assert nodes[parent].p_value < 1e-6 < 0.05 < nodes[other].p_value
    children = [nodes[f"{parent}.{index}"] for index in range(3)]
    assert [child.size for child in children] == pytest.approx(np.bincount(types)[:3], abs=1)
    assert sum(child.size for child in children) == nodes[parent].size == (types < 3).sum()
    assert {tree.nodes[child.parent].path for child in children} == {parent}
    assert min(child.stability for child in children) > 0.9


def test_max_depth_1_gives_no_subclusters():
    tree = grow_tree(make_two_families()[0], 2, max_depth=1)
    assert [(node.path, node.p_value) for node in tree.nodes] == [("c0", None), ("c1", None)]


def test_subclusters_do_not_depend_on_the_order_or_the_storage():
    points, _ = make_two_families()
    order = np.random.default_rng(1).permutation(len(points))
    expected = grow_tree(points, 2).leaf_indices
    assert is_same_partition(grow_tree(csr_array(points[order, ::-1]), 2).leaf_indices, expected[order])


def test_a_saved_model_predicts_the_subclusters(tmp_path):
    points, _ = make_two_families()
    points[5] = np.nan
    points[6, 7] = np.nan
    model = ConsensusClustering(2).fit(points)
    model.save(tmp_path)
    loaded = load_model(tmp_path)
    new_points, new_types = make_two_families(seed=1)

    fitted = pd.Series(model.subclusters_).astype(object)
    assert fitted.isna().tolist() == (np.arange(len(points)) == 5).tolist()
    assert loaded.assign(points)["subcluster"].astype(object).equals(fitted)
    assert adjusted_rand_score(new_types, loaded.assign(new_points)["subcluster"].astype(str)) > 0.98


def test_a_category_alone_makes_no_subcluster():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 4)) + 20 * (np.arange(2000) % 2)[:, None]).add_prefix("x")
    frame["region"] = rng.choice(["north", "south", "east"], 2000)
    frame["rating"] = rng.integers(1, 4, 2000)
    assert len(grow_tree(frame, 2).nodes) == 2


@pytest.mark.parametrize("family", FLAT_FAMILIES)
def test_flat_clusters_have_no_subclusters(family):
    points, truth = make_flat_clusters(family, 1, n_rows=600)
    assert len(grow_tree(points, truth.max() + 1).nodes) == truth.max() + 1


def test_a_given_k_is_cut_from_the_tree_if_the_clusters_are_unequal():
    points, types = make_nested_clusters(0, n_rows=4000, n_families=6, n_types=4, type_scale=0.9)
    assert adjusted_rand_score(types, ConsensusClustering(24).fit_predict(points)) > 0.95
    assert adjusted_rand_score(types, ConsensusClustering(24, max_depth=1).fit_predict(points)) < 0.7


@pytest.mark.parametrize(
    "centre", [[25, -15, 20, -10, 5, 0], [0, 0, 0, 0, 0, 40]], ids=["all", "noise feature"]
)
def test_a_distant_group_outside_the_searched_rows_is_a_cluster(centre):
    rng = np.random.default_rng(0)
    truth = np.r_[rng.integers(0, 3, 150_000), np.full(20, 3)]
    centres = np.array([[0, 0, 0, 0, 0, 0], [8, 8, 0, 0, 8, 0], [0, 8, 8, 8, 0, 0], centre])
    labels = ConsensusClustering().fit_predict(centres[truth] + rng.normal(size=(len(truth), 6)))
    assert np.array_equal(labels == labels[-1], truth == 3)
