"""The estimators for one method each, with its hyperparameters as keywords."""

import inspect
from typing import Any

from sklearn.utils.validation import check_is_fitted

from ensemble_cli.clustering.fit import Labelling
from ensemble_cli.clustering.settings import AUTO, DEFAULT_ENSEMBLE_SIZE
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.estimators.base import BaseClusterer, Columns, FeatureTypes, MissingValues, OrdinalColumns
from ensemble_cli.methods.fuzzy.fcesqp import compute_dependability
from ensemble_cli.methods.fuzzy.frec import compute_reliabilities
from ensemble_cli.methods.registry import get_method
from ensemble_cli.multiview import DEFAULT_MAX_DEPTH
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.threads import limit_threads, resolve_n_jobs
from ensemble_cli.seeds import RandomState


class _SingleMethodClusterer(BaseClusterer):
    """A clusterer for the class attribute `method`, with its hyperparameters as keywords."""

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        max_depth: int = DEFAULT_MAX_DEPTH,
        ensemble_size: int = DEFAULT_ENSEMBLE_SIZE,
        scaling: str = AUTO,
        ignore: Columns = None,
        feature: Columns = None,
        categorical: Columns = None,
        describe: Columns = None,
        missing_values: MissingValues = None,
        detect_missing_codes: bool = True,
        ordinal: OrdinalColumns = None,
        feature_types: FeatureTypes = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        **params: Any,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_depth = max_depth
        self.ensemble_size = ensemble_size
        self.scaling = scaling
        self.ignore = ignore
        self.feature = feature
        self.categorical = categorical
        self.describe = describe
        self.missing_values = missing_values
        self.detect_missing_codes = detect_missing_codes
        self.ordinal = ordinal
        self.feature_types = feature_types
        self.random_state = random_state
        self.n_jobs = n_jobs
        method = get_method(self.method)
        # Only an unknown keyword raises here. By scikit-learn's convention, `fit` validates the values.
        unknown_params = {name: value for name, value in params.items() if name not in method.parameters}
        defaults = method.validate_parameters(unknown_params)
        for name, value in (defaults | params).items():
            setattr(self, name, value)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Put the hyperparameters into the signature, where scikit-learn and `help` look for them."""
        super().__init_subclass__(**kwargs)
        if "method" not in vars(cls):
            return
        *common_parameters, _ = inspect.signature(_SingleMethodClusterer.__init__).parameters.values()
        hyperparameters = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=parameter.default)
            for name, parameter in get_method(cls.method).parameters.items()
        ]

        def __init__(self: _SingleMethodClusterer, *args: Any, **keywords: Any) -> None:
            _SingleMethodClusterer.__init__(self, *args, **keywords)

        signature = inspect.Signature([*common_parameters, *hyperparameters])
        __init__.__signature__ = signature  # type: ignore[attr-defined]
        cls.__init__ = __init__  # type: ignore[method-assign]

    def _store_method_state(self, clustering: Labelling) -> None:
        ensemble = clustering.method_ensemble
        assert ensemble is not None
        # A new object, without the cached intermediates, which are large and need not be picklable.
        self.ensemble_ = Ensemble(
            ensemble.labels,
            features=None if ensemble.features is None else Features(ensemble.features),
            memberships=ensemble.fuzzy_memberships,
            generator_names=ensemble.generator_names,
        )
        self._fitted_settings = clustering.settings


class FREC(_SingleMethodClusterer):
    """Fuzzy-rough induced spectral ensemble clustering.

    Spectral clustering of a co-association matrix in which each base cluster is weighted by its reliability,
    which is computed from fuzzy-rough lower approximations. Equation numbers refer to the paper.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters. By default the method "auto" selects it, and it is 1 if there are no clusters.
    max_depth : int, default 4
        The levels of the cluster tree, up to 20. With 1, no cluster is split into subclusters.
    ensemble_size : int, default 20
        The number of k-means base clusterings, at least 2.
    scaling : {"auto", "zscore", "minmax", "none"}, default "auto"
        The scaling of the numeric features. "auto" means z-scores.
    ignore : sequence of str or int, optional
        Columns to exclude, by name or by position from 0.
    feature : sequence of str or int, optional
        Columns to cluster on, even if they look like ids or a ground truth.
    categorical : sequence of str or int, optional
        Columns to one-hot encode, even if their values are numbers.
    describe : sequence of str or int, optional
        Supplementary columns, which are not clustered on.
    missing_values : scalar, sequence or mapping, optional
        The values that mean missing. This and the next three are as in `ConsensusClustering`.
    detect_missing_codes : bool, default True
        Whether undeclared non-response codes are missing values.
    ordinal : sequence or mapping, optional
        The ordinal columns, with their levels.
    feature_types : str or mapping, optional
        The types of numeric columns.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        The seed, or a source of one. None gives a fresh seed.
    n_jobs : int, optional
        The number of threads. None and -1 use all cores, -2 all but one, and so on.
    t_norm : {"lukasiewicz", "product", "minimum"}, default "lukasiewicz"
        The t-norm that combines the similarities in the individual features (Eq. 8).
    similarity : {"gaussian", "triangular"}, default "gaussian"
        The fuzzy similarity in one feature (Eq. 9 or Eq. 10).
    scope : {"all", "cluster"}, default "all"
        The rows over which a lower approximation is taken: all, as in Eq. 12, or only those of the cluster
        being evaluated, as in the paper's worked example (Table 3).
    reliabilities : {"auto", "exact", "sampled"}, default "auto"
        Whether the reliabilities are exact, in up to quadratic time, or estimated from a sample. "auto"
        samples above 200,000 rows. With ``scope="cluster"`` they are always exact.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row, numbered from 0 in order of first occurrence.
    n_clusters_ : int
        The number of clusters in `labels_`.
    memberships_ : None
        The method is not fuzzy.
    ensemble_ : Ensemble
        The base clusterings that were combined, with the scaled features.
    confidence_, levels_, structure_found_, p_value_, verdict_, evidence_, notes_, row_ids_
        As in `ConsensusClustering`.
    stability_, profiles_, tree_, subclusters_, n_features_in_, feature_names_in_
        As in `ConsensusClustering`.

    References
    ----------
    Guanli Yue, Ansheng Deng, Yanpeng Qu, Hui Cui and Jiahui Liu (2023), "Fuzzy-Rough induced spectral
    ensemble clustering", Journal of Intelligent & Fuzzy Systems, pp. 1757–1774, doi:10.3233/JIFS-223897.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ensemble_cli import FREC
    >>> labels = FREC(n_clusters=3, t_norm="product").fit_predict(load_wine().data)
    >>> sorted(set(labels.tolist()))
    [0, 1, 2]
    """

    method = "frec"

    @property
    def reliabilities_(self) -> Floats:
        """The weight of each base cluster, from 0 to 1: one minus its unacceptable degree (Eq. 15).

        Base clustering j has the entries ``ensemble_.offsets[j]:ensemble_.offsets[j + 1]``, in the order of
        its labels. The first access repeats the computation of `fit`, with the same settings and seed.

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> from ensemble_cli import FREC
        >>> model = FREC(n_clusters=3).fit(load_wine().data)
        >>> len(model.reliabilities_) == model.ensemble_.n_clusters
        True
        """
        check_is_fitted(self, "ensemble_")
        settings = self._fitted_settings
        with limit_threads(resolve_n_jobs(self.n_jobs)):
            return self.ensemble_.get_or_compute(
                "fitted reliabilities",
                lambda: compute_reliabilities(self.ensemble_, seed=settings.seed, **settings.params or {})[0],
            )


class FCESQP(_SingleMethodClusterer):
    """Consensus fuzzy clustering by sequential quadratic programming.

    It finds the memberships P whose P Pᵀ is closest to a weighted fuzzy co-association matrix (Eq. 18), in
    which each base cluster is weighted by its dependability (DDCI). Equation numbers refer to the paper.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters. By default the method "auto" selects it, and it is 1 if there are no clusters.
    max_depth : int, default 4
        The levels of the cluster tree, up to 20. With 1, no cluster is split into subclusters.
    ensemble_size : int, default 20
        The number of base clusterings.
    scaling : {"auto", "zscore", "minmax", "none"}, default "auto"
        The scaling of the numeric features. "auto" means z-scores.
    ignore : sequence of str or int, optional
        Columns to exclude, by name or by position from 0.
    feature : sequence of str or int, optional
        Columns to cluster on, even if they look like ids or a ground truth.
    categorical : sequence of str or int, optional
        Columns to one-hot encode, even if their values are numbers.
    describe : sequence of str or int, optional
        Supplementary columns, which are not clustered on.
    missing_values : scalar, sequence or mapping, optional
        The values that mean missing. This and the next three are as in `ConsensusClustering`.
    detect_missing_codes : bool, default True
        Whether undeclared non-response codes are missing values.
    ordinal : sequence or mapping, optional
        The ordinal columns, with their levels.
    feature_types : str or mapping, optional
        The types of numeric columns.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        The seed, or a source of one. None gives a fresh seed.
    n_jobs : int, optional
        The number of threads. None and -1 use all cores, -2 all but one, and so on.
    phi : float, default 0.4
        The positive scale of the DDCI weights (Eq. 10 to 14). A smaller value discounts undependable
        clusters more.
    composition : {"product", "minmax"}, default "product"
        The reading of Eq. 17. "product" reproduces the paper's Table 8 in linear memory. "minmax" takes inf
        and sup literally, and needs the n × n matrix.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster with each row's largest membership, numbered from 0 in order of first occurrence.
    n_clusters_ : int
        The number of clusters in `labels_`.
    memberships_ : ndarray of shape (n_samples, n_clusters)
        The fuzzy memberships. Each row sums to 1.
    ensemble_ : Ensemble
        The base clusterings that were combined, with the scaled features.
    dependabilities_ : ndarray of shape (n_base_clusters,)
        The weight of each base cluster, from 0 to 1: its DDCI (Eq. 14). Base clustering j has the entries
        ``ensemble_.offsets[j]:ensemble_.offsets[j + 1]``, in the order of its labels.
    confidence_, levels_, structure_found_, p_value_, verdict_, evidence_, notes_, row_ids_
        As in `ConsensusClustering`.
    stability_, profiles_, tree_, subclusters_, n_features_in_, feature_names_in_
        As in `ConsensusClustering`.

    References
    ----------
    "Consensus fuzzy clustering by sequential quadratic programming approach", Journal of Intelligent & Fuzzy
    Systems, doi:10.3233/JIFS-201950.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ensemble_cli import FCESQP
    >>> model = FCESQP(n_clusters=3, phi=0.4).fit(load_wine().data)
    >>> model.memberships_.shape
    (178, 3)
    >>> len(model.dependabilities_) == model.ensemble_.n_clusters
    True
    """

    method = "fcesqp"

    def _store_method_state(self, clustering: Labelling) -> None:
        super()._store_method_state(clustering)
        assert clustering.method_ensemble is not None
        assert clustering.settings.params is not None
        self.dependabilities_ = compute_dependability(
            clustering.method_ensemble, clustering.settings.params["phi"]
        )
