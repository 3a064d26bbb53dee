"""The categorical form of a table, on which latent class models are fitted."""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.latent_class import LatentClassModel
from ensemble_cli.preprocessing.feature_types import FeatureSchema, FeatureType

# Bounds the cost of EM.
_MAX_FEATURES = 1000
# A continuous feature beside discrete ones is cut at its quartiles.
_BIN_EDGE_QUANTILES = (0.25, 0.5, 0.75)
# Jeffreys' prior.
_PSEUDOCOUNT = 0.5


def suits_latent_classes(schema: FeatureSchema) -> bool:
    """Return whether at least half of the variables are binary, nominal or ordinal."""
    _, first_features = np.unique(schema.variable_indices, return_index=True)
    is_discrete = ~schema.has_type(FeatureType.CONTINUOUS, FeatureType.COUNT)
    return (
        len(schema.types) <= _MAX_FEATURES
        and 2 * is_discrete[first_features].sum() >= len(first_features) > 1
    )


def build_latent_class_model(values: Floats, schema: FeatureSchema) -> LatentClassModel:
    """Encode each variable by one indicator per category. A NaN sets none, and so is marginalized out."""
    blocks = []
    for column, feature_type in zip(values.T, schema.types, strict=True):
        is_observed = ~np.isnan(column)
        if feature_type in (FeatureType.CONTINUOUS, FeatureType.COUNT) and is_observed.any():
            edges = np.quantile(column[is_observed], _BIN_EDGE_QUANTILES)
            column = np.where(is_observed, np.searchsorted(edges, column), np.nan)
        categories = np.ones(1) if feature_type == FeatureType.NOMINAL else np.unique(column[is_observed])
        blocks.append(column[:, None] == categories)
    variables = np.repeat(schema.variable_indices, [block.shape[1] for block in blocks])
    return LatentClassModel(
        csr_array(np.hstack(blocks)), np.unique(variables, return_inverse=True)[1], pseudocount=_PSEUDOCOUNT
    )
