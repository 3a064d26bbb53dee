"""The stored form of a `LandmarkClassifier` and its parts, in `model.npz`."""

from typing import Any

from ensemble_cli.multiview.canonical_order import ColumnNormalizer
from ensemble_cli.multiview.classifier import LandmarkClassifier
from ensemble_cli.multiview.imputation import HotDeckImputer
from ensemble_cli.multiview.projection import Projection
from ensemble_cli.multiview.scalers import RobustScaler, TfidfScaler
from ensemble_cli.multiview.splits import Split, SubclusterClassifier
from ensemble_cli.multiview.views import MultiTableScaler, View, ViewSet
from ensemble_cli.schema import RecordSchema

# By record name. A change to a record name or a stored key needs a new format version and a migration.
CLASSIFIER_SCHEMAS: dict[str, RecordSchema[Any]] = {
    "anchors": RecordSchema(
        LandmarkClassifier,
        {
            "space": "projection",
            "points": "landmarks",
            "labels": "labels",
            "confidence": "confidence",
        },
    ),
    "subclusters": RecordSchema(
        SubclusterClassifier,
        {
            "scaler": "scaler",
            "splits": "splits",
        },
    ),
    "split": RecordSchema(
        Split,
        {
            "discriminants": "discriminants",
            "component_children": "component_children",
            "child_splits": "child_splits",
        },
    ),
    "space": RecordSchema(
        Projection,
        {
            "columns": "normalizer",
            "views": "views",
            "axes": "axes",
            "imputer": "imputer",
        },
    ),
    "imputer": RecordSchema(
        HotDeckImputer,
        {
            "donors": "donors",
            "centre": "centre",
            "scale": "scale",
            "weights": "weights",
            "variable_indices": "variable_indices",
        },
    ),
    "tables": RecordSchema(
        MultiTableScaler,
        {
            "column_indices": "column_indices",
            "view_sets": "view_sets",
        },
    ),
    "columns": RecordSchema(
        ColumnNormalizer,
        {
            "positions": "column_indices",
            "origin": "origin",
            "unit": "unit",
            "ends": "value_range",
        },
    ),
    "views": RecordSchema(
        ViewSet,
        {
            "scales": "scalers",
            "views": "views",
        },
    ),
    "view": RecordSchema(
        View,
        {
            "scale": "scaler_index",
            "axes": "axes",
            "offset": "offset",
            "directions": "l2_normalize",
        },
    ),
    "measures": RecordSchema(
        RobustScaler,
        {
            "low": "lower_limit",
            "high": "upper_limit",
            "median": "median",
            "bent": "asinh_columns",
            "origin": "asinh_origin",
            "unit": "asinh_unit",
            "centre": "centre",
            "spread": "scale",
            "reach": "soft_clip_threshold",
        },
    ),
    "counts": RecordSchema(
        TfidfScaler,
        {
            "unit": "count_unit",
            "weights": "idf_weights",
            "row_total": "row_total",
        },
    ),
}
