"""The engine of the default method, `auto`: a multi-view cluster ensemble on a subsample of the rows.

1. `canonical_order`, `duplicates`, `undersampled`, `imputation`, `subsample`: draw complete rows,
   independently of the order of the input.
2. `view_selection`, `scalers`, `noise_features`, `views`: scale the features by type, and project them.
3. `base_clusterers`, `discretization`, `member_selection`, `consensus`, `density`, `ensemble`: partition the
   subsample at any k.
4. `validity`, `k_selection`: select k.
5. `clusterability`, `null_model`, `copula`, `antimodes`: test whether there are clusters at all.
6. `projection`, `prototypes`, `votes`, `classifier`, `schemas`: label any row, and store that classifier.
7. `distant_groups`: find the rare groups that the subsample missed.
8. `modes`, `subclusters`, `splits`, `tree_cut`: grow the cluster tree, and cut it at a given k.

`labelings_k_selection` selects k for given labelings, without features.

Other packages import only the names below. Every method lookup imports this package, so it avoids pandas.
"""

from ensemble_cli.multiview.classifier import LandmarkClassifier
from ensemble_cli.multiview.clusterability import DEFAULT_RESAMPLES, validate_resamples
from ensemble_cli.multiview.distant_groups import find_distant_groups
from ensemble_cli.multiview.ensemble import MultiViewEnsemble, Partition
from ensemble_cli.multiview.imputation import impute_table
from ensemble_cli.multiview.k_selection import (
    MAX_CANDIDATES,
    KSelection,
    SelectionReason,
    get_min_rows_to_select_k,
    select_k,
    validate_k_range,
)
from ensemble_cli.multiview.labelings_k_selection import KRanking, select_k_for_labelings
from ensemble_cli.multiview.schemas import CLASSIFIER_SCHEMAS
from ensemble_cli.multiview.splits import SubclusterClassifier, iter_paths
from ensemble_cli.multiview.subclusters import DEFAULT_MAX_DEPTH, GrownNode, grow_subtrees
from ensemble_cli.multiview.subsample import NO_ROWS, SUBSAMPLE_SIZE, Subsample
from ensemble_cli.multiview.validity import ValidityIndices

__all__ = [
    "CLASSIFIER_SCHEMAS",
    "DEFAULT_MAX_DEPTH",
    "DEFAULT_RESAMPLES",
    "MAX_CANDIDATES",
    "NO_ROWS",
    "SUBSAMPLE_SIZE",
    "GrownNode",
    "KRanking",
    "KSelection",
    "LandmarkClassifier",
    "MultiViewEnsemble",
    "Partition",
    "SelectionReason",
    "SubclusterClassifier",
    "Subsample",
    "ValidityIndices",
    "find_distant_groups",
    "get_min_rows_to_select_k",
    "grow_subtrees",
    "impute_table",
    "iter_paths",
    "select_k",
    "select_k_for_labelings",
    "validate_k_range",
    "validate_resamples",
]
