"""The established consensus functions as their sources define them, in plain NumPy on dense matrices.

The tests use them as references, and `established` as the baseline for speed. They share no code with the
package. Like the authors' programs, they take k-means, linkage and assignment from a library. `labels` is an
n × m matrix of base clusterings, each numbered from 0, with -1 for a missing label.
"""

import math

import numpy as np
from scipy.cluster import hierarchy
from scipy.optimize import linear_sum_assignment, minimize
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import logsumexp
from scipy.stats import rankdata
from sklearn.cluster import KMeans

EPSILON = 2.0**-52


def encode_members(labels):
    """Return the n × k indicator matrix of each member."""
    return [(column[:, None] == np.arange(column.max() + 1)).astype(float) for column in labels.T]


def build_incidence(labels):
    """Return H, and the 0/1 matrix of the pairs of its columns that belong to one member."""
    members = np.repeat(np.arange(labels.shape[1]), labels.max(axis=0) + 1)
    return np.hstack(encode_members(labels)), members[:, None] == members


def normalize_blocks(matrix, labels):
    """Scale each member's block of rows in a c × k matrix so that its columns sum to 1."""
    blocks = np.split(matrix, np.cumsum(labels.max(axis=0) + 1)[:-1])
    return np.vstack([block / block.sum(axis=0) for block in blocks])


def normalize_rows(matrix):
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-300)


def set_unit_diagonal(matrix):
    np.fill_diagonal(matrix, 1)
    return matrix


def compute_njw_embedding(affinity, k):
    degrees = affinity.sum(axis=1)
    return normalize_rows(np.linalg.eigh(affinity / np.sqrt(np.outer(degrees, degrees)))[1][:, -k:])


def run_kmeans(points, k, n_init):
    return KMeans(k, n_init=n_init, random_state=0).fit_predict(points)


def cut_linkage(condensed_distances, k, linkage="average"):
    return hierarchy.fcluster(hierarchy.linkage(condensed_distances, linkage), k, "maxclust")


def cluster_similarity(similarity, k, linkage="average"):
    return cut_linkage(squareform(1 - similarity, checks=False), k, linkage)


def run_kcc(labels, initial_objects, utility="uc"):
    """Return the labels and the objectives of KCC, for an input on which no cluster becomes empty."""
    h, _ = build_incidence(labels)
    k = len(initial_objects)
    offsets = np.cumsum([0, *labels.max(axis=0) + 1])[:-1]
    centroids = h[initial_objects].T
    objectives = [np.inf]
    for _ in range(40):
        if utility == "uc":
            distances = (labels >= 0) @ (1 + np.add.reduceat(centroids**2, offsets)) - 2 * (h @ centroids)
        else:
            distances = h @ -np.log2(centroids + EPSILON)
        if not objectives[-1] - distances.min(axis=1).sum() >= 1e-5:
            break
        consensus = distances.round(9).argmin(axis=1)
        objectives.append(distances.min(axis=1).sum())
        centroids = normalize_blocks(h.T @ np.eye(k)[consensus], labels)
    return consensus, objectives[1:]


def run_mixture(labels, theta):
    """Return the posteriors and the log-likelihoods of EM from `theta`, of shape (c, k)."""
    h, _ = build_incidence(labels)
    log_joint = h @ np.log(theta) - np.log(theta.shape[1])
    log_likelihoods = [-np.inf]
    for _ in range(1000):
        posteriors = np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True))
        theta = normalize_blocks(h.T @ posteriors, labels)
        log_joint = h @ np.log(np.maximum(theta, 1e-300)) + np.log(posteriors.mean(axis=0))
        log_likelihoods.append(logsumexp(log_joint, axis=1).sum())
        if log_likelihoods[-1] - log_likelihoods[-2] <= 1e-10:
            break
    return posteriors, log_likelihoods[1:]


def run_coordinate_descent(kernel, initial_labels, k, lam=0.0):
    """Return the labels and Φ for the n × n `kernel`, visiting the objects in row order."""
    consensus = np.array(initial_labels)
    indicators = np.eye(k)[consensus]
    totals, sizes = (indicators * (kernel @ indicators)).sum(axis=0), indicators.sum(axis=0)
    has_moved = True
    while has_moved:
        has_moved = False
        for i, old in enumerate(consensus):
            if sizes[old] == 1:
                continue
            indicators[i, old] = 0
            sums = kernel[i] @ indicators
            totals[old] -= 2 * sums[old] + kernel[i, i]
            sizes[old] -= 1
            gains = (totals + 2 * sums + kernel[i, i]) / (sizes + 1) - totals / sizes - lam * (sizes + 0.5)
            new = gains.argmax() if gains.max() > gains[old] + 1e-12 else old
            has_moved |= new != old
            consensus[i], indicators[i, new] = new, 1
            totals[new] += 2 * sums[new] + kernel[i, i]
            sizes[new] += 1
    return consensus, (totals / sizes).sum() - lam / 2 * (sizes**2).sum()


