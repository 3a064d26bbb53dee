"""The estimator for any registered method."""

from collections.abc import Mapping
from typing import Any

from ensemble_cli.clustering.settings import AUTO, DEFAULT_ENSEMBLE_SIZE
from ensemble_cli.estimators.base import BaseClusterer, Columns, FeatureTypes, MissingValues, OrdinalColumns
from ensemble_cli.multiview import DEFAULT_MAX_DEPTH, DEFAULT_RESAMPLES
from ensemble_cli.seeds import RandomState


class ConsensusClustering(BaseClusterer):
    """Ensemble clustering by any registered method, with the same results as ``ensemble cluster``.

    The default method combines base clusterings from several views of a subsample, selects the number of
    clusters, and tests whether there are any. Its time and memory are linear in the number of rows.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters. By default it is selected, and is 1 if the data has no clusters.
    method : str, default "auto"
        The consensus function. ``ensemble methods`` lists the choices.
    method_params : mapping, optional
        The hyperparameters of `method`.
    k_range : (int, int), optional
        The smallest and largest number of clusters to select from. By default (2, 100).
    max_depth : int, default 4
        The levels of the cluster tree, up to 20. With 1, no cluster is split into subclusters.
    n_resamples : int, default 50
        The maximum number of null reference samples in the clusterability test, from 10 to 1,000.
    n_bootstrap : int, default 0
        The number of resamples of 80% of the rows on which the whole analysis is repeated, up to 1,000.
    ensemble_size : int, default 20
        The number of k-means base clusterings. A method with its own generator, such as "auto", ignores it.
    scaling : {"auto", "zscore", "minmax", "none"}, default "auto"
        The scaling of the numeric features. With "auto", the default method selects it from the data, and
        the other methods use z-scores.
    ignore : sequence of str or int, optional
        Columns to exclude, by name or by position from 0.
    feature : sequence of str or int, optional
        Columns to cluster on, even if they look like ids or a ground truth.
    categorical : sequence of str or int, optional
        Columns to one-hot encode, even if their values are numbers.
    describe : sequence of str or int, optional
        Supplementary columns, which are not clustered on.
    missing_values : scalar, sequence or mapping, optional
        The values that mean missing: in every column, as in ``[-9, "refused"]``, or by column, as in
        ``{"age": 0}``. An item ``"age=0"`` of a sequence applies to that column.
    detect_missing_codes : bool, default True
        Whether conventional codes such as 99 are missing values if they lie outside the scale of several
        columns.
    ordinal : sequence or mapping, optional
        The ordinal columns, with their levels in ascending order, as in ``{"size": ["S", "M", "L"]}``.
        Numbers, ordered categoricals and common rating scales need no levels.
    feature_types : {"continuous", "count", "ordinal"} or mapping, optional
        The type of all numeric columns, or of some by column. By default it is inferred.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default 0
        The seed, or a source of one. None gives a fresh seed.
    n_jobs : int, optional
        The number of threads. None and -1 use all cores, -2 all but one, and so on.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row, numbered from 0 in order of first occurrence. A row without an observed
        value has -1.
    n_clusters_ : int
        The number of clusters in `labels_`.
    confidence_ : ndarray of shape (n_samples,)
        How strongly the base clusterings support each row's label, from 0 to 1.
    memberships_ : ndarray of shape (n_samples, n_clusters) or None
        The fuzzy memberships, if the method gives them.
    levels_ : dict of int to ndarray
        The labels of each candidate partition by k, best first. With `n_clusters`, only that partition.
    stability_ : ndarray of shape (n_clusters,) or None
        Each cluster's mean Jaccard index with the base clusterings. None if there is one cluster.
    subclusters_ : pandas.Categorical of length n_samples
        Each row's leaf in the cluster tree: "c3" in a cluster 3 that is not split, and "c3.1" in its
        subcluster 1. It is missing where the label is -1.
    tree_ : pandas.DataFrame
        The nodes of that tree in depth-first order, as in ``tree.csv``: ``node``, ``parent``, ``size``, the
        ``p_value`` of the test for subclusters in the node, and ``stability``.
    structure_found_ : bool or None
        Whether the clusterability test is significant. None if `n_clusters` is given.
    p_value_ : float or None
        The Monte Carlo p-value of that test. None if `n_clusters` is given.
    bootstrap_ : dict of str to pandas.DataFrame, or None
        With `n_bootstrap`, the tables "clusters", "k", "cdf", "items" and "consensus", which
        ``ensemble cluster --bootstrap`` writes as ``bootstrap_<key>.csv``.
    evidence_ : pandas.DataFrame or None
        The validity indices of each evaluated k. None if `n_clusters` is given.
    notes_ : list of str
        How the columns were treated, and which scaling was selected.
    row_ids_ : pandas.Index or None
        If `X` was a dict of tables with ids, the id of each row of `labels_`: those of the first table, then
        those that each further table adds.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a DataFrame whose column names are all strings.

    See Also
    --------
    FREC, FCESQP : Estimators for one method each, with its hyperparameters as keywords.
    load_model : Open the directory that `save` or the command wrote.
    consensus : Combine existing labelings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ensemble_cli import ConsensusClustering
    >>> model = ConsensusClustering().fit(load_wine().data)
    >>> model.structure_found_, model.n_clusters_
    (True, 3)
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: str = AUTO,
        method_params: Mapping[str, Any] | None = None,
        k_range: tuple[int, int] | None = None,
        max_depth: int = DEFAULT_MAX_DEPTH,
        n_resamples: int = DEFAULT_RESAMPLES,
        n_bootstrap: int = 0,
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
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.method_params = method_params
        self.k_range = k_range
        self.max_depth = max_depth
        self.n_resamples = n_resamples
        self.n_bootstrap = n_bootstrap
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

    def _get_method_params(self) -> Mapping[str, Any] | None:
        return self.method_params
