"""Plain NumPy transcriptions of CEAM, SPCE, LTA, GTLEC and AWEC, on dense n × n matrices.

They share no code with the package. The tests use them as references, and the benchmark as baselines. Each
`compute_*` function takes an n × m label matrix and returns the learned matrix, and passes each value of its
convergence curve to `record_value`. Single letters are the symbols of the methods' equations.
"""

import numpy as np
from numpy.linalg import eigh, norm, svd
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans


def ignore_value(value):
    """Discard a value of a convergence curve."""


def build_connectivity_matrices(labels):
    """Return the m × n × n array of the A_l."""
    return np.array([member[:, None] == member for member in labels.T], dtype=float)


def symmetrize_matrix(x):
    return (x + x.T) / 2


def build_laplacian(x):
    return np.diag(x.sum(axis=0)) - x


def normalize_affinity(x, floor=2.0**-52):
    r = np.maximum(x.sum(axis=1), floor)
    return x / np.sqrt(np.outer(r, r))


def normalize_rows(x):
    return x / np.maximum(norm(x, axis=1, keepdims=True), 1e-300)


def compute_squared_distances(x):
    return cdist(x, x, "sqeuclidean")


def embed_affinity(x, k):
    return normalize_rows(eigh(normalize_affinity(x))[1][:, ::-1][:, :k])


def cluster_affinity(x, k, n_init=20):
    return KMeans(k, n_init=n_init, random_state=0).fit_predict(embed_affinity(x, k))


def compute_ceam(labels, alpha, n_neighbours, record_value=ignore_value):
    """Return W. The sum over the other layers is formed once per Jacobi iteration."""
    n, m = labels.shape
    h = [(member[:, None] == np.unique(member)).astype(float) for member in labels.T]
    w = build_connectivity_matrices(labels)
    f = [np.array([h_p] * m) for h_p in h]
    for _ in range(5):
        objective = 0
        for p in range(m):
            d = (w.sum(axis=2, keepdims=True) + m - 1) ** -0.5
            for _ in range(20):
                previous = f[p]
                scaled = d * previous
                diffused = d * (w @ scaled + scaled.sum(axis=0) - scaled)
                f[p] = alpha * diffused + (1 - alpha) * h[p]
            objective += alpha * np.sum(previous * (previous - diffused))
            objective += (1 - alpha) * np.sum((previous - h[p]) ** 2)
            nearest = np.argsort(compute_squared_distances(f[p][p]).round(12), axis=1, kind="stable")
            is_selected = np.zeros((n, n), bool)
            np.put_along_axis(is_selected, nearest[:, : n_neighbours + 1], True, axis=1)
            directions = normalize_rows(f[p][p])
            w[p] = (is_selected | is_selected.T) * (directions @ directions.T)
        record_value(objective)
    d = (w.sum(axis=2, keepdims=True) + m - 1) ** -0.5
    return (d * w * d.mT).mean(axis=0)


def rotate_embedding(x, first_row):
    """Return the labels of Yu and Shi's spectral rotation."""
    k = x.shape[1]
    r = x[[first_row]].T
    while r.shape[1] < k:
        r = np.column_stack([r, x[np.abs(x @ r).sum(axis=1).argmin()]])
    labels = None
    for _ in range(21):
        previous, labels = labels, (x @ r).argmax(axis=1)
        if np.array_equal(previous, labels):
            break
        u, _, v_transpose = svd(np.eye(k)[labels].T @ x)
        r = v_transpose.T @ u.T
    return labels


def compute_spce(labels, k, theta, record_value=ignore_value):
    """Return S."""
    m = labels.shape[1]
    connectivity = build_connectivity_matrices(labels)
    s = mean = connectivity.mean(axis=0)
    is_fixed = (mean == 0) | (mean == 1)
    a = np.full(m, 1 / m)
    rho = 1
    f = eigh(build_laplacian(s))[1][:, :k]
    for r in (0.9, 0.8, 0.7, 0.6, 0.5):
        lam = 2 * r * (1 - r) * m**2
        b = sum((s - a_l) ** 2 / weight for a_l, weight in zip(connectivity, a, strict=True))
        with np.errstate(divide="ignore"):
            v = np.minimum(1, lam / (2 * b))
        for iteration in range(20 if r == 0.5 else 5):
            u = np.sum(1 / a)
            g = compute_squared_distances(f)
            c = (np.tensordot(1 / a, connectivity, 1) - rho * g / (2 * v**2)) / u
            s = np.where(is_fixed, mean, np.where(c >= m * theta / (v * np.sqrt(u)), np.minimum(c, 1), 0))
            eigenvalues, eigenvectors = eigh(build_laplacian(s))
            errors = np.maximum([norm((s - a_l) * v) for a_l in connectivity], 1e-12)
            a = errors / errors.sum()
            penalties = (m * theta) ** 2 * np.count_nonzero(s) + rho * np.sum(g * s)
            record_value(np.sum(errors**2 / a) - lam * v.sum() + penalties)
            if eigenvalues[: k + 1].sum() < 1e-11:
                rho /= 2
                continue
            f = eigenvectors[:, :k]
            if eigenvalues[:k].sum() > 1e-9:
                rho *= 2
            elif iteration > 0:
                break
    return s