def run_cdec(labels, consensus, k, lam=1e-4, gamma=0.1):
    """Return the labels, the member weights and the objectives of CDEC from the labels `consensus`."""

    def build_projection(indicators):
        return (indicators / indicators.sum(axis=0) @ indicators.T).ravel()

    n, m = labels.shape
    projections = np.array([build_projection(member) for member in encode_members(labels)])
    hessian = projections @ projections.T + gamma * np.eye(m)
    weights = np.full(m, 1 / m)
    objectives = [np.inf]
    for _ in range(50):
        consensus, phi = run_coordinate_descent((weights @ projections).reshape(n, n), consensus, k, lam)
        objectives.append(weights @ hessian @ weights - 2 * phi + k)
        if abs(objectives[-1] - objectives[-2]) < 1e-5:
            break
        weights = minimize(
            lambda x, b: (x @ hessian @ x - 2 * b @ x, 2 * (hessian @ x - b)),
            weights,
            args=(projections @ build_projection(np.eye(k)[consensus]),),
            method="SLSQP",
            jac=True,
            bounds=[(0, 1)] * m,
            constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
            tol=1e-14,
        ).x
    return consensus, weights, objectives[1:]


def _pad_matrices(matrices, k):
    width = max(k, *(matrix.shape[1] for matrix in matrices))
    return [np.pad(matrix, [(0, 0), (0, width - matrix.shape[1])]) for matrix in matrices]


def _match_member(member, consensus):
    return member[:, linear_sum_assignment((consensus.T @ member).round(9), maximize=True)[1]]


def _project_memberships(memberships, k):
    projected = np.zeros_like(memberships)
    projected[:, :k] = memberships[:, :k] + (1 - memberships[:, :k].sum(axis=1, keepdims=True)) / k
    return projected


def _match_members(members, consensus):
    matched = [_match_member(member, consensus) for member in members]
    return matched, np.mean([((member - consensus) ** 2).sum() for member in matched])


def run_dwh(members, k):
    """Return the memberships and the objective of DWH on the membership matrices `members`, in this order."""
    members = _pad_matrices(members, k)
    consensus = members[0]
    for count, member in enumerate(members[1:], start=2):
        consensus = _project_memberships(
            consensus + (_match_member(member, consensus) - consensus) / count, k
        )
    return consensus[:, :k], _match_members(members, consensus)[1]


def run_fixed_point(members, initial_memberships, is_hard):
    """Return the memberships and the objectives of SE or, if `is_hard`, of HE."""
    k = initial_memberships.shape[1]
    consensus, *members = _pad_matrices([initial_memberships, *members], k)
    matched, objective = _match_members(members, consensus)
    objectives = [objective]
    for _ in range(100):
        mean = sum(matched) / len(matched)
        if is_hard:
            consensus = np.eye(mean.shape[1])[mean[:, :k].round(9).argmax(axis=1)]
        else:
            consensus = _project_memberships(mean, k)
        matched, objective = _match_members(members, consensus)
        objectives.append(objective)
        if abs(objectives[-2] - objective) < 2**-26 * (objectives[-2] + 2**-26):
            break
    return consensus[:, :k], objectives[1:]


def compute_drec_affinity(labels, lam=100.0):
    """Return DREC's affinity of the distinct rows of `labels`, in lexicographic order, and the objectives."""
    h, _ = build_incidence(np.unique(labels, axis=0))
    gram = h @ h.T
    eigenvalues, eigenvectors = np.linalg.eigh(gram)  # solves the systems (G + τ I) z = g of all columns
    penalties = np.full(len(h), lam)
    objectives = []
    for _ in range(5):
        z = eigenvectors @ (eigenvectors.T @ gram / (eigenvalues[:, None] + penalties))
        residual_norms = np.linalg.norm(h.T - h.T @ z, axis=0)
        objectives.append(residual_norms.sum() + lam * (z**2).sum())
        penalties = 2 * lam * residual_norms
    u, singular_values, _ = np.linalg.svd(z)
    y = normalize_rows((u * np.sqrt(singular_values))[:, singular_values > 1e-4 * singular_values[0]])
    return (y @ y.T) ** 4, objectives


def _compute_jaccard(h):
    overlaps = h.T @ h
    jaccard = overlaps / (np.add.outer(h.sum(axis=0), h.sum(axis=0)) - overlaps)
    np.fill_diagonal(jaccard, 0)
    return jaccard


