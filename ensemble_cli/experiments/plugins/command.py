"""An external program as a method: it reads base clusterings from one file and writes labels to another."""

import ctypes
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.errors import InputError, MethodError
from ensemble_cli.experiments.plugins.scripts import find_referenced_files
from ensemble_cli.experiments.plugins.user_files import (
    build_missing_file_error,
    fingerprint_file,
    is_user_file,
)
from ensemble_cli.experiments.store.sources import FileFingerprint
from ensemble_cli.text import format_value

EXAMPLE_COMMAND = '[octave, -q, mine.m, "{input}", "{output}"]'

_OUTPUT_PLACEHOLDER = "{output}"
_FILE_BY_PLACEHOLDER = {"{input}": "input.mat", "{input_csv}": "input.csv", _OUTPUT_PLACEHOLDER: "labels.txt"}
_SCRIPT_PATTERN = re.compile(r"[\w./\\:-]+\.(m|r|py|jl|sh)", re.IGNORECASE)
# A variable name of a MAT file that the input does not already use.
_PARAMETER_NAME_PATTERN = re.compile(r"(?!(members|features|k|seed|member_\d+)$)[A-Za-z]\w{0,30}", re.ASCII)
# R accepts no seed above 2³¹ − 1.
_SEED_MODULUS = 2**31
# The end of a failed program's output is stored with the run.
_LOG_TAIL_BYTES = 600
# From <linux/prctl.h>.
_PR_SET_PDEATHSIG = 1


class Command:
    """A program with its `arguments`, which runs in `directory`.

    Attributes
    ----------
    identity : str
        A hash of the arguments and of the files that they lead to. It is hashed into run keys, so its form
        is a stored format.
    """

    def __init__(self, arguments: list[str], directory: Path) -> None:
        _validate_arguments(arguments, directory)
        has_placeholders = bool(_find_placeholders(arguments))
        self._arguments = arguments if has_placeholders else [*arguments, "{input}", _OUTPUT_PLACEHOLDER]
        self._directory = directory
        program = self._find_program()
        self._referenced_files = find_referenced_files(arguments[1:], directory)
        is_given_by_path = Path(arguments[0]).name != arguments[0]
        if is_given_by_path and is_user_file(program):
            self._referenced_files += find_referenced_files([program], directory)
        checksums = sorted(file.checksum for file in self.input_files.values())
        self.identity = hashlib.sha256(json.dumps([arguments, checksums]).encode()).hexdigest()[:16]

    @property
    def input_files(self) -> dict[str, FileFingerprint]:
        """The user files that the program may use, in their current state, by absolute path."""
        return {str(path): file for path in self._referenced_files if (file := fingerprint_file(path))}

    def compute_consensus(
        self, ensemble: Ensemble, k: int, seed: int, parameters: dict[str, Any]
    ) -> np.ndarray:
        """Run the program on `ensemble` and return the labels that it writes."""
        variables = {"k": k, "seed": seed % _SEED_MODULUS, **parameters}
        with TemporaryDirectory(prefix=_get_temporary_prefix(os.getpid())) as temporary_directory:
            arguments = [self._find_program(), *self._arguments[1:]]
            for placeholder in _find_placeholders(arguments):
                path = Path(temporary_directory, _FILE_BY_PLACEHOLDER[placeholder])
                if placeholder != _OUTPUT_PLACEHOLDER:
                    _write_input(path, ensemble, variables)
                arguments = [argument.replace(placeholder, path.as_posix()) for argument in arguments]
            exit_status, log_tail = self._run_program(arguments, Path(temporary_directory, "messages"))
            output_path = Path(temporary_directory, _FILE_BY_PLACEHOLDER[_OUTPUT_PLACEHOLDER])
            if exit_status or not output_path.is_file():
                cause = (
                    f"ended with exit status {exit_status}" if exit_status else "wrote no labels to {output}"
                )
                details = f": {log_tail}" if log_tail else "."
                raise MethodError(f"{self._arguments[0]} {cause}{details}")
            return _read_labels(output_path)

    def _find_program(self) -> str:
        """Return the absolute path of the program: on PATH for a bare name, or else from the directory."""
        program = os.path.expanduser(self._arguments[0])  # noqa: PTH111
        if path := shutil.which(program if Path(program).name == program else self._directory / program):
            return str(Path(path).absolute())
        if " " in program:
            advice = f"Write each argument as a separate list item: {EXAMPLE_COMMAND}."
        else:
            advice = "Install it, or give its path."
        raise InputError(f"there is no program {program!r} to run. {advice}")

    def _run_program(self, arguments: list[str], log_path: Path) -> tuple[int, str]:
        """Return the program's exit status and the end of its combined stdout and stderr."""
        with log_path.open("w+b") as log:
            exit_status = subprocess.call(
                arguments,
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=set_parent_death_signal if sys.platform == "linux" else None,
            )
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            return exit_status, log.read().decode(errors="replace").strip()


