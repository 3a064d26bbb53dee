"""The methods as scikit-learn clusterers."""

from ensemble_cli.estimators.consensus_clustering import ConsensusClustering
from ensemble_cli.estimators.loading import load_model
from ensemble_cli.estimators.single_method import FCESQP, FREC

__all__ = ["FCESQP", "FREC", "ConsensusClustering", "load_model"]
