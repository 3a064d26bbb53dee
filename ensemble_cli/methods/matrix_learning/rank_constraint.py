"""The constraint that a learned graph has k connected components, for TRCE and SPCE.

The penalty ρ Σ_ij ‖F_i − F_j‖² S_ij enforces it, where F holds the k lowest eigenvectors of S's Laplacian.
"""

from ensemble_cli.ensembles.microclusters import Microclusters
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.graphs.laplacian import compute_lowest_eigenpairs, label_components
from ensemble_cli.numerics.kmeans import run_kmeans

# The authors' test for fewer than k components: the k smallest eigenvalues sum to more than this.
_TOO_FEW_COMPONENTS_THRESHOLD = 1e-9
# Their test for more than k components: the k + 1 smallest eigenvalues sum to less than this.
_TOO_MANY_COMPONENTS_THRESHOLD = 1e-11


class RankConstraint:
    """The state of the penalty, for an initial `graph` on microclusters of the given `sizes`.

    Attributes
    ----------
    penalty : float
        ρ.
    embedding : ndarray of shape (Ñ, k)
        F.
    """

    def __init__(self, graph: Floats, sizes: Ints, k: int) -> None:
        self._sizes = sizes
        self._k = k
        self.penalty = 1.0
        self.embedding = compute_lowest_eigenpairs(graph, sizes, k)[1]

    def update(self, graph: Floats) -> bool:
        """Adapt ρ and F to the new `graph`, and return whether it has k components."""
        eigenvalues, eigenvectors = compute_lowest_eigenpairs(graph, self._sizes, self._k + 1)
        if eigenvalues.sum() < _TOO_MANY_COMPONENTS_THRESHOLD:
            self.penalty /= 2
            return False  # and keep the previous embedding
        self.embedding = eigenvectors[:, : self._k]
        if eigenvalues[: self._k].sum() > _TOO_FEW_COMPONENTS_THRESHOLD:
            self.penalty *= 2
            return False
        return True


def label_learned_graph(
    graph: Floats,
    embedding: Floats,
    microclusters: Microclusters,
    k: int,
    seed: int,
    diagnostics: Diagnostics,
) -> ConsensusResult:
    """Return the connected components of `graph` if there are k, and else k-means on `embedding`."""
    labels = label_components(graph > 0)
    n_components = labels.max() + 1
    flags = {}
    if n_components != k:
        labels = run_kmeans(embedding, k, seed, n_init=10, sample_weight=microclusters.sizes).labels
        flags["kmeans_fallback"] = (
            f"the number of connected components of the learned graph is {n_components}, not {k}, so the "
            "labels come from k-means on its spectral embedding."
        )
    return ConsensusResult(labels[microclusters.assignment], flags=flags, diagnostics=diagnostics)
