"""The stored form of a `TableEncoder`, which is part of `model.npz`."""

from typing import Any

from ensemble_cli.preprocessing.encoder import CategoryEncoder, TableEncoder
from ensemble_cli.preprocessing.multi_table import join_encoders
from ensemble_cli.preprocessing.ordinal import OrdinalEncoder
from ensemble_cli.schema import RecordSchema

_ENCODER_SCHEMA = RecordSchema(
    TableEncoder,
    {
        "columns": "columns",
        "named": "has_header",
        "used": "feature_columns",
        "medians": "medians",
        "categories": "categories",
        "ids": "id_columns",
        "classes": "label_columns",
        "mark": "decimal_separator",
        "marks": "number_formats",
        "sparse": "is_sparse",
        "dropped": "dropped_columns",
        "ordinals": "ordinals",  # this key and the next are not in model format 1
        "missing_values": "missing_values",
    },
)
_CATEGORIES_SCHEMA = RecordSchema(
    CategoryEncoder,
    {
        "levels": "categories",
        "exact": "case_sensitive",
    },
)
_ORDINAL_SCHEMA = RecordSchema(
    OrdinalEncoder,
    {
        "ranks": "ranks",
        "numbered": "is_numbered",
    },
)
# The keys of `_ENCODER_SCHEMA` that hold a record for each of several columns.
_COLUMN_SCHEMAS: dict[str, RecordSchema[Any]] = {
    "categories": _CATEGORIES_SCHEMA,
    "ordinals": _ORDINAL_SCHEMA,
}
# The only key of a joined table's encoder, whose other attributes are derived.
_TABLES_KEY = "tables"


def serialize_encoder(encoder: TableEncoder) -> dict[str, Any]:
    """Return the stored form of `encoder`, which holds only JSON values."""
    if encoder.tables:
        return {_TABLES_KEY: {name: serialize_encoder(each) for name, each in encoder.tables.items()}}
    stored = _ENCODER_SCHEMA.serialize(encoder)
    for key, schema in _COLUMN_SCHEMAS.items():
        stored[key] = {name: schema.serialize(each) for name, each in stored[key].items()}
    return stored


def deserialize_encoder(stored: dict[str, Any]) -> TableEncoder:
    """Invert `serialize_encoder`."""
    if _TABLES_KEY in stored:
        return join_encoders({name: deserialize_encoder(each) for name, each in stored[_TABLES_KEY].items()})
    records = {
        key: {name: schema.deserialize(each) for name, each in stored.get(key, {}).items()}
        for key, schema in _COLUMN_SCHEMAS.items()
    }
    return _ENCODER_SCHEMA.deserialize(stored | records)
