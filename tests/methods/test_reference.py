"""The crisp baselines against the stored outputs of their authors' code."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generators import generate_uspec_member
from ensemble_cli.methods.coassociation import ecpcs, linkage, lwea, pta, weac
from ensemble_cli.methods.graph.cuts import build_biadjacency
from ensemble_cli.methods.median_partition import sec
from ensemble_cli.methods.registry import get_method
from ensemble_cli.metrics.scorer import Scorer
from ensemble_cli.numerics.graphs.transfer_cut import compute_transfer_embedding
from tests.partitions import is_same_partition

CASE_NAMES = ["wine", "iris", "synth500"]
LINKAGE_BY_SUFFIX = {"-sl": "single", "-cl": "complete"}
# The (case, column of labels.csv) pairs whose partition does not depend on the order of tied merges.
TIE_FREE_COLUMNS = [
    *[
        (name, column)
        for name in CASE_NAMES
        for column in ("weac", "lwea", "pta", "ecpcs-hc", "weac-sl", "pta-sl", "gpmgla")
    ],
    *[("wine", column) for column in ("eac", "eac-sl", "weac-cl", "pta-cl")],
    ("iris", "eac"),
    ("synth500", "pta-cl"),
]


class ReferenceCase(NamedTuple):
    """An ensemble with the outputs of the authors' code on it."""

    ensemble: Ensemble
    k: int
    truth: np.ndarray
    labels: pd.DataFrame  # a column for each deterministic method
    runs: pd.DataFrame  # a column for each run of a randomized method
    directory: Path


def read_case(directory, compression_suffix=""):
    return ReferenceCase(
        ensemble=Ensemble(np.loadtxt(directory / f"pool.csv{compression_suffix}", delimiter=",", dtype=int)),
        k=int((directory / "k.txt").read_text()),
        truth=np.loadtxt(directory / "truth.csv", dtype=int),
        labels=pd.read_csv(directory / "labels.csv"),
        runs=pd.read_csv(directory / f"runs.csv{compression_suffix}"),
        directory=directory,
    )


@cache
def load_case(name):
    return read_case(Path(__file__).parents[1] / "reference" / name)


def parse_column_name(column):
    """Return the method name and the hyperparameters of a column such as "weac-sl"."""
    for suffix, linkage_name in LINKAGE_BY_SUFFIX.items():
        if column.endswith(suffix):
            return column.removesuffix(suffix), {"linkage": linkage_name}
    return column, {}


def set_unit_diagonal(matrix):
    return matrix - np.diag(matrix.diagonal()) + np.eye(len(matrix))


def compute_intermediates(ensemble, k):
    """Compute our counterpart of each array in intermediates.npz."""
    assignment = ensemble.microclusters.assignment
    incidence = ensemble.incidence
    identity = np.eye(ensemble.n_clusters)
    cluster_weights = weac.compute_cluster_weights(ensemble, 2)
    member_weights = cluster_weights[ensemble.offsets[:-1]]
    eci = lwea.compute_eci(ensemble, 0.4)
    pts = pta.compute_pts(ensemble)
    propagated = ecpcs.compute_propagated_similarity(ensemble, 20)
    member_blocks = ecpcs.extract_member_blocks(ensemble, propagated)
    eigenvalues, eigenvectors = ecpcs.compute_cut_eigenpairs(propagated, k)

    def embed_objects(weights):
        biadjacency = build_biadjacency(ensemble, weights)
        return compute_transfer_embedding(biadjacency, k, sizes=ensemble.microclusters.sizes)[assignment]

    return {
        "ncai": weac.compute_ncai(ensemble),
        "weac_weights": member_weights,
        "eci": eci,
        "microcluster": assignment,
        "sec_weights": sec.compute_degrees(ensemble)[assignment],
        "ecpcs_mc_eigenvalues": eigenvalues,
        "ecpcs_mc_eigenvectors": eigenvectors,
        "pta_K": pta.compute_default_walk_size(ensemble),
        "ca": ensemble.coassociation(),
        "wca": ensemble.coassociation(cluster_weights) / member_weights.mean(),
        "lwca": set_unit_diagonal(ensemble.coassociation(eci)),
        "eca": (incidence @ member_blocks @ incidence.T).toarray() / ensemble.n_members,
        "jaccard": ensemble.jaccard,
        "sact": weac.compute_sact(ensemble, cluster_weights) @ identity,
        "ecpcs_z": propagated @ identity,
        "mca": ensemble.compute_microcluster_coassociation(),
        "pts": pts,
        "gpmgla_embedding": weac.compute_gpmgla_embedding(ensemble, k, 0.5, 2)[assignment],
        "lwgp_embedding": embed_objects(eci),
        "usenc_consensus_embedding": embed_objects(None),
        "ptgp_embedding": compute_transfer_embedding(pta.compute_cluster_affinity(ensemble, pts), k),
    }


@pytest.mark.parametrize("name", CASE_NAMES)
def test_every_stored_intermediate_matches_to_1e_9(name):
    case = load_case(name)
    intermediates = compute_intermediates(case.ensemble, case.k)
    for key, expected in np.load(case.directory / "intermediates.npz").items():
        actual = intermediates[key]
        if key.endswith("embedding"):  # defined up to a rotation
            actual = actual @ actual.T
            expected = expected @ expected.T
        if key.endswith("eigenvectors"):  # defined up to their signs
            actual = actual * np.sign((actual * expected).sum(axis=0))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("use_factored_linkage", [False, True])
