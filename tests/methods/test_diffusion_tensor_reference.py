"""CEAM, SPCE, LTA, GTLEC and AWEC against the stored outputs of their authors' programs.

Those ran on the rows in file order, so these tests bypass the shuffle of `Method.run`.
"""

from functools import cache, partial

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from benchmarks import diffusion_tensor_transcriptions as transcriptions
from ensemble_cli.methods.matrix_learning import ceam, lta, spce
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.arrays import normalize_rows
from ensemble_cli.numerics.graphs.laplacian import label_components
from ensemble_cli.numerics.graphs.njw import embed_graph
from ensemble_cli.numerics.linkage import agglomerate
from tests.methods.test_reference import load_case
from tests.partitions import is_same_partition

# The files have these rows of each matrix, and no matrices of the synthetic case.
STORED_ROWS = slice(None, None, 10)
MATRIX_CASES = ["wine", pytest.param("iris", marks=pytest.mark.slow)]
ALL_CASES = [*MATRIX_CASES, pytest.param("synth500", marks=pytest.mark.slow)]


@cache
def load_outputs(case_name):
    return dict(np.load(load_case(case_name).directory / "diffusion_tensor.npz"))


@cache
def run_in_file_order(case_name, method_name):
    """Return the labels and the learned matrix at the default hyperparameters."""
    case = load_case(case_name)
    result = get_method(method_name).function(case.ensemble, case.k, seed=0)
    assert not result.flags
    assert result.unreliable_reason is None
    return result.labels, result.diagnostics.compute_similarity(np.arange(case.ensemble.n_objects))


def assert_matrix_matches(matrix, case_name, key):
    np.testing.assert_allclose(matrix[STORED_ROWS], load_outputs(case_name)[key], rtol=0, atol=1e-9)


@pytest.mark.parametrize("case_name", MATRIX_CASES)
@pytest.mark.parametrize("method_name", ["ceam", "spce", "gtlec", "awec"])
def test_learned_matrix_matches(method_name, case_name):
    assert_matrix_matches(run_in_file_order(case_name, method_name)[1], case_name, f"{method_name}_matrix")


@pytest.mark.slow
@pytest.mark.parametrize("case_name", ["wine", "iris"])
@pytest.mark.parametrize(("lam", "key"), [(0.02, "lta_matrix"), (0.002, "lta_lambda_0002_matrix")])
def test_lta_matrix_matches_before_symmetrization(lam, key, case_name):
    assert_matrix_matches(lta.compute_refined_matrix(load_case(case_name).ensemble, lam)[0], case_name, key)


@pytest.mark.parametrize("case_name", MATRIX_CASES)
def test_lta_similarity_is_the_symmetric_part_of_the_stored_matrix(case_name):
    stored = load_outputs(case_name)["lta_matrix"][:, STORED_ROWS]
    similarity = run_in_file_order(case_name, "lta")[1][STORED_ROWS, STORED_ROWS]
    np.testing.assert_allclose(similarity, (stored + stored.T) / 2, rtol=0, atol=1e-9)


@pytest.mark.parametrize("case_name", ALL_CASES)
@pytest.mark.parametrize(
    ("method_name", "key"), [("lta", "lta_labels"), ("gtlec", "gtlec_labels"), ("awec", "awec_s_labels")]
)
def test_spectral_labels_match(method_name, key, case_name):
    labels, _ = run_in_file_order(case_name, method_name)
    min_ari = 0.99 if case_name == "synth500" else 1
    assert min(adjusted_rand_score(labels, run) for run in load_outputs(case_name)[key]) >= min_ari


@pytest.mark.parametrize("case_name", ALL_CASES)
@pytest.mark.parametrize(("method_name", "key"), [("lta", "lta_al_labels"), ("awec", "awec_h_labels")])
def test_average_linkage_labels_match(method_name, key, case_name):
    labels = agglomerate(run_in_file_order(case_name, method_name)[1], load_case(case_name).k)
    assert is_same_partition(labels, load_outputs(case_name)[key])


@pytest.mark.parametrize("case_name", ALL_CASES)
def test_spce_components_match(case_name):
    case, outputs = load_case(case_name), load_outputs(case_name)
    assert is_same_partition(run_in_file_order(case_name, "spce")[0], outputs["spce_labels"])
    assignment = case.ensemble.microclusters.assignment
    graph = spce.fit_self_paced_graph(case.ensemble, case.k, 0.5).graph[np.ix_(assignment, assignment)]
    assert is_same_partition(label_components(graph > 0), outputs["spce_theta_05_labels"])
    if case_name != "synth500":
        assert_matrix_matches(graph, case_name, "spce_theta_05_matrix")


@pytest.mark.parametrize("case_name", MATRIX_CASES)
def test_ceam_labels_match(case_name):
    labels, _ = run_in_file_order(case_name, "ceam")
    assert all(is_same_partition(labels, run) for run in load_outputs(case_name)["ceam_leading_labels"])


@pytest.mark.slow
@pytest.mark.parametrize("case_name", ALL_CASES)
def test_some_start_row_reproduces_each_ceam_run(case_name):
    _, graph = run_in_file_order(case_name, "ceam")
    k, outputs = load_case(case_name).k, load_outputs(case_name)
    eigenvectors = embed_graph(csr_array(graph), k + 1)
    embeddings = {"ceam_leading_labels": eigenvectors[:, :k]}
    if case_name != "iris":  # its graph is disconnected, so the eigenvector to omit is not unique
        embeddings["ceam_labels"] = eigenvectors[:, 1:]
    for key, embedding in embeddings.items():
        rotate = cache(partial(ceam.rotate_embedding, normalize_rows(embedding)))
        for run in outputs[key]:
            assert any(is_same_partition(rotate(row), run) for row in range(len(graph)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ceam", (0.85, 10)),
        ("spce", (3, 0.2)),
        ("lta", (0.02,)),
        ("gtlec", (3, 0.05, 7)),
        ("awec", (3, 0.1, 50)),
    ],
)
def test_transcription_matches(name, arguments):
    matrix = getattr(transcriptions, f"compute_{name}")(load_case("wine").ensemble.labels, *arguments)
    assert_matrix_matches(matrix, "wine", f"{name}_matrix")