def threshold_tensor(slices, tau):
    """Return SVT(slices; τ) as a t × n × n array, and its tensor nuclear norm."""
    spectrum = np.fft.fft(slices, axis=1).transpose(1, 2, 0)
    u, sigma, v_transpose = svd(spectrum, full_matrices=False)
    sigma = np.maximum(sigma - tau, 0)
    spectrum = u * sigma[:, None] @ v_transpose
    return np.fft.ifft(spectrum.transpose(2, 0, 1), axis=1).real, sigma.sum() / len(sigma)


def compute_lta(labels, lam, record_value=ignore_value):
    """Return Q."""
    a = build_connectivity_matrices(labels).mean(axis=0)
    b = c = e = y1 = y2 = y3 = np.zeros_like(a)
    mu = 1e-4
    for _ in range(500):
        (p, q), nuclear_norm = threshold_tensor([b - y1 / mu, (a - e + c - (y2 + y3) / mu) / 2], 1 / mu)
        e = (mu * (a - q) - y2) / (2 * lam + mu)
        b = np.where(a == 1, 1, symmetrize_matrix(p + y1 / mu).clip(0, 1))
        c = symmetrize_matrix(q + y3 / mu).clip(0, 1)
        record_value(nuclear_norm + lam * norm(e) ** 2)
        r1, r2, r3 = p - b, q + e - a, q - c
        if max(np.abs(r).max() for r in (r1, r2, r3)) < 1e-8:
            break
        y1, y2, y3 = y1 + mu * r1, y2 + mu * r2, y3 + mu * r3
        mu = min(1.1 * mu, 1e10)
    return q


def project_onto_fantope(x, k):
    eigenvalues, eigenvectors = eigh(x)
    low, high = eigenvalues[0] - 1, eigenvalues[-1]
    for _ in range(60):
        delta = (low + high) / 2
        low, high = (delta, high) if (eigenvalues - delta).clip(0, 1).sum() > k else (low, delta)
    return eigenvectors * (eigenvalues - delta).clip(0, 1) @ eigenvectors.T


def compute_gtlec(labels, k, alpha, beta, record_value=ignore_value):
    """Return W."""
    n, m = labels.shape
    a = build_connectivity_matrices(labels)
    z = g = np.array([np.eye(n)] * m)
    y = u = np.zeros_like(a)
    w = np.full((m, 1, 1), 1 / m)
    mu, rho = 1e-5, 0.01
    for _ in range(32):
        targets = (2 * w * a + mu * z - y + rho * g - u) / (2 * w + mu + rho)
        s = np.array([project_onto_fantope(symmetrize_matrix(target), k) for target in targets])
        z = s + y / mu
        z = np.sign(z) * np.maximum(np.abs(z) - alpha / mu, 0)
        g, nuclear_norm = threshold_tensor(s + u / rho, beta / rho)
        y, u = y + mu * (s - z), u + rho * (s - g)
        errors = norm(a - s, axis=(1, 2), keepdims=True)
        w = 1 / (2 * np.maximum(errors, 1e-12))
        record_value(np.sum(w * errors**2) + alpha * np.abs(z).sum() + beta * nuclear_norm)
        if max(np.abs(s - z).sum(axis=2).max(), np.abs(s - g).sum(axis=2).max()) <= 1e-8:
            break
        mu, rho = 3 * mu, 3 * rho
    return zero_diagonal((np.abs(z) + np.abs(z).mT).sum(axis=0))


def zero_diagonal(x):
    return x - np.diag(np.diag(x))


def project_columns_onto_simplex(x):
    descending = np.sort(x, axis=0)[::-1]
    thresholds = (descending.cumsum(axis=0) - 1) / np.arange(1, len(x) + 1)[:, None]
    return np.maximum(x - thresholds.max(axis=0), 0)


