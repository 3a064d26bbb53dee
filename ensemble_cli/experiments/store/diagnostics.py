"""The directory `diagnostics/`: convergence curves and samples of similarity matrices.

A file is named by the hash of its content, and the record of a run holds that name. A run that is recomputed
or withdrawn therefore never shows the diagnostics of an earlier one.
"""

import hashlib
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.outputs import replace_file

DIAGNOSTICS_DIRECTORY = "diagnostics"
# Hexadecimal digits of `DiagnosticsFile.name`. Part of the stored format.
_NAME_LENGTH = 20


class Curve(NamedTuple):
    """The value of an objective or a residual in some or all iterations."""

    quantity: str
    iterations: Ints
    values: Floats  # NaN where the method's value is not finite


class SimilaritySample(NamedTuple):
    """Similarity matrices between s objects, which are sorted by ground-truth class."""

    rows: Ints  # the 0-based index of each object in the dataset
    classes: Ints
    similarity: Floats  # the method's, s × s, with NaN where it is not finite
    coassociation: Floats | None  # unweighted; None if the method did not get the shared ensemble


class RunDiagnostics(NamedTuple):
    """The stored diagnostics of one run."""

    curve: Curve | None = None
    sample: SimilaritySample | None = None


@dataclass(frozen=True)
class DiagnosticsFile:
    """The content of a file in `diagnostics/`: a compressed NumPy archive."""

    content: bytes

    @classmethod
    def from_diagnostics(cls, diagnostics: RunDiagnostics) -> DiagnosticsFile:
        """Encode `diagnostics`. The keys below are a stored format."""
        arrays: dict[str, Any] = {}
        if curve := diagnostics.curve:
            arrays |= {"quantity": curve.quantity, "iterations": curve.iterations, "values": curve.values}
        if sample := diagnostics.sample:
            arrays |= {"rows": sample.rows, "classes": sample.classes}
            arrays |= _encode_matrix("similarity", sample.similarity)
            if sample.coassociation is not None:
                arrays |= _encode_matrix("coassociation", sample.coassociation)
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **arrays)
        return cls(buffer.getvalue())

    @property
    def name(self) -> str:
        """The content hash that is the stem of the file."""
        return hashlib.sha256(self.content).hexdigest()[:_NAME_LENGTH]

    def save(self, results_directory: Path) -> None:
        """Write the file."""
        path = _get_path(results_directory, self.name)
        path.parent.mkdir(exist_ok=True)
        replace_file(path, self.content)


def read_diagnostics(results_directory: Path, name: object) -> RunDiagnostics:
    """Return the diagnostics stored under `name`. They are empty if the file is absent or damaged."""
    if re.fullmatch(f"[0-9a-f]{{{_NAME_LENGTH}}}", str(name)):
        with suppress(OSError, ValueError, KeyError, BadZipFile):
            file = DiagnosticsFile(_get_path(results_directory, str(name)).read_bytes())
            if file.name == name:
                return _decode_arrays(dict(np.load(io.BytesIO(file.content))))
    return RunDiagnostics()


def _get_path(results_directory: Path, name: str) -> Path:
    return results_directory / DIAGNOSTICS_DIRECTORY / f"{name}.npz"


def _encode_matrix(key: str, matrix: Floats) -> dict[str, Any]:
    """Encode `matrix` in half precision, relative to its largest off-diagonal magnitude.

    The diagonal is stored apart, because it may be on another scale.
    """
    off_diagonal = np.where(np.eye(len(matrix), dtype=bool), 0, matrix)
    scale = np.nanmax(np.abs(off_diagonal)) or 1.0
    return {
        key: (off_diagonal / scale).astype(np.float16),
        f"{key}_scale": scale,
        f"{key}_diagonal": matrix.diagonal(),
    }


def _decode_matrix(key: str, arrays: dict[str, np.ndarray]) -> Floats:
    """Invert `_encode_matrix`."""
    return arrays[key].astype(np.float64) * arrays[f"{key}_scale"] + np.diag(arrays[f"{key}_diagonal"])


def _decode_arrays(arrays: dict[str, np.ndarray]) -> RunDiagnostics:
    """Invert `DiagnosticsFile.from_diagnostics`."""
    curve = sample = None
    if "values" in arrays:
        curve = Curve(str(arrays["quantity"]), arrays["iterations"], arrays["values"])
    if "similarity" in arrays:
        coassociation = _decode_matrix("coassociation", arrays) if "coassociation" in arrays else None
        similarity = _decode_matrix("similarity", arrays)
        sample = SimilaritySample(arrays["rows"], arrays["classes"], similarity, coassociation)
    return RunDiagnostics(curve, sample)
