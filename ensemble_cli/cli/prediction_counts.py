"""What `ensemble predict` reports about the rows that it has labelled, summed over batches or files."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ensemble_cli.clustering.model import Prediction


@dataclass
class PredictionCounts:
    """The rows so far, and whether they have ids."""

    n_rows: int = 0
    n_novelties: int = 0
    has_ids: bool = False

    @classmethod
    def from_prediction(cls, prediction: Prediction, *, has_ids: bool) -> PredictionCounts:
        """Count the rows of one batch."""
        return cls(len(prediction.labels), int(prediction.is_novelty.sum()), has_ids)

    def add_counts(self, other: PredictionCounts) -> None:
        """Add those of further rows."""
        self.n_rows += other.n_rows
        self.n_novelties += other.n_novelties
        self.has_ids |= other.has_ids
