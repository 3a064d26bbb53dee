"""The format of `model.npz`: plain arrays, and a JSON header with the tree of records that refer to them."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ensemble_cli.clustering.label_overrides import LabelOverrides
from ensemble_cli.clustering.model import Model
from ensemble_cli.clustering.model_format_1 import Format1Classifier, Format1Model
from ensemble_cli.errors import InputError
from ensemble_cli.multiview import CLASSIFIER_SCHEMAS, LandmarkClassifier
from ensemble_cli.preprocessing.encoder import TableEncoder
from ensemble_cli.preprocessing.encoder_schema import deserialize_encoder, serialize_encoder
from ensemble_cli.preprocessing.scaling import Scaler
from ensemble_cli.schema import RecordSchema

FORMAT = "ensemble-model"
# A change to a record name or a stored key below needs a new version and a migration.
FORMAT_VERSION = 2

type _Schemas = Mapping[str, RecordSchema[Any]]

_COMMON_MODEL_KEYS = {
    "encoding": "encoder",
    "scaling": "scaler",
    "anchors": "classifier",
    "lowest": "lower_bounds",
    "highest": "upper_bounds",
}
_RECORD_SCHEMAS: _Schemas = {
    **CLASSIFIER_SCHEMAS,
    "model": RecordSchema(
        Model,
        {
            **_COMMON_MODEL_KEYS,
            "overrides": "overrides",
            "subclusters": "subclusters",
            "fitted_ks": "fitted_ks",
        },
    ),
    "anchors": RecordSchema(
        LandmarkClassifier,
        {
            **CLASSIFIER_SCHEMAS["anchors"].attributes,
            "landmark_set_indices": "landmark_set_indices",
            "logits": "logits",
            "cluster_labels": "cluster_labels",
            "feature_weights": "feature_weights",
            "novelty_threshold": "novelty_threshold",
        },
    ),
    "overrides": RecordSchema(
        LabelOverrides,
        {
            "first_keys": "first_keys",
            "last_keys": "last_keys",
            "labels": "labels",
        },
    ),
    "scaling": RecordSchema(
        Scaler,
        {
            "exponent": "exponent",
            "centre": "centre",
            "spread": "scale",
        },
    ),
}
# Format 1 is only read: it holds rows of the table.
_FORMAT_1_SCHEMAS: _Schemas = {
    **_RECORD_SCHEMAS,
    "model": RecordSchema(
        Format1Model,
        {
            **_COMMON_MODEL_KEYS,
            "farthest": "novelty_threshold",
            "known_hashes": "override_hashes",
            "known_labels": "override_labels",
        },
    ),
    "anchors": RecordSchema(Format1Classifier, CLASSIFIER_SCHEMAS["anchors"].attributes),
}


def serialize_model(model: Model) -> bytes:
    """Return the content of `model.npz`. Each array is named by its path in the tree of records."""
    arrays: dict[str, Any] = {}

    def serialize_node(value: Any, node_path: str) -> Any:
        if isinstance(value, np.ndarray | float):  # floats too, because JSON has no infinity
            arrays[node_path] = value
            return {"array": node_path}
        if isinstance(value, list):
            return [serialize_node(item, f"{node_path}.{index}") for index, item in enumerate(value)]
        if isinstance(value, TableEncoder):
            return {"encoding": serialize_encoder(value)}
        for record_name, schema in _RECORD_SCHEMAS.items():
            if isinstance(value, schema.record_type):
                fields = schema.serialize(value).items()
                return {
                    record_name: {key: serialize_node(item, f"{node_path}.{key}") for key, item in fields}
                }
        return value

    header = {"format": FORMAT, "version": FORMAT_VERSION, "content": serialize_node(model, "model")}
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def load_model(path: Path) -> Model | Format1Model:
    """Read a `model.npz`, without unpickling. Raise an InputError if it is damaged or of a later format."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] == FORMAT and header["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} was saved by a later release of ensemble (format {header['version']}). "
                    "Upgrade to use it."
                )
            schemas = _FORMAT_1_SCHEMAS if header["version"] == 1 else _RECORD_SCHEMAS
            model: Model | Format1Model = _deserialize_node(header["content"], archive, schemas)
        model.classifier.validate_shapes()
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged, or is not a model file of ensemble. Run `ensemble cluster` again."
        ) from error
    return model


def _deserialize_node(node: Any, arrays: Mapping[str, np.ndarray], schemas: _Schemas) -> Any:
    if isinstance(node, list):
        return [_deserialize_node(item, arrays, schemas) for item in node]
    if not isinstance(node, dict):
        return node
    [(record_name, content)] = node.items()
    if record_name == "array":
        return arrays[content][()]
    if record_name == "encoding":
        return deserialize_encoder(content)
    fields = {key: _deserialize_node(item, arrays, schemas) for key, item in content.items()}
    return schemas[record_name].deserialize(fields)