def compute_cts(labels, decay=0.8):
    h, is_same_member = build_incidence(labels)
    jaccard = _compute_jaccard(h)
    triples = np.zeros_like(jaccard)
    for cluster, is_sibling in enumerate(is_same_member):
        triples[cluster, is_sibling] = np.minimum(jaccard[cluster], jaccard[is_sibling]).sum(axis=1)
    np.fill_diagonal(triples, 0)
    return set_unit_diagonal(h @ set_unit_diagonal(decay * triples / triples.max()) @ h.T / labels.shape[1])


def compute_srs(labels, decay=0.8, iterations=5):
    h, _ = build_incidence(labels)
    means = h / h.sum(axis=0)
    objects, clusters = np.eye(len(h)), np.eye(h.shape[1])
    for _ in range(iterations - 1):
        objects, clusters = (
            set_unit_diagonal(decay * h @ clusters @ h.T / labels.shape[1] ** 2),
            set_unit_diagonal(decay * means.T @ objects @ means),
        )
    return objects


def compute_asrs(labels, decay=0.8):
    h, _ = build_incidence(labels)
    jaccard = _compute_jaccard(h)
    degrees = (jaccard > 0).sum(axis=1)
    similarity = jaccard @ jaccard / np.maximum(np.outer(degrees, degrees), 1)
    np.fill_diagonal(similarity, 0)
    similarity = set_unit_diagonal(similarity / similarity.max())
    similarity[similarity < 1 - 1e-12] *= decay
    return set_unit_diagonal(h @ similarity @ h.T / labels.shape[1] ** 2)


def build_mdec_graph(points, n_neighbours, mu, kernel="program"):
    """Return the weight matrix of one MDEC member."""
    distances = cdist(points, points, "sqeuclidean" if kernel == "program" else "euclidean")
    off_diagonal = distances + np.diag(np.full(len(points), np.inf))
    rho = np.sort(off_diagonal, axis=1)[:, :n_neighbours].mean(axis=1) + EPSILON
    sigma = mu * ((rho[:, None] + rho + distances) / 3 + EPSILON)
    if kernel == "program":
        weights = np.exp(-(off_diagonal**2) / (2 * sigma**2)) / (sigma * math.sqrt(2 * math.pi))
    else:
        weights = np.exp(-off_diagonal / sigma)
    order = np.argsort(-weights if kernel == "program" else off_diagonal, axis=1, kind="stable")
    np.put_along_axis(weights, order[:, n_neighbours:], 0, axis=1)
    return np.maximum(weights, weights.T)


def generate_mdec_ensemble(points, rng, members=30):
    n, d = points.shape
    columns = []
    for _ in range(members):
        subspace = points[:, rng.choice(d, (d + 1) // 2, replace=False)]
        graph = build_mdec_graph(subspace, rng.integers(5, 21), rng.uniform(0.2, 0.8))
        k = rng.integers(2, math.ceil(math.sqrt(n)) + 1)
        columns.append(run_kmeans(compute_njw_embedding(graph, k), k, 3))
    return np.column_stack(columns)


def compute_mdec_similarity(labels):
    h, _ = build_incidence(labels)
    m = labels.shape[1]
    fractions = h.T @ h / h.sum(axis=0)[:, None]
    entropies = -(fractions * np.log2(np.where(fractions > 0, fractions, 1))).sum(axis=1)
    return set_unit_diagonal(h * np.exp(-entropies / m) @ h.T / m)


def compute_sc3_bases(points):
    """Return SC3's PCA bases and then its Laplacian bases, without the vectors that are rounding error."""
    pca_bases, laplacian_bases = [], []
    for distances in (
        cdist(points, points),
        1 - np.corrcoef(points),
        1 - np.corrcoef(rankdata(points, axis=1)),
    ):
        _, values, vectors = np.linalg.svd((distances - distances.mean(axis=0)) / distances.std(axis=0))
        pca_bases.append(vectors[values**2 > 1e-10 * values[0] ** 2].T)
        weights = np.exp(-distances / distances.max())
        values, vectors = np.linalg.eigh(
            weights / np.sqrt(np.outer(weights.sum(axis=1), weights.sum(axis=1)))
        )
        laplacian_bases.append(vectors[:, values > 1e-10][:, ::-1])
    return pca_bases + laplacian_bases


def generate_sc3_ensemble(points, k, rng, starts=50):
    dimensions = rng.permutation(np.arange(len(points) * 4 // 100, math.ceil(len(points) * 7 / 100) + 1))[:15]
    bases = compute_sc3_bases(points)
    return np.column_stack([run_kmeans(basis[:, :q], k, starts) for q in dimensions for basis in bases])


def run_sc3_consensus(labels, k):
    h, _ = build_incidence(labels)
    return cut_linkage(pdist(h @ h.T / labels.shape[1]), k, "complete")
