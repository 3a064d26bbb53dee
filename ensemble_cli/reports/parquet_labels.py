"""The output of `ensemble predict` for one file of a partitioned table, as Parquet."""

from collections.abc import Mapping, Sequence
from typing import Any

from ensemble_cli.clustering.model import Prediction
from ensemble_cli.reports.cluster_labels import CONFIDENCE_DECIMALS, rename_id_columns


def render_labels_parquet(ids: Mapping[str, Any], predictions: Sequence[Prediction]) -> bytes:
    """Render the columns of `render_labels_csv`, for consecutive `predictions`. `ids` has Arrow arrays."""
    import pyarrow
    from pyarrow.parquet import write_table

    def convert_prediction(prediction: Prediction) -> Any:
        return pyarrow.table(
            {
                "cluster": pyarrow.array(prediction.labels, pyarrow.int32()),
                "confidence": prediction.confidence.astype(float).round(CONFIDENCE_DECIMALS),
                "unusual": prediction.is_novelty,
                "subcluster": pyarrow.array(prediction.subclusters).cast(pyarrow.string()),
            }
        )

    results = pyarrow.concat_tables(map(convert_prediction, predictions))
    names = [*rename_id_columns(list(ids), results.column_names), *results.column_names]
    stream = pyarrow.BufferOutputStream()
    write_table(pyarrow.table([*ids.values(), *results.columns], names), stream)
    return bytes(stream.getvalue())
