"""CEAM, SPCE, LTA, GTLEC and AWEC against their transcriptions at other settings, and their failure cases."""

import tracemalloc

import numpy as np
import pytest

from benchmarks import diffusion_tensor_transcriptions as transcriptions
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.matrix_learning import awec, ceam
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics import memory
from ensemble_cli.numerics.memory import TooLargeError
from tests.methods.noisy_pools import make_synthetic_ensemble, run_reference_average_linkage
from tests.methods.test_matrix_learning import EXAMPLE
from tests.partitions import is_same_partition

# An odd number of rows, of which many are identical.
ENSEMBLE = make_synthetic_ensemble(0)
ALL_ROWS = np.arange(ENSEMBLE.n_objects)


@pytest.mark.parametrize(
    ("name", "params", "arguments"),
    [
        ("ceam", {"alpha": 0.6, "neighbours": 7}, (0.6, 7)),
        ("spce", {"theta": 0.1}, (3, 0.1)),
        ("spce", {"theta": 0}, (3, 0)),
        ("lta", {"lam": 0.1}, (0.1,)),
        ("lta", {}, (3 / 45,)),
        ("gtlec", {"alpha": 0.09, "beta": 1}, (3, 0.09, 1)),
        ("awec", {"lam": 0.04, "gamma": 10}, (3, 0.04, 10)),
    ],
    ids=str,
)
def test_matrix_and_curve_match_the_transcription(name, params, arguments):
    expected_curve = []
    expected = getattr(transcriptions, f"compute_{name}")(ENSEMBLE.labels, *arguments, expected_curve.append)
    diagnostics = get_method(name).function(ENSEMBLE, 3, seed=0, **params).diagnostics
    np.testing.assert_allclose(
        diagnostics.compute_similarity(ALL_ROWS), (expected + expected.T) / 2, atol=1e-9
    )
    assert diagnostics.compute_curve() == pytest.approx(expected_curve, rel=1e-6)


@pytest.mark.parametrize("name", ["lta", "awec"])
def test_average_variant_is_average_linkage_on_the_learned_matrix(name):
    result = get_method(name).function(ENSEMBLE, 6, seed=0, variant="average")
    expected = run_reference_average_linkage(1 - result.diagnostics.compute_similarity(ALL_ROWS), 6)
    assert is_same_partition(result.labels, expected)


def test_ceam_can_omit_the_first_eigenvector():
    result = get_method("ceam").function(ENSEMBLE, 3, seed=0, neighbours=20, eigenvectors="code")
    graph = result.diagnostics.compute_similarity(ALL_ROWS)
    embedding = transcriptions.normalize_rows(transcriptions.embed_affinity(graph, 4)[:, 1:])
    assert any(
        is_same_partition(result.labels, transcriptions.rotate_embedding(embedding, row)) for row in ALL_ROWS
    )


def test_awec_reproduces_the_output_of_the_authors_code_on_twelve_objects():
    affinity, _ = awec.learn_affinity(EXAMPLE, 2, 0.1, 50)
    expected = [0.3697, 0.3327, 0.2261, 0.1264, 0.1504, 0]
    np.testing.assert_allclose(affinity[[0, 0, 3, 4, 7, 0], [1, 2, 4, 5, 8, 11]], expected, atol=5e-5)


@pytest.mark.parametrize("max_sparse_density", [0, 2])
def test_awec_in_blocks_matches_its_transcription_with_dense_or_sparse_products(
    max_sparse_density, monkeypatch
):
    monkeypatch.setattr(awec, "_COLUMNS_PER_BLOCK", 7)
    monkeypatch.setattr(awec, "_MAX_SPARSE_DENSITY", max_sparse_density)
    expected = transcriptions.compute_awec(ENSEMBLE.labels, 3, 0.1, 50)
    np.testing.assert_allclose(awec.learn_affinity(ENSEMBLE, 3, 0.1, 50)[0], expected, atol=1e-9)


def test_awec_links_an_object_that_is_always_alone_to_two_others():
    labels = np.vstack([ENSEMBLE.labels, np.full(ENSEMBLE.n_members, 9)])
    coassociation = Ensemble(labels).coassociation()
    graphs = awec._build_neighbour_graphs(coassociation, 3)
    assert np.count_nonzero(graphs[0, -1]) == 2
    np.testing.assert_allclose(graphs, transcriptions.build_awec_graphs(coassociation, 3), atol=1e-9)


def test_awec_that_does_not_converge_is_unreliable():
    assert "diverged" in get_method("awec").run(ENSEMBLE, 3, params={"lam": 100}).unreliable_reason


def test_lta_with_constant_columns_is_unreliable():
    assert "Increase lam" in get_method("lta").run(ENSEMBLE, 3, params={"lam": 0.002}).unreliable_reason


def test_ceam_graph_with_more_than_k_components_is_unreliable():
    labels = np.tile(np.arange(20)[:, None] % 4, 2)
    reason = get_method("ceam").run(Ensemble(labels), 2, params={"neighbours": 3}).unreliable_reason
    assert "4 connected components" in reason


def test_spce_flags_the_kmeans_fallback():
    result = get_method("spce").run(ENSEMBLE, 3, params={"theta": 0.9})
    assert set(result.flags) == {"kmeans_fallback"}
    assert result.labels.max() == 2


@pytest.mark.parametrize(
    ("name", "n_rows", "n_members"),
    [("ceam", 1_000, 100), ("spce", 2_000, 8), ("lta", 2_000, 8), ("gtlec", 300, 100), ("awec", 2_000, 8)],
)
def test_input_that_exceeds_memory_is_rejected(name, n_rows, n_members, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**8)
    ensemble = Ensemble(np.random.default_rng(0).integers(0, 9, (n_rows, n_members)))
    with pytest.raises(TooLargeError, match=rf"{name} cannot run on this input: it needs about"):
        get_method(name).run(ensemble, 3)


@pytest.mark.slow
def test_ceam_needs_less_memory_than_one_dense_matrix():
    ensemble = make_synthetic_ensemble(0, n=3_000, m=2)
    ceam.learn_multiplex_graph(ENSEMBLE, 0.85, 20)  # imports SciPy's modules
    tracemalloc.start()
    ceam.learn_multiplex_graph(ensemble, 0.85, 20)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 8 * ensemble.n_objects**2 / 2
