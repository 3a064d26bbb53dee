"""Explicit mappings between records and their stored form.

A stored key never changes within a format version. Naming each key beside its attribute lets a class be
renamed or extended without changing the files that users keep.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RecordSchema[Record]:
    """The stored keys of one record type.

    Parameters
    ----------
    record_type : type
        A class whose constructor takes each stored attribute as a keyword.
    attributes : mapping of str to str
        The attribute name for each stored key, in the order in which the keys are written.
    """

    record_type: type[Record]
    attributes: Mapping[str, str]

    def serialize(self, record: Record) -> dict[str, Any]:
        """Return the attribute values by stored key. Nested records are not converted."""
        return {key: getattr(record, attribute) for key, attribute in self.attributes.items()}

    def deserialize(self, stored: Mapping[str, Any]) -> Record:
        """Build a record. An absent key takes the constructor's default, and an unknown one is a KeyError."""
        return self.record_type(**{self.attributes[key]: value for key, value in stored.items()})