def validate_command_parameters(parameters: dict[str, Any]) -> None:
    """Raise an InputError unless each parameter can be a variable of a command's input file."""
    for name, value in parameters.items():
        if not _PARAMETER_NAME_PATTERN.fullmatch(name):
            raise InputError(f"{name!r} cannot name a parameter in a command's input. Choose another name.")
        if not isinstance(value, str | int | float):
            raise InputError.from_invalid_value(name, value, "a number, a string or a boolean for a command")


def set_parent_death_signal() -> None:
    """Make Linux kill this process when its parent exits, for whatever reason."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def remove_temporary_directories(pid: int) -> None:
    """Remove what the worker `pid` has left behind if it was killed during a command."""
    for directory in Path(gettempdir()).glob(_get_temporary_prefix(pid) + "*"):
        shutil.rmtree(directory, ignore_errors=True)


def _get_temporary_prefix(pid: int) -> str:
    """Return the name prefix of the temporary directories of the worker `pid`."""
    return f"ensemble-command-{pid}-"


def _find_placeholders(arguments: list[str]) -> list[str]:
    """Return the placeholders that occur in `arguments`."""
    return [name for name in _FILE_BY_PLACEHOLDER if any(name in argument for argument in arguments)]


def _validate_arguments(arguments: list[str], directory: Path) -> None:
    """Raise an InputError for an unknown placeholder, a missing script, or an input without an output."""
    for argument in arguments:
        if re.fullmatch(r"\{\w+\}", argument) and argument not in _FILE_BY_PLACEHOLDER:
            raise InputError(
                f"a command's placeholders are {', '.join(_FILE_BY_PLACEHOLDER)}, not {argument}. "
                "The input file holds k, the seed and the parameters."
            )
        if _SCRIPT_PATTERN.fullmatch(argument) and not fingerprint_file(directory / argument):
            raise build_missing_file_error(directory / argument)
    placeholders = _find_placeholders(arguments)
    if placeholders and (_OUTPUT_PLACEHOLDER not in placeholders or len(placeholders) < 2):
        raise InputError(f"a command needs both {{input}} and {{output}}, as in {EXAMPLE_COMMAND}.")


def _write_input(path: Path, ensemble: Ensemble, variables: dict[str, Any]) -> None:
    """Write the base clusterings and `variables` as a CSV or MAT file, by the suffix of `path`."""
    members = ensemble.labels + 1  # MATLAB, R and Julia count from 1; a missing label becomes 0
    if path.suffix == ".csv":
        import pandas as pd

        columns = [f"member_{index + 1}" for index in range(ensemble.n_members)]
        # R's `read.csv` takes True as text. It, pandas and Julia all take TRUE as a boolean.
        cells = {
            name: str(value).upper() if isinstance(value, bool) else value
            for name, value in variables.items()
        }
        pd.DataFrame(members, columns=columns).assign(**cells).to_csv(path, index=False)
        return
    from scipy.io import savemat

    # All numbers are floats, because MATLAB rounds whatever is computed from an integer type.
    scalars = {name: value if isinstance(value, str) else float(value) for name, value in variables.items()}
    features = {} if ensemble.features is None else {"features": ensemble.features}
    savemat(path, {"members": members.astype(float), **features, **scalars})


def _read_labels(path: Path) -> np.ndarray:
    """Read numbers that are separated by white space or commas."""
    text = re.sub(r"(?m)^#.*", "", path.read_text("utf-8-sig", "replace"))  # Octave's `save` writes comments
    try:
        return np.array(text.replace(",", " ").split(), float)
    except ValueError:
        raise MethodError(
            f"{{output}} must be text with a number for each row and no header, got {format_value(text)}."
        ) from None