@pytest.mark.parametrize(("name", "column"), TIE_FREE_COLUMNS)
def test_deterministic_methods_give_the_reference_partition(name, column, use_factored_linkage, monkeypatch):
    if use_factored_linkage:
        monkeypatch.setattr(linkage, "_MAX_DENSE_MICROCLUSTERS", 0)
    case = load_case(name)
    method_name, params = parse_column_name(column)
    result = get_method(method_name).run(case.ensemble, case.k, params=params)
    assert is_same_partition(result.labels, case.labels[column])
    assert result.unreliable_reason is None


@pytest.mark.parametrize("name", CASE_NAMES)
@pytest.mark.parametrize(
    ("method_name", "column", "min_synth500_ari"),
    [
        ("ecpcs-mc", "ecpcs-mc", 1),
        ("lwgp", "lwgp", 0.9),
        ("ptgp", "ptgp", 0.81),
        ("usenc", "usenc-consensus", 0.99),
    ],
)
def test_randomized_methods_stay_within_the_variation_of_the_reference_runs(
    name, method_name, column, min_synth500_ari
):
    case = load_case(name)
    reference_runs = case.runs.filter(regex=rf"^{column}\.")
    for seed in range(3):
        labels = get_method(method_name).run(case.ensemble, case.k, seed).labels
        best_ari = max(adjusted_rand_score(labels, reference_runs[run]) for run in reference_runs)
        assert best_ari >= (min_synth500_ari if name == "synth500" else 1)


@pytest.mark.parametrize(
    ("name", "mean_nmi", "std_nmi"), [("wine", 0.74, 0.15), ("iris", 0.54, 0.14), ("synth500", 0.56, 0.08)]
)
def test_sec_has_the_reference_runs_as_fixed_points_and_their_mean_nmi(name, mean_nmi, std_nmi):
    case = load_case(name)
    for _, run in case.runs.filter(regex=r"^sec\.").items():
        reference_labels = run.to_numpy()[case.ensemble.microclusters.representatives]
        refined_labels = sec.refine_labels(case.ensemble, reference_labels, case.k).labels
        assert np.array_equal(refined_labels, reference_labels)
    scorer = Scorer(case.truth)
    partitions = [get_method("sec").run(case.ensemble, case.k, seed).labels for seed in range(200)]
    scores = [scorer.score(labels, ["nmi"])["nmi"] for labels in partitions]
    standard_error = std_nmi * np.sqrt(1 / 50 + 1 / 200)
    assert np.mean(scores) == pytest.approx(mean_nmi, abs=3 * standard_error)


@pytest.mark.parametrize("name", ["wine", "iris"])
def test_uspec_gives_the_reference_partition(name):
    case = load_case(name)
    features = Features(np.loadtxt(case.directory / "features.csv", delimiter=","))
    # Iris has two local optima of almost equal inertia, and the reference is the better one.
    labels = generate_uspec_member(features, case.k, 0, n_init=200).labels
    assert is_same_partition(labels, case.runs["uspec.1"])


@pytest.fixture(scope="module", params=["lwea-vs", "lwea-is"])
def authors_case(shared, request):
    """A pool of 100 base clusterings that the authors of LWEA published."""
    return read_case(shared / "reference" / "authors-pools" / request.param, ".gz")


@pytest.mark.parametrize("method_name", ["eac", "weac", "gpmgla", "lwea", "pta", "ecpcs-hc"])
@pytest.mark.slow
def test_whole_authors_pool_gives_the_reference_partition(authors_case, method_name):
    labels = get_method(method_name).run(authors_case.ensemble, authors_case.k).labels
    assert is_same_partition(labels, authors_case.labels[method_name])


@pytest.mark.slow
def test_mean_nmi_on_the_authors_pools_matches_the_published_table(authors_case):
    # Huang, Wang and Lai (2018), Table V. The reference code does not reproduce these two cells either.
    excluded_method = {"lwea-is": "lwgp", "lwea-vs": "sec"}[authors_case.directory.name]
    rng = np.random.default_rng(0)
    pool = authors_case.ensemble.labels
    ensembles = [Ensemble(pool[:, rng.choice(100, 10, replace=False)]) for _ in range(150)]
    for row in pd.read_csv(authors_case.directory / "published.csv").itertuples():
        if row.method == excluded_method:
            continue
        method = get_method(row.method)
        partitions = [method.run(each, authors_case.k, seed).labels for seed, each in enumerate(ensembles)]
        scores = [
            normalized_mutual_info_score(authors_case.truth, labels, average_method="max")
            for labels in partitions
        ]
        standard_error = np.sqrt(np.var(scores, ddof=1) / len(scores) + row.published_sd**2 / 100)
        # Four standard errors, since LWGP on Vehicle is three below the paper: 0.1285 over 1,000 ensembles,
        # against 0.132 in the paper and 0.129 from the authors' code.
        assert np.mean(scores) == pytest.approx(row.published_mean, abs=4 * standard_error), row.method