def build_awec_graphs(a, k):
    """Return A₁ and A₂."""
    n = len(a)
    centred = a.clip(a.mean() - 4 * a.std(ddof=1), a.mean() + 4 * a.std(ddof=1))
    centred = centred / np.sqrt(np.outer(np.diag(centred), np.diag(centred)))
    centred = (centred - centred.mean(axis=0) - centred.mean(axis=1)[:, None] + centred.mean()).round(10)
    ranking = np.argsort(np.where(np.eye(n), np.inf, -centred), axis=0, kind="stable")
    marks = np.zeros((n, n))
    np.put_along_axis(marks, ranking[: int(0.5 * n / k + 0.5)], 1, axis=0)
    b = a * (marks + marks.T)
    b = b.clip(max(0, b.mean() - 3 * b.std(ddof=1)), b.mean() + 3 * b.std(ddof=1))
    mean = b.mean()
    for row in np.flatnonzero(~b.any(axis=1)):
        b[row, np.argsort(-zero_diagonal(centred)[row], kind="stable")[:2]] = mean
    a1 = normalize_affinity(zero_diagonal(b), 1e-10)
    second = a1.T @ a1
    positive = second[second > 0]
    second[second < positive.mean() - positive.std(ddof=1) / 2] = 0
    return a1, normalize_affinity(zero_diagonal(second), 1e-10)


def compute_awec(labels, k, lam, gamma, record_value=ignore_value):
    """Return Z."""
    a = build_connectivity_matrices(labels).mean(axis=0)
    n = len(a)
    graphs = np.array(build_awec_graphs(a, k))
    c = f = z = identity = np.eye(n)
    e = np.zeros((n, n))
    y1 = y2 = np.ones((n, n))
    mu, w, v = 0.1, np.array([0.5, 0.5]), identity[:, :k]
    for _ in range(100):
        q = z / np.sqrt(np.abs(c.sum(axis=0)))[:, None]
        c = (mu * (a - e + f) + y1 - y2 + q @ q.T + 2 * np.tensordot(w, graphs, 1)) / 4.2
        e = (mu * (a - c) + y1) / (lam + mu)
        f = symmetrize_matrix(c + y2 / mu).clip(0, 1)
        m = build_laplacian(c) + gamma * identity
        r = 2 * gamma * identity - 1.1 * compute_squared_distances(v)
        z, u, y = np.full((n, n), 1 / n), np.ones((n, n)), 10
        for _ in range(10):
            p = z - (m.T @ z + u) / y
            z = project_columns_onto_simplex(p - (u + m @ p - r) / y)
            y *= 1.5
            u = u + y * (z - p)
        z = symmetrize_matrix(z)
        squared_norms, products = np.sum(graphs**2, axis=(1, 2)), np.sum(c * graphs, axis=(1, 2))
        tau = (np.sum(products / squared_norms) - 1) / np.sum(1 / squared_norms)
        w = (products - tau) / squared_norms
        v = eigh(build_laplacian(z))[1][:, :k]
        residual = max(np.abs(a - c - e).max(), np.abs(c - f).max())
        record_value(residual)
        if residual < 0.01:
            break
        y1, y2 = y1 + mu * (a - c - e), y2 + mu * (c - f)
        mu = min(1.2 * mu, 1e8)
    return z


def build_awec_affinity(z):
    u, sigma, _ = svd(z)
    is_kept = sigma > 1e-4 * sigma[0]
    directions = normalize_rows(u[:, is_kept] * np.sqrt(sigma[is_kept]))
    return (directions @ directions.T) ** 4


# The whole methods, as `function(labels, k)`, with the package's default hyperparameters from 150 rows on.
TRANSCRIPTIONS = {
    "ceam": lambda labels, k: rotate_embedding(
        embed_affinity(compute_ceam(labels, 0.85, 10 if len(labels) < 1000 else 20), k), 0
    ),
    "spce": lambda labels, k: connected_components(compute_spce(labels, k, 0.2) > 0)[1],
    "lta": lambda labels, k: cluster_affinity(symmetrize_matrix(compute_lta(labels, 0.02)), k),
    "gtlec": lambda labels, k: cluster_affinity(compute_gtlec(labels, k, 0.05, 7), k),
    "awec": lambda labels, k: cluster_affinity(build_awec_affinity(compute_awec(labels, k, 0.1, 50)), k, 10),
}
